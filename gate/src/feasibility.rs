//! Checks a workload against all its candidate nodes, to explain why it cannot be scheduled.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use poolproof_engine::verdict::AdmissionDecision;
use poolproof_evidence::syntax::wording::counted;
use poolproof_evidence::{Mode, NodeName, Workload};

use crate::placement::{NodePool, Placement};
use crate::snapshot::Snapshot;

/// A warning is not worth a longer wait.
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Feasibility<'a> {
    pub(crate) closed: Vec<&'a NodeName>,
    nodes: usize,
    /// The refusal that is nearest to an allow.
    nearest: Option<Placement<'a>>,
}

impl<'a> Feasibility<'a> {
    /// A warning, if every node denies by some rule other than `excused`.
    pub(crate) fn warning_if_infeasible(
        snapshot: &'a Snapshot,
        workload: &'a Workload,
        nodes: &'a [NodeName],
        excused: Option<&str>,
    ) -> Option<String> {
        let (start, mut feasibility, mut closed_pools) =
            (Instant::now(), Self::default(), BTreeSet::new());
        for node in nodes {
            let pool = NodePool::of(snapshot, node).pool().map(|pool| &pool.name);
            if closed_pools.contains(&pool) {
                continue;
            }
            let placement = Placement::new(snapshot, workload, node, &[]);
            let is_excused = excused.is_some_and(|rule| placement.denied_by() == [rule]);
            if placement.allows()
                || is_excused
                || placement.mode == Mode::Audit
                || start.elapsed() > TIMEOUT
            {
                return None;
            }
            if placement.admission.as_ref().is_some_and(AdmissionDecision::is_pool_closed) {
                closed_pools.insert(pool);
            }
            feasibility.add(placement);
        }
        Some(format!("no node can take this now: {}", feasibility.nearest?.message()?))
    }

    pub(crate) fn new(
        snapshot: &'a Snapshot,
        workload: &'a Workload,
        nodes: impl IntoIterator<Item = &'a NodeName>,
    ) -> Self {
        let mut feasibility = Self::default();
        for placement in nodes.into_iter().map(|node| Placement::new(snapshot, workload, node, &[]))
        {
            feasibility.nodes += 1;
            if !placement.is_admitted() {
                feasibility.add(placement);
            }
        }
        feasibility
    }

    /// Explains on how many nodes the gate blocks the workload, and why. `None` if it blocks none.
    pub(crate) fn message(&self) -> Option<String> {
        let (closed, all) = (self.closed.len(), counted(self.nodes, "node"));
        Some(format!("Kept off {closed} of {all}. {}", self.nearest.as_ref()?.message()?))
    }

    fn add(&mut self, placement: Placement<'a>) {
        self.closed.extend(placement.node);
        if self.nearest.as_ref().is_none_or(|nearest| placement.distance() < nearest.distance()) {
            self.nearest = Some(placement);
        }
    }
}
