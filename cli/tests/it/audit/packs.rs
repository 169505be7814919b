//! What a pack discloses, what it cannot bring, and that it cannot be changed.

use poolproof_testkit::fleet::{Doc, Fleet, SHARED, at};
use poolproof_testkit::shell::Shell;
use serde_json::{Value, json};

use super::files::{Parts, parts, zipped};
use super::{evaluate, pack};

#[test]
fn each_pool_replays_as_check_judged_it_and_shows_no_other() {
    let pools = ["clinical", "research", "serving", "training", "trial"];
    let shell = Shell::with_small_demo(&pools);
    shell.write("policies/own.cedar", "@id(\"site.few\") @title(\"Few\") @remedy(\"Fewer\")\nforbid (principal, action == Action::\"host\", resource is Node) unless { resource has isolation.tenants && resource.isolation.tenants < 9 };");
    let preview = shell.run("poolproof pack --pool serving --disclose-all --at $AT; ls").exits(0);
    assert!(
        !preview
            .prints("accounts: speech, vision")
            .prints("processes: python3")
            .prints("Nothing was written")
            .out
            .contains(".zip")
    );
    for pool in pools {
        let trust = pack(&shell, pool);
        let replayed = shell
            .run(&format!("poolproof replay {pool}.zip {trust} --format json"))
            .exits(0)
            .json();
        let checked =
            shell.run(&format!("poolproof check --pool {pool} --at $AT --format json")).json();
        assert_eq!(replayed["verdict"]["findings"], checked["verdicts"][0]["findings"], "{pool}");
    }
    let files = parts(&shell, "serving.zip");
    let config = String::from_utf8_lossy(&files["poolproof.toml"]);
    assert!(
        ["clinical", "radiology", "training"].iter().all(|other| !config.contains(other)),
        "{config}"
    );
    assert!(
        files.keys().all(|path| !path.contains("gpu-00"))
            && files.values().all(|bytes| !String::from_utf8_lossy(bytes).contains("PRIVATE KEY"))
    );
    shell
        .run("poolproof replay serving.zip")
        .exits(1)
        .prints("UNTRUSTED")
        .prints("--trust   sha256:")
        .prints("Loosened: test_roots");
}

#[test]
fn a_pack_that_was_zipped_again_gives_the_same_result() {
    let shell = Shell::with_small_demo(&["clinical"]);
    let (trust, files) = (pack(&shell, "clinical"), parts(&shell, "clinical.zip"));
    let judge = format!("poolproof questionnaire evaluate clinical.zip {trust} --at $AT");
    let original = shell.run(&judge).out;
    let moved = |to: &dyn Fn(&str) -> String, more: &[&str]| {
        let added = more.iter().map(|path| ((*path).to_owned(), b"added".to_vec()));
        let all = files.iter().map(|(path, bytes)| (to(path), bytes.clone())).chain(added);
        shell.write("clinical.zip", zipped(&all.collect()));
        shell.run(&judge)
    };
    let in_folder = |path: &str| format!("Acme é 2/{path}");
    let of_macos =
        ["__MACOSX/._Acme é 2", "__MACOSX/Acme é 2/._verdict.json", "Acme é 2/evidence/.DS_Store"];
    assert_eq!(moved(&in_folder, &of_macos).out, original);
    assert_eq!(moved(&|path| format!("./{path}"), &["__MACOSX/._verdict.json"]).out, original);
    assert_eq!(
        moved(&|path| format!("acme/acme/{path}").replace('/', "\\"), &["acme\\Thumbs.db"]).out,
        original
    );

    moved(&in_folder, &["Acme é 2/evidence/more"]).prints("evidence/more was added");
    moved(&in_folder, &["poolproof.toml"]).refuses("zip that folder alone");
    moved(&str::to_owned, &["./poolproof.toml"]).refuses("twice");
    moved(&str::to_owned, &["evidence\\..\\..\\x"]).refuses("could lead outside");
}

