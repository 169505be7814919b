//! All of a site's verified documents.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::hardware::References;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{
    ATTESTATIONS, Advisories, Body, Challenge, Devices, EnrolledNode, Header, History, Identity,
    Inventory, Kind, NodeName, NvlinkPartition, Occupancy, PoolName, Registered, Release, Waiver,
};
use rpds::{HashTrieMapSync, RedBlackTreeMapSync};

use super::histories::{Histories, NodeHistory};
use super::index::DocumentIndex;
use super::{
    Documents, HardwareClaims, HardwareId, MergeMode, Rejection, Revision, Verified, VerifyOutput,
    latest_test,
};
use crate::config::Config;

/// A site's verified documents. The order of insertion does not matter.
///
/// Cloning the set and adding a node's document to the clone are cheap for any size of fleet.
#[derive(Clone, Debug, Default)]
pub struct EvidenceSet {
    pools: BTreeMap<PoolName, PoolDocuments>,
    histories: Histories,
    references: Arc<References>,
    /// Advisories that the relying party fetched from NVIDIA itself, which need no signature.
    fetched_advisories: Arc<Advisories>,
    /// The nodes whose evidence names each piece of hardware.
    nodes_by_hardware: HashTrieMapSync<HardwareId, BTreeSet<(PoolName, NodeName)>>,
    rejected: Arc<Vec<Rejection>>,
    /// Changes when something that can affect any node changes, such as the references.
    revision: Revision,
}

#[derive(Clone, Debug, Default)]
struct PoolDocuments {
    pool_level: DocumentIndex,
    nodes: RedBlackTreeMapSync<NodeName, DocumentIndex>,
}

/// The effect that adding a document would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertOutcome {
    /// The document is new and current.
    New,
    /// The set already has it.
    Known,
    /// A later document has replaced it, or it is an expired document of a kind that accumulates.
    Outdated,
}

impl From<VerifyOutput> for EvidenceSet {
    fn from(mut output: VerifyOutput) -> Self {
        output.rejected.sort();
        let mut set = Self { rejected: Arc::new(output.rejected), ..Self::default() };
        set.extend(output.verified);
        set
    }
}

impl Extend<Verified> for EvidenceSet {
    fn extend<T: IntoIterator<Item = Verified>>(&mut self, documents: T) {
        let mut documents = Vec::from_iter(documents);
        documents.sort_by_key(Verified::observed_at);
        documents.into_iter().for_each(|document| self.add(document));
    }
}

impl EvidenceSet {
    /// Sets the vendors' references. `rejected` lists the files that could not be read.
    #[must_use]
    pub fn with_references(mut self, references: References, rejected: Vec<Rejection>) -> Self {
        self.add_rejections(rejected);
        Self { references: Arc::new(references), revision: Revision::next(), ..self }
    }

    /// Adds advisories that the relying party has fetched itself. They count for every pool.
    pub fn add_fetched_advisories(&mut self, fetched: &Advisories) {
        Arc::make_mut(&mut self.fetched_advisories).merge(fetched);
        self.revision = Revision::next();
    }

    /// The advisories added by [`Self::add_fetched_advisories`].
    pub fn fetched_advisories(&self) -> &Advisories {
        &self.fetched_advisories
    }

    /// Prepares a verdict for a past time `at`, by removing the documents dated between `at` and
    /// `now`.
    ///
    /// Exception: if all of a node's later documents are dated 5 to 60 minutes after `at`, its clock is assumed to have been fast, and they are kept.
    pub fn remove_dated_after(&mut self, at: Timestamp, now: Timestamp) {
        let fast_clock_range = SignedDuration::from_mins(5)..=SignedDuration::from_hours(1);
        let mut later_nodes = BTreeSet::new();
        for (_, node, index) in self.indexes() {
            let mut dates =
                index.histories().flatten().filter_map(|document| document.dated_ahead());
            if dates.any(|date| !fast_clock_range.contains(&date.duration_since(at))) {
                later_nodes.extend(node.cloned());
            }
        }
        self.remove_where(&|document| {
            document.dated_ahead().is_some_and(|date| date.duration_since(now) <= CLOCK_SKEW)
                && document.header.node.as_ref().is_some_and(|node| later_nodes.contains(node))
        });
    }

