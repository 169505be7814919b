//! A pod as a workload, and as the occupant of a node.

use jiff::Timestamp;
use poolproof_engine::evidence::{Artifact, ArtifactForm, Occupant, Scheduler, Workload};
use poolproof_engine::syntax::wording::quoted;
use serde::Deserialize;

use super::object::Metadata;
use super::spec::{Container, PodSpec};
use super::{escapes, hami, resources};
use crate::scheduler::image;

const CLASS: &str = "poolproof/class";
const MODELS: &str = "poolproof/models";
const MEMORY: &str = "poolproof/gpu-memory-mib";

#[derive(Deserialize)]
pub(super) struct Pod {
    #[serde(default)]
    pub(super) metadata: Metadata,
    pub(super) spec: PodSpec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize)]
struct ContainerStatus {
    name: String,
    #[serde(default, rename = "imageID")]
    image_id: String,
}

impl Pod {
    /// The node that it holds, if it is bound and has not ended.
    pub(super) fn node(&self) -> Option<&str> {
        let ended = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        Some(self.spec.node_name.as_str()).filter(|name| !name.is_empty() && !ended)
    }

    /// Annotations that cannot be read go to `flaws`. Their author is a tenant, who must not be
    /// able to make the whole cluster's listing unreadable.
    pub(super) fn workload(&self, flaws: &mut Vec<String>) -> Workload {
        let (metadata, spec) = (&self.metadata, &self.spec);
        let profile = |name: &str| {
            Some(name.strip_prefix("nvidia.com/mig-")?.trim_end_matches(".shared").to_owned())
        };
        Workload {
            name: first_set(&[&metadata.name, &metadata.generate_name], "unnamed"),
            scheduler: Scheduler::Kubernetes,
            owner: first_set(&[&metadata.namespace], "default"),
            service_account: Some(first_set(
                &[&spec.service_account_name, &spec.service_account],
                "default",
            )),
            class: metadata.labels.get(CLASS).filter(|class| !class.is_empty()).cloned(),
            artifacts: self.images().chain(self.models(flaws)).collect(),
            escapes: escapes::of(spec, &metadata.annotations),
            gpu_memory_mib: self.gpu_memory(flaws),
            mig_profile: spec.every_container().flat_map(asked).find_map(|(name, _)| profile(name)),
        }
    }

    pub(super) fn occupant(&self, flaws: &mut Vec<String>) -> Result<Occupant, String> {
        let allocated = self.metadata.annotations.get(hami::ALLOCATED);
        let shares = allocated.map_or(Ok(Vec::new()), |text| hami::shares(text));
        Ok(Occupant {
            id: self.metadata.uid.parse()?,
            workload: self.workload(flaws),
            gpus: u32::try_from(self.gpus()).unwrap_or(u32::MAX),
            shares: shares.map_err(|flaw| flaws.push(flaw)).unwrap_or_default(),
            started_at: self.status.start_time,
            time_limit_seconds: self.spec.active_deadline_seconds,
        })
    }

    fn images(&self) -> impl Iterator<Item = Artifact> {
        let containers = self.spec.every_container().map(|container| {
            let status = &self.status;
            let running = (status.container_statuses.iter())
                .chain(&status.init_container_statuses)
                .chain(&status.ephemeral_container_statuses)
                .find(|status| status.name == container.name);
            image::artifact(&container.image, running.and_then(|s| image::digest(&s.image_id)))
        });
        let volumes = self.spec.volumes.iter().filter_map(|volume| volume.image.as_ref());
        containers.chain(volumes.map(|volume| image::artifact(&volume.reference, None)))
    }

    fn models(&self, flaws: &mut Vec<String>) -> Vec<Artifact> {
        let listed = self.metadata.annotations.get(MODELS).map_or("", String::as_str);
        let entries = listed.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let model = |entry: &str| {
            let (name, pin) = entry.rsplit_once('@').map_or((entry, None), |(a, b)| (a, Some(b)));
            let digest = pin.and_then(|pin| {
                pin.parse().map_err(|why| flaws.push(format!("`{MODELS}`: {why}"))).ok()
            });
            Artifact { form: ArtifactForm::Model, name: name.into(), digest, running_digest: None }
        };
        entries.map(model).collect()
    }

    fn gpu_memory(&self, flaws: &mut Vec<String>) -> Option<u64> {
        let stated = self.metadata.annotations.get(MEMORY).and_then(|text| {
            let flaw = || format!("`{MEMORY}`: {} is not a whole number", quoted(text));
            text.trim().parse::<u64>().map_err(|_| flaws.push(flaw())).ok()
        });
        let asked = self.spec.every_container().flat_map(asked);
        let quotas = asked.filter(|(name, _)| *name == "nvidia.com/gpumem").map(|(_, mib)| mib);
        quotas.chain(stated).max()
    }

    /// The most that it holds at once. An init container hands its devices on; a sidecar does not.
    fn gpus(&self) -> u64 {
        let count = |container| {
            let gpus = asked(container).filter(|(name, _)| resources::is_gpu(name));
            gpus.map(|(_, count)| count).fold(0, u64::saturating_add)
        };
        let (mut sidecars, mut peak) = (0_u64, 0);
        for container in &self.spec.init_containers {
            let held = sidecars.saturating_add(count(container));
            peak = peak.max(held);
            if container.restart_policy == "Always" {
                sidecars = held;
            }
        }
        self.spec.containers.iter().map(count).fold(sidecars, u64::saturating_add).max(peak)
    }
}

/// Each resource that a container asks for, once.
fn asked(container: &Container) -> impl Iterator<Item = (&str, u64)> {
    let (limits, requests) = (&container.resources.limits, &container.resources.requests);
    let unlimited = requests.iter().filter(|(name, _)| !limits.contains_key(*name));
    let amounts = limits.iter().chain(unlimited).map(|(name, amount)| (name.as_str(), amount.0));
    amounts.filter(|(_, amount)| *amount > 0)
}

fn first_set(choices: &[&str], fallback: &str) -> String {
    choices.iter().copied().find(|choice| !choice.is_empty()).unwrap_or(fallback).to_owned()
}
