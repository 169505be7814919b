//! Whether a node that an autoscaler adds to a pool could take a workload.

use poolproof_engine::config::Pool;
use poolproof_engine::verdict::AdmissionDecision;
use poolproof_evidence::{Baseline, Body, Class, Inventory, Workload};

use crate::reasons::{self, APPROVAL_RULE};
use crate::snapshot::Snapshot;

/// Restricted work needs tests that a new node was not in.
pub(super) fn may_open_to(pool: &Pool, class: Class) -> bool {
    class <= pool.max_class.min(Class::Sensitive)
}

/// The decision for a node of the pool that has sent nothing yet.
pub(super) fn on_new_node(
    snapshot: &Snapshot,
    pool: &Pool,
    workload: &Workload,
) -> Option<AdmissionDecision> {
    let node = format!("new-node-of-{}", pool.name).parse().ok()?;
    snapshot.cached.decide_placement((pool, &node), workload, &[], snapshot.now()).ok()
}

/// Whether only evidence and approvals, which may yet come, keep a workload off a new node.
pub(super) fn may_suit(
    snapshot: &Snapshot,
    pool: &Pool,
    workload: &Workload,
    class: Class,
) -> bool {
    let tenant = snapshot.config().tenants().of(workload);
    let is_unfit = |decision: AdmissionDecision| {
        let mut denials = decision.denials().into_iter();
        denials.any(|finding| {
            finding.rule != APPROVAL_RULE && reasons::is_about_workload(snapshot, finding)
        })
    };
    !pool.mode.enforces(class)
        || (may_open_to(pool, class)
            && pool.dedicated_to.as_ref().is_none_or(|owner| *owner == tenant)
            && !on_new_node(snapshot, pool, workload).is_none_or(is_unfit))
}

/// How many more nodes the inventory lets a pool have, and the most GPUs that each may have.
/// `None` while no new node could open.
pub(super) fn room(snapshot: &Snapshot, pool: &Pool) -> Option<(u64, u64)> {
    let now = snapshot.now();
    let current = |kind| {
        snapshot.newest(&pool.name, None, &kind).filter(|document| document.expires_at() >= now)
    };
    current(Baseline::KIND)?.body::<Baseline>()?;
    let inventory = current(Inventory::KIND)?.body::<Inventory>()?;
    let gpus = inventory.node_types.iter().map(|one| u64::from(one.gpus.get())).max()?;
    let members = snapshot.evidence().members(pool, now).len() as u64;
    Some((u64::from(inventory.max_nodes?.get()).saturating_sub(members), gpus))
}
