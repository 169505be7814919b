//! Random histories of an hour and a half.

use poolproof_engine::policy::Outcome;
use poolproof_engine::verdict::Report;
use poolproof_engine::verify::Verified;
use poolproof_testkit::chain::Chain;
use poolproof_testkit::fleet::{Doc, Fleet, OWN, at, gpu};
use poolproof_testkit::scenarios::{pod, with_intruder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use super::{BREACH, WATCHED, chained, folded, report, round_of, with_past};
use crate::promises::holds;

const ROUNDS: usize = 24;
/// In minutes.
const PERIOD: i64 = 4;
const HOLD: i64 = 60;
const RECORD_LIFE: i64 = 5;

/// What is on GPU 5 in one round.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Use {
    Nothing,
    Intruder,
    OwnJob,
    RivalJob,
}

/// The last round is now, and is quiet.
fn minute(round: usize) -> i64 {
    (round as i64 + 1 - ROUNDS as i64) * PERIOD
}

fn uses() -> impl Strategy<Value = Vec<Use>> {
    let one = prop_oneof![
        6 => Just(Use::Nothing),
        2 => Just(Use::Intruder),
        1 => Just(Use::OwnJob),
        1 => Just(Use::RivalJob),
    ];
    vec(one, ROUNDS - 1).prop_map(|uses| [uses, vec![Use::Nothing]].concat())
}

fn with_job(fleet: &Fleet, owner: &str, round: usize) -> Fleet {
    let (mut job, id) = (pod(fleet, OWN, 0), format!("job-{round}"));
    (job["id"], job["workload"]["owner"]) = (json!(id), json!(owner));
    fleet
        .set("occupancy", OWN, "/occupants/-", job)
        .set(
            "assignment.grants",
            OWN,
            "/grants/-",
            json!({ "workload": id, "device": gpu(OWN, 5) }),
        )
        .set("assignment.processes", OWN, "/gpus/5/processes/-", json!({ "pid": 7000 + round }))
        .set(
            "assignment.owners",
            OWN,
            "/processes/-",
            json!({ "pid": 7000 + round, "workload": id }),
        )
}

fn rounds(fleet: &Fleet, uses: &[Use]) -> Vec<Vec<Doc>> {
    let mut chain = Chain::new("chain");
    let rounds = uses.iter().enumerate().map(|(round, used)| {
        let then = match used {
            Use::Nothing => fleet.clone(),
            Use::Intruder => with_intruder(fleet),
            Use::OwnJob => with_job(fleet, "pathology", round),
            Use::RivalJob => with_job(fleet, "rival", round),
        };
        chain.link(round_of(&then, minute(round)))
    });
    rounds.collect()
}

fn verified(fleet: &Fleet, docs: &[Doc]) -> Vec<Verified> {
    docs.iter().map(|doc| fleet.verified(doc)).collect()
}

/// Whether an intruder is in two rounds in a row, of which the second is within the hold.
fn is_held(uses: &[Use]) -> bool {
    (1..uses.len())
        .any(|round| uses[round - 1..=round] == [Use::Intruder; 2] && minute(round) >= -HOLD)
}

fn passes(report: &Report, rule: &str) -> bool {
    let finding = report.verdicts[0].findings.iter().find(|finding| finding.rule == rule);
    finding.expect(rule).outcome == Outcome::Pass
}

#[test]
fn a_complete_history_gives_the_same_verdict_folded_as_whole() {
    let fleet = chained();
    let fleet = fleet.plus(fleet.doc("driver.devices", OWN).dated(-120));
    holds(32, uses(), |uses| {
        let rounds = rounds(&fleet, &uses);
        let whole = with_past(&fleet, rounds.concat()).report();
        assert_eq!(passes(&whole, BREACH), !is_held(&uses));
        assert_eq!(passes(&whole, "memory.cleared"), !uses.contains(&Use::RivalJob));
        assert!(passes(&whole, WATCHED));

        let arrivals = rounds.iter().map(|round| verified(&fleet, round));
        let evidence = folded(&with_past(&fleet, []), arrivals).evidence;
        assert_eq!(json!(report(&fleet, &evidence).verdicts), json!(whole.verdicts));
        let (pool, node) = ("clinical".parse().unwrap(), OWN.parse().unwrap());
        let samples = "assignment.processes";
        let kept = evidence.of_pool(&pool).filter(|document| document.kind().as_str() == samples);
        assert!(kept.count() < ROUNDS / 2);
        assert!(evidence.folded(&node).unwrap().1.samples_until >= Some(at(-PERIOD)));
    });
}

