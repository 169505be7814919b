//! Real files with known results.

use std::collections::{BTreeMap, BTreeSet};

use crate::shell::{Shell, checkout, corpus};

pub(crate) fn rows(path: std::path::PathBuf) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|row| row.split('\t').map(str::to_owned).collect()).collect()
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn each_envelope_and_key_signed_bundle_gets_its_result() {
    let folder = corpus().join("signatures");
    let mut exceptions: BTreeSet<String> =
        rows(checkout().join("testdata/signature-exceptions.tsv"))
            .into_iter()
            .map(|mut row| row.remove(0))
            .collect();
    let shell = Shell::new();
    let mut checked = 0;
    for row in rows(folder.join("EXPECTED.tsv")) {
        let (case, expected) = (&row[0], row[2].as_str());
        let inputs: BTreeMap<&str, &str> =
            row[1].split("; ").filter_map(|input| input.split_once('=')).collect();
        // A model's signature covers a folder, which is another command's job.
        let Some(key) = inputs.get("key").filter(|_| !inputs.contains_key("model")) else {
            continue;
        };
        let file = if folder.join(case).is_dir() {
            format!("{case}/bundle.sigstore.json")
        } else {
            case.clone()
        };
        let narrowed = inputs
            .get("predicateType")
            .map(|uri| format!("--predicate-type {uri}"))
            .unwrap_or_default();
        let command = inputs.get("artifact").map_or("envelope".to_owned(), |artifact| {
            format!("bundle --artifact {artifact} {narrowed}")
        });
        let ran = shell.run(&format!(
            "cd '{}'; poolproof verify {command} {file} --key {key} --format json",
            folder.display()
        ));
        checked += 1;
        if row[3].contains("does not even load") {
            ran.refuses("key");
            continue;
        }
        let wanted = match expected {
            "pass" if exceptions.remove(case) => ("unsupported", 1),
            "pass" => ("verified", 0),
            _ => ("invalid", 1),
        };
        assert_eq!(
            (ran.json()["result"].as_str().unwrap(), ran.code),
            wanted,
            "{case}: {}",
            ran.out
        );
    }
    assert_eq!((checked, exceptions), (40, BTreeSet::new()));
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn every_real_report_makes_a_site_that_denies_with_no_rejection() {
    let mut seen = 0;
    for row in rows(corpus().join("tools/EXPECTED.tsv")) {
        if !row[0].starts_with("nvidia-smi-xml/") && !row[0].starts_with("nvidia-smi-text/q-") {
            continue;
        }
        let shell = Shell::new();
        std::fs::copy(corpus().join("tools").join(&row[0]), shell.path("n1.out")).unwrap();
        let script = "poolproof init --from n1.out --observed-at $AT >&2
            poolproof sign drafts/* --key keys/operator.key > evidence/a
            poolproof import auto n1.out --pool gpus --node n1 --observed-at $AT --key \
                      keys/collector.key > evidence/b
            poolproof check --at $AT --format json";
        let report = shell.run(script).exits(1).json();
        assert_eq!(
            (&report["rejected"], &report["verdicts"][0]["errors"]),
            (&serde_json::json!([]), &serde_json::json!([])),
            "{}",
            row[0]
        );
        let findings = report["verdicts"][0]["findings"].as_array().unwrap();
        let isolation =
            findings.iter().find(|finding| finding["rule"] == "isolation.strongest-layer").unwrap();
        assert_eq!(isolation["outcome"] == "fail", row[0].contains("vgpu"), "{}", row[0]);
        seen += 1;
    }
    assert_eq!(seen, 14);
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn every_rule_names_controls_that_exist() {
    let index = Shell::new().run("poolproof explain --format json").json();
    for (framework, file, column) in [
        ("nist", "nist-800-53r5.tsv", 1),
        ("ccm", "ccm-v4-ids.tsv", 0),
        ("cis", "cis-v8-ids.tsv", 0),
    ] {
        let known: BTreeSet<String> = rows(corpus().join("audit/controls").join(file))
            .into_iter()
            .map(|mut row| row.remove(column))
            .collect();
        for rule in index["rules"].as_array().unwrap() {
            let ids = rule["controls"][framework].as_array().unwrap();
            assert!(
                !ids.is_empty() && ids.iter().all(|id| known.contains(id.as_str().unwrap())),
                "{}: {ids:?}",
                rule["rule"]
            );
        }
    }
}