    /// The effect that adding `document` would have at `at`.
    pub fn insert_outcome(&self, document: &Verified, at: Timestamp) -> InsertOutcome {
        let outcome = self.outcome_as_current(document, at);
        self.histories.insert_outcome(document, outcome)
    }

    fn outcome_as_current(&self, document: &Verified, at: Timestamp) -> InsertOutcome {
        let Header { pool, node, .. } = &document.header;
        let index = self.index(pool, node.as_ref());
        let history = index.map_or(&[][..], |index| index.history(&document.kind));
        let known = index.and_then(|index| history.get(index.place_of(document).ok()?));
        let outdated = match document.merge_mode {
            MergeMode::Accumulates => document.expires_at < at,
            // Load tests are ordered by when they ran, and only then by the document's date.
            _ => match document.tested_at().and_then(|_| latest_test(history)) {
                Some(latest) => {
                    (latest.tested_at(), latest.observed_at())
                        > (document.tested_at(), document.observed_at())
                }
                None => {
                    // What a gate signed while its clock was ahead must not keep out the present.
                    let last = self.about(pool, node.as_ref(), at).history(&document.kind).last();
                    last.is_some_and(|last| last.observed_at() > document.observed_at())
                }
            },
        };
        match known {
            Some(known) if known.merge_mode != MergeMode::Tombstone => InsertOutcome::Known,
            _ if outdated => InsertOutcome::Outdated,
            _ => InsertOutcome::New,
        }
    }

    /// Adds a document, whether or not it is outdated.
    pub fn add(&mut self, mut document: Verified) {
        let Header { pool, node, .. } = &document.header;
        let last = self.history(pool, node.as_ref(), &document.kind).next();
        last.into_iter().for_each(|last| document.share_content(last));
        self.add_shared(Arc::new(document));
    }

    fn add_shared(&mut self, document: Arc<Verified>) {
        self.histories.add(&document);
        if document.is_past_only() || document.kind == History::KIND {
            return;
        }
        let Header { pool, node, .. } = &document.header;
        let devices = document.body::<Devices>().or_else(|| {
            let is_occupancy = document.kind == Occupancy::KIND;
            is_occupancy.then(|| self.last_seen::<Devices>(pool, node.as_ref()))?
        });
        let partitions =
            devices.into_iter().flat_map(Devices::nvlink_partitions).map(HardwareId::from);
        let hardware_ids =
            document.claims().into_iter().flat_map(HardwareClaims::hardware_ids).chain(partitions);
        for hardware in Vec::from_iter(hardware_ids) {
            let mut nodes_by_hardware =
                self.nodes_by_hardware.get(&hardware).cloned().unwrap_or_default();
            // Invalidate the cached facts of every other node that names this hardware.
            for (pool, node) in &nodes_by_hardware {
                self.index_mut(pool, Some(node)).revision = Revision::next();
            }
            nodes_by_hardware.extend(Some(pool.clone()).zip(node.clone()));
            self.nodes_by_hardware.insert_mut(hardware, nodes_by_hardware);
        }
        if document.kind == Challenge::KIND {
            self.invalidate_answers_to(&document);
        }
        self.index_mut(&pool.clone(), node.clone().as_ref()).add(document);
    }

    /// Invalidates the cached facts that a new challenge can change: those of the nodes that have
    /// answered it already, and of the nodes that share their hardware.
    fn invalidate_answers_to(&mut self, document: &Verified) {
        let pool = &document.header.pool;
        let last = self.history(pool, None, &Challenge::KIND).next();
        let extends_last = last.is_some_and(|last| {
            last.content.is_ok()
                && (last.observed_at()..=last.expires_at).contains(&document.observed_at())
        });
        let Some(challenge) = document.body::<Challenge>().filter(|_| extends_last) else {
            self.revision = Revision::next();
            return;
        };
        let mut affected = BTreeSet::new();
        for (node, nonce) in &challenge.nonces {
            let kinds = ATTESTATIONS;
            let answers = kinds.iter().flat_map(|kind| self.history(pool, Some(node), kind));
            for claims in
                answers.filter_map(Verified::claims).filter(|claims| claims.has_nonce(&nonce.0))
            {
                let sharing = claims.hardware_ids().flat_map(|id| self.nodes_by_hardware(id));
                affected.extend(sharing.cloned());
            }
        }
        for (pool, node) in affected {
            self.index_mut(&pool, Some(&node)).revision = Revision::next();
        }
    }

