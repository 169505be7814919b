//! Withholds evictions when much of a pool has the same fault. A dead collector or an expired
//! statement closes every node, and evicted work would have nowhere to go.

use std::collections::HashMap;

use jiff::Timestamp;
use poolproof_engine::config::{IncidentCause, Pool};
use poolproof_evidence::{Class, NodeStatus, Scheduler};

use super::Incident;
use super::controller::{cause_of, denials_of_running_work};
use crate::snapshot::Snapshot;

/// It is computed anew each time, so replicas agree and a restart changes nothing. Idle nodes count
/// too, or each eviction would make the fault look less widespread.
pub(super) struct CircuitBreaker {
    nodes: usize,
    /// With more nodes than this denied by one rule, evictions are withheld.
    most: usize,
    /// How many nodes each rule denies, for each cause.
    denied: HashMap<(IncidentCause, String), usize>,
}

impl CircuitBreaker {
    pub(super) fn new(snapshot: &Snapshot, pool: &Pool, now: Timestamp) -> Self {
        let (config, evidence) = (snapshot.config(), snapshot.evidence());
        let mut nodes = snapshot.nodes_of(pool);
        for resting in evidence
            .enrolled(&pool.name, now)
            .iter()
            .filter(|enrolled| enrolled.status != NodeStatus::InService)
        {
            nodes.remove(&resting.name);
        }
        let tenant = pool
            .dedicated_to
            .clone()
            .unwrap_or_else(|| config.tenants().of_owner(Scheduler::Kubernetes, ""));
        let (class, mut denied) = (pool.max_class.max(Class::Sensitive), HashMap::new());
        for node in &nodes {
            let admission = snapshot.cached.decide_class((pool, node), class, &tenant, None, now);
            for finding in denials_of_running_work(&admission) {
                *denied.entry((cause_of(finding), finding.rule.clone())).or_default() += 1;
            }
        }
        let most = (nodes.len() * usize::from(config.incidents().breaker_percent) / 100).max(1);
        Self { nodes: nodes.len(), most, denied }
    }

    /// Whether the evictions of an incident are withheld.
    pub(super) fn withholds(&self, incident: &Incident) -> bool {
        let count =
            |rule: &String| self.denied.get(&(incident.cause, rule.clone())).copied().unwrap_or(0);
        let mut counts = incident.rules.iter().map(count);
        match incident.cause {
            // Kinds expire one after another, so any widely missing kind points to an outage. An
            // incident with no rules means that evaluation itself failed.
            IncidentCause::Late => {
                incident.rules.is_empty()
                    || counts.any(|count| count > self.most || count == self.nodes)
            }
            // A node's own breach is still acted on if the pool has a different, widespread one.
            IncidentCause::Breach => counts.all(|count| count > self.most),
        }
    }
}