#[test]
fn any_change_fails_the_replay() {
    let shell = Shell::with_small_demo(&["clinical"]);
    let (trust, files) = (pack(&shell, "clinical"), parts(&shell, "clinical.zip"));
    let replay = |change: &dyn Fn(&mut Parts)| {
        let mut files = files.clone();
        change(&mut files);
        shell.write("changed.zip", zipped(&files));
        shell.run(&format!("poolproof replay changed.zip {trust}"))
    };
    replay(&|_| {}).exits(0).prints("SAME");
    for (path, bytes) in &files {
        // The verdict is the one file that no digest covers.
        let places = if path == "verdict.json" {
            Vec::from_iter(
                (0..bytes.len())
                    .step_by(bytes.len() / 20)
                    .chain((bytes.len() - 200..bytes.len()).step_by(5)),
            )
        } else {
            vec![bytes.len() / 2]
        };
        for place in places {
            assert_ne!(
                replay(&|files| files.get_mut(path).unwrap()[place] ^= 1).code,
                0,
                "{path} at {place}"
            );
        }
        assert_ne!(replay(&|files| drop(files.remove(path))).code, 0, "{path}");
    }
    replay(&|files| files.get_mut("verdict.json").unwrap().push(b'\n'))
        .exits(1)
        .prints("verdict.json is not as it was signed");
    replay(&|files| files.get_mut("poolproof.toml").unwrap().push(b'\n'))
        .exits(1)
        .prints("poolproof.toml was changed");
    replay(&|files| drop(files.insert("evidence/more".into(), vec![])))
        .exits(1)
        .prints("evidence/more was added");
    replay(&|files| drop(files.insert("evidence/../../x".into(), vec![])))
        .refuses("could lead outside");
    // Somebody else can seal it again, and is not trusted for that.
    shell.run("poolproof key new other; poolproof pack --pool clinical --out other.zip --key other.key --at $AT").exits(0);
    shell.run(&format!("poolproof replay other.zip {trust}")).exits(1).prints("UNTRUSTED");
}

#[test]
fn a_verdict_that_the_evidence_does_not_give_is_exposed() {
    use base64::Engine as _;
    let fleet = Fleet::of(&["research"]);
    let (trust, mut files) = (pack(&fleet.shell, "research"), parts(&fleet.shell, "research.zip"));
    let envelope: Value = serde_json::from_slice(&files["verdict.json"]).unwrap();
    let payload = base64::engine::general_purpose::STANDARD
        .decode(envelope["payload"].as_str().unwrap())
        .unwrap();
    let lie = String::from_utf8(payload)
        .unwrap()
        .replace("\"decision\":\"deny\"", "\"decision\":\"allow\"")
        .replace("\"fail\"", "\"pass\"");
    files.insert("verdict.json".into(), fleet.sign_as("operator", &lie).into());
    fleet.shell.write("lie.zip", zipped(&files));
    let ran = fleet.shell.run(&format!("poolproof replay lie.zip {trust}")).exits(1);
    ran.prints("decision was signed as \"allow\", and is \"deny\"")
        .prints("driver.patched was signed as pass, and is fail");
}