    /// Removes the releases and waivers from files that `is_gone` selects. Deleting a file
    /// withdraws no other kind.
    pub fn withdraw(&mut self, is_gone: &dyn Fn(&str) -> bool) {
        let kinds = [Release::KIND, Waiver::KIND];
        let is_selected =
            |document: &Verified| kinds.contains(&document.kind) && is_gone(&document.source.0);
        let pools = self.pools.values_mut().filter(|pool| pool.pool_level.has_any(&is_selected));
        pools.for_each(|pool| pool.pool_level.remove(&is_selected));
    }

    /// Removes the selected documents without leaving tombstones.
    pub fn remove_where(&mut self, is_selected: &dyn Fn(&Verified) -> bool) {
        self.histories.remove_where(is_selected);
        self.remove_current_where(is_selected);
    }

    /// Like [`Self::remove_where`], but the nodes' histories keep the documents.
    fn remove_current_where(&mut self, is_selected: &dyn Fn(&Verified) -> bool) {
        let indexes = self.indexes().filter(|(.., index)| index.has_any(is_selected));
        let places: Vec<_> = indexes.map(|(pool, node, _)| (pool.clone(), node.cloned())).collect();
        for (pool, node) in places {
            self.index_mut(&pool, node.as_ref()).remove(is_selected);
        }
    }

    /// Removes the documents whose id or signing key `config` revokes. This takes effect at once,
    /// before a full re-verification. The incidents that they show stay.
    pub fn revoke(&mut self, config: &Config) {
        let earlier = self.clone();
        self.remove_current_where(&|document| {
            config.revoked_documents.contains(&document.id) || document.is_revoked_by(config)
        });
        self.prevent_rollback(&earlier);
    }

    /// Adds a tombstone for each current document of `earlier` that this set lacks, so that no
    /// older document becomes current.
    pub fn prevent_rollback(&mut self, earlier: &Self) {
        self.add_fetched_advisories(&earlier.fetched_advisories);

        earlier.indexes().for_each(|(.., index)| self.add_tombstones_for(index));
    }

    /// Adds all the documents and histories of another set.
    pub fn absorb(&mut self, other: &Self) {
        self.extend(other.histories.as_documents());
        let current = other.indexes().flat_map(|(.., index)| index.histories()).flatten();
        for document in current.chain(other.histories.documents()) {
            self.add_shared(Arc::clone(document));
        }
    }

    /// Adds to the documents that failed verification.
    pub fn add_rejections(&mut self, rejected: Vec<Rejection>) {
        let all = Arc::make_mut(&mut self.rejected);
        all.extend(rejected);
        all.sort();
    }

    /// Replaces the documents that were read from files by those of `files`, as when they have
    /// been verified under a new configuration.
    pub fn replace_files(&mut self, files: &Self) {
        let earlier = self.clone();
        self.remove_current_where(&|document| document.original.is_none());
        for document in files.indexes().flat_map(|(.., index)| index.histories()).flatten() {
            self.add_shared(Arc::clone(document));
        }
        files.histories.documents().for_each(|document| self.histories.replace(document));
        (self.references, self.revision) = (Arc::clone(&files.references), Revision::next());
        self.prevent_rollback(&earlier);
    }

    /// Replaces stored documents by the results of verifying them again. One that no longer
    /// verifies leaves a tombstone, and stays in its node's history.
    pub fn replace_stored(&mut self, old: &[Arc<Verified>], new: Vec<Verified>) {
        let ids = HashSet::<Digest>::from_iter(old.iter().map(|document| document.id));
        let places =
            old.iter().map(|document| (&document.header.pool, document.header.node.as_ref()));
        let mut earlier = Vec::new();
        for (pool, node) in BTreeSet::from_iter(places) {
            if let Some(index) = self.index(pool, node).cloned() {
                earlier.push(index);
                self.index_mut(pool, node).remove(&|document| ids.contains(&document.id));
            }
        }
        for document in new.into_iter().map(Arc::new) {
            self.histories.replace(&document);
            self.add_shared(document);
        }
        earlier.iter().for_each(|index| self.add_tombstones_for(index));
    }

