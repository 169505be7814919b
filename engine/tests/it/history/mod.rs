//! What a node's past holds against it, whether it is read whole or folded as it arrives.

mod holds;
mod properties;

use poolproof_engine::history;
use poolproof_engine::verdict::{CachedEngine, Question, Report};
use poolproof_engine::verify::{EvidenceSet, Verified};
use poolproof_testkit::fleet::{Doc, Fleet, OWN};

const BREACH: &str = "assignment.no-recent-breach";
const WATCHED: &str = "assignment.watched";
const ROUND: [&str; 4] =
    ["assignment.processes", "assignment.owners", "assignment.grants", "occupancy"];

/// The dedicated node, with a hold of one hour, in a pool that requires a chain.
fn chained() -> Fleet {
    Fleet::of(&["clinical"]).reconfigured(|config| {
        let pool = "[pools.clinical]\nrequire_chain = true";
        let config = config
            .replace("[pools.clinical]", pool)
            .replace("\"challenge\",", "\"challenge\", \"identity\",");
        config + "\n[limits]\nbreach_hold_hours = 1\nunwatched_minutes = 10"
    })
}

fn round_of(fleet: &Fleet, minute: i64) -> Vec<Doc> {
    ROUND.map(|kind| fleet.doc(kind, OWN).dated(minute)).into()
}

/// The fleet with these documents in place of its own round.
fn with_past(fleet: &Fleet, past: impl IntoIterator<Item = Doc>) -> Fleet {
    let mut fleet = fleet.clone();
    fleet.docs.retain(|doc| !ROUND.contains(&doc.kind.as_str()));
    fleet.docs.extend(past);
    fleet
}

/// What a gate has after these arrivals. It compacts after each.
fn folded(fleet: &Fleet, arrivals: impl IntoIterator<Item = Vec<Verified>>) -> CachedEngine {
    let mut cached = fleet.cached_engine();
    let (engine, mut now) = (cached.engine().clone(), jiff::Timestamp::MIN);
    for documents in arrivals {
        let Some(header) = documents.first().map(|first| first.header().clone()) else { continue };
        now = documents.iter().map(Verified::observed_at).fold(now, Ord::max);
        cached.evidence.extend(documents);
        history::compact(
            engine.config(),
            &mut cached.evidence,
            &header.pool,
            header.node.as_ref(),
            now,
        );
    }
    cached
}

fn report(fleet: &Fleet, evidence: &EvidenceSet) -> Report {
    let mut cached = with_nothing(fleet).cached_engine();
    cached.evidence = evidence.clone();
    cached.decide(&Question::default(), fleet.at).unwrap()
}

fn with_nothing(fleet: &Fleet) -> Fleet {
    let mut fleet = fleet.clone();
    fleet.docs.clear();
    fleet
}
