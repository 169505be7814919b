//! Admission by a real API server, scheduler and controller manager.

use poolproof_testkit::fleet::{Fleet, OWN, SHARED};
use poolproof_testkit::shell::{Ran, Shell};
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::live::{self, APPROVED, devtools, edit, pod, with};
use crate::daemon::{Gate, eventually};

/// Each with its cores, so that the unproved one scores best.
const NODES: [(&str, u32); 6] =
    [(SHARED, 64), (OWN, 8), ("loose-1", 1), ("cpu-1", 1), ("serving-1", 1), ("serving-2", 1)];
const NAMESPACES: [(&str, &str); 5] = [
    ("radiology", "sensitive"),
    ("pathology", ""),
    ("vision", "sensitive"),
    ("games", ""),
    ("gpu-operator", ""),
];

fn scan(name: &str) -> Value {
    with(
        pod("radiology", name, None),
        "/spec/containers/0/resources/requests",
        json!({ "cpu": "300m", "memory": "300Mi" }),
    )
}

pub(super) fn on(pod: Value, node: &str) -> Value {
    with(pod, "/spec/nodeName", json!(node))
}

fn only_for(pod: Value, node: &str) -> Value {
    with(pod, "/spec/nodeSelector", json!({ "kubernetes.io/hostname": node }))
}

/// No scheduler takes it.
fn parked(pod: Value) -> Value {
    with(pod, "/spec/schedulerName", json!("nobody"))
}

fn controller(kind: &str, pod: &Value) -> Value {
    let labels = json!({ "app": pod["metadata"]["name"] });
    let spec = json!({ "template": { "metadata": { "labels": labels }, "spec": pod["spec"] } });
    let (version, spec) = match kind {
        "Job" => ("batch/v1", with(spec, "/template/spec/restartPolicy", json!("Never"))),
        _ => ("apps/v1", with(spec, "/selector/matchLabels", labels)),
    };
    json!({ "apiVersion": version, "kind": kind, "metadata": pod["metadata"], "spec": spec })
}

#[track_caller]
pub(super) fn is_denied(ran: Ran, saying: &str) {
    assert!(ran.code == 1 && ran.err.contains(saying), "no `{saying}` in {ran:#?}");
}

#[test]
#[ignore = "needs etcd, Kubernetes and Helm"]
fn a_cluster_obeys() {
    let fleet = live::site_for_scheduler();
    let plane = ControlPlane::start(&fleet.shell, &NODES, &NAMESPACES);
    plane.install("--set agent.enabled=false");
    let gate = plane.webhook("");
    live::next_round(&fleet, &gate);
    plane.labels(OWN, "sensitive.clinical-ai=open");
    plane.labels(SHARED, "sensitive=closed");

    pods_are_steered(&plane);
    no_route_gets_round_it(&plane);
    claims_are_judged_like_device_plugins(&plane);
    no_gpu_pod_is_placed_while_a_scrubber_runs(&fleet, &plane, &gate);
    the_gpu_operator_is_admitted(&plane);
    the_gate_can_do_no_more_than_it_must(&fleet.shell);
    modes_roll_it_out(&fleet, &plane, &gate);
    drop(gate);
    without_the_gate_only_system_pods_start(&plane);
}