    fn add_tombstones_for(&mut self, earlier: &DocumentIndex) {
        for history in earlier.histories() {
            let latest = history.last().map(|newest| newest.observed_at());
            let newest =
                history.iter().rev().take_while(|document| Some(document.observed_at()) == latest);
            let newest = newest.map(Arc::as_ref).chain(latest_test(history));
            for document in newest.filter(|document| document.merge_mode != MergeMode::Accumulates)
            {
                if self.outcome_as_current(document, Timestamp::MAX) == InsertOutcome::New {
                    self.add(document.tombstone());
                }
            }
        }
    }

    fn index(&self, pool: &PoolName, node: Option<&NodeName>) -> Option<&DocumentIndex> {
        let pool = self.pools.get(pool)?;
        node.map_or(Some(&pool.pool_level), |node| pool.nodes.get(node))
    }

    fn index_mut(&mut self, pool: &PoolName, node: Option<&NodeName>) -> &mut DocumentIndex {
        let PoolDocuments { pool_level, nodes } = self.pools.entry(pool.clone()).or_default();
        if let Some(node) = node.filter(|node| !nodes.contains_key(*node)) {
            nodes.insert_mut(node.clone(), DocumentIndex::default());
        }
        node.and_then(|node| nodes.get_mut(node)).unwrap_or(pool_level)
    }

    fn indexes(&self) -> impl Iterator<Item = (&PoolName, Option<&NodeName>, &DocumentIndex)> {
        self.pools.iter().flat_map(|(name, pool)| {
            let nodes = pool.nodes.iter().map(move |(node, index)| (name, Some(node), index));
            nodes.chain([(name, None, &pool.pool_level)])
        })
    }

    /// Every pool that has a document.
    pub fn pools(&self) -> impl Iterator<Item = &PoolName> {
        self.pools.keys()
    }

    /// Every node that has a document or a history, in any pool or in none.
    pub fn nodes(&self) -> BTreeSet<&NodeName> {
        let current = self.pools.values().flat_map(|pool| pool.nodes.keys());
        current.chain(self.histories.names()).collect()
    }

    /// The documents about a node, or else about whole pools, that have an original. Each comes
    /// once, by kind and then by date.
    pub fn stored(&self, node: Option<&NodeName>) -> Vec<Arc<Verified>> {
        let current = self.pools.keys().filter_map(|pool| self.index(pool, node));
        let past = node.and_then(|node| self.histories.get(node)).map(NodeHistory::index);
        let all = current.chain(past).flat_map(DocumentIndex::histories).flatten();
        let mut all = Vec::from_iter(all.filter(|document| document.original.is_some()).cloned());
        let order =
            |document: &Arc<Verified>| (document.kind.clone(), document.observed_at(), document.id);
        all.sort_by_key(order);
        all.dedup_by_key(|document| document.id);
        all
    }

    /// The document of a node's last enrolment, in this pool or else in one that it has left.
    pub fn identity_of(&self, pool: &PoolName, node: &NodeName) -> Option<&Verified> {
        let current = self.history(pool, Some(node), &Identity::KIND).next();
        let earlier = self
            .histories
            .get(node)
            .and_then(|history| history.index().history(&Identity::KIND).last());
        earlier
            .map(Arc::as_ref)
            .into_iter()
            .chain(current)
            .max_by_key(|document| document.observed_at())
    }

    /// What a node's compacted documents showed, with the pool that it was last in.
    pub fn folded(&self, node: &NodeName) -> Option<(&PoolName, &History)> {
        self.histories.get(node).map(|history| (&history.pool, &*history.folded))
    }

    pub(crate) fn history_of(&self, node: &NodeName) -> Option<&NodeHistory> {
        self.histories.get(node)
    }

    pub(crate) fn histories_mut(&mut self) -> &mut Histories {
        &mut self.histories
    }

    /// Removes documents of one pool or node that others have superseded.
    pub(crate) fn discard(&mut self, pool: &PoolName, node: Option<&NodeName>, ids: &[Digest]) {
        if !ids.is_empty() {
            let ids = HashSet::<&Digest>::from_iter(ids);
            self.index_mut(pool, node).remove(&|document| ids.contains(&document.id));
        }
    }

