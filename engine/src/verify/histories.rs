//! Each node's history: what its older documents showed, and the documents since.
//!
//! A history belongs to a node's name, so it survives a move to another pool. Histories that have
//! a GPU in common know of each other, so that a hold survives a change of name.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{
    Body, Clearing, Devices, Evidence, Faults, GpuId, Grants, Header, History, Identity, Kind,
    Listing, NodeName, Occupancy, Owners, PoolName, Processes, Record, Sharing,
};
use rpds::{HashTrieMapSync, RedBlackTreeMapSync};

use super::index::DocumentIndex;
use super::{Documents, InsertOutcome, Revision, Unusable, Verified};

/// The kinds that are compared with the other documents of their time.
pub(crate) static WINDOW_KINDS: [Kind; 9] = [
    Processes::KIND,
    Record::KIND,
    Faults::KIND,
    Owners::KIND,
    Grants::KIND,
    Occupancy::KIND,
    Devices::KIND,
    Listing::KIND,
    Sharing::KIND,
];
/// Bounds the index, since a node chooses the UUIDs that it reports.
const MAX_GPUS_EVER: usize = 256;

/// Whether a kind goes into a node's history.
pub(super) fn is_folded(kind: &Kind) -> bool {
    WINDOW_KINDS.contains(kind) || [History::KIND, Identity::KIND, Clearing::KIND].contains(kind)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Histories {
    nodes: RedBlackTreeMapSync<NodeName, NodeHistory>,
    by_gpu: HashTrieMapSync<GpuId, Vec<NodeName>>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeHistory {
    /// The pool of the last document that was added.
    pub(crate) pool: PoolName,
    pub(crate) folded: Arc<History>,
    /// The other histories that have one of its GPUs.
    pub(crate) related: Arc<BTreeSet<NodeName>>,
    documents: DocumentIndex,
    gpus: Arc<BTreeSet<GpuId>>,
}

impl NodeHistory {
    /// The documents that are not folded yet, and the few older ones that explain them.
    pub(crate) fn documents(&self, at: Timestamp) -> Documents<'_> {
        Documents::new(Some(&self.documents), at)
    }

    pub(super) fn index(&self) -> &DocumentIndex {
        &self.documents
    }

    pub(crate) fn revision(&self) -> Revision {
        self.documents.revision
    }

    fn has_chain(&self) -> bool {
        self.folded.chain.is_some() || !self.documents.history(&Record::KIND).is_empty()
    }
}

fn gpus_in(document: &Verified) -> Vec<&GpuId> {
    match document.past_evidence() {
        Some(Evidence::Processes(seen)) => seen.gpus.iter().map(|gpu| &gpu.uuid).collect(),
        Some(Evidence::History(history)) => history.gpus.keys().collect(),
        _ => Vec::new(),
    }
}

impl Histories {
    pub(super) fn get(&self, node: &NodeName) -> Option<&NodeHistory> {
        self.nodes.get(node)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes.keys()
    }

    /// Each node's folded state, as a document that another set can fold in.
    pub(super) fn as_documents(&self) -> impl Iterator<Item = Verified> {
        self.nodes.iter().map(|(node, history)| {
            let (pool, observed_at) = (history.pool.clone(), history.folded.latest());
            let header = Header { pool, node: Some(node.clone()), observed_at, boot_id: None };
            Verified::of_history(
                Digest::of(&[]),
                Default::default(),
                header,
                History::clone(&history.folded),
            )
        })
    }

    pub(super) fn documents(&self) -> impl Iterator<Item = &Arc<Verified>> {
        self.nodes.values().flat_map(|history| history.documents.histories()).flatten()
    }

    /// Corrects what adding a document would do to the current ones. A chain can have a hole, so an
    /// older document of a chained node is new until its time has been folded.
    pub(super) fn insert_outcome(
        &self,
        document: &Verified,
        current: InsertOutcome,
    ) -> InsertOutcome {
        if document.kind == History::KIND {
            return InsertOutcome::Outdated;
        }
        let history = document.history_name().and_then(|name| self.nodes.get(name));
        let Some(history) = history.filter(|_| WINDOW_KINDS.contains(&document.kind)) else {
            return current;
        };
        let known = history.documents.place_of(document).ok();
        let known = known.and_then(|place| history.documents.history(&document.kind).get(place));
        let is_open = Some(document.observed_at()) > history.folded.samples_until;
        match current {
            InsertOutcome::New if !document.is_past_only() => current,
            _ if known.is_some_and(|known| !known.is_damaged()) => InsertOutcome::Known,
            InsertOutcome::Known => current,
            _ if is_open && (history.has_chain() || document.is_past_only()) => InsertOutcome::New,
            _ => InsertOutcome::Outdated,
        }
    }

    pub(super) fn add(&mut self, document: &Arc<Verified>) {
        let is_placeholder =
            document.is_dated_ahead() || matches!(document.content, Err(Unusable::Removed));
        let is_wanted = is_folded(&document.kind) && !is_placeholder;
        let Some(name) = document.history_name().filter(|_| is_wanted) else { return };
        if !self.nodes.contains_key(name) {
            let (folded, related, documents, gpus) = Default::default();
            let pool = document.header.pool.clone();
            self.nodes
                .insert_mut(name.clone(), NodeHistory { pool, folded, related, documents, gpus });
        }
        let Some(history) = self.nodes.get_mut(name) else { return };
        history.pool.clone_from(&document.header.pool);
        history.documents.add(Arc::clone(document));
        let mut new = gpus_in(document);
        new.retain(|gpu| !history.gpus.contains(gpu));
        new.truncate(MAX_GPUS_EVER.saturating_sub(history.gpus.len()));
        new.into_iter().for_each(|gpu| self.note_gpu(name, gpu));
    }

    fn note_gpu(&mut self, name: &NodeName, gpu: &GpuId) {
        let mut holders = self.by_gpu.get(gpu).cloned().unwrap_or_default();
        for other in &holders {
            if let Some(history) = self.nodes.get_mut(other) {
                Arc::make_mut(&mut history.related).insert(name.clone());
            }
        }
        if let Some(history) = self.nodes.get_mut(name) {
            Arc::make_mut(&mut history.gpus).insert(gpu.clone());
            Arc::make_mut(&mut history.related).extend(holders.iter().cloned());
        }
        holders.push(name.clone());
        self.by_gpu.insert_mut(gpu.clone(), holders);
    }

    /// Adds a document in place of an earlier verification of it.
    pub(super) fn replace(&mut self, document: &Arc<Verified>) {
        let history = document.history_name().and_then(|name| self.nodes.get_mut(name));
        if let Some(history) =
            history.filter(|history| history.documents.place_of(document).is_ok())
        {
            history.documents.remove(&|other| other.id == document.id);
        }
        self.add(document);
    }

    pub(super) fn remove_where(&mut self, is_selected: &dyn Fn(&Verified) -> bool) {
        let affected =
            self.nodes.iter().filter(|(_, history)| history.documents.has_any(is_selected));
        for name in Vec::from_iter(affected.map(|(name, _)| name.clone())) {
            self.nodes
                .get_mut(&name)
                .into_iter()
                .for_each(|history| history.documents.remove(is_selected));
        }
    }

    /// Replaces some of a node's documents by what they showed.
    pub(crate) fn compact(
        &mut self,
        node: &NodeName,
        folded: &History,
        obsolete: &BTreeSet<Digest>,
    ) {
        if let Some(history) = self.nodes.get_mut(node) {
            // A clone has no spare capacity.
            history.folded = Arc::new(folded.clone());
            history.documents.remove(&|document| obsolete.contains(&document.id));
        }
    }

    /// Removes a history altogether.
    pub(crate) fn forget(&mut self, node: &NodeName) {
        let gpus =
            self.nodes.get(node).map(|history| Arc::clone(&history.gpus)).unwrap_or_default();
        self.nodes.remove_mut(node);
        for gpu in gpus.iter() {
            let mut holders = self.by_gpu.get(gpu).cloned().unwrap_or_default();
            holders.retain(|holder| holder != node);
            if holders.is_empty() {
                self.by_gpu.remove_mut(gpu);
            } else {
                self.by_gpu.insert_mut(gpu.clone(), holders);
            }
        }
    }
}
