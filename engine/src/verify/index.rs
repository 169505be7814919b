//! The documents about one pool or node, and the rules for choosing the current one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use poolproof_evidence::Kind;
use poolproof_evidence::bounds::CLOCK_SKEW;
use serde::{Deserialize, Serialize};

use super::{MergeMode, Unusable, Verified};

/// Why evidence is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// There is no such document.
    Absent,
    /// The newest is too old.
    Expired,
    /// The newest is malformed or revoked, or two different ones have the same date.
    Unusable,
    /// The newest does not cover everything that is asked.
    Incomplete,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Absent => "absent",
            Self::Expired => "expired",
            Self::Unusable => "unusable",
            Self::Incomplete => "incomplete",
        })
    }
}

/// Why there is no current document of a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MissingReason {
    Absent,
    Expired(Timestamp),
    EarlierBoot,
    Unusable(String),
    Unseen(String),
}

/// A version number for cache invalidation. Every change gets a higher one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Revision(u64);

impl Revision {
    pub(super) fn next() -> Self {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        Self(LATEST.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

/// The documents about one pool or node, by kind. Histories are copied on write.
#[derive(Clone, Debug, Default)]
pub(crate) struct DocumentIndex {
    by_kind: BTreeMap<Kind, Arc<History>>,
    pub(super) revision: Revision,
}

#[derive(Clone, Debug, Default)]
struct History {
    /// Oldest first, and then by id, so that the order of arrival changes nothing.
    documents: Vec<Arc<Verified>>,
    has_boot_ids: bool,
    revision: Revision,
}

impl DocumentIndex {
    pub(super) fn history(&self, kind: &Kind) -> &[Arc<Verified>] {
        self.by_kind.get(kind).map_or(&[], |history| &history.documents)
    }

    pub(super) fn histories(&self) -> impl Iterator<Item = &[Arc<Verified>]> {
        self.by_kind.values().map(|history| history.documents.as_slice())
    }

    /// The document's index in its history, or else the index at which to insert it.
    pub(super) fn place_of(&self, document: &Verified) -> Result<usize, usize> {
        let age = |document: &Verified| (document.observed_at(), document.id);
        self.history(&document.kind).binary_search_by_key(&age(document), |document| age(document))
    }

    /// Adds a document. If the same payload arrives with several signatures, the best is kept.
    pub(super) fn add(&mut self, document: Arc<Verified>) {
        let rank = |document: &Verified| {
            let has_content = document.merge_mode != MergeMode::Tombstone;
            let is_stored = document.original.is_some();
            (has_content, !document.is_past_only(), document.expires_at, document.basis, is_stored)
        };
        let place = self.place_of(&document);
        let known = place.ok().and_then(|place| self.history(&document.kind).get(place));
        if known.is_some_and(|known| {
            (rank(known), Reverse(&known.source)) >= (rank(&document), Reverse(&document.source))
        }) {
            return;
        }
        self.revision = Revision::next();
        let history = Arc::make_mut(self.by_kind.entry(document.kind.clone()).or_default());
        history.revision = self.revision;
        history.has_boot_ids |= document.header.boot_id.is_some();
        let replaced = place.map_or_else(|gap| gap..gap, |place| place..place + 1);
        history.documents.splice(replaced, [document]);
    }

    pub(super) fn has_any(&self, is_selected: &dyn Fn(&Verified) -> bool) -> bool {
        self.histories().flatten().any(|document| is_selected(document))
    }

    pub(super) fn remove(&mut self, is_selected: &dyn Fn(&Verified) -> bool) {
        for history in self.by_kind.values_mut() {
            if history.documents.iter().any(|document| is_selected(document)) {
                self.revision = Revision::next();
                let history = Arc::make_mut(history);
                history.documents.retain(|document| !is_selected(document));
                history.revision = self.revision;
            }
        }
    }
}

/// A view of a [`DocumentIndex`] at one time.
pub(crate) struct Documents<'a> {
    index: Option<&'a DocumentIndex>,
    at: Timestamp,
    /// Computed on first use, since a cached decision needs only the revision.
    latest_boots: OnceLock<Vec<String>>,
}

impl<'a> Documents<'a> {
    pub(super) fn new(index: Option<&'a DocumentIndex>, at: Timestamp) -> Self {
        Self { index, at, latest_boots: OnceLock::new() }
    }

    /// The boot ids of the newest documents. If they differ, no boot counts as the latest.
    fn find_latest_boots(&self) -> Vec<String> {
        let mut booted = Vec::new();
        for history in self
            .index
            .iter()
            .flat_map(|index| index.by_kind.values())
            .filter(|history| history.has_boot_ids)
        {
            let named = up_to(&history.documents, self.at).iter().rev();
            let mut named = named
                .filter_map(|document| {
                    Some((document.observed_at(), document.header.boot_id.as_deref()?))
                })
                .peekable();
            let last = named.peek().map(|(time, _)| *time);
            booted.extend(named.take_while(|(time, _)| Some(*time) == last));
        }
        let latest = booted.iter().map(|(time, _)| *time).max();
        booted.retain(|(time, _)| Some(*time) == latest);
        booted.dedup();
        booted.into_iter().map(|(_, boot)| boot.to_owned()).collect()
    }

    pub(crate) fn revision(&self) -> Revision {
        self.index.map(|index| index.revision).unwrap_or_default()
    }

    pub(crate) fn revision_of(&self, kind: &Kind) -> Revision {
        self.index
            .and_then(|index| index.by_kind.get(kind))
            .map(|history| history.revision)
            .unwrap_or_default()
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &'a Kind> {
        self.index.into_iter().flat_map(|index| index.by_kind.keys())
    }

    /// Every document of a kind up to now, expired or not, oldest first.
    pub(crate) fn history(&self, kind: &Kind) -> &'a [Arc<Verified>] {
        up_to(self.index.map_or(&[], |index| index.history(kind)), self.at)
    }

    /// The documents of a kind that are dated after now, oldest first.
    pub(crate) fn future(&self, kind: &Kind) -> &'a [Arc<Verified>] {
        let all = self.index.map_or(&[][..], |index| index.history(kind));
        all.get(self.history(kind).len()..).unwrap_or_default()
    }

