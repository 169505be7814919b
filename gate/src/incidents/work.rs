//! What runs on each node of a pool.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use poolproof_engine::config::Pool;
use poolproof_evidence::{NodeName, NodeStatus, Occupancy, Occupant};

use crate::snapshot::Snapshot;

/// The workloads from the gate's watch on the scheduler, which is fresher than the evidence.
pub(crate) type Running = BTreeMap<NodeName, Vec<Occupant>>;

pub(crate) struct NodeWork<'a> {
    pub(crate) node: &'a NodeName,
    pub(crate) occupants: Vec<Occupant>,
    pub(crate) is_in_service: bool,
    /// Nothing current says what runs on it.
    pub(crate) is_unknown: bool,
}

/// Takes the pool's nodes out of `running`.
pub(crate) fn in_pool<'a>(
    snapshot: &'a Snapshot,
    pool: &'a Pool,
    running: &mut Running,
    now: Timestamp,
) -> impl Iterator<Item = NodeWork<'a>> {
    let evidence = snapshot.evidence();
    let enrolled = evidence.enrolled(&pool.name, now).iter();
    let statuses =
        HashMap::<_, _>::from_iter(enrolled.map(|enrolled| (&enrolled.name, enrolled.status)));
    snapshot.nodes_of(pool).into_iter().map(move |node| {
        let status = statuses.get(node).copied().unwrap_or(NodeStatus::InService);
        let signed = || Some(evidence.occupancy(&pool.name, node, now)?.occupants.clone());
        let current = running.remove(node).or_else(signed);
        let (is_unknown, is_in_service) = (current.is_none(), status == NodeStatus::InService);
        // A silent node's occupancy expires too, but its work may still be running.
        let last_known = || {
            let last = evidence.last_seen::<Occupancy>(&pool.name, Some(node));
            last.filter(|_| status != NodeStatus::Out).map(|last| last.occupants.clone())
        };
        NodeWork {
            node,
            occupants: current.or_else(last_known).unwrap_or_default(),
            is_in_service,
            is_unknown,
        }
    })
}
