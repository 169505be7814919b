//! Folds a node's older documents for good, so that a service's memory does not grow with time.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::syntax::time::{earlier, later};
use poolproof_evidence::{
    Body, Faults, Grants, History, Identity, Kind, NodeName, Occupancy, Owners, PoolName,
    Processes, Record,
};

use super::LONGEST_HOLD;
use super::chain::{self, MissingRecords};
use super::fold::{Fold, Horizon, proofs_in};
use super::records::{SETTLING, SHUTDOWN_GRACE};
use super::superseded::{around, superseded};
use crate::config::{Config, Pool};
use crate::verify::{EvidenceSet, NodeHistory, Verified, WINDOW_KINDS};

/// How long a sample waits for the next owners, grants and occupancy, which may explain it.
const MAX_WAIT: SignedDuration = SignedDuration::from_mins(30);
/// How many of the scheduler's views wait for a silent node's samples.
const MAX_WAITING_VIEWS: usize = 64;
/// How long the documents that prove a breach stay, for whoever records incidents to copy them.
const PROOFS_STAY: SignedDuration = SignedDuration::from_hours(72);

/// A store is read an hour at a time, so a membership can be that far ahead of a node's documents.
const DEPARTURE: SignedDuration = SignedDuration::from_hours(3);

/// Drops the documents about a pool, or about a node, that no verdict from `now` on reads. What a
/// node's documents showed stays in its history.
pub fn compact(
    config: &Config,
    evidence: &mut EvidenceSet,
    pool: &PoolName,
    node: Option<&NodeName>,
    now: Timestamp,
) {
    let folded = node.map(|node| fold_node(config, evidence, node, now));
    drop_unless_kept(config, evidence, (pool, node), now, folded.as_ref());
}

/// Calls [`compact`] for every pool and node, and forgets the nodes that left the site long ago.
pub fn compact_all(config: &Config, evidence: &mut EvidenceSet, now: Timestamp) {
    let all = evidence.clone();
    let mut dates = Vec::new();
    for node in all.nodes() {
        let kept = fold_node(config, evidence, node, now);
        for pool in all.pools() {
            drop_unless_kept(config, evidence, (pool, Some(node)), now, Some(&kept));
        }
        for pool in config.selected_pools().filter(|pool| has_left(&all, (pool, node), now)) {
            evidence.discard_node(&pool.name, node);
        }
        dates.extend(evidence.folded(node).map(|(_, state)| (state.latest(), node)));
    }
    all.pools().for_each(|pool| drop_unless_kept(config, evidence, (pool, None), now, None));

    // Most of the site's nodes must agree with the clock about how long ago that is.
    let (present, gone): (Vec<_>, Vec<_>) =
        dates.into_iter().partition(|(_, node)| all.pool_of(config, node, now).is_some());
    let mut present = Vec::from_iter(present.into_iter().map(|(date, _)| date));
    // A pool that has scaled to zero still has a date.
    let memberships = config.selected_pools().filter_map(|pool| all.last_membership(pool, now));
    present.extend(memberships.map(Verified::observed_at));
    present.sort();
    let median =
        present.get(present.len().saturating_sub(1) / 2).copied().unwrap_or(Timestamp::MIN);
    for (_, node) in
        gone.into_iter().filter(|(date, _)| *date < earlier(median.min(now), LONGEST_HOLD))
    {
        evidence.histories_mut().forget(node);
    }
}

/// Like [`compact`], but folds nothing, so that all the documents that can show an incident stay.
pub fn drop_superseded(
    config: &Config,
    evidence: &mut EvidenceSet,
    pool: &PoolName,
    node: Option<&NodeName>,
    now: Timestamp,
) {
    drop_unless_kept(config, evidence, (pool, node), now, None);
}

/// The records that a node's agent should send again.
pub fn missing_records(
    config: &Config,
    evidence: &EvidenceSet,
    node: &NodeName,
    now: Timestamp,
) -> Option<MissingRecords> {
    let fold = Fold::new(config, evidence, node, now)?;
    let hole = chain::open_hole(&fold, fold.folded)?;
    Some(hole.missing).filter(|missing| !missing.sequences.is_empty())
}

/// `in_history` has the ids that the node's history keeps. Without it, their kinds stay whole.
fn drop_unless_kept(
    config: &Config,
    evidence: &mut EvidenceSet,
    (pool, node): (&PoolName, Option<&NodeName>),
    now: Timestamp,
    in_history: Option<&BTreeSet<Digest>>,
) {
    let documents = evidence.about(pool, node, now);
    let obsolete = superseded(config, pool, &documents, now).filter(|document| {
        !WINDOW_KINDS.contains(document.kind())
            || in_history.is_some_and(|kept| !kept.contains(&document.id()))
    });
    let obsolete = Vec::from_iter(obsolete.map(|document| document.id()));
    evidence.discard(pool, node, &obsolete);
}

