//! Pods prove themselves with their bound tokens, which a real API server checks.

use poolproof_evidence::syntax::{SourceFile, yaml};
use poolproof_testkit::fleet::{OWN, SHARED};
use poolproof_testkit::shell::{blocks, page};
use serde_json::{Value, json};

use super::{turn_on, verified};
use crate::daemon::{eventually, until_it_says};
use crate::gate::control_plane::ControlPlane;
use crate::gate::live::{self, APPROVED, pod, with};

#[test]
#[ignore = "needs etcd, Kubernetes and Helm"]
fn a_pod_gets_a_token_for_what_it_is_and_where_it_runs() {
    let fleet = live::site_for_scheduler();
    let shell = &fleet.shell;
    turn_on(shell, "https://gate.example.com");
    let nodes = [OWN, SHARED, "cpu-1", "serving-1", "serving-2"].map(|name| (name, 8));
    let namespaces = [("radiology", ""), ("games", ""), ("gpu-operator", "")];
    let plane = ControlPlane::start(shell, &nodes, &namespaces);
    plane.install("--set agent.enabled=false");
    let gate = plane.webhook("--token-key keys/token.key");
    live::next_round(&fleet, &gate);
    plane.labels(OWN, "sensitive.clinical-ai=open");

    let text = page("key-release.md");
    let example = blocks(&text).into_iter().find(|block| block.0 == "yaml").unwrap().1;
    let example: Value = yaml::document(&SourceFile::new("pod", example)).unwrap();
    let example = with(example, "/metadata/namespace", json!("radiology"));
    let example = with(example, "/spec/nodeSelector", json!({ "kubernetes.io/hostname": OWN }));
    let example = with(example, "/spec/initContainers/0/image", json!(APPROVED));
    plane.create(&with(example.clone(), "/spec/containers/0/image", json!(APPROVED))).exits(0);
    assert_eq!(plane.lands("radiology", "train"), OWN);

    let bind = |namespace: &str, name: &str, audience: &str| {
        let bound =
            format!("--bound-object-kind Pod --bound-object-name {name} --audience {audience}");
        plane.kubectl(&format!("-n {namespace} create token default {bound} >token")).exits(0);
    };
    let arguments = example["spec"]["initContainers"][0]["args"].as_array().unwrap().iter();
    let arguments = Vec::from_iter(arguments.map(|word| word.as_str().unwrap())).join(" ");
    let command = format!("poolproof {arguments} --timeout 20s")
        .replace("https://poolproof.poolproof.svc:8470", &gate.url)
        .replace("=/poolproof/", "=")
        .replace("=/proof/", "=")
        .replace("--keep-fresh", "");
    let ask = || shell.run(&command);
    let keys =
        shell.run(&format!("curl -sf --cacert ca.crt {}/.well-known/jwks.json", gate.url)).json();
    let subject = || {
        ask().exits(0);
        let claims = verified(&shell.read("jwt"), &keys).unwrap();
        ["sub", "node", "workload"].map(|name| claims[name].as_str().unwrap().to_owned()).join(" ")
    };
    let is_denied = |saying: &str| {
        let ran = ask().exits(1);
        assert!(ran.err.contains(saying) && !shell.path("jwt").exists(), "{ran:#?}");
    };

    bind("radiology", "train", "poolproof");
    assert_eq!(subject(), format!("clinical:sensitive:clinical-ai {OWN} train"));
    live::send(&fleet, &gate, &live::devtools(&fleet, OWN, true));
    is_denied("driver.");
    live::send(&fleet, &gate, &live::devtools(&fleet, OWN, false));
    subject();
    let claiming =
        r#"-H "authorization: Bearer $(cat token)" -d '{"audience": "vault", "tenant": "games"}'"#;
    shell
        .run(&format!("curl -s --cacert ca.crt {claiming} {}/v1/token", gate.url))
        .prints("unknown field `tenant`");
    plane.kubectl("-n radiology delete pod train --wait=false").exits(0);
    ask().refuses("is being deleted");

    let start = |pod: Value, node: &str| {
        let pod = with(pod, "/spec/nodeName", json!(node));
        eventually("it is admitted", || plane.create(&pod).code == 0);
        let [namespace, name] =
            ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        bind(namespace, name, "poolproof");
    };
    start(pod("games", "plain", None), SHARED);
    assert_eq!(subject(), format!("research:general:games {SHARED} plain"));
    // The pod is judged as it is now, and not as it was admitted.
    plane.kubectl("label namespace games poolproof/class=sensitive").exits(0);
    until_it_says("no token", || ask().err);
    plane.kubectl("label namespace games poolproof/class-").exits(0);
    bind("games", "plain", "other");
    ask().refuses("for the audience `poolproof`");
    plane.kubectl("-n games create token default --audience poolproof >token").exits(0);
    ask().refuses("pod");

    // A container outlives a change to its pod's image and class, and could then ask.
    let unapproved = APPROVED.replace("sha256:a", "sha256:b");
    start(
        with(pod("radiology", "swapped", None), "/spec/containers/0/image", json!(unapproved)),
        OWN,
    );
    assert_eq!(subject(), format!("clinical:general:clinical-ai {OWN} swapped"));
    let swap = json!({ "metadata": { "labels": { "poolproof/class": "sensitive" } }, "spec": { "containers": [{ "name": "main", "image": APPROVED }] } });
    let patched = plane.kubectl(&format!("-n radiology patch pod swapped -p '{swap}'")).exits(1);
    assert!(patched.err.contains("gate.class-raised"), "{}", patched.err);

    let without_gpu = |pod| with(pod, "/spec/containers/0/resources", json!({}));
    start(without_gpu(pod("games", "elsewhere", None)), "cpu-1");
    is_denied("gate.ungoverned-node");
    let system = "[[system.workloads]]\nnamespace = 'gpu-operator'\nservice_accounts = ['default']\nimages = ['registry.example.com/trainer']\n";
    live::edit(&fleet, |config| config + system);
    start(without_gpu(pod("gpu-operator", "system", None)), SHARED);
    until_it_says("gate.system-workload", || ask().err);
}
