//! `challenge`, `import nvattest` and `verify gpu`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use poolproof_testkit::shell::{Shell, corpus};
use serde_json::{Value, json};

use super::{APPROVED, FIRST, Rig};

/// Reports as `nvattest` prints them.
pub(crate) fn nvattest(reports: &[Value]) -> String {
    let entries = reports.iter().map(|report| {
        let blocks = report["chain"].as_array().unwrap().iter().map(|der| {
            let der = der.as_str().unwrap();
            format!("-----BEGIN CERTIFICATE-----\n{der}\n-----END CERTIFICATE-----\n")
        });
        let certificate = STANDARD.encode(blocks.collect::<String>());
        json!({ "arch": "HOPPER", "nonce": "", "evidence": report["report"], "certificate": certificate })
    });
    json!({ "evidences": entries.collect::<Value>(), "result_code": 0 }).to_string()
}

#[test]
fn a_node_answers_a_challenge() {
    let rig = Rig::new();
    let shell = &rig.fleet.shell;
    shell.run("rm -r references").exits(0);
    for (number, bytes) in rig.fleet.references.iter().enumerate() {
        shell.write(&format!("references/{number}"), bytes);
    }
    let challenge = "poolproof challenge --pool serving --at $AT --key keys/operator.key";
    shell.run(&format!("{challenge} --nonces nonces.txt > evidence/new.json")).exits(0);
    let table = shell.read("nonces.txt");
    let nonces: Vec<_> = table.lines().map(|line| line.split_once(' ').unwrap()).collect();
    assert_eq!((nonces.len(), nonces[0].0), (2, FIRST));
    let reports = rig.reports(FIRST, nonces[0].1.parse().unwrap(), [APPROVED; 2]);
    shell.write("a.json", nvattest(&reports[..3]));
    shell.write("b.json", nvattest(&reports[3..]));

    let check = "poolproof check --node serving-1 --at 2026-09-01T09:01:00Z";
    shell.run(check).exits(1).prints("is not the pinned one");
    shell
        .run(&format!(
            "poolproof import auto a.json b.json --pool serving --node serving-1 --observed-at \
             2026-09-01T09:01:00Z --key keys/nodes/serving-1.key --cert keys/nodes/serving-1.pem \
             >> evidence/new.json; {check}"
        ))
        .exits(0)
        .prints("RELAXED  test_roots");
    // The command has no site, and so no test root.
    shell.run(&format!("poolproof verify gpu a.json --nonce {}", nonces[0].1)).exits(1);
    shell.run(&format!("{challenge} --node gpu-001")).refuses("has no node `gpu-001`");
    shell.run(&challenge.replace("operator", "auditor")).refuses("may not sign `challenge`");
}

#[test]
fn a_failed_collection_is_not_evidence() {
    let shell = Shell::new();
    shell.write("out.json", r#"{"evidences": null, "result_message": "NVML init failed"}"#);
    shell
        .run("poolproof import nvattest out.json --pool p --node n --observed-at now")
        .refuses("the tool said `NVML init failed`");
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn a_real_report_is_verified_as_far_as_is_asked() {
    let shell = Shell::new();
    let verify = |more: &str| {
        shell.run(&format!(
            "cd '{}/hardware'; gpu=nvidia-gpu/h100-550.90.07-full-match; poolproof verify gpu \
             $gpu/report.* --chain $gpu/chain.pem --at 2025-10-24T12:00:00Z --nonce \
             931d8dd0add203ac3d8b4fbde75e115278eefcdceac5b87671a748f32364dfc{more}",
            corpus().display()
        ))
    };
    verify("b").exits(0).prints("verified in part");
    verify("0").exits(1).prints("mismatch     nonce");
    verify("b --rims nvidia-ocsp").exits(1).prints("there is no manifest NV_GPU_DRIVER_GH100");
    verify("b --rims nvidia-rim --ocsp nvidia-ocsp").exits(1).prints("not verified: stale");
    let whole = verify("b --rims nvidia-rim --ocsp nvidia-ocsp --ocsp-grace-days 64 --format json");
    assert_eq!(whole.exits(0).json()["complete"], true);
    verify("b --rims nowhere").refuses("there is no folder");
}
