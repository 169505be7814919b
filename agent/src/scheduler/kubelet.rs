//! Which GPUs the kubelet has given to each pod.
//!
//! A pod keeps its devices for life. So what the kubelet has said of a pod still counts while the
//! kubelet restarts, and its node stays open.

use std::collections::BTreeMap;

use poolproof_collect::kubernetes::{KubeletDevices, Pod};
use poolproof_evidence::{Grants, WorkloadId};

use super::pod_resources::{Devices, PodResources};
use crate::host::Host;
use crate::observation::{Round, output};
use crate::settings::Settings;

const SOCKET: &str = "pod-resources/kubelet.sock";
const CHECKPOINT: &str = "device-plugins/kubelet_internal_checkpoint";

#[derive(Default)]
pub(super) struct Kubelet {
    held: BTreeMap<WorkloadId, Vec<Devices>>,
    /// `None` until the kubelet has answered.
    offered: Option<Vec<Devices>>,
}

pub(super) fn ask(host: &Host, settings: &Settings) -> Result<PodResources, String> {
    let socket = settings.kubelet_folder.join(SOCKET);
    PodResources::fetch(&host.locate(&socket), settings.timeout)
        .map_err(|why| format!("cannot ask the kubelet at {}: {why}", socket.display()))
}

impl Kubelet {
    /// The grants of `pods`, which must have been listed after the kubelet was asked.
    pub(super) fn grants(
        &mut self,
        answer: Result<PodResources, String>,
        pods: &[Pod],
    ) -> Result<Grants, String> {
        let pods =
            BTreeMap::from_iter(pods.iter().filter_map(|pod| Some((pod.kubelet_id()?, pod))));
        self.held.retain(|id, _| pods.contains_key(id));
        match answer {
            Ok(answer) => self.remember(answer, &pods),
            Err(why) => {
                let is_unknown =
                    |(id, pod): (&_, &&Pod)| pod.has_started() && !self.held.contains_key(id);
                if self.offered.is_none() || pods.iter().any(is_unknown) {
                    return Err(why);
                }
            }
        }
        let mut devices = KubeletDevices::default();
        for Devices { resource, ids } in self.offered.iter().flatten() {
            devices.offer(resource, ids);
        }
        for (pod, held) in &self.held {
            for Devices { resource, ids } in held {
                devices.grant(pod, resource, ids)?;
            }
        }
        Ok(devices.into_grants())
    }

    fn remember(&mut self, answer: PodResources, pods: &BTreeMap<WorkloadId, &Pod>) {
        // A kubelet that has just started may not know all its pods and plugins yet.
        self.offered = match self.offered.take() {
            Some(earlier) if answer.offered.is_empty() => Some(earlier),
            _ => Some(answer.offered),
        };
        for listed in answer.pods {
            let named = pods.iter().find(|(_, Pod { metadata, .. })| {
                (&metadata.namespace, &metadata.name) == (&listed.namespace, &listed.name)
            });
            let devices = listed.containers.into_iter().flat_map(|container| container.devices);
            self.held.extend(named.map(|(id, _)| (id.clone(), devices.collect())));
        }
    }
}

/// The grants in the kubelet's private file, for the cases that its API does not cover.
pub(super) fn checkpoint(
    host: &Host,
    settings: &Settings,
    round: &Round,
) -> Result<Grants, String> {
    let file = host.read(settings.kubelet_folder.join(CHECKPOINT));
    round.extract("kubelet", output(CHECKPOINT, file))
}

/// Adds the GPUs of pods whose init containers ask for some. The API leaves those containers out.
pub(super) fn add_init_containers(
    mut grants: Grants,
    pods: &[Pod],
    (host, settings): (&Host, &Settings),
    round: &Round,
) -> Result<Grants, String> {
    let pods = pods.iter().filter(|pod| pod.has_init_container_with_gpus());
    let ids = Vec::from_iter(pods.filter_map(Pod::kubelet_id));
    if !ids.is_empty() {
        let mut recorded = checkpoint(host, settings, round)?.grants;
        recorded.retain(|grant| ids.contains(&grant.workload) && !grants.grants.contains(grant));
        grants.grants.extend(recorded);
    }
    Ok(grants)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::pod_resources::{Container, PodDevices};
    use super::*;

    fn pod(name: &str, uid: &str) -> Pod {
        let metadata = json!({ "namespace": "a", "name": name, "uid": uid });
        let status = json!({ "startTime": "2026-01-01T00:00:00Z" });
        serde_json::from_value(
            json!({ "metadata": metadata, "spec": { "containers": [] }, "status": status }),
        )
        .unwrap()
    }

    fn answer(pods: &[(&str, &str)]) -> PodResources {
        let pods = pods.iter().map(|(name, id)| {
            let devices = Devices { resource: "nvidia.com/gpu".into(), ids: vec![(*id).into()] };
            let containers = vec![Container { devices: vec![devices] }];
            PodDevices { name: (*name).into(), namespace: "a".into(), containers }
        });
        PodResources { pods: pods.collect(), offered: Vec::new() }
    }

    #[test]
    fn grants_last_through_a_restart_of_the_kubelet_and_end_with_their_pod() {
        let mut kubelet = Kubelet::default();
        let mut grants = |answer: Option<PodResources>, pods: &[Pod]| {
            let grants = kubelet.grants(answer.ok_or("down".to_owned()), pods)?.grants;
            Ok(Vec::from_iter(grants.iter().map(|one| format!("{} {}", one.workload, one.device))))
        };
        let (down, held) = (Err("down".to_owned()), Ok(vec!["1 GPU index 3".to_owned()]));
        assert_eq!(grants(None, &[]), down);
        assert_eq!(grants(Some(answer(&[("p", "3"), ("ended", "4")])), &[pod("p", "1")]), held);
        assert_eq!(grants(None, &[pod("p", "1")]), held);
        assert_eq!(grants(Some(answer(&[])), &[pod("p", "1")]), held);
        // Another pod of the same name has started.
        assert_eq!(grants(None, &[pod("p", "2")]), down);
        assert_eq!(grants(Some(answer(&[])), &[]), Ok(Vec::new()));
    }
}