    /// The newest document of a kind, if it is usable. It never falls back to an older one.
    pub(crate) fn newest(&self, kind: &Kind) -> Result<&'a Verified, MissingReason> {
        let history = self.history(kind);
        let last = history.last().ok_or(MissingReason::Absent)?;
        let newest = last.tested_at().and_then(|_| latest_test(history)).unwrap_or(last);
        if newest.expires_at < self.at {
            return Err(MissingReason::Expired(newest.expires_at));
        }
        if let Some(boot) = &newest.header.boot_id
            && self
                .latest_boots
                .get_or_init(|| self.find_latest_boots())
                .iter()
                .any(|latest| latest != boot)
        {
            return Err(MissingReason::EarlierBoot);
        }
        // Documents with the same date conflict only if their contents differ.
        let since = history
            .iter()
            .rev()
            .take_while(|document| document.observed_at() >= newest.observed_at());
        let mut tied = since.filter(|other| {
            other.observed_at() == newest.observed_at()
                && other.tested_at().zip(newest.tested_at()).is_none_or(|(a, b)| a == b)
        });
        let differs = |other: &Arc<Verified>| {
            other.id != newest.id
                && (other.content != newest.content || other.header != newest.header)
        };
        if newest.dated_ahead().is_none() && tied.any(differs) {
            return Err(MissingReason::Unusable(format!(
                "two different documents are both dated {}, and only a later one can settle it",
                newest.observed_at()
            )));
        }
        match &newest.content {
            Ok(_) => Ok(newest),
            Err(Unusable::Unseen(reason)) => Err(MissingReason::Unseen(reason.clone())),
            Err(Unusable::Rejected(error)) => Err(MissingReason::Unusable(error.to_string())),
            Err(Unusable::PastOnly(past)) => Err(MissingReason::Unusable(past.reason.to_string())),
            Err(Unusable::Damaged) => Err(MissingReason::Unusable(format!(
                "the newest, of {}, is damaged in the store: sign a later one",
                newest.observed_at()
            ))),
            Err(Unusable::Removed) => Err(MissingReason::Unusable(format!(
                "the newest, {} of {}, was removed or no longer verifies: sign a later one",
                newest.id,
                newest.observed_at()
            ))),
        }
    }

    /// Every usable, unexpired document of a kind that accumulates. An error if there is none.
    pub(crate) fn in_force(&self, kind: &Kind) -> Result<Vec<&'a Verified>, MissingReason> {
        let usable = self.history(kind).iter().filter(|document| document.content.is_ok());
        let current: Vec<_> =
            usable.filter(|document| document.expires_at >= self.at).map(Arc::as_ref).collect();
        if current.is_empty() {
            return Err(self.newest(kind).err().unwrap_or(MissingReason::Absent));
        }
        Ok(current)
    }
}

/// The document of the test that ended last. Signing an older test again does not replace it.
pub(crate) fn latest_test(history: &[Arc<Verified>]) -> Option<&Verified> {
    let tests = history.iter().filter(|document| document.tested_at().is_some());
    tests.max_by_key(|document| document.tested_at()).map(Arc::as_ref)
}

fn up_to(all: &[Arc<Verified>], at: Timestamp) -> &[Arc<Verified>] {
    let known = all.partition_point(|doc| doc.observed_at().duration_since(at) <= CLOCK_SKEW);
    all.get(..known).unwrap_or_default()
}
