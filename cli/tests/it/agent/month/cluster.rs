//! A cluster that is run from Git. With no kubelet, this starts the gate as its StatefulSet says.

use std::time::{Duration, Instant};

use poolproof_testkit::shell::{Ran, Shell};
use serde_json::{Value, json};

use super::clock::FastClock;
use crate::daemon::{Daemon, Gate, until_it_says};
use crate::gate::control_plane::ControlPlane;
use crate::gate::live::{pod, with};

pub(super) const URL: &str = "https://localhost:8470";

pub(super) struct Cluster<'a> {
    pub(super) shell: &'a Shell,
    pub(super) plane: ControlPlane<'a>,
    pub(super) clock: FastClock,
    /// Logs each pod's node, count of GPUs and name.
    _bindings: Daemon,
}

impl<'a> Cluster<'a> {
    pub(super) fn start(shell: &'a Shell) -> Self {
        let namespaces =
            [("vision", "sensitive"), ("games", ""), ("gpu-operator", ""), ("poolproof", "")];
        let plane = ControlPlane::start(shell, &[("cpu-1", 1)], &namespaces);
        plane.define("karpenter.sh/v1", "NodeClaim", "Cluster");
        plane.define_kueue();
        let fields = r#"{.spec.nodeName},{..limits.nvidia\.com/gpu},{.metadata.name}{"\n"}"#;
        let bindings = Daemon::start(
            shell,
            "bindings",
            &format!("kubectl -n vision get pods --watch -o 'jsonpath={fields}'"),
        );
        Self { shell, plane, clock: FastClock::start(shell), _bindings: bindings }
    }

    /// Runs `poolproof` in the site, on the fast clock.
    pub(super) fn poolproof(&self, arguments: &str) -> Ran {
        self.shell.run(&format!("cd site; {} poolproof {arguments}", self.clock.env()))
    }

    /// The same, with the options to ask the gate as a viewer.
    pub(super) fn ask(&self, arguments: &str) -> Ran {
        self.poolproof(&format!(
            "{arguments} --gate {URL} --ca ../ca.crt --token-file ../viewer.token"
        ))
    }

    /// Applies the site's chart as Argo CD would, and returns what it rendered.
    pub(super) fn sync(&self) -> String {
        let render = "helm template poolproof site -n poolproof | tee rendered.yaml";
        let rendered = self.shell.run(render).exits(0).out;
        self.plane.kubectl("apply -f rendered.yaml").exits(0);
        rendered
    }

    /// Gives the gate these keys of the site, as a kubelet would after their Secret has changed.
    pub(super) fn mount_keys(&self, gate: &str, authority: &str) {
        let script = format!(
            "new=$(mktemp -d -p .); cp site/keys/{gate}.key $new/gate.key
            cp site/keys/{authority}.key $new/nodes-ca.key; cp site/keys/{authority}.pem $new/nodes-ca.pem
            ln -s $new next; mv -T next signer"
        );
        self.shell.run(&script).exits(0);
    }

    /// Gives the agents what the gate has published, and returns it.
    pub(super) fn mount_authority(&self) -> String {
        let get = "-n poolproof get configmap poolproof-authority -o 'jsonpath={.data.ca\\.crt}'";
        until_it_says("CERTIFICATE", || self.plane.kubectl(&format!("{get} | tee ca.next")).out);
        self.shell.run("mv ca.next ca.crt; cat ca.crt").out
    }

    pub(super) fn start_gate(&self, advisories: &str) -> Gate {
        let address =
            "$(kubectl -n poolproof get service poolproof -o 'jsonpath={.spec.clusterIP}')";
        self.shell.run(&format!("ip address replace {address}/32 dev lo")).exits(0);
        let arguments =
            self.plane.gate_arguments().replace("/store/evidence", "site/evidence/gate");
        let command = format!(
            "{} KUBECONFIG=gate.kubeconfig POOLPROOF_ADVISORIES_URL={advisories} poolproof {arguments}",
            self.clock.env()
        );
        let gate = Gate::run(self.shell, "gate", &command);
        self.mount_authority();
        self.plane
            .kubectl(
                "-n poolproof create token poolproof-viewer --audience poolproof >viewer.token",
            )
            .exits(0);
        self.plane.awaits_webhook();
        gate
    }

    /// Logs each node's name, pool and label for the pool's tenant, whenever the node changes.
    pub(super) fn watch_labels(&self) -> Daemon {
        let label = |name: &str| {
            format!("{{.metadata.labels.poolproof\\.node-restriction\\.kubernetes\\.io/{name}}}")
        };
        let fields = format!(
            "{{.metadata.name}},{{.metadata.uid}},{},{}",
            label("pool"),
            label("sensitive\\.vision")
        );
        Daemon::start(
            self.shell,
            "labels",
            &format!("kubectl get nodes --watch -o 'jsonpath={fields}{{\"\\n\"}}'"),
        )
    }

    /// Waits until kubectl prints some text. A failure shows the gate's verdict.
    #[track_caller]
    fn awaits(&self, text: &str, arguments: &str) {
        let start = Instant::now();
        until_it_says(text, || {
            let shown = self.plane.kubectl(arguments).out;
            let is_overdue = start.elapsed().as_secs() > 45 && !shown.contains(text);
            assert!(!is_overdue, "no `{text}` in {shown:.300}\n{}", self.ask("check").out);
            shown
        });
    }

    pub(super) fn pod(name: &str, image: &str, gpus: u32) -> Value {
        let pod = with(pod("vision", name, None), "/spec/containers/0/image", json!(image));
        with(
            pod,
            "/spec/containers/0/resources/limits",
            json!({ "nvidia.com/gpu": gpus.to_string() }),
        )
    }

    #[track_caller]
    pub(super) fn describes_node(&self, node: &str, saying: &str) {
        self.awaits(saying, &format!("describe node {node} | grep PoolproofClosed"));
    }

    /// Waits until `kubectl get gpupools` shows this many open nodes, of so many.
    #[track_caller]
    pub(super) fn has_nodes(&self, open: usize, all: usize) {
        let get = "get gpupool h100 -o 'jsonpath=[{.status.openNodes} of {.status.nodes}] {.status.deniedBy}'";
        self.awaits(&format!("[{open} of {all}]"), get);
    }

    /// Ends all work, and goes on to the morning of a day.
    pub(super) fn skip_to_day(&self, day: u64) {
        self.plane.kubectl("-n vision delete pods --all --force").exits(0);
        self.has_nodes(0, 0);
        self.clock.skip_to(Duration::from_hours(24 * day));
        until_it_says("the selector has no node", || self.ask("check").out);
    }
}
