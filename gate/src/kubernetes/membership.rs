//! Signs the `membership` of each pool that has a selector, and the `enrolment` of its members.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use poolproof_engine::config::Pool;
use poolproof_engine::node_types;
use poolproof_evidence::{Body, Member, Membership, NodeName, PoolName};

use super::Cluster;
use super::selection::Selection;
use crate::ingestor::Sender;
use crate::signer::GateSigner;
use crate::snapshot::Snapshot;

/// Replicas see a change at slightly different times, and must not keep undoing each other.
const DISAGREEMENT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct MembershipReporter {
    /// What this replica last signed for each pool, and when.
    signed: HashMap<PoolName, (Vec<Member>, Instant)>,
}

impl MembershipReporter {
    pub(super) fn sign(
        &mut self,
        signer: &GateSigner,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<(), String> {
        if snapshot.config().selected_pools().next().is_none() || !cluster.view.read().is_current()
        {
            return Ok(());
        }
        let mut selected = HashMap::<&PoolName, BTreeMap<NodeName, String>>::new();
        let view = cluster.view.read();
        for (name, node) in &view.nodes {
            if let Some(Selection::Member(pool)) = view.selection(snapshot, name) {
                selected.entry(&pool.name).or_default().insert(name.clone(), node.uid.clone());
            }
        }
        drop(view);

        let mut lines = Vec::new();
        for pool in snapshot.config().selected_pools() {
            let nodes = in_order(snapshot, pool, selected.remove(&pool.name).unwrap_or_default());
            if self.is_due(snapshot, pool, &nodes) {
                self.signed.insert(pool.name.clone(), (nodes.clone(), Instant::now()));
                lines.push(signer.sign_next(snapshot, (&pool.name, None), Membership { nodes })?);
            }
        }
        signer.submit_own(&lines)
    }

    fn is_due(&self, snapshot: &Snapshot, pool: &Pool, nodes: &[Member]) -> bool {
        let now = snapshot.now();
        let renewal = snapshot.config().max_age(&Membership::KIND).unwrap_or_default() / 3;
        let last = snapshot.newest(&pool.name, None, &Membership::KIND);
        let is_fresh = last.is_some_and(|last| now.duration_since(last.observed_at()) < renewal);
        if last.and_then(|last| last.body::<Membership>()).is_some_and(|last| last.nodes == nodes) {
            return !is_fresh;
        }
        self.signed
            .get(&pool.name)
            .is_none_or(|(own, at)| own != nodes || at.elapsed() > DISAGREEMENT)
    }
}

/// Those that were members already come first, so that a new node cannot displace one.
fn in_order(snapshot: &Snapshot, pool: &Pool, mut uids: BTreeMap<NodeName, String>) -> Vec<Member> {
    let earlier = snapshot.evidence().members(pool, snapshot.now()).iter();
    let mut nodes = Vec::from_iter(
        earlier.filter(|member| uids.get(&member.name) == Some(&member.uid)).cloned(),
    );
    nodes.iter().for_each(|member| _ = uids.remove(&member.name));
    nodes.extend(uids.into_iter().map(|(name, uid)| Member { name, uid }));
    nodes
}

/// Enrols the hardware of each member that has an approved type.
pub(super) fn enrol_members(signer: &GateSigner, snapshot: &Snapshot) -> Result<(), String> {
    let (evidence, now, mut lines) = (snapshot.evidence(), snapshot.now(), Vec::new());
    for pool in snapshot.config().selected_pools() {
        for Member { name, .. } in evidence.members(pool, now) {
            if let Some(hardware) = node_types::next_enrolment(evidence, (pool, name), now) {
                lines.push(signer.sign_next(snapshot, (&pool.name, Some(name)), hardware)?);
            }
        }
    }
    if lines.is_empty() {
        return Ok(());
    }
    // Limited like a node's own documents, since a node can claim to reboot again and again.
    signer.submit(Sender::Other, &lines).map_err(|error| error.to_string())
}
