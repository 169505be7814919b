//! Kubernetes Events that explain why a pod is pending. The scheduler says only that its affinity
//! is not met.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use poolproof_evidence::{Occupant, WorkloadId};

use super::Cluster;
use super::api::{self, Api, ApiError};
use crate::feasibility::Feasibility;
use crate::snapshot::Snapshot;

/// Wait this long before explaining, since most pods are scheduled by then.
const FIRST_CHECK: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The API server forgets an event after an hour.
pub(super) const REMINDER: Duration = Duration::from_mins(30);
const ROUND: Duration = Duration::from_millis(250);
const MAX_MESSAGE: usize = 1000;

/// Publishes a warning about a pod.
pub(super) async fn publish(
    api: &Api,
    pod: &Occupant,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Result<(), ApiError> {
    let pod = ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Pod".to_owned()),
        namespace: Some(pod.workload.owner.clone()),
        name: Some(pod.workload.name.clone()),
        uid: Some(pod.id.to_string()),
        ..Default::default()
    };
    publish_about(api, pod, reason, message, now).await
}

/// Publishes a warning about any object. One that has no namespace gets it in `default`.
pub(super) async fn publish_about(
    api: &Api,
    object: ObjectReference,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Result<(), ApiError> {
    let namespace = object.namespace.clone().unwrap_or_else(|| "default".to_owned());
    let now = Some(Time(api::time(now)));
    let event = Event {
        metadata: ObjectMeta { generate_name: Some("poolproof-".to_owned()), ..Default::default() },
        involved_object: object,
        type_: Some("Warning".to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message.chars().take(MAX_MESSAGE).collect()),
        source: Some(EventSource { component: Some("poolproof".to_owned()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Default::default()
    };
    api.create_event(&namespace, &event).await
}

#[derive(Default)]
pub(super) struct EventRecorder(HashMap<WorkloadId, Wait>);

struct Wait {
    due: Instant,
    published: Option<(String, Instant)>,
}

impl EventRecorder {
    pub(super) async fn explain_waits(
        &mut self,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<(), ApiError> {
        let start = Instant::now();
        let checks: Vec<_> = {
            let (view, mut earlier, mut due) =
                (cluster.view.read(), std::mem::take(&mut self.0), Vec::new());
            for pod in view.waiting() {
                let wait = earlier
                    .remove(&pod.occupant.id)
                    .unwrap_or(Wait { due: start + FIRST_CHECK, published: None });
                if wait.due <= start {
                    due.push((wait.due, pod));
                }
                self.0.insert(pod.occupant.id.clone(), wait);
            }
            due.sort_by_key(|(due, _)| *due);
            let due = due
                .into_iter()
                .take(50)
                .map(|(_, pod)| (view.occupant(pod, snapshot.config()), pod.constraints.clone()));
            due.collect()
        };
        for (pod, constraints) in checks.iter().take_while(|_| start.elapsed() < ROUND) {
            let Some(wait) = self.0.get_mut(&pod.id) else { continue };
            wait.due = start + CHECK_INTERVAL;
            let nodes = cluster.view.read().candidates(snapshot, constraints);
            let Some(mut message) = Feasibility::new(snapshot, &pod.workload, &nodes).message()
            else {
                continue;
            };
            message.extend(
                cluster.images.failure(snapshot, &pod.workload).map(|why| format!(" {why}")),
            );
            if wait
                .published
                .as_ref()
                .is_none_or(|(published, at)| *published != message || at.elapsed() > REMINDER)
            {
                publish(&cluster.api, pod, "NodesClosed", &message, snapshot.now()).await?;
                wait.published = Some((message, start));
            }
        }
        Ok(())
    }
}
