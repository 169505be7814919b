//! Which GPUs the kubelet has given to each pod.
//!
//! Its PodResources API is the supported interface, but leaves out init containers and pods that
//! have ended, and is away while the kubelet restarts. The kubelet's checkpoint file fills those gaps.

use std::collections::BTreeSet;

use poolproof_collect::kubernetes::{KubeletDevices, Pod};
use poolproof_evidence::{Grants, WorkloadId};

use super::pod_resources::{Devices, PodResources};
use crate::host::Host;
use crate::observation::{Round, output};
use crate::settings::Settings;

const SOCKET: &str = "pod-resources/kubelet.sock";
const CHECKPOINT: &str = "device-plugins/kubelet_internal_checkpoint";

pub(super) struct Kubelet {
    answer: Result<PodResources, String>,
    pub(super) checkpoint: Result<Grants, String>,
}

impl Kubelet {
    pub(super) fn read(host: &Host, settings: &Settings, round: &Round) -> Self {
        let [socket, file] = [SOCKET, CHECKPOINT].map(|path| settings.kubelet_folder.join(path));
        Self {
            answer: PodResources::fetch(&host.locate(&socket), settings.timeout)
                .map_err(|why| format!("cannot ask the kubelet at {}: {why}", socket.display())),
            checkpoint: round.extract("kubelet", output(CHECKPOINT, host.read(file))),
        }
    }

    /// Whether a device plugin is known to offer devices.
    pub(super) fn has_plugin(&self) -> bool {
        self.answer.as_ref().map_or(self.checkpoint.is_ok(), |answer| !answer.offered.is_empty())
    }

    /// The API names pods without their uids, so it needs the node's `pods`.
    pub(super) fn grants(self, pods: &[Pod]) -> Result<Grants, String> {
        let answer = match self.answer {
            Ok(answer) => answer,
            Err(why) => return self.checkpoint.map_err(|_| why),
        };
        let mut grants = listed_grants(&answer, pods)?;
        let with_init = pods.iter().filter(|pod| pod.has_init_container_with_gpus());
        let with_init = BTreeSet::from_iter(with_init.filter_map(Pod::kubelet_id));
        let recorded = match self.checkpoint {
            Ok(recorded) => recorded,
            Err(_) if with_init.is_empty() => return Ok(grants),
            Err(why) => {
                return Err(format!("an init container has a GPU, which only this shows: {why}"));
            }
        };
        let is_whole = |pod: &WorkloadId| {
            !with_init.contains(pod) && grants.grants.iter().any(|grant| grant.workload == *pod)
        };
        let mut more = recorded.grants;
        more.retain(|grant| !is_whole(&grant.workload) && !grants.grants.contains(grant));
        grants.grants.extend(more);
        if answer.offered.is_empty() {
            grants.replicas = recorded.replicas;
        }
        Ok(grants)
    }
}

fn listed_grants(answer: &PodResources, pods: &[Pod]) -> Result<Grants, String> {
    let mut devices = KubeletDevices::default();
    for Devices { resource, ids } in &answer.offered {
        devices.offer(resource, ids);
    }
    for listed in &answer.pods {
        let named = pods.iter().find(|Pod { metadata, .. }| {
            (&metadata.namespace, &metadata.name) == (&listed.namespace, &listed.name)
        });
        let Some(pod) = named.and_then(Pod::kubelet_id) else { continue };
        for Devices { resource, ids } in listed.containers.iter().flat_map(|one| &one.devices) {
            devices.grant(&pod, resource, ids)?;
        }
    }
    Ok(devices.into_grants())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::pod_resources::{Container, PodDevices};
    use super::*;

    const GPU: &str = "nvidia.com/gpu";

    /// The grants on a node with the pod `p`, whose uid is `live`. The API gives it GPU 1.
    fn grants(
        has_api: bool,
        checkpoint: Option<&[(&str, &str)]>,
        init_gpus: u32,
    ) -> Option<String> {
        let devices = vec![Devices { resource: GPU.into(), ids: vec!["1".into()] }];
        let containers = vec![Container { devices }];
        let pods = vec![PodDevices { name: "p".into(), namespace: "a".into(), containers }];
        let answer = has_api.then_some(PodResources { pods, offered: Vec::new() });
        let checkpoint = checkpoint.map(|entries| {
            let mut devices = KubeletDevices::default();
            for (pod, id) in entries {
                devices.grant(&pod.parse().unwrap(), GPU, &[(*id).to_owned()]).unwrap();
            }
            devices.into_grants()
        });
        let pod = json!({
            "metadata": { "namespace": "a", "name": "p", "uid": "live" },
            "spec": { "containers": [], "initContainers": [{ "resources": { "limits": { GPU: init_gpus } } }] },
        });
        let kubelet = Kubelet {
            answer: answer.ok_or_else(String::new),
            checkpoint: checkpoint.ok_or_else(String::new),
        };
        let grants = kubelet.grants(&[serde_json::from_value(pod).unwrap()]).ok()?.grants;
        let grants = grants.iter().map(|grant| format!("{} {}", grant.workload, grant.device));
        Some(Vec::from_iter(grants).join(", ").replace("GPU index ", ""))
    }

    #[test]
    fn the_checkpoint_adds_only_what_the_api_leaves_out() {
        let recorded: Option<&[_]> = Some(&[("ended", "0"), ("live", "1"), ("live", "2")]);
        assert_eq!(grants(true, None, 0).unwrap(), "live 1");
        assert_eq!(grants(true, recorded, 0).unwrap(), "live 1, ended 0");
        assert_eq!(grants(true, recorded, 2).unwrap(), "live 1, ended 0, live 2");
        assert_eq!(grants(false, recorded, 0).unwrap(), "ended 0, live 1, live 2");
        assert_eq!([grants(true, None, 2), grants(false, None, 0)], [None, None]);
    }
}