#[test]
fn a_pack_brings_no_trust_and_loosens_nothing() {
    let fleet = Fleet::of(&["research"]);
    let waiver = Doc::new(
        "waiver",
        "research",
        json!({ "rule": "attestation.hardware", "nodes": [SHARED], "reason": "Soon", "until": at(600) }),
    );
    fleet.shell.write("evidence/waiver.json", fleet.sign(&waiver));
    let loose = "\n[floors]\nnvidia = ['580.1.1']\n[levels]\n'isolation.strongest-layer' = 'off'\n";
    fleet.shell.write("poolproof.toml", fleet.shell.read("poolproof.toml") + loose);
    fleet.shell.run("poolproof check --at $AT").exits(0);
    let trust = pack(&fleet.shell, "research");
    let judged = evaluate(&fleet.shell, &format!("research.zip {trust}"));
    let rules: Vec<_> = judged["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap().split(' ').next().unwrap())
        .collect();
    assert_eq!(rules, ["driver.patched", "isolation.strongest-layer", "attestation.hardware"]);
    assert!(judged["notes"].to_string().contains("uses the defaults"));

    let shell = Shell::with_small_demo(&["training"]);
    let trust = pack(&shell, "training");
    super::all_yes(&shell, "restricted");
    let options: Vec<_> = trust.split("--").skip(1).map(|option| format!("--{option}")).collect();
    let result = |options: &str| {
        evaluate(&shell, &format!("all.csv training.zip {options}"))["result"].take()
    };
    assert_eq!(result(&trust), "qualified");
    assert_eq!(result(""), "evidence-needed");
    assert_eq!(result(&options[2..].join(" ")), "evidence-needed");
    // That its penetration tester is a third party is for the buyer to say.
    assert_eq!(result(&trust.replace("--auditor", "--trust")), "evidence-needed");
    shell
        .run("sed -i 's/^basis = .*/basis = { audited = {} }/' poolproof.toml; rm training.zip")
        .exits(0);
    assert_eq!(
        result(&pack(&shell, "training").replace("--auditor", "--trust")),
        "evidence-needed"
    );
    for (now, expected) in [
        ("2026-10-01T09:00:00Z", "qualified"),
        ("2026-10-01T09:00:01Z", "evidence-needed"),
        ("2026-09-01T08:00:00Z", "evidence-needed"),
    ] {
        assert_eq!(result(&format!("{trust} --at {now}")), expected, "{now}");
    }
}

#[test]
fn import_can_hide_names_and_still_tell_tenants_apart() {
    let shell = Shell::new();
    let pod = |namespace: &str| {
        let spec = json!({ "nodeName": "n1", "serviceAccountName": "secret-account", "containers": [{ "name": "c", "image": "secret-image" }] });
        json!({ "kind": "Pod", "metadata": { "name": "secret-job", "namespace": namespace, "uid": format!("u{}", namespace.len()) }, "spec": spec })
    };
    shell.write(
        "pods.json",
        json!({ "apiVersion": "v1", "kind": "List", "items": [pod("secret-a"), pod("secret-bb")] })
            .to_string(),
    );
    let import =
        "poolproof import kubernetes pods.json --pool p --node n1 --observed-at $AT --opaque salt";
    let hidden = shell.run(&format!("poolproof key token salt >/dev/null; {import}")).exits(0);
    assert!(
        !hidden.out.contains("secret") && hidden.err.contains("secret-a is recorded as id-"),
        "{hidden:?}"
    );
    let owner = |at: usize| hidden.json()["predicate"]["occupants"][at]["workload"]["owner"].take();
    assert!(owner(0) != owner(1) && shell.run(import).out == hidden.out);
    assert!(
        !shell
            .run(&format!("{import} --keep secret-a"))
            .prints("secret-a")
            .prints("secret-image")
            .out
            .contains("secret-bb")
    );

    let processes =
        "poolproof import nvidia-smi $POOL/gpu-01/nvidia-smi.xml --pool p --node n1 --timezone UTC";
    shell.run(processes).prints("python");
    assert!(!shell.run(&format!("{processes} --opaque salt")).exits(0).out.contains("python"));
    shell.run(&format!("echo short >salt; {import}")).refuses("too short");
}

#[test]
fn an_untrusted_pack_asks_for_trust_and_not_for_another_pack() {
    let shell = Shell::new();
    shell.run("poolproof init").exits(0);
    let trust = pack(&shell, "gpus");
    let judged = evaluate(&shell, "gpus.zip");
    assert!(judged["warnings"].to_string().contains("give --trust sha256:"), "{judged}");
    assert_eq!(judged["ask_for"], Value::Array(Vec::new()));
    let replay = |options: &str| {
        shell.run(&format!("poolproof replay gpus.zip {options} --format json")).json()["result"]
            .take()
    };
    assert_eq!([replay(""), replay(&trust)], ["untrusted", "same"]);
}
