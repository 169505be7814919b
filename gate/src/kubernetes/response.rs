//! Acting on incidents: an event for the node and for each pod, and eviction where the site wants it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use poolproof_engine::config::IncidentCause;
use poolproof_evidence::{Mode, Occupant, Scheduler, WorkloadId};
use prometheus_client::metrics::counter::Counter;

use super::api::ApiError;
use super::{Cluster, events};
use crate::incidents::{Action, Incident};

/// A disruption budget may allow later what it forbids now.
const RETRY: Duration = Duration::from_secs(10);
/// Keeps a round well within the duration of the leader's lease.
const ROUND: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Step {
    TellNode,
    Tell(WorkloadId),
    Evict(WorkloadId),
}

pub(super) struct Responder {
    /// When each step of each incident is next due.
    due: HashMap<(String, Step), Instant>,
    evictions: Counter,
}

impl Responder {
    pub(super) fn new(evictions: Counter) -> Self {
        Self { due: HashMap::new(), evictions }
    }

    pub(super) async fn respond_to(
        &mut self,
        cluster: &Cluster,
        incidents: &[Incident],
    ) -> Result<(), ApiError> {
        let (start, mut outcome) = (Instant::now(), Ok(()));
        self.due.retain(|_, due| *due > start);
        for incident in incidents {
            let pods =
                incident.occupants.iter().filter(|occupant| match occupant.workload.scheduler {
                    Scheduler::Kubernetes => true,
                    Scheduler::Slurm => false,
                });
            let told = pods.clone().filter(|_| incident.mode != Mode::Audit);
            let evicted = pods.clone().filter(|_| incident.action == Action::Evict);
            let steps = (pods.take(1).map(|pod| (Step::TellNode, pod)))
                .chain(told.map(|pod| (Step::Tell(pod.id.clone()), pod)))
                .chain(evicted.map(|pod| (Step::Evict(pod.id.clone()), pod)));
            for (step, pod) in steps {
                let key = (incident.id.clone(), step);
                if self.due.contains_key(&key) || start.elapsed() > ROUND {
                    continue;
                }
                let taken = apply_step(&self.evictions, cluster, incident, &key.1, pod).await;
                self.due.insert(key, start + if taken.is_ok() { events::REMINDER } else { RETRY });
                outcome = outcome.and(taken);
            }
        }
        outcome
    }
}

async fn apply_step(
    evictions: &Counter,
    cluster: &Cluster,
    incident: &Incident,
    step: &Step,
    pod: &Occupant,
) -> Result<(), ApiError> {
    let now = cluster.clock.now();
    let (api, message) = (&cluster.api, incident.message());
    let reason =
        if incident.cause == IncidentCause::Breach { "IsolationBreach" } else { "EvidenceLate" };
    match step {
        Step::TellNode => {
            // Use the name as the UID, as the kubelet does, so that `kubectl describe node` finds
            // the event.
            let node = ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("Node".to_owned()),
                name: Some(incident.node.to_string()),
                uid: Some(incident.node.to_string()),
                ..Default::default()
            };
            events::publish_about(api, node, reason, &message, now).await
        }
        Step::Tell(_) => events::publish(api, pod, reason, &message, now).await,
        Step::Evict(_) => {
            if !api.evict(pod).await? {
                return Ok(());
            }
            evictions.inc();
            events::publish(api, pod, "Evicted", &message, now).await
        }
    }
}
