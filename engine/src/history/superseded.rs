//! Finds the documents that later ones have made obsolete.
//!
//! Each document is measured against the newest of its kind as well as the clock, so a clock that
//! jumps ahead makes nothing obsolete.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::time::earlier;
use poolproof_evidence::{
    ATTESTATIONS, Advisories, Body, Challenge, Faults, History, Identity, Inventory, Kind,
    Maintenance, PoolName, Processes, Record, TpmAttestation,
};

use super::fold::{Fold, Horizon, proofs_in};
use crate::config::{Config, Limit, Pool};
use crate::verify::{Documents, EvidenceSet, Verified, WINDOW_KINDS, latest_test};

/// These kinds are rare, and old ones hold facts that later ones omit.
const NEVER_OBSOLETE: [Kind; 2] = [Inventory::KIND, Maintenance::KIND];
/// Facts read slightly further back than a hold, to see the state at its start.
const MARGIN: SignedDuration = SignedDuration::from_hours(2);

/// The date from which a buyer needs every document that can show a breach.
pub fn buyers_start(config: &Config, pool: &PoolName, at: Timestamp) -> Timestamp {
    earlier(at, reach(config, pool, "breach_hold_hours"))
}

/// How far back a hold reaches for the site, or for a buyer, who uses the built-in limit.
fn reach(config: &Config, pool: &PoolName, limit: &str) -> SignedDuration {
    let own = config.pools().find(|own| own.name == *pool).and_then(|pool| pool.limits.get(limit));
    match own.max(config.limit_specs().get(limit).map(|spec| spec.default)) {
        Some(Limit::Number(hours)) => SignedDuration::from_hours(hours) + MARGIN,
        _ => MARGIN,
    }
}

/// The documents of one pool or node that are not current at `now` or later. The caller keeps
/// those that a node's history needs.
pub(super) fn superseded<'a>(
    config: &Config,
    pool: &PoolName,
    documents: &Documents<'a>,
    now: Timestamp,
) -> impl Iterator<Item = &'a Verified> {
    documents.kinds().flat_map(move |kind| {
        let history = documents.history(kind);
        let [_, .., newest] = history else { return Vec::new() };
        if NEVER_OBSOLETE.contains(kind) {
            return Vec::new();
        } else if *kind == Advisories::KIND {
            return superseded_advisories(history);
        }
        let present = now.min(newest.observed_at());
        let is_read = |document: &Verified| {
            if kind.as_str().starts_with("monitoring.") {
                document.observed_at() >= earlier(present, reach(config, pool, "watch_hold_hours"))
            } else if *kind == Challenge::KIND {
                // An old challenge shows that a nonce was issued before.
                document.expires_at() >= earlier(present, MARGIN)
            } else if document.accumulates() || ATTESTATIONS.contains(kind) {
                document.expires_at() >= present
            } else {
                false
            }
        };
        let landmarks = landmarks(history, present);
        let old =
            history.iter().map(Arc::as_ref).filter(|document| document.observed_at() < present);
        old.filter(|document| !is_read(document) && !landmarks.contains(&document.observed_at()))
            .collect()
    })
}

/// The dates of the last documents with a property that later ones are checked against.
fn landmarks(history: &[Arc<Verified>], present: Timestamp) -> Vec<Timestamp> {
    let properties: [&dyn Fn(&Verified) -> bool; 5] = [
        &|document| document.observed_at() <= present,
        &|document| document.evidence().is_some(),
        &|document| document.original().is_some(),
        &|document| document.header().boot_id.is_some(),
        &|document| document.body::<TpmAttestation>().is_some_and(|quote| quote.ima_log.is_some()),
    ];
    let last =
        properties.into_iter().filter_map(|has| history.iter().rfind(|document| has(document)));
    let first_enrolment = history.first().filter(|first| *first.kind() == Identity::KIND);
    let all = last.chain(first_enrolment).map(Arc::as_ref).chain(latest_test(history));
    all.map(Verified::observed_at).collect()
}

/// The sets of advisories that the newest fully contains. Dropping any other could lower a floor.
fn superseded_advisories(history: &[Arc<Verified>]) -> Vec<&Verified> {
    let mut sets = history
        .iter()
        .rev()
        .filter_map(|document| Some((document, document.body::<Advisories>()?)));
    let Some((newest, whole)) = sets.next() else { return Vec::new() };
    let covered = sets.filter(|(document, set)| {
        whole.covers(set) && document.expires_at() <= newest.expires_at()
    });
    covered.map(|(document, _)| &**document).collect()
}

/// The nearest usable document on each side of `time`.
pub(super) fn around(
    history: &[Arc<Verified>],
    time: Timestamp,
) -> impl Iterator<Item = &Verified> {
    let is_usable = |document: &&Arc<Verified>| document.past_evidence().is_some();
    let (before, after) =
        history.split_at(history.partition_point(|document| document.observed_at() <= time));
    [before.iter().rfind(is_usable), after.iter().find(is_usable)]
        .into_iter()
        .flatten()
        .map(Arc::as_ref)
}

/// The documents from which a buyer can reach a pool's verdict at `at`: the current ones, all those
/// of the hold that can show an incident, and the older ones that still count against a node.
pub fn needed_by_buyer<'a>(
    config: &'a Config,
    evidence: &'a EvidenceSet,
    pool: &'a Pool,
    at: Timestamp,
) -> Vec<&'a Verified> {
    let start = buyers_start(config, &pool.name, at);
    let mut needed = Vec::new();
    let present = evidence
        .reporting_nodes(&pool.name)
        .filter(|node| pool.selector.is_none() || evidence.is_in(config, (pool, node), at));
    for node in present.map(Some).chain([None]) {
        let documents = evidence.about(&pool.name, node, at);
        let obsolete = HashSet::<_>::from_iter(
            superseded(config, &pool.name, &documents, at).map(Verified::id),
        );
        let all = documents.kinds().flat_map(|kind| documents.history(kind)).map(Arc::as_ref);
        needed.extend(all.filter(|document| !obsolete.contains(&document.id())));
    }
    for node in evidence.nodes() {
        let history = Fold::new(config, evidence, node, at);
        let past = history.iter().flat_map(|fold| witnesses(fold, start));
        needed.extend(past.filter(|document| document.header().pool == pool.name));
    }
    let mut seen = HashSet::new();
    needed.retain(|document| seen.insert(document.id()));
    needed
}

/// A node's documents since `start`, and the older ones that show its last uses and its errors.
fn witnesses<'a>(fold: &Fold<'a>, start: Timestamp) -> Vec<&'a Verified> {
    let mut state = fold.start();
    fold.advance(&mut state, Horizon::ALL);
    let (proofs, all) = (proofs_in(&state), |kind: &Kind| fold.documents.history(kind));
    let uses = state.uses.iter().map(|used| used.until);
    let last_view = fold.records.occupancy.last_before(start).map(|(view, _)| view.observed_at());
    let moments = Vec::from_iter(uses.chain(last_view).filter(|time| *time < start).chain([start]));
    let mut witnesses = Vec::from_iter(all(&History::KIND).iter().map(Arc::as_ref));
    for kind in &WINDOW_KINDS {
        let is_log = *kind == Faults::KIND;
        let recent = all(kind).iter().map(Arc::as_ref);
        witnesses.extend(recent.filter(|document| {
            document.observed_at() >= start || (is_log && proofs.contains(&document.id()))
        }));
        if !is_log && ![Processes::KIND, Record::KIND].contains(kind) {
            witnesses.extend(moments.iter().flat_map(|time| around(all(kind), *time)));
        }
    }
    witnesses
}