    /// Removes the current documents of a node that has left a pool. Its history stays.
    pub(crate) fn discard_node(&mut self, pool: &PoolName, node: &NodeName) {
        self.pools.get_mut(pool).map(|pool| pool.nodes.remove_mut(node));
        let own = (pool.clone(), node.clone());
        let named = self.nodes_by_hardware.iter().filter(|(_, nodes)| nodes.contains(&own));
        for (hardware, mut nodes) in
            Vec::from_iter(named.map(|(hardware, nodes)| (*hardware, nodes.clone())))
        {
            nodes.remove(&own);
            if nodes.is_empty() {
                self.nodes_by_hardware.remove_mut(&hardware);
            } else {
                self.nodes_by_hardware.insert_mut(hardware, nodes);
            }
        }
    }

    pub(crate) fn revision(&self) -> Revision {
        self.revision
    }

    pub(crate) fn references(&self) -> &References {
        &self.references
    }

    pub(crate) fn nodes_by_hardware(
        &self,
        hardware: HardwareId,
    ) -> impl Iterator<Item = &(PoolName, NodeName)> {
        self.nodes_by_hardware.get(&hardware).into_iter().flatten()
    }

    /// The nodes of any pool that currently report an NVLink partition.
    pub(crate) fn nodes_in_partition<'a>(
        &'a self,
        id: &'a NvlinkPartition,
        at: Timestamp,
    ) -> impl Iterator<Item = &'a NodeName> {
        self.nodes_by_hardware(id.into()).filter_map(move |(pool, node)| {
            let devices = self.about(pool, Some(node), at).newest(&Devices::KIND).ok()?;
            devices.body::<Devices>()?.nvlink_partitions().contains(id).then_some(node)
        })
    }

    /// The nodes in a pool's current inventory.
    pub fn enrolled(&self, pool: &PoolName, at: Timestamp) -> &[EnrolledNode] {
        let inventory = self.about(pool, None, at).newest(&Inventory::KIND).ok();
        inventory.and_then(Verified::body::<Inventory>).map_or(&[], |inventory| &inventory.nodes)
    }

    /// The scheduler's current list of a node's workloads.
    pub fn occupancy(&self, pool: &PoolName, node: &NodeName, at: Timestamp) -> Option<&Occupancy> {
        self.about(pool, Some(node), at).newest(&Occupancy::KIND).ok()?.body()
    }

    /// Every document of a kind about a pool or a node, newest first. It includes expired documents and tombstones.
    pub fn history<'a>(
        &'a self,
        pool: &PoolName,
        node: Option<&NodeName>,
        kind: &Kind,
    ) -> impl Iterator<Item = &'a Verified> + Clone + use<'a> {
        let history = self.index(pool, node).map(|index| index.history(kind));
        history.unwrap_or_default().iter().rev().map(Arc::as_ref)
    }

    /// The content of the newest document of a kind that has any, even if it has expired. Never base an
    /// allow on it.
    pub fn last_seen<T: Registered>(&self, pool: &PoolName, node: Option<&NodeName>) -> Option<&T> {
        self.history(pool, node, &T::KIND).find_map(Verified::body)
    }

    /// Every document about a pool or its nodes. Within each kind and node, the oldest comes first.
    pub fn of_pool<'a>(&'a self, pool: &'a PoolName) -> impl Iterator<Item = &'a Verified> {
        let indexes = self.indexes().filter(move |(name, ..)| *name == pool);
        indexes.flat_map(|(.., index)| index.histories().flatten()).map(Arc::as_ref)
    }

    /// The documents that failed verification.
    pub fn rejected(&self) -> &[Rejection] {
        &self.rejected
    }

    /// A pool's waivers that are in force at `at`.
    pub fn waivers(&self, pool: &PoolName, at: Timestamp) -> Vec<&Verified> {
        self.about(pool, None, at).in_force(&Waiver::KIND).unwrap_or_default()
    }

    /// The nodes of a pool that have any document.
    pub(crate) fn reporting_nodes(&self, pool: &PoolName) -> impl Iterator<Item = &NodeName> {
        self.pools.get(pool).into_iter().flat_map(|pool| pool.nodes.keys())
    }

    /// The documents about a pool, or about one of its nodes, as they stand at `at`.
    pub(crate) fn about(
        &self,
        pool: &PoolName,
        node: Option<&NodeName>,
        at: Timestamp,
    ) -> Documents<'_> {
        Documents::new(self.index(pool, node), at)
    }
}
