//! The design's promises, as seeded properties.

use std::collections::BTreeSet;

use poolproof_engine::policy::Outcome;
use poolproof_engine::verdict::{Decision, Report};
use poolproof_evidence::envelope::Chain;
use poolproof_evidence::{Body, Kinds, Origin, Topology};
use poolproof_testkit::fleet::{Doc, Fleet, OWN, SHARED, at, gpu, sign_with, stranger};
use proptest::prelude::*;
use proptest::sample::{Index, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

pub(crate) fn holds<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

/// One allowed pool and one denied, each with one document of every kind but those of solo
/// capacity, and those that only a gate or an agent signs.
fn complete_fleet() -> Fleet {
    let mut fleet = Fleet::new();
    for (node, pool) in [(OWN, "clinical"), (SHARED, "research")] {
        fleet.docs.extend([
            Doc::new(
                "waiver",
                pool,
                json!({ "rule": "driver.patched", "nodes": ["*"], "reason": "r", "until": at(60) }),
            ),
            Doc::new("driver.listing", node, json!({ "gpus": [] })),
            Doc::new("driver.confidential", node, json!({ "enabled": false })),
            Doc::new(
                "assignment.slurm-config",
                node,
                json!({ "task_plugins": ["task/cgroup"], "constrain_devices": true }),
            ),
            Doc::new("challenge", pool, json!({ "nonces": { node: "00".repeat(32) } })),
            Doc::new(
                "attestation.gpu",
                node,
                json!({ "devices": [{ "report": "", "chain": [] }] }),
            ),
            Doc::new(
                "attestation.tpm",
                node,
                json!({ "quote": "", "signature": "", "key": "", "pcrs": {} }),
            ),
        ]);
    }
    let kinds = Kinds::built_in();
    assert_eq!(
        fleet.docs.len(),
        2 * kinds
            .iter()
            .take_while(|spec| spec.kind != Topology::KIND)
            .filter(|spec| !matches!(
                spec.origin,
                Origin::Enrolled | Origin::Agent | Origin::Checkpoint | Origin::Gate
            ))
            .count()
    );
    let report = fleet.report();
    assert_eq!(report.rejected, []);
    assert_eq!(
        report.verdicts.iter().map(|verdict| verdict.decision).collect::<Vec<_>>(),
        [Decision::Allow, Decision::Deny]
    );
    fleet
}

/// A change to one document that makes a rule fail: its kind, the place, the value, and the rule.
type Fault = (&'static str, &'static str, Value, &'static str);

fn faults(node: &str) -> Vec<Fault> {
    vec![
        ("inventory", "/nodes/0/gpus/0/uuid", json!("GPU-ffff"), "inventory.enrolled"),
        ("baseline", "/vbios", json!([]), "driver.baseline"),
        ("architecture", "/network/separation", json!("none"), "network.segmented"),
        ("pentest", "/scope", json!([]), "network.pen-tested"),
        ("driver.devices", "/gpus/7/virtualization", json!("vgpu"), "isolation.strongest-layer"),
        (
            "driver.parameters",
            "/parameters/RegistryDwords",
            json!("RMDisableScrubOnFree=1"),
            "memory.scrub-on",
        ),
        ("driver.module", "/version", json!("1.0"), "driver.baseline"),
        ("driver.devtools", "/enabled", json!(true), "driver.debug-off"),
        ("driver.runtime", "/no_cgroups", json!(true), "assignment.enforced"),
        ("driver.toolkit", "/version", json!("1.0"), "driver.patched"),
        ("occupancy", "/occupants/0/workload/artifacts/0/digest", Value::Null, "runtime.unchanged"),
        ("assignment.grants", "/grants/0/device", json!(gpu(node, 6)), "assignment.proved"),
        ("assignment.processes", "/gpus/7/used_mib", json!(5000), "memory.no-residue"),
        ("assignment.owners", "/processes/0/workload", Value::Null, "assignment.proved"),
        ("artifacts", "/files/0/path", json!("/tmp/x"), "runtime.unchanged"),
        (
            "telemetry.samples",
            "/gpus/7/samples/30/utilization_percent",
            json!(99),
            "telemetry.unattributed",
        ),
        ("telemetry.faults", "/xids/-", json!({ "code": 95 }), "telemetry.driver-faults"),
        ("telemetry.memory", "/oom_errors", json!(9), "memory.pressure"),
        ("telemetry.traffic", "/bytes_per_second", json!(900_000_000), "telemetry.egress"),
        ("clearing", "/records/7/method", json!("assumed"), "memory.cleared"),
    ]
}

fn holder<'a>(fleet: &Fleet, kind: &str, node: &'a str) -> &'a str {
    let pool = if node == OWN { "clinical" } else { "research" };
    if fleet.docs.iter().any(|doc| doc.kind == kind && doc.about() == node) { node } else { pool }
}

fn with_faults(fleet: &Fleet, node: &str, faults: &[Fault]) -> Fleet {
    faults.iter().fold(fleet.clone(), |fleet, (kind, pointer, value, _)| {
        fleet.set(kind, holder(&fleet, kind, node), pointer, value.clone())
    })
}

/// Everything that the report lets through: rules that are met, and pools and nodes that are allowed.
fn concessions(report: &Report) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for verdict in &report.verdicts {
        let pool = &verdict.pool;
        let met = verdict.findings.iter().filter(|finding| !finding.outcome.is_unmet());
        all.extend(met.map(|finding| format!("{pool}: {} is {}", finding.rule, finding.outcome)));
        all.extend(verdict.eligible_nodes.iter().map(|node| format!("{node} is eligible")));
        if verdict.decision == Decision::Allow {
            all.insert(format!("{pool} is allowed"));
        }
    }
    all
}