/// Folds what has settled, and returns the ids of the documents that the history keeps.
fn fold_node(
    config: &Config,
    evidence: &mut EvidenceSet,
    node: &NodeName,
    now: Timestamp,
) -> BTreeSet<Digest> {
    let Some(fold) = Fold::new(config, evidence, node, now) else { return BTreeSet::new() };
    let mut state = fold.start();
    // A node that has left the site sends nothing more.
    let mut pools = config.pools().filter(|pool| config.may_hold(pool, node));
    let is_gone = pools.all(|pool| has_left(evidence, (pool, node), now));
    let horizon = if is_gone { Horizon::ALL } else { horizon(&fold, &state) };
    fold.advance(&mut state, horizon);
    let kept = still_needed(&fold, &state, horizon);
    let all = fold.documents.kinds().flat_map(|kind| fold.documents.history(kind));
    let obsolete =
        BTreeSet::from_iter(all.map(|document| document.id()).filter(|id| !kept.contains(id)));
    if !obsolete.is_empty() || state != *fold.folded {
        evidence.histories_mut().compact(node, &state, &obsolete);
    }
    kept
}

/// Whether a pool's membership lacks a node that has been silent since well before it.
fn has_left(evidence: &EvidenceSet, (pool, node): (&Pool, &NodeName), now: Timestamp) -> bool {
    evidence.last_membership(pool, now).is_some_and(|membership| {
        let is_silent = |history: &NodeHistory| {
            let documents = history.documents(now);
            let mut last = documents.kinds().filter_map(|kind| documents.history(kind).last());
            last.all(|last| last.observed_at() < earlier(membership.observed_at(), DEPARTURE))
        };
        membership.member(node).is_none() && evidence.history_of(node).is_none_or(is_silent)
    })
}

/// The date of the last document that the node itself has sent.
fn last_report(fold: &Fold<'_>) -> Option<Timestamp> {
    let own = WINDOW_KINDS.iter().filter(|kind| **kind != Occupancy::KIND);
    own.filter_map(|kind| Some(fold.documents.history(kind).last()?.observed_at())).max()
}

/// The dates up to which later documents can no longer change what the earlier ones show.
fn horizon(fold: &Fold<'_>, state: &History) -> Horizon {
    let newest = last_report(fold).unwrap_or(Timestamp::MIN);
    let awaited = [Processes::KIND, Owners::KIND, Grants::KIND, Occupancy::KIND].map(|kind| {
        let last = fold
            .documents
            .history(&kind)
            .iter()
            .rfind(|document| document.past_evidence().is_some());
        last.map_or(Timestamp::MIN, |document| document.observed_at())
    });
    let settled = earlier(awaited.into_iter().fold(newest, Ord::min), SETTLING)
        .max(earlier(newest, MAX_WAIT));
    let samples = chain::open_hole(fold, state).map_or(settled, |hole| settled.min(hole.after));
    let views = fold.documents.history(&Occupancy::KIND).iter().rev();
    let crowded = views.take_while(|view| view.observed_at() > newest).nth(MAX_WAITING_VIEWS);
    Horizon { samples, occupancy: crowded.map_or(samples, |view| view.observed_at()) }
}

/// The documents that are not folded, those that explain them, and those that prove an incident.
fn still_needed(fold: &Fold<'_>, state: &History, horizon: Horizon) -> BTreeSet<Digest> {
    let all = |kind: &Kind| fold.documents.history(kind);
    let mut kept = proofs_in(state);
    let old = earlier(state.samples_until.unwrap_or(Timestamp::MIN), PROOFS_STAY);
    for breach in state.breaches.iter().filter(|breach| breach.first.at < old) {
        kept.retain(|id| !breach.proofs.contains(id));
    }

    // After a move to another pool, only the history has the node's enrolment.
    kept.extend(all(&Identity::KIND).last().map(|identity| identity.id()));
    let views_start = earlier(horizon.occupancy, SHUTDOWN_GRACE);
    let first_view =
        fold.records.occupancy.last_before(views_start).map(|(view, _)| view.observed_at());
    let repeated = repeated_views(fold);
    let views = all(&Occupancy::KIND).iter().filter(|view| {
        let is_recent = view.observed_at() > views_start || Some(view.observed_at()) == first_view;
        is_recent && !repeated.contains(&view.id())
    });
    kept.extend(views.map(|view| view.id()));
    // A view's grants may be from just before it, so the views that are kept need theirs.
    let last_view = fold.records.occupancy.documents.last().map(|(view, _)| view.observed_at());
    let start = earlier(horizon.samples, SHUTDOWN_GRACE);
    for kind in WINDOW_KINDS.iter().filter(|kind| **kind != Occupancy::KIND) {
        let (start, moments) = if [Processes::KIND, Record::KIND, Faults::KIND].contains(kind) {
            (horizon.samples, Vec::new())
        } else if *kind == Owners::KIND {
            (horizon.samples, vec![horizon.samples])
        } else {
            (start, [Some(start), first_view, last_view].into_iter().flatten().collect())
        };
        let later = all(kind)
            .iter()
            .filter(|document| document.observed_at() > start)
            .map(|document| &**document);
        let near = moments.into_iter().flat_map(|time| around(all(kind), time));
        kept.extend(later.chain(near).map(|document| document.id()));
    }
    kept
}

/// The views of a silent node that only repeat those on both sides of them.
fn repeated_views(fold: &Fold<'_>) -> Vec<Digest> {
    let silent_from = later(last_report(fold).unwrap_or(Timestamp::MIN), MAX_WAIT);
    let repeats =
        fold.records.occupancy.documents.array_windows().filter(|[before, view, after]| {
            before.0.observed_at() > silent_from && before.1 == view.1 && view.1 == after.1
        });
    repeats.map(|[_, (view, _), _]| view.id()).collect()
}
