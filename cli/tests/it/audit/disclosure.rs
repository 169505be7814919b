//! A pack names no other customer unless its maker says so.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use poolproof_testkit::fleet::{Fleet, OWN};
use poolproof_testkit::shell::{Shell, corpus};
use serde_json::{Value, json};

use super::files::parts;
use super::{all_yes, evaluate, pack};
use crate::gate::live::{edit, save};

const NAMES: [&str; 4] = ["\"vision\"", "\"speech\"", "python3", "example.com/trainer"];

/// All the text of a pack's own files, with each envelope's payload decoded.
fn text_of(shell: &Shell, file: &str) -> String {
    let mut all = String::new();
    for (_, bytes) in
        parts(shell, file).into_iter().filter(|(path, _)| !path.starts_with("built-in/"))
    {
        let text = String::from_utf8_lossy(&bytes);
        for envelope in text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let payload = envelope["payload"].as_str().map(|text| STANDARD.decode(text).unwrap());
            all += &String::from_utf8_lossy(&payload.unwrap_or_default());
        }
        all += &text;
    }
    all
}

#[test]
fn a_shared_pools_pack_qualifies_and_names_nobody() {
    let shell = Shell::with_small_demo(&["serving"]);
    let trust = pack(&shell, "serving");
    let text = text_of(&shell, "serving.zip");
    for name in NAMES {
        assert!(!text.contains(name), "{name}");
    }
    shell.run(&format!("poolproof replay serving.zip {trust}")).exits(0);
    all_yes(&shell, "sensitive");
    // A buyer trusts none of the demo's made-up GPUs, and finds nothing else wrong.
    let reasons = evaluate(&shell, &format!("all.csv serving.zip {trust}"))["reasons"].take();
    assert!(
        reasons
            .as_array()
            .unwrap()
            .iter()
            .all(|item| item.as_str().unwrap().starts_with("attestation")),
        "{reasons}"
    );

    let make = "poolproof pack --pool serving --at $AT --key keys/operator.key";
    shell
        .run(&format!(
            "{make} --disclose vision --out one.zip; {make} --disclose-all --out all.zip"
        ))
        .exits(0);
    let (one, all) = (text_of(&shell, "one.zip"), text_of(&shell, "all.zip"));
    assert!(one.contains("\"vision\"") && !one.contains("\"speech\""));
    assert!(NAMES.iter().all(|name| all.contains(name)));
}

#[test]
fn older_evidence_that_names_other_tenants_is_refused() {
    let fleet = Fleet::of(&["research"]);
    save(&fleet);
    let make = "poolproof pack --pool research --at $AT --key keys/operator.key --out out.zip";
    fleet.shell.run(make).refuses("would name other tenants");
    fleet.shell.run(&format!("{make} --disclose-all")).exits(0).prints("speech, vision");
}

#[test]
fn a_rule_that_names_another_pools_tenant_is_refused() {
    let shell = Shell::with_small_demo(&["serving"]);
    let make = "poolproof pack --pool serving --at $AT --key keys/operator.key --out out.zip";
    shell.write(
        "poolproof.toml",
        shell.read("poolproof.toml") + "\n[tenants.acme]\nnamespaces = ['acme-prod']\n",
    );
    let rule = "@id(\"site.acme\") @title(\"t\") @remedy(\"r\")
        forbid (principal, action == Action::\"host\", resource is Pool)
        when { principal.tenant == Tenant::\"acme\" } unless { resource.dedicated };";
    shell.write("policies/acme.cedar", rule);
    shell.run(make).refuses("acme.cedar names `acme`");
    shell.run(&format!("{make} --disclose acme")).exits(0);
}

#[test]
fn a_name_beside_a_payload_cannot_be_changed() {
    let shell = Shell::with_small_demo(&["clinical"]);
    shell.run("sed -i 's/\"radiology\"/\"pathology\"/' evidence/clinical/gpu-001.jsonl").exits(0);
    shell.run("poolproof check --at $AT").exits(1).prints("name was changed or removed");
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn a_saved_image_goes_into_the_pack_with_its_layout() {
    const IMAGE: &str = "sha256:234e2c830c2fb31ac5671789d22adfe44d30c3ee831d01beae5e237841a13122";
    let image = json!([{ "type": "image", "name": "ghcr.io/example/image", "digest": IMAGE }]);
    let fleet =
        Fleet::of(&["clinical"]).set("occupancy", OWN, "/occupants/0/workload/artifacts", image);
    save(&fleet);
    let publisher = "[[publishers]]\nname = 'slsa'\npools = ['*']\ntrusted_root = 'keys/root.json'
    identity = 'https://github.com/slsa-framework/slsa-github-generator/.github/workflows/generator_container_slsa3.yml@refs/tags/v2.1.0'
    issuer = 'https://token.actions.githubusercontent.com'
    repository = 'https://github.com/slsa-framework/example-package'";
    edit(&fleet, |config| format!("{config}\n{publisher}\n"));
    let (shell, signatures) = (&fleet.shell, corpus().join("signatures").display().to_string());
    shell.run(&format!("cp {signatures}/trusted-roots/public-good.json keys/root.json; poolproof check --at $AT")).exits(1);
    shell.run(&format!("mkdir artifacts; cp -r --no-preserve=mode {signatures}/cosign-oci/slsa-container-v2.1.0 artifacts; poolproof check --at $AT")).exits(0);
    let trust = pack(shell, "clinical");
    let replayed =
        shell.run(&format!("poolproof replay clinical.zip {trust} --format json")).exits(0).json();
    assert_eq!(replayed["verdict"]["decision"], "allow");
}
