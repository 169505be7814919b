//! A Kueue admission check, which keeps a job from holding quota while its nodes are closed. It
//! admits nothing: each pod's binding is still judged.

mod capacity;
mod objects;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use kube::api::Patch;
use poolproof_collect::kubernetes::Labels;
use serde_json::{Map, Value, json};

use self::capacity::Outcome;
pub(super) use self::objects::QueuedJob;
use self::objects::{AdmissionCheck, ResourceFlavor, is_pending, kueue};
use super::Cluster;
use super::api::{Api, ApiError};
use super::objects::parse;
use crate::snapshot::Snapshot;

/// The `controllerName` of the checks that the gate answers.
const CONTROLLER: &str = "poolproof/gate";
const CHECKS_PERIOD: Duration = Duration::from_secs(10);
/// Without a pause, Kueue would give the job quota again at once.
const REQUEUE_SECONDS: u32 = 60;
/// Keeps a round well within the duration of the leader's lease.
const ROUND: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct KueueController {
    /// The names of our checks, and when they were listed.
    checks: BTreeSet<String>,
    listed_at: Option<Instant>,
}

impl KueueController {
    pub(super) async fn run(
        &mut self,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<(), ApiError> {
        let (start, now) = (Instant::now(), format!("{:.0}", snapshot.now()));
        if self.listed_at.is_none_or(|at| at.elapsed() > CHECKS_PERIOD) {
            self.listed_at = Some(start);
            self.checks = activate_checks(&cluster.api, &now).await?;
        }
        let is_ours = |check: &Map<String, Value>| {
            is_pending(check)
                && check
                    .get("name")
                    .and_then(Value::as_str)
                    .is_some_and(|name| self.checks.contains(name))
        };
        let mut jobs = Vec::from_iter(cluster.view.read().queued_jobs.values().cloned());
        jobs.retain(|job| job.status.admission_checks.iter().any(is_ours));
        // No job that takes long to answer may keep the others waiting.
        fastrand::shuffle(&mut jobs);
        let mut result = Ok(());
        for job in jobs.iter().take_while(|_| start.elapsed() < ROUND) {
            let flavors = node_labels_of_flavors(&cluster.api, job).await?;
            let (state, message, pause) = match capacity::judge(cluster, snapshot, job, &flavors) {
                Outcome::Undecided => continue,
                Outcome::Ready => {
                    ("Ready", "Enough nodes are open, or can be added.".to_owned(), None)
                }
                Outcome::Retry(why) => ("Retry", why, Some(REQUEUE_SECONDS)),
                Outcome::Rejected(why) => ("Rejected", why, None),
            };
            let mut checks = job.status.admission_checks.clone();
            for check in checks.iter_mut().filter(|check| is_ours(check)) {
                let fields =
                    [("state", state), ("message", &message), ("lastTransitionTime", &now)];
                check.extend(fields.map(|(name, value)| (name.to_owned(), value.into())));
                check.extend(
                    pause.map(|seconds| ("requeueAfterSeconds".to_owned(), seconds.into())),
                );
            }
            let metadata = json!({ "resourceVersion": job.metadata.resource_version });
            let patch = Patch::Merge(
                json!({ "metadata": metadata, "status": { "admissionChecks": checks } }),
            );
            let workloads = kueue(Some(&job.metadata.namespace), "workloads");
            match cluster.api.patch_status(workloads, &job.metadata.name, &patch).await {
                Err(error) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => {
                }
                written => result = result.and(written),
            }
        }
        result
    }
}

/// Returns the names of our checks. A ClusterQueue admits nothing until its checks are active.
async fn activate_checks(api: &Api, now: &str) -> Result<BTreeSet<String>, ApiError> {
    let (mut checks, _) = api
        .list(kueue(None, "admissionchecks"), None, |json| parse::<AdmissionCheck>(json))
        .await?;
    checks.retain(|check| check.spec.controller_name == CONTROLLER);
    let is_active = |condition: &Value| {
        condition
            .get("type")
            .zip(condition.get("status"))
            .is_some_and(|(kind, status)| kind == "Active" && status == "True")
    };
    for check in checks.iter().filter(|check| !check.status.conditions.iter().any(is_active)) {
        let condition = json!({ "type": "Active", "status": "True", "reason": "Active", "message": "The gate answers it.", "lastTransitionTime": now });
        let patch = Patch::Merge(json!({ "status": { "conditions": [condition] } }));
        api.patch_status(kueue(None, "admissionchecks"), &check.metadata.name, &patch).await?;
    }
    Ok(checks.into_iter().map(|check| check.metadata.name).collect())
}

async fn node_labels_of_flavors(
    api: &Api,
    job: &QueuedJob,
) -> Result<HashMap<String, Labels>, ApiError> {
    let assignments = &job.status.admission.pod_set_assignments;
    let mut flavors = HashMap::new();
    for name in BTreeSet::from_iter(assignments.iter().flat_map(|one| one.flavors.values())) {
        let flavor = api.get::<ResourceFlavor>(kueue(None, "resourceflavors"), name).await?;
        flavors.insert(name.clone(), flavor.unwrap_or_default().spec.node_labels);
    }
    Ok(flavors)
}