#[derive(Clone, Debug)]
enum Harm {
    Remove,
    Corrupt(Index, char),
    Truncate(Index),
    Age,
    Resign,
}

impl Harm {
    fn done_to(&self, fleet: &Fleet, doc: &Doc) -> String {
        let mut line: Vec<char> = fleet.sign(doc).chars().collect();
        let length = line.len();
        match self {
            Self::Remove => line.clear(),
            Self::Corrupt(place, letter) => line[place.index(length)] = *letter,
            Self::Truncate(place) => line.truncate(place.index(length)),
            Self::Age => {
                // Every time in it moves alike, so that it stays valid and is merely old.
                return fleet.sign(&Doc {
                    kind: doc.kind.clone(),
                    fields: serde_json::from_str(
                        &doc.fields.to_string().replace("\"2026-", "\"2024-"),
                    )
                    .unwrap(),
                });
            }
            Self::Resign => return sign_with(&doc.payload(), &stranger(), &Chain::default()),
        }
        line.into_iter().collect()
    }
}

fn harm() -> impl Strategy<Value = Harm> {
    prop_oneof![
        Just(Harm::Remove),
        (any::<Index>(), proptest::char::range(' ', '~'))
            .prop_map(|(place, letter)| Harm::Corrupt(place, letter)),
        any::<Index>().prop_map(Harm::Truncate),
        Just(Harm::Age),
        Just(Harm::Resign),
    ]
}

#[test]
fn losing_any_one_document_concedes_nothing() {
    let healthy = complete_fleet();
    let faulty = with_faults(&with_faults(&healthy, OWN, &faults(OWN)), SHARED, &faults(SHARED));
    for fleet in [healthy, faulty] {
        let lines = fleet.lines();
        let before = concessions(&fleet.report_on(&lines));
        for (index, doc) in fleet.docs.iter().enumerate() {
            let mut fewer = lines.clone();
            fewer.remove(index);
            let gained: Vec<_> =
                concessions(&fleet.report_on(&fewer)).difference(&before).cloned().collect();
            assert_eq!(gained, [""; 0], "without {} of {}", doc.kind, doc.about());
        }
    }
}

#[test]
fn harming_documents_concedes_nothing() {
    let healthy = complete_fleet();
    let harms = prop::collection::vec((any::<Index>(), harm()), 1..4);
    let class = prop::sample::select(&["general", "sensitive"][..]);
    holds(
        96,
        (subsequence(faults(OWN), 0..3), subsequence(faults(SHARED), 0..3), class, harms),
        |(own, shared, class, harms)| {
            let fleet = with_faults(&with_faults(&healthy, OWN, &own), SHARED, &shared)
                .asked(|question| question.class = Some(class.into()));
            let mut lines = fleet.lines();
            let before = concessions(&fleet.report_on(&lines));
            // Half the harm goes to the very documents that show the faults, which come last.
            for (turn, (place, harm)) in harms.iter().enumerate() {
                let among =
                    if turn % 2 == 0 { (own.len() + shared.len()).max(1) } else { lines.len() };
                let index = lines.len() - 1 - place.index(among);
                lines[index] = harm.done_to(&fleet, &fleet.docs[index]);
            }
            assert_eq!(concessions(&fleet.report_on(&lines)).difference(&before).next(), None);
        },
    );
}

#[test]
fn a_newer_bad_document_beats_an_older_good_one_and_no_harm_to_it_passes() {
    let fleet = complete_fleet();
    for (kind, pointer, value, rule) in faults(OWN) {
        let good = fleet.doc(kind, holder(&fleet, kind, OWN));
        let bad = good.clone().with(pointer, value);
        assert_eq!(
            fleet.plus(bad.clone().dated(1)).finding(OWN, rule).outcome,
            Outcome::Fail,
            "{kind}"
        );
        let malformed = good.with("/unknown", json!(1)).dated(1);
        assert_eq!(fleet.plus(malformed).finding(OWN, rule).outcome, Outcome::Missing, "{kind}");
        for harm in [Harm::Remove, Harm::Age, Harm::Resign] {
            let harmed = fleet.without(kind, bad.about()).plus_line(harm.done_to(&fleet, &bad));
            assert_eq!(
                harmed.finding(OWN, rule).outcome,
                Outcome::Missing,
                "{kind} after {harm:?}"
            );
        }
    }
}

#[test]
fn junk_repeats_and_file_order_change_nothing() {
    let fleet = complete_fleet();
    let lines = fleet.lines();
    let verdicts =
        |files: &[String]| serde_json::to_string(&fleet.report_on(files).verdicts).unwrap();
    let expected = verdicts(&lines);
    let forged = faults(OWN).into_iter().map(|(kind, pointer, value, _)| {
        let doc = fleet.doc(kind, holder(&fleet, kind, OWN)).with(pointer, value).dated(1);
        sign_with(&doc.payload(), &stranger(), &Chain::default())
    });
    let cut = lines.iter().map(|line| line.chars().take(line.len() / 2).collect());
    let known: Vec<String> = forged.chain(cut).chain(lines.clone()).collect();
    let noise = prop::collection::vec(
        prop_oneof![".{0,80}", "[{}\\[\\]\":,a ]{0,40}", prop::sample::select(known)],
        0..12,
    );
    let shuffled =
        noise.prop_flat_map(|noise| Just([noise, lines.clone()].concat()).prop_shuffle());
    holds(48, (shuffled, 1..30_usize), |(all, per_file)| {
        let files: Vec<String> = all.chunks(per_file).map(|lines| lines.join("\n")).collect();
        assert_eq!(verdicts(&files), expected);
    });
}
