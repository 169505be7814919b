//! The chart, on a real API server. No kubelet runs its pods, so the test starts the gate.

use poolproof_testkit::fleet::OWN;
use poolproof_testkit::shell::{Shell, blocks, page};
use serde_json::json;

use super::control_plane::ControlPlane;
use super::kubernetes::{is_denied, on};
use super::live::pod;
use crate::daemon::{Gate, eventually, until_it_says};

fn add_default_storage(plane: &ControlPlane<'_>) {
    let metadata = json!({ "name": "disks", "annotations": { "storageclass.kubernetes.io/is-default-class": "true" } });
    plane.create(&json!({ "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "example.com/disks" })).exits(0);
}

/// The StatefulSet's gate on loopback, with the keys of its Secret, once it has registered itself.
fn start_gate(shell: &Shell, plane: &ControlPlane<'_>) -> Gate {
    plane.write_gate_kubeconfig();
    let script = "mkdir -p signer; for file in gate.key nodes-ca.key nodes-ca.pem; do
        kubectl -n poolproof get secret poolproof-signer -o \"jsonpath={.data.${file/./\\\\.}}\" | base64 -d >signer/$file; done";
    shell.run(script).exits(0);
    let arguments =
        plane.gate_arguments().replace("[::]:8470", "127.0.0.1:0").replace("/store/", "store/");
    let gate =
        Gate::run(shell, "gate", &format!("env KUBECONFIG=gate.kubeconfig poolproof {arguments}"));
    awaits_registration(plane);
    gate
}

/// Waits until both webhook configurations have the gate's secret and authority.
fn awaits_registration(plane: &ControlPlane<'_>) -> String {
    let secret = plane
        .kubectl(
            "-n poolproof get secret poolproof-webhook -o 'jsonpath={.data.secret}' | base64 -d",
        )
        .exits(0)
        .out;
    let authority = plane
        .kubectl(
            "-n poolproof get secret poolproof-tls -o 'jsonpath={.data.ca\\.crt}' | tee ca.base64",
        )
        .exits(0)
        .out;
    eventually("the webhooks have both", || {
        let hooks = plane
            .kubectl(
                "get validatingwebhookconfiguration,mutatingwebhookconfiguration poolproof -o yaml",
            )
            .out;
        [&secret, &authority].map(|text| hooks.matches(&format!("{text}\n")).count()) == [3, 3]
    });
    secret
}

fn curl(shell: &Shell, gate: &Gate, path: &str, options: &str) -> String {
    let url = gate.url.replace("127.0.0.1", "localhost");
    shell
        .run(&format!("curl -sS --cacert <(base64 -d ca.base64) {options} {url}{path}"))
        .exits(0)
        .out
}

#[test]
#[ignore = "needs etcd, Kubernetes and Helm"]
fn the_chart_installs_and_comes_off_as_the_manual_says() {
    let shell = Shell::new();
    let plane = ControlPlane::start(&shell, &[(OWN, 2)], &[]);
    let manual = page("kubernetes.md");
    let commands = |marked: &str| {
        blocks(&manual).into_iter().find(|(_, text)| text.contains(marked)).unwrap().1
    };
    let six = commands("init --from-cluster").replace("\\\n", "").replace("--wait", "");
    let [init, install, _, _, upgrade, _] = Vec::from_iter(six.lines())[..] else {
        panic!("{six}")
    };
    let in_site = |command: &str| shell.run(&format!("mkdir -p site; cd site; {command}"));
    in_site(init).exits(0).prints("helm install");
    is_denied(in_site(install), "no default StorageClass");
    add_default_storage(&plane);
    in_site(install).exits(0);

    let gate = start_gate(&shell, &plane);
    let secret = awaits_registration(&plane);
    the_gate_follows_its_site(&shell, &plane, (&gate, &secret), upgrade);
    for (value, saying) in [
        ("poolproof.webhook.failurPolicy=Fail", "failurPolicy"),
        ("poolproof.agent.attest={tmp}", "/agent/attest"),
        ("replicas=2", "replicas"),
    ] {
        is_denied(in_site(&format!("{upgrade} --set '{value}'")), saying);
    }
    // The upgrade reuses the keys of the installation, and must not undo their rotation.
    let signer = || {
        plane
            .kubectl("-n poolproof get secret poolproof-signer -o 'jsonpath={.data.gate\\.key}'")
            .exits(0)
            .out
    };
    plane
        .kubectl(
            r#"-n poolproof patch secret poolproof-signer -p '{"data": {"gate.key": "bmV3"}}'"#,
        )
        .exits(0);
    in_site(upgrade).exits(0);
    assert_eq!(signer(), "bmV3");
    in_site(&format!("{upgrade} --set 'poolproof.allowFrom[0].ipBlock.cidr=127.0.0.1/32'"))
        .exits(0);
    assert_eq!(awaits_registration(&plane), secret);
    plane.kubectl("-n poolproof get networkpolicy/poolproof secret/poolproof-signer poddisruptionbudget/poolproof").exits(0);
    shell.run("promtool check rules $CHECKOUT/deploy/prometheus/gate.yaml").exits(0);

    let render = |options: &str| {
        in_site(&format!("helm template poolproof . -n poolproof {options}")).exits(0)
    };
    assert_eq!(render("").out, render("").out);
    assert!(!render("").prints("admissions.enforcer/disabled").out.contains("kind: Secret"));
    render("--set poolproof.tls.certManager=true")
        .prints("inject-ca-from: poolproof/poolproof")
        .prints("kind: Certificate");
    plane
        .kubectl("create namespace nvidia-gpu-operator; kubectl create namespace gpu-operator")
        .exits(0);
    for (cloud, saying) in [
        ("gke", "gke-accelerator"),
        ("eks", "gp2"),
        ("aks", "azure.com/accelerator"),
        ("openshift", "nonroot-v2"),
    ] {
        let rendered =
            render(&format!("-f $CHECKOUT/deploy/helm/clouds/{cloud}.yaml")).prints(saying).out;
        assert_eq!(
            rendered.contains("gpu.present"),
            ["eks", "openshift"].contains(&cloud),
            "{cloud}"
        );
        // A StatefulSet's volumes cannot change, so this is a new one.
        shell.write(
            "rendered.yaml",
            rendered.replace(
                "kind: StatefulSet\nmetadata:\n  name: poolproof",
                "kind: StatefulSet\nmetadata:\n  name: new",
            ),
        );
        plane.kubectl("apply --dry-run=server -f rendered.yaml").exits(0);
    }

    let create = || plane.give("create --dry-run=server", &on(pod("default", "free", None), OWN));
    eventually("no gate means no pod", || create().err.contains("failed calling webhook"));
    shell.run(commands("kubectl delete validatingwebhookconfiguration")).exits(0);
    eventually("the way out is open", || create().code == 0);

    plane.labels(OWN, "sensitive=closed");
    until_it_says("PoolproofClosed", || plane.kubectl("get nodes -o yaml").out);
    drop(gate);
    shell.run(commands("helm uninstall")).exits(0);
    assert!(!plane.kubectl("get nodes -o yaml").out.to_lowercase().contains("poolproof"));
}

fn the_gate_follows_its_site(
    shell: &Shell,
    plane: &ControlPlane<'_>,
    (gate, secret): (&Gate, &str),
    upgrade: &str,
) {
    let request = json!({
        "uid": "1", "kind": { "kind": "Pod" }, "operation": "CREATE", "userInfo": {}, "dryRun": true,
        "namespace": "default", "object": on(pod("default", "secret", Some("sensitive")), OWN),
    });
    shell.write("review.json", json!({ "request": request }).to_string());
    let upgrade = || shell.run(&format!("cd site; {upgrade}")).exits(0);
    let config = shell.read("site/poolproof.toml");

    for (mode, is_allowed) in [("audit", true), ("enforce-sensitive", false)] {
        shell.write("site/poolproof.toml", config.replace("enforce-sensitive", mode));
        upgrade();
        let answer =
            curl(shell, gate, &format!("/v1/kubernetes/validate/{secret}"), "-d @review.json");
        assert!(answer.contains(&format!("\"allowed\":{is_allowed}")), "{answer}");
    }
    // More than one ConfigMap could hold.
    shell.write("site/evidence/blank.jsonl", "\n".repeat(1_200_000));
    shell.write("site/poolproof.toml", config + "\n[pools.late]\nnodes = ['late']\n");
    upgrade();
    until_it_says("pool=\"late\"", || curl(shell, gate, "/metrics", ""));
    plane.kubectl("-n poolproof delete configmap poolproof-site-8").exits(0);
    until_it_says("poolproof_site_broken 1", || curl(shell, gate, "/metrics", ""));
    shell.run("rm site/evidence/blank.jsonl").exits(0);
    upgrade();
    until_it_says("poolproof_site_broken 0", || curl(shell, gate, "/metrics", ""));
    let text = "kubectl -n poolproof get configmap poolproof-site-0 -o 'jsonpath={.data.text}'";
    let files = shell.run(text).json();
    let public = [
        "keys/collector.pub",
        "keys/gate.pub",
        "keys/nodes-ca.pem",
        "keys/operator.pub",
        "poolproof.toml",
    ];
    assert_eq!(Vec::from_iter(files.as_object().unwrap().keys()), public);
    let config = shell.run(&format!("echo {} | base64 -d", files["poolproof.toml"]));
    config
        .prints("images = [\"registry.example.com/poolproof\"]")
        .prints("verifier = \"registry.example.com/poolproof:");
}

#[test]
#[ignore = "needs etcd, Kubernetes and Helm"]
fn a_site_and_values_of_the_first_release_upgrade_in_place() {
    let shell = Shell::new();
    let plane = ControlPlane::start(&shell, &[(OWN, 2)], &[]);
    add_default_storage(&plane);
    let script = "stored=$CHECKOUT/testdata/stored/0.1.0; mkdir site; tar xzf $stored/site.tar.gz -C site --exclude 'evidence/*'; tar xzf $stored/chart.tar.gz
        poolproof key new gate; poolproof key ca nodes-ca
        kubectl create namespace poolproof
        kubectl -n poolproof create secret generic poolproof-signer --from-file gate.key --from-file nodes-ca.key --from-file nodes-ca.pem
        $CHECKOUT/deploy/helm/site-values.sh site >site.yaml
        for chart in ./poolproof $CHECKOUT/deploy/helm/poolproof; do
          helm upgrade --install poolproof $chart -n poolproof -f site.yaml --set image.repository=registry.example.com/poolproof \
            --set webhook.failurePolicy=Ignore --set 'agent.clear={reset}' --set store.size=20Gi --set replicas=2
        done";
    shell.run(script).exits(0).prints("REVISION: 2");
    let gate = start_gate(&shell, &plane);
    until_it_says("poolproof_judged_nodes{pool=\"clinical\"}", || {
        curl(&shell, &gate, "/metrics", "")
    });
    plane.labels(OWN, "pool=clinical");

    // The site can then become a chart of its own.
    let script = "cd site; poolproof chart --image registry.example.com/poolproof
        helm upgrade poolproof . -n poolproof --set poolproof.store.size=20Gi; poolproof chart";
    shell.run(script).exits(0).prints("REVISION: 3");
    awaits_registration(&plane);
    until_it_says("poolproof_site_broken 0", || curl(&shell, &gate, "/metrics", ""));
}