#[derive(Clone, Debug)]
enum Tampering {
    DeleteDocument(Index),
    /// Deletes some rounds from one on.
    DeleteRounds(Index, usize),
    DeleteStart(Index),
    DeleteEnd(usize),
    DeleteIntruders,
    /// Deletes only the process lists that show an intruder.
    DeleteSightings,
    Swap(Index, Index),
    Replay(Index, Index),
}

fn tampering() -> impl Strategy<Value = Tampering> {
    let index = any::<Index>;
    prop_oneof![
        index().prop_map(Tampering::DeleteDocument),
        (index(), 1..3_usize).prop_map(|(first, count)| Tampering::DeleteRounds(first, count)),
        index().prop_map(Tampering::DeleteStart),
        (1..4_usize).prop_map(Tampering::DeleteEnd),
        Just(Tampering::DeleteIntruders),
        Just(Tampering::DeleteSightings),
        (index(), index()).prop_map(|(one, other)| Tampering::Swap(one, other)),
        (index(), index()).prop_map(|(from, to)| Tampering::Replay(from, to)),
    ]
}

impl Tampering {
    fn apply(&self, rounds: &mut Vec<Vec<Doc>>) {
        let (count, shows_intruder) = (rounds.len(), |doc: &Doc| doc.payload().contains("miner"));
        match self {
            Self::DeleteDocument(index) => {
                let (round, place) = (index.index(count * 5) / 5, index.index(count * 5) % 5);
                if place < rounds[round].len() {
                    rounds[round].remove(place);
                }
            }
            Self::DeleteRounds(first, length) => {
                rounds.iter_mut().skip(first.index(count)).take(*length).for_each(Vec::clear);
            }
            Self::DeleteStart(end) => rounds[..end.index(count)].iter_mut().for_each(Vec::clear),
            Self::DeleteEnd(length) => rounds[count - length..].iter_mut().for_each(Vec::clear),
            Self::DeleteIntruders => {
                rounds
                    .iter_mut()
                    .filter(|round| round.iter().any(shows_intruder))
                    .for_each(Vec::clear);
            }
            Self::DeleteSightings => {
                rounds.iter_mut().for_each(|round| round.retain(|doc| !shows_intruder(doc)));
            }
            Self::Swap(one, other) => rounds.swap(one.index(count), other.index(count)),
            Self::Replay(from, to) => {
                rounds.insert(to.index(count), rounds[from.index(count)].clone())
            }
        }
    }
}

#[test]
fn no_deletion_reordering_or_replay_gains_more_than_the_life_of_the_last_record() {
    let fleet = chained();
    let cases = (uses(), ROUNDS - 14..ROUNDS, vec(tampering(), 1..4));
    holds(48, cases, |(mut uses, end, tamperings)| {
        uses[end - 1..=end].fill(Use::Intruder);
        let mut rounds = rounds(&fleet, &uses);
        tamperings.iter().for_each(|tampering| tampering.apply(&mut rounds));
        // Withholding the newest rounds leaves an older state, which may have been clean.
        let is_live = |last: &usize| minute(*last) >= -RECORD_LIFE;
        let may_pass = (0..ROUNDS).filter(is_live).any(|last| !is_held(&uses[..=last]));

        let arrivals = rounds.iter().map(|round| verified(&fleet, round));
        let as_they_arrive = report(&fleet, &folded(&with_past(&fleet, []), arrivals).evidence);
        for report in [with_past(&fleet, rounds.concat()).report(), as_they_arrive] {
            assert!(may_pass || !passes(&report, BREACH) || !passes(&report, WATCHED));
        }
    });
}