fn pods_are_steered(plane: &ControlPlane<'_>) {
    plane.create(&with(scan("general"), "/metadata/namespace", json!("games"))).exits(0);
    assert_eq!(plane.lands("games", "general"), SHARED);
    plane.create(&scan("scan")).exits(0);
    assert_eq!(plane.lands("radiology", "scan"), OWN);
    // A pod can raise its class, and cannot lower it.
    let labelled = |pod, class| with(pod, "/metadata/labels", json!({ "poolproof/class": class }));
    plane.create(&labelled(scan("lowered"), "general")).exits(0);
    is_denied(
        plane.create(&on(pod("pathology", "raised", Some("sensitive")), SHARED)),
        "sensitive work on gpu-002",
    );
    assert_eq!(plane.lands("radiology", "lowered"), OWN);
    is_denied(
        plane.create(&labelled(scan("typo"), "secret")),
        "choose from defense, financial, general",
    );

    let swollen = with(
        scan("swollen"),
        "/metadata/annotations",
        json!({ "poolproof/models": "a,".repeat(5000) }),
    );
    is_denied(plane.create(&swollen), "more than 64 images and models");
    let hungry = with(
        scan("hungry"),
        "/metadata/annotations",
        json!({ "poolproof/gpu-memory-mib": "200000" }),
    );
    // Without a request for a GPU it still has cpu-1, and so somewhere to be steered to.
    let hungry = with(hungry, "/spec/containers/0/resources", json!({}));
    let steered = plane.give("create --dry-run=server -o json", &hungry).json()["spec"]["affinity"]
        .to_string();
    assert!(steered.contains(r#"/node","operator":"NotIn","values":["gpu-001""#), "{steered}");

    let stuck = only_for(scan("stuck"), SHARED);
    for kind in ["Deployment", "Job"] {
        let applied = plane.give("apply --dry-run=server", &controller(kind, &stuck)).exits(0);
        assert!(
            applied.err.contains("Warning: no node can take this now")
                && applied.err.contains("Fix: "),
            "{applied:?}"
        );
    }
    assert_eq!(plane.create(&controller("Deployment", &scan("fine"))).exits(0).err, "");
    let nodes = "-n radiology get pods -l app=fine -o 'jsonpath={..nodeName}'";
    eventually("the Deployment's pod has a node", || !plane.kubectl(nodes).out.is_empty());
    assert!([OWN, "serving-1", "serving-2"].contains(&plane.kubectl(nodes).out.as_str()));
    plane.create(&stuck).exits(0);
    plane.describes(
        "radiology",
        "stuck",
        "poolproof refuses this sensitive work on gpu-002 (pool research)",
    );
    assert_eq!(plane.node_of("radiology", "stuck"), "");
}

fn no_route_gets_round_it(plane: &ControlPlane<'_>) {
    let without_gpu = |name| with(scan(name), "/spec/containers/0/resources", json!({}));
    is_denied(plane.create(&on(scan("named"), SHARED)), "pool research");
    is_denied(plane.create(&on(without_gpu("named"), SHARED)), "pool research");
    is_denied(plane.create(&on(without_gpu("named"), "loose-1")), "gate.ungoverned-node");
    is_denied(plane.create(&on(pod("games", "stranger", None), OWN)), "tenancy.reserved");
    plane.create(&on(without_gpu("named"), "cpu-1")).exits(0);
    let mirror = with(
        on(scan("mirror"), SHARED),
        "/metadata/annotations",
        json!({ "kubernetes.io/config.mirror": "x" }),
    );
    assert_eq!(plane.create(&mirror).code, 1);

    plane.create(&parked(scan("parked"))).exits(0);
    let binding = |node: &str| json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": "parked" }, "target": { "name": node } });
    let bind = |route: &str, binding: &Value| {
        plane.give(&format!("create --raw /api/v1/namespaces/radiology/{route}"), binding)
    };
    is_denied(bind("pods/parked/binding", &binding(SHARED)), "pool research");
    is_denied(bind("bindings", &binding(SHARED)), "pool research");
    let smuggled = with(
        binding(OWN),
        "/metadata/annotations",
        json!({ "cdi.k8s.io/x": "nvidia.com/gpu=all" }),
    );
    is_denied(bind("bindings", &smuggled), "workload.confined");
    is_denied(
        plane.kubectl("-n radiology set image pod/parked main=evil"),
        "gate.changed-while-waiting",
    );
    bind("bindings", &binding(OWN)).exits(0);

    let gated = with(
        only_for(scan("gated"), SHARED),
        "/spec/schedulingGates",
        json!([{ "name": "example.com/wait" }]),
    );
    plane.create(&gated).exits(0);
    plane
        .kubectl(
            r#"-n radiology patch pod gated --type merge -p '{"spec": {"schedulingGates": []}}'"#,
        )
        .exits(0);
    plane.describes("radiology", "gated", "Kept off 1 of 1 node");

    is_denied(plane.kubectl("-n radiology set image pod/scan main=evil"), "artifacts.signed");
    is_denied(
        plane.kubectl("-n radiology debug scan --profile general --image=busybox"),
        "artifacts.signed",
    );
    is_denied(
        plane.kubectl(&format!("-n radiology debug scan --profile sysadmin --image={APPROVED}")),
        "workload.confined",
    );
    is_denied(
        plane.kubectl("-n games label pod general poolproof/class=sensitive --overwrite"),
        "pool research",
    );
    let by_status = r#"-n games patch pod general --subresource status --type merge -p '{"metadata": {"labels": {"poolproof/class": "sensitive"}}}'"#;
    is_denied(plane.kubectl(by_status), "pool research");
    plane.create(&on(pod("pathology", "raised", Some("sensitive")), OWN)).exits(0);
    is_denied(
        plane.kubectl("-n pathology label pod raised poolproof/class-"),
        "gate.class-lowered",
    );
    plane.kubectl("-n radiology label pod scan team=a").exits(0);

    // A node cannot label itself open.
    let as_node = "--as system:node:gpu-002 --as-group system:nodes";
    is_denied(plane.kubectl(&format!("{as_node} label node gpu-002 --overwrite poolproof.node-restriction.kubernetes.io/sensitive=open")), "not allowed to modify labels");
}

fn claims_are_judged_like_device_plugins(plane: &ControlPlane<'_>) {
    let object = |kind: &str, name: &str, spec: Value| json!({ "apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": { "name": name, "namespace": "radiology" }, "spec": spec });
    plane.create(&object("DeviceClass", "gpu.example.com", json!({}))).exits(0);
    for node in [OWN, SHARED] {
        let pool = json!({ "name": node, "generation": 1, "resourceSliceCount": 1 });
        plane.create(&object("ResourceSlice", node, json!({ "driver": "gpu.example.com", "nodeName": node, "pool": pool, "devices": [{ "name": "gpu-0" }] }))).exits(0);
    }
    let request = json!({ "spec": { "devices": { "requests": [{ "name": "gpu", "exactly": { "deviceClassName": "gpu.example.com" } }] } } });
    let claiming = |name: &str| {
        let pod = with(scan(name), "/spec/containers/0/resources/limits", json!({}));
        with(
            pod,
            "/spec/resourceClaims",
            json!([{ "name": "gpu", "resourceClaimTemplateName": name }]),
        )
    };
    plane.create(&object("ResourceClaimTemplate", "claimed", request.clone())).exits(0);
    is_denied(plane.create(&on(claiming("claimed"), SHARED)), "pool research");
    plane.create(&claiming("claimed")).exits(0);
    assert_eq!(plane.lands("radiology", "claimed"), OWN);

    let admin_access = "label namespace radiology resource.kubernetes.io/admin-access";
    plane.kubectl(&format!("{admin_access}=true")).exits(0);
    let request = with(request, "/spec/devices/requests/0/exactly/adminAccess", json!(true));
    plane.create(&object("ResourceClaimTemplate", "admin", request)).exits(0);
    is_denied(plane.create(&on(claiming("admin"), OWN)), "admin access");
    plane.kubectl(&format!("{admin_access}-")).exits(0);
}

fn no_gpu_pod_is_placed_while_a_scrubber_runs(
    fleet: &Fleet,
    plane: &ControlPlane<'_>,
    gate: &Gate,
) {
    let place = |pod| plane.give("create --dry-run=server", &on(pod, OWN));
    let announce = |until: Value| {
        let clearing = fleet.doc("clearing", OWN).with("/scrubbing_until", until);
        live::send(fleet, gate, &live::signed_at(fleet, clearing, jiff::Timestamp::now()));
    };
    announce(json!(jiff::Timestamp::now() + live::LIFE));
    is_denied(place(scan("early")), "is being cleared");
    place(with(scan("without"), "/spec/containers/0/resources", json!({}))).exits(0);
    announce(Value::Null);
    place(scan("later")).exits(0);
}

fn system_workloads(name: &str, image: &str) -> Value {
    let container = json!({ "name": "main", "image": image, "securityContext": { "privileged": true }, "env": [{ "name": "NVIDIA_VISIBLE_DEVICES", "value": "all" }] });
    let volumes = json!([{ "name": "root", "hostPath": { "path": "/" } }]);
    let spec = json!({ "serviceAccountName": "nvidia-driver", "hostPID": true, "containers": [container], "volumes": volumes });
    with(pod("gpu-operator", name, None), "/spec", spec)
}

fn the_gpu_operator_is_admitted(plane: &ControlPlane<'_>) {
    plane.kubectl("-n gpu-operator create serviceaccount nvidia-driver").exits(0);
    plane
        .create(&controller(
            "DaemonSet",
            &system_workloads("driver", "nvcr.io/nvidia/driver:580.178.04"),
        ))
        .exits(0);
    let nodes = "-n gpu-operator get pods -o 'jsonpath={..nodeName}'";
    eventually("each node has the driver", || {
        plane.kubectl(nodes).out.split_whitespace().count() == NODES.len()
    });
    for image in [
        "k8s/container-toolkit",
        "k8s-device-plugin",
        "k8s/dcgm-exporter",
        "cloud-native/k8s-mig-manager",
        "gpu-operator",
    ] {
        plane
            .give(
                "create --dry-run=server",
                &on(system_workloads("part", &format!("nvcr.io/nvidia/{image}:v1")), OWN),
            )
            .exits(0);
    }
    is_denied(
        plane.create(&on(system_workloads("imposter", "example.com/driver"), OWN)),
        "tenancy.reserved",
    );
    plane.give("create --dry-run=server", &on(scan("beside"), OWN)).exits(0);
}

fn the_gate_can_do_no_more_than_it_must(shell: &Shell) {
    let as_gate =
        |arguments: &str| shell.run(&format!("kubectl --kubeconfig gate.kubeconfig {arguments}"));
    for patch in
        [r#"{"metadata": {"labels": {"zone": "x"}}}"#, r#"{"spec": {"unschedulable": true}}"#]
    {
        shell.write("patch.json", patch);
        let request = "curl -sS -X PATCH --cacert plane/ca.crt -H 'content-type: application/merge-patch+json' -d @patch.json \
                       -H \"authorization: Bearer $(kubectl -n poolproof create token poolproof)\" \
                       \"$(kubectl config view -o 'jsonpath={..server}')/api/v1/nodes/gpu-001\"";
        shell.run(request).prints("the gate may change only its own labels");
    }
    is_denied(as_gate("get secrets"), "forbidden");
    is_denied(as_gate("-n radiology delete pod scan"), "forbidden");
}

fn modes_roll_it_out(fleet: &Fleet, plane: &ControlPlane<'_>, gate: &Gate) {
    let enforcing = fleet.shell.read("poolproof.toml");
    let set = |mode: &str| {
        edit(fleet, |_| {
            enforcing.replace("[pools.research]", &format!("[pools.research]\nmode = '{mode}'"))
        })
    };
    let try_out = || plane.give("create --dry-run=server", &on(scan("tried"), SHARED));
    set("warn");
    eventually("it only warns", || try_out().code == 0);
    assert!(
        try_out().err.contains("Warning: poolproof would refuse this sensitive work on gpu-002")
    );
    assert_eq!(plane.lands("radiology", "stuck"), SHARED);
    plane.describes("radiology", "stuck", "WouldBeRefused");
    set("audit");
    eventually("it says nothing", || try_out().err.is_empty());
    eventually("it logs the deny", || {
        gate.decisions()
            .iter()
            .any(|decision| decision["mode"] == "audit" && decision["decision"] == "deny")
    });
    fleet
        .shell
        .run("poolproof rollout")
        .exits(1)
        .prints("pool research (audit): radiology, sensitive")
        .prints("stuck");
    set("enforce");
    eventually("it refuses", || try_out().code == 1);
}

fn without_the_gate_only_system_pods_start(plane: &ControlPlane<'_>) {
    plane.create(&only_for(scan("waits"), OWN)).exits(0);
    is_denied(plane.create(&on(scan("direct"), OWN)), "failed calling webhook");
    plane.create(&only_for(system_workloads("restarted", "nvcr.io/nvidia/driver:1"), OWN)).exits(0);
    assert_eq!(plane.lands("gpu-operator", "restarted"), OWN);
    plane
        .create(&only_for(
            with(pod("games", "web", None), "/spec/containers/0/resources", json!({})),
            "cpu-1",
        ))
        .exits(0);
    assert_eq!(plane.lands("games", "web"), "cpu-1");
    plane.kubectl(r#"-n radiology patch pod scan --subresource status --type merge -p '{"status": {"phase": "Running"}}'"#).exits(0);
    plane.describes("radiology", "waits", "failed calling webhook");
    assert_eq!(plane.node_of("radiology", "waits"), "");
    let _gate = plane.webhook("");
    assert_eq!(plane.lands("radiology", "waits"), OWN);
}

#[test]
#[ignore = "needs etcd, Kubernetes and Helm"]
fn evidence_opens_and_closes_nodes_and_replicas_share_no_place() {
    let fleet = live::site_for_scheduler();
    live::save(&fleet.without("assignment.processes", OWN));
    let plane = ControlPlane::start(&fleet.shell, &NODES, &NAMESPACES);
    plane.create(&on(pod("games", "old", None), SHARED)).exits(0);
    let drafted = fleet
        .shell
        .run("poolproof init --from-cluster --site draft; cat draft/poolproof.toml")
        .exits(0);
    drafted
        .prints("gpu-[001-002],loose-1,serving-[1-2]")
        .prints("[tenants.games]")
        .prints("mode = \"enforce-sensitive\"");
    fleet.shell.run("poolproof check --site draft").exits(1);
    plane.install("--set agent.enabled=false");
    let gate = plane.webhook("");
    live::next_round(&fleet, &gate);
    let send = |line: String| live::send(&fleet, &gate, &line);

    plane.create(&only_for(scan("early"), OWN)).exits(0);
    plane.describes("radiology", "early", "assignment.processes is absent");
    send(live::dying(&fleet, fleet.doc("assignment.processes", OWN), 20));
    assert_eq!(plane.lands("radiology", "early"), OWN);
    two_tenants_cannot_both_take_a_place(&plane);
    eventually("the node closes", || {
        !plane.kubectl("get node gpu-001 --show-labels").out.contains("sensitive.clinical-ai=open")
    });
    is_denied(plane.create(&on(scan("late"), OWN)), "assignment.processes has expired");
    exec_is_logged_and_limited_even_on_a_closed_node(&fleet, &plane, &gate);
    only_a_bound_pod_still_matches_a_closed_node(&plane);

    // The watch's own word shows who is there, also to `check`.
    plane.create(&on(pod("vision", "model", None), "serving-1")).exits(0);
    fleet.shell.write(
        "pod.json",
        with(pod("games", "p", None), "/spec/containers/0/image", json!("game")).to_string(),
    );
    let check = "poolproof check --node serving-1 --class general --workload pod.json";
    eventually("the occupancy shows it", || {
        fleet.shell.run(check).out.contains("tenancy.neighbours")
    });
    send(devtools(&fleet, "serving-1", true));
    plane.labels("serving-1", "sensitive=closed");
}

fn exec_is_logged_and_limited_even_on_a_closed_node(
    fleet: &Fleet,
    plane: &ControlPlane<'_>,
    gate: &Gate,
) {
    plane.kubectl("create clusterrolebinding all --clusterrole cluster-admin --user ana").exits(0);
    // The node has no address, so a session that is admitted fails on that.
    let is_admitted = |pod: &str, group: &str, route: &str| {
        let path = format!("/api/v1/namespaces/{}/{route}?stdout=true", pod.replace('/', "/pods/"));
        let error = plane.kubectl(&format!("--as ana --as-group {group} get --raw '{path}'")).err;
        assert!(error.contains("gate.exec-limited") || error.contains("address"), "{error}");
        error.contains("address")
    };
    assert!(is_admitted("radiology/early", "staff", "exec"));
    edit(fleet, |config| config.replace("[gate]", "[gate]\nexec_groups = ['responders']"));
    eventually("others are refused", || !is_admitted("radiology/early", "staff", "exec"));
    assert!(!is_admitted("radiology/early", "staff", "attach"));
    assert!(
        is_admitted("radiology/early", "responders", "attach")
            && is_admitted("games/old", "staff", "exec")
    );
    let logged = || {
        let own = gate.decisions().into_iter().filter(|entry| entry["by"] == "ana");
        let mut own = Vec::from_iter(
            own.map(|entry| json!([entry["via"], entry["workload"], entry["decision"]])),
        );
        own.dedup();
        own
    };
    let expected = [("exec", "allow"), ("exec", "deny"), ("attach", "deny"), ("attach", "allow")];
    let expected = expected.map(|(via, decision)| json!([via, "early", decision]));
    eventually("each is logged", || logged() == expected);
}

/// A kubelet that restarts would end a pod whose affinity no longer holds.
fn only_a_bound_pod_still_matches_a_closed_node(plane: &ControlPlane<'_>) {
    plane.create(&only_for(scan("waits"), OWN)).exits(0);
    let [bound, waiting] = ["early", "waits"].map(|name| {
        let key = "{..nodeSelectorTerms[2].matchExpressions[0].key}";
        plane.kubectl(&format!("-n radiology get pod {name} -o 'jsonpath={key}'")).exits(0).out
    });
    let nodes_with = |key: &str| plane.kubectl(&format!("get nodes -o name -l {key}")).exits(0).out;
    plane.describes("radiology", "waits", "didn't match Pod's node affinity");
    assert_eq!([nodes_with(&bound), nodes_with(&waiting)], ["node/gpu-001\n", ""]);
    plane.kubectl("-n radiology delete pod early --force").exits(0);
    eventually("the label goes with its pod", || nodes_with(&bound).is_empty());
}

/// Neither pod is ever stored, so only the replicas' own agreement can keep them apart.
fn two_tenants_cannot_both_take_a_place(plane: &ControlPlane<'_>) {
    let replicas = [plane.replica("first"), plane.replica("second")];
    let pods = [
        pod("vision", "a", None),
        with(pod("games", "b", None), "/spec/containers/0/image", json!("game")),
    ];
    let admits = |gate: &Gate, pod: &Value, dry_run: bool| {
        let request = json!({
            "uid": pod["metadata"]["name"], "kind": { "kind": "Pod" }, "operation": "CREATE", "userInfo": {}, "dryRun": dry_run,
            "namespace": pod["metadata"]["namespace"], "object": on(pod.clone(), "serving-2"),
        });
        gate.post("/v1/kubernetes/validate", json!({ "request": request })).json()["response"]["allowed"]
            == true
    };
    for _ in 0..10 {
        assert!(replicas.iter().zip(&pods).all(|(gate, pod)| admits(gate, pod, true)));
        let admitted = std::thread::scope(|scope| {
            let asked = [0, 1].map(|at| {
                let (gate, pod) = (&replicas[at], &pods[at]);
                scope.spawn(move || admits(gate, pod, false))
            });
            asked.map(|thread| thread.join().unwrap())
        });
        assert_ne!(admitted[0], admitted[1]);
        plane
            .kubectl(
                "-n poolproof get leases -o name | grep node- | xargs kubectl -n poolproof delete",
            )
            .exits(0);
    }
}
