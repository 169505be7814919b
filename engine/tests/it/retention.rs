//! What leaves a set of evidence, by pruning, loss or revocation, must take no deny with it.

use poolproof_engine::verdict::{CachedEngine, Question};
use poolproof_engine::verify::Cause::Expired;
use poolproof_engine::verify::InsertOutcome;
use poolproof_evidence::syntax::Digest;
use poolproof_testkit::fleet::{Doc, Fleet, OWN, at};
use poolproof_testkit::scenarios::{with_earlier_job, with_intruder_at};
use serde_json::json;

const DAY: i64 = 24 * 60;
const KIND: &str = "driver.devtools";

/// The fleet with quiet rounds of the scheduler's and the driver's records at these minutes.
fn with_rounds(fleet: &Fleet, minutes: &[i64]) -> Fleet {
    let quiet = Fleet::of(&["clinical"]);
    let kinds = ["occupancy", "assignment.grants", "assignment.processes", "assignment.owners"];
    let docs =
        minutes.iter().flat_map(|minute| kinds.map(|kind| quiet.doc(kind, OWN).dated(*minute)));
    docs.fold(fleet.clone(), |fleet, doc| fleet.plus(doc))
}

#[test]
fn pruning_keeps_a_breach_for_its_hold_and_a_use_until_it_is_cleared() {
    let fleet = Fleet::of(&["clinical"]);
    let fleet = fleet.plus(fleet.doc("driver.devices", OWN).dated(-7 * DAY));
    let breached = with_intruder_at(&with_intruder_at(&fleet, -DAY - 1), -DAY);
    let rounds = [-6 * DAY, -5 * DAY, -3 * DAY, -2 * DAY, -DAY - 200, -600, -300];
    for (past, rule, saying) in [
        (breached, "assignment.no-recent-breach", "an unauthorised process 666"),
        (with_earlier_job(&fleet, OWN, "rival", -4 * DAY), "memory.cleared", "rival used it"),
    ] {
        let whole = with_rounds(&past, &rounds);
        let pruned = whole.pruned();
        pruned.fails(OWN, rule, saying);
        assert!(pruned.docs.iter().all(|doc| doc.fields["observed_at"] != json!(at(-6 * DAY))));
    }
}

#[test]
fn pruning_keeps_the_grants_of_a_use_whose_end_was_seen_only_lately() {
    let fleet = Fleet::of(&["clinical"]);
    let mut used = with_earlier_job(&fleet, OWN, "rival", -2 * DAY);
    used.docs.last_mut().unwrap().fields["observed_at"] = json!(at(2 - 2 * DAY));
    let used = used
        .plus(Doc::new("assignment.grants", OWN, json!({ "unseen": "it hung" })).dated(1 - 2 * DAY))
        .plus(fleet.doc("driver.devices", OWN).dated(-7 * DAY))
        .plus(fleet.doc("assignment.grants", OWN).dated(10 - 2 * DAY));
    let details = |fleet: &Fleet| json!(fleet.finding(OWN, "memory.cleared").details);
    assert_eq!(details(&used.pruned()), details(&used));
}

#[test]
fn pruning_keeps_a_use_from_before_the_node_first_listed_its_devices() {
    let used = with_earlier_job(&Fleet::of(&["clinical"]), OWN, "rival", -4 * DAY);
    let pruned = with_rounds(&used, &[-3 * DAY, -2 * DAY]).pruned();
    pruned.fails(OWN, "memory.cleared", "rival used it");
}

#[test]
fn pruning_keeps_the_last_word_of_a_boot_and_whatever_is_in_force() {
    let fleet = Fleet::of(&["clinical"]).configured("[max_age]\n\"driver.devtools\" = \"1h\"");
    let module = fleet.doc("driver.module", OWN);
    let rebooted = fleet
        .without(KIND, OWN)
        .plus(fleet.doc(KIND, OWN).with("/boot_id", json!("first")).dated(-50))
        .plus(module.clone().with("/boot_id", json!("second")).dated(-40))
        .plus(module.clone().dated(-30))
        .plus(module.dated(-20));
    let pruned = rebooted.pruned();
    pruned.lacks(OWN, "driver.debug-off", KIND, Expired);
    assert_eq!(pruned.docs.len(), rebooted.docs.len() - 2);

    let release = fleet.doc("release", "clinical");
    let unrelated = release.clone().with("/artifacts", json!([])).dated(-DAY);
    let ending = release.with("/until", json!(at(0))).dated(-2 * DAY);
    let released = fleet.without("release", "clinical").plus(ending);
    released.plus(unrelated).pruned().passes(OWN, "runtime.unchanged");
}

fn allows(cached_engine: &CachedEngine) -> bool {
    cached_engine.decide(&Question::default(), at(0)).unwrap().allows()
}

#[test]
fn an_older_document_does_not_come_back_when_the_newest_is_lost_or_revoked() {
    let fleet = Fleet::of(&["clinical"]);
    let damning = fleet.doc(KIND, OWN).with("/enabled", json!(true));
    for minute in [0, 1] {
        let mut reloaded = fleet.cached_engine();
        reloaded.evidence.prevent_rollback(&fleet.cached_engine().evidence);
        assert!(allows(&reloaded));
        reloaded
            .evidence
            .prevent_rollback(&fleet.plus(damning.clone().dated(minute)).cached_engine().evidence);
        assert!(!allows(&reloaded));
    }

    let newest = fleet.doc(KIND, OWN);
    let by_id = format!("documents = [\"{}\"]", Digest::of(newest.payload().as_bytes()));
    for (revoked, is_allowed) in [
        (by_id.as_str(), false),
        ("keys = [\"keys/auditor.pub\"]", false),
        ("keys = [\"keys/nodes/gpu-002.pem\"]", true),
    ] {
        let mut cached_engine = fleet.plus(newest.clone().dated(-1)).cached_engine();
        assert!(allows(&cached_engine));
        let revoking = fleet.configured(&format!("[revoked]\n{revoked}")).cached_engine();
        cached_engine.evidence.revoke(revoking.engine().config());
        assert_eq!(allows(&cached_engine), is_allowed, "{revoked}");
    }
}

#[test]
fn a_document_is_new_unless_it_is_known_replaced_or_over() {
    let fleet = Fleet::of(&["clinical"]);
    let evidence = fleet.cached_engine().evidence;
    let (same, release) = (fleet.doc(KIND, OWN), fleet.doc("release", "clinical").dated(-9));
    let insert_outcome = |doc: Doc| evidence.insert_outcome(&fleet.verified(&doc), at(0));
    assert_eq!(insert_outcome(same.clone()), InsertOutcome::Known);
    assert_eq!(insert_outcome(same.clone().dated(-1)), InsertOutcome::Outdated);
    assert_eq!(insert_outcome(same.clone().dated(1)), InsertOutcome::New);
    assert_eq!(insert_outcome(same.with("/enabled", json!(true))), InsertOutcome::New);
    assert_eq!(insert_outcome(release.clone().with("/until", json!(at(0)))), InsertOutcome::New);
    assert_eq!(insert_outcome(release.with("/until", json!(at(-1)))), InsertOutcome::Outdated);
}
