//! Signing each node's `occupancy` from the watch.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use poolproof_engine::config::Config;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Body, NodeName, Occupancy, PoolName, Scheduler};

use super::Cluster;
use super::view::{Change, ParsedPod, View};
use crate::ingestor::Sender;
use crate::signer::{GateSigner, SubmitError};
use crate::snapshot::Snapshot;

/// Each turn renews this many, or a hundredth of the nodes if that is more. That spreads renewals
/// out, so that they neither delay other senders nor all fall due together.
const MIN_RENEWALS: usize = 25;

#[derive(Default)]
pub(super) struct OccupancyReporter {
    signed_at: HashMap<NodeName, Timestamp>,
    /// The configuration under which they were signed.
    config: Option<Digest>,
    /// Documents that the store did not take.
    pending: Vec<String>,
}

impl OccupancyReporter {
    pub(super) fn sign(
        &mut self,
        signer: Option<&GateSigner>,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<(), String> {
        let Some(signer) = signer else {
            cluster.view.write().changes.clear();
            return Ok(());
        };
        if self.config.replace(snapshot.revision.verification)
            != Some(snapshot.revision.verification)
        {
            self.signed_at.clear();
        }
        if self.pending.is_empty() && cluster.view.read().is_current() {
            for (pool, node, at, occupancy) in self.due(cluster, snapshot) {
                self.pending.push(
                    signer
                        .sign(snapshot.config(), (pool, Some(&node)), at, occupancy)
                        .map_err(|error| error.to_string())?,
                );
            }
        }
        if self.pending.is_empty() {
            return Ok(());
        }
        let result = signer.submit(Sender::Gate, &self.pending);
        if !matches!(result, Err(SubmitError::NotStored(_))) {
            self.pending.clear();
        }
        result.map_err(|error| error.to_string())
    }

    fn due<'a>(
        &mut self,
        cluster: &Cluster,
        snapshot: &'a Snapshot,
    ) -> Vec<(&'a PoolName, NodeName, Timestamp, Occupancy)> {
        let config = snapshot.config();
        let mut view = cluster.view.write();
        let mut changes = std::mem::take(&mut view.changes);
        let view = parking_lot::RwLockWriteGuard::downgrade(view);
        let now = cluster.clock.now();
        // Renew early enough that one failed renewal does not let it expire.
        let renewal = config.max_age(&Occupancy::KIND).unwrap_or(SignedDuration::ZERO) * 2 / 5;
        self.signed_at
            .retain(|node, _| view.nodes.contains_key(node) && snapshot.pool_of(node).is_some());
        let (mut documents, overdue) = (Vec::new(), overdue(&self.signed_at, now, renewal));
        for node in view.nodes.keys() {
            let Some(pool) = snapshot.pool_of(node) else { continue };
            // A member can move to another pool while the configuration stays the same.
            let has_moved = |at: &Timestamp| {
                pool.selector.is_some()
                    && now.duration_since(*at).as_secs() > 1
                    && snapshot.evidence().occupancy(&pool.name, node, now).is_none()
            };
            let is_due = self.signed_at.get(node).is_none_or(has_moved) || overdue.contains(node);
            let Some(Change { departed, last_departure }) =
                changes.remove(node).or(is_due.then(Change::default))
            else {
                continue;
            };
            // First sign a record that still shows the departed pods, so that only a later clearing
            // counts.
            let last_look =
                last_departure.filter(|at| *at < now).map(|at| (at, departed.as_slice()));
            for (observed_at, departed) in last_look.into_iter().chain([(now, &[][..])]) {
                let occupancy = occupancy(&view, config, node, departed);
                documents.push((&pool.name, node.clone(), observed_at, occupancy));
            }
            self.signed_at.insert(node.clone(), now);
        }
        documents
    }
}

/// The nodes to renew in this turn. Those that have waited longest come first, so none starves.
fn overdue(
    signed_at: &HashMap<NodeName, Timestamp>,
    now: Timestamp,
    renewal: SignedDuration,
) -> HashSet<NodeName> {
    let mut due =
        Vec::from_iter(signed_at.iter().filter(|(_, at)| now.duration_since(**at).abs() > renewal));
    due.sort_by_key(|(_, at)| **at);
    due.into_iter()
        .take(MIN_RENEWALS.max(signed_at.len() / 100))
        .map(|(node, _)| node.clone())
        .collect()
}

fn occupancy(view: &View, config: &Config, node: &NodeName, departed: &[ParsedPod]) -> Occupancy {
    let occupants =
        view.pods_on(node).chain(departed).map(|pod| view.occupant(pod, config)).collect();
    Occupancy { scheduler: Scheduler::Kubernetes, partial: view.has_unparsed_pod(node), occupants }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_node_of_a_large_fleet_waits_until_its_occupancy_expires() {
        let at = |second: i64| Timestamp::from_second(second).unwrap();
        let nodes = (0..20_000).map(|number| (format!("node-{number}").parse().unwrap(), at(0)));
        let mut signed_at = HashMap::<NodeName, _>::from_iter(nodes);
        // One turn a second is four times slower than the gate's own.
        for second in 120..420 {
            for node in overdue(&signed_at, at(second), SignedDuration::from_mins(2)) {
                let last = signed_at.insert(node, at(second)).unwrap();
                assert!(second - last.as_second() < 300);
            }
        }
        assert!(signed_at.values().all(|last| last.as_second() > 120));
    }
}
