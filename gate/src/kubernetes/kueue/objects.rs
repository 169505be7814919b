//! Kueue's objects, as far as the admission check reads them.

use std::collections::BTreeMap;

use kube::core::Request;
use poolproof_collect::kubernetes::{Labels, Metadata};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::kubernetes::objects::{Object, Watched, parse};
use crate::kubernetes::view::View;

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) fn kueue(namespace: Option<&str>, plural: &str) -> Request {
    let namespace = namespace.map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    Request::new(format!("/apis/kueue.x-k8s.io/v1beta2/{namespace}{plural}"))
}

#[derive(Deserialize)]
pub(super) struct AdmissionCheck {
    pub(super) metadata: Metadata,
    pub(super) spec: CheckSpec,
    #[serde(default)]
    pub(super) status: CheckStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CheckSpec {
    pub(super) controller_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CheckStatus {
    pub(super) conditions: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResourceFlavor {
    pub(super) spec: FlavorSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FlavorSpec {
    pub(super) node_labels: Labels,
}

/// A Workload that has quota and waits for some admission check.
#[derive(Deserialize)]
pub(in crate::kubernetes) struct QueuedJob {
    pub(super) metadata: Metadata,
    pub(super) spec: JobSpec,
    pub(super) status: JobStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobSpec {
    pub(super) pod_sets: Vec<PodSet>,
}

#[derive(Deserialize)]
pub(super) struct PodSet {
    pub(super) name: String,
    pub(super) count: u64,
    pub(super) template: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobStatus {
    pub(super) admission: JobAdmission,
    /// Whole, since other controllers' entries are written back.
    pub(super) admission_checks: Vec<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobAdmission {
    pub(super) pod_set_assignments: Vec<Assignment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Assignment {
    pub(super) name: String,
    /// Less than the pod set's own, if only part of it is admitted.
    pub(super) count: Option<u64>,
    /// The flavor of each resource.
    pub(super) flavors: BTreeMap<String, String>,
    topology_assignment: Topology,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Topology {
    levels: Vec<String>,
    slices: Vec<Slice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Slice {
    values_per_level: Vec<LevelValues>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LevelValues {
    universal: Option<String>,
    individual: Names,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    prefix: String,
    roots: Vec<String>,
    suffix: String,
}

impl Assignment {
    /// The hosts that topology-aware scheduling has chosen, if it has.
    pub(super) fn hosts(&self) -> Vec<String> {
        let Topology { levels, slices } = &self.topology_assignment;
        let level = levels.iter().position(|level| level == HOSTNAME);
        let values = slices.iter().filter_map(|slice| slice.values_per_level.get(level?));
        let hosts = values.flat_map(
            |LevelValues { universal, individual: Names { prefix, roots, suffix } }| {
                roots
                    .iter()
                    .map(move |root| format!("{prefix}{root}{suffix}"))
                    .chain(universal.clone())
            },
        );
        hosts.collect()
    }
}

pub(super) fn is_pending(check: &Map<String, Value>) -> bool {
    check.get("state").is_some_and(|state| state == "Pending")
}

/// `None` for a Workload that waits for no check.
impl Watched for Option<QueuedJob> {
    type Key = String;

    fn objects() -> Request {
        kueue(None, "workloads")
    }

    fn read(json: &RawValue) -> Result<(String, Self), String> {
        let job = parse::<QueuedJob>(json)
            .ok()
            .filter(|job| job.status.admission_checks.iter().any(is_pending));
        Ok((parse::<Object>(json)?.metadata.uid, job))
    }

    fn keys(view: &View) -> Vec<String> {
        view.queued_jobs.keys().cloned().collect()
    }

    fn set(self, uid: String, view: &mut View) {
        match self {
            Some(job) => _ = view.queued_jobs.insert(uid, job.into()),
            None => Self::remove(&uid, view),
        }
    }

    fn remove(uid: &String, view: &mut View) {
        view.queued_jobs.remove(uid);
    }
}
