//! `check` and the schedulers' hooks must give the same answer for the same workload and node.

use std::collections::BTreeSet;

use poolproof_engine::verdict::{Decision, Finding};
use poolproof_evidence::{NodeName, Workload};
use poolproof_testkit::fleet::{Doc, Fleet, OWN, SHARED, at};
use poolproof_testkit::scenarios::{pod, with_earlier_job, with_intruder_at};
use serde_json::json;

fn rules<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> BTreeSet<&'a str> {
    findings.into_iter().filter(|finding| finding.denies()).map(|finding| &*finding.rule).collect()
}

#[test]
fn a_verdict_on_a_node_and_an_admission_decision_agree() {
    let healthy = Fleet::new();
    let open = healthy.set("driver.devtools", OWN, "/enabled", json!(true));
    let waiver =
        json!({ "rule": "driver.debug-off", "nodes": ["*"], "reason": "r", "until": at(2) });
    let fleets = [
        open.plus(Doc::new("waiver", "clinical", waiver)),
        open.configured("[levels]\n'driver.debug-off' = 'warn'"),
        healthy.without("pentest", "clinical"),
        healthy.without("assignment.grants", OWN),
        healthy.set("inventory", "clinical", "/nodes/0/status", json!("out")),
        healthy.later(10),
        with_intruder_at(&with_intruder_at(&healthy, -30), -31),
        with_earlier_job(&healthy, OWN, "rival", -60),
        open,
        healthy,
    ];
    let changes = [
        ("name", json!("plain")),
        ("class", json!("general")),
        ("class", json!("phi")),
        ("owner", json!("ads")),
        ("escapes", json!(["privileged"])),
        ("artifacts", json!([{ "type": "image", "name": "anything:latest" }])),
    ];
    let mut decisions = Vec::new();
    for fleet in &fleets {
        let cached = fleet.cached_engine();
        for name in [OWN, SHARED] {
            let node: NodeName = name.parse().unwrap();
            let pool = cached.engine().config().pool_that_lists(&node).unwrap();
            for (field, value) in &changes {
                let mut workload = pod(fleet, name, 0)["workload"].take();
                workload[field] = value.clone();
                let workload: Workload = serde_json::from_value(workload).unwrap();
                let admission =
                    cached.decide_placement((pool, &node), &workload, &[], fleet.at).unwrap();
                let mut question = fleet.question.clone();
                (question.node, question.workload) = (Some(node.clone()), Some(workload));
                let report = cached.engine().decide(&cached.evidence, &question, fleet.at).unwrap();
                let verdict = &report.verdicts[0];
                assert_eq!(
                    (admission.allows(), admission.class, rules(admission.denials())),
                    (report.allows(), verdict.class, rules(&verdict.findings)),
                    "{name} with {field}: {value}"
                );
                decisions.push(verdict.decision);
            }
        }
    }
    assert!(decisions.contains(&Decision::Allow) && decisions.contains(&Decision::Deny));
}
