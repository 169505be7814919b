//! A real Kubernetes control plane on loopback, with made-up nodes and the chart's own objects.

use poolproof_testkit::shell::{Ran, Shell};
use serde_json::{Value, json};

use crate::daemon::{Daemon, Gate, eventually, free_ports};

pub(crate) const SECRET: &str = "0123456789abcdef0123";

pub(crate) struct ControlPlane<'a> {
    shell: &'a Shell,
    webhook_port: u16,
    _daemon: Daemon,
}

impl<'a> ControlPlane<'a> {
    /// Each node comes with its count of cores. The scheduler prefers the one with more.
    pub(crate) fn start(
        shell: &'a Shell,
        nodes: &[(&str, u32)],
        namespaces: &[(&str, &str)],
    ) -> Self {
        let [etcd, peer, api, webhook_port] = free_ports();
        let command = format!("$CHECKOUT/scripts/control-plane.sh . {etcd} {peer} {api} scheduler");
        let daemon = Daemon::start(shell, "kubernetes", &command);
        eventually("the API server is up", || daemon.log().contains("control plane is up"));
        let plane = Self { shell, webhook_port, _daemon: daemon };
        for (name, cores) in nodes {
            let gpus = if name.starts_with("cpu") { "0" } else { "8" };
            let room = json!({ "cpu": cores.to_string(), "memory": format!("{cores}Gi"), "pods": "110", "nvidia.com/gpu": gpus });
            let status = json!({ "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] });
            let metadata = json!({ "name": name, "labels": { "kubernetes.io/hostname": name } });
            plane.create(&json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status })).exits(0);
        }
        plane.kubectl("taint nodes --all node.kubernetes.io/not-ready-").exits(0);
        for (name, class) in namespaces {
            let labels =
                if class.is_empty() { json!({}) } else { json!({ "poolproof/class": class }) };
            plane.create(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })).exits(0);
            eventually("it has an account", || {
                plane.kubectl(&format!("-n {name} get serviceaccount default")).code == 0
            });
        }
        plane
    }

    /// Installs the chart for a gate that runs outside the cluster, as the chart's service account.
    pub(crate) fn install(&self, values: &str) {
        let script = format!(
            "helm install poolproof $CHECKOUT/deploy/helm/poolproof -n poolproof --create-namespace \
               --set webhook.url=https://127.0.0.1:{} --set 'tls.ipAddresses={{127.0.0.1}}' \
               --set 'webhook.nodesWithoutGpus=cpu-.*' --set webhook.secret={SECRET} {values}
             echo {SECRET} >webhook.secret
             for file in ca.crt tls.crt tls.key; do
               kubectl -n poolproof get secret poolproof-tls -o \"jsonpath={{.data.${{file/./\\\\.}}}}\" | base64 -d >$file
             done",
            self.webhook_port
        );
        self.shell.run(&script).exits(0);
        self.write_gate_kubeconfig();
    }

    pub(crate) fn write_gate_kubeconfig(&self) {
        let script = "cp kubeconfig gate.kubeconfig
             token=$(kubectl -n poolproof create token poolproof)
             export KUBECONFIG=gate.kubeconfig
             kubectl config set-credentials user --token \"$token\"
             kubectl config set-context --current --namespace poolproof";
        self.shell.run(script).exits(0);
    }

    /// The replica that the API server calls, once it does.
    pub(crate) fn webhook(&self, options: &str) -> Gate {
        let gate = self.serve(
            "webhook",
            &format!(
                "--listen 127.0.0.1:{} --tls-cert tls.crt --tls-key tls.key --webhook-secret webhook.secret {options}",
                self.webhook_port
            ),
        );
        self.awaits_webhook();
        gate
    }

    pub(crate) fn awaits_webhook(&self) {
        let probe =
            "-n default run probe --image=x --labels poolproof/class=nonsense --dry-run=server";
        eventually("the API server calls it", || {
            self.kubectl(probe).err.contains("gate.unknown-class")
        });
    }

    /// The arguments of the StatefulSet's gate, with its mounts in the shell's folder.
    pub(crate) fn gate_arguments(&self) -> String {
        let get =
            "-n poolproof get statefulset poolproof -o 'jsonpath={range ..args[*]}\"{@}\" {end}'";
        let arguments = self.kubectl(get).exits(0).out;
        arguments.replace("=/signer/", "=signer/").replace("=/registries/", "=registries/")
    }

    pub(crate) fn set_status(&self, object: &str, status: &Value) {
        let patch = json!({ "status": status });
        self.kubectl(&format!("patch {object} --subresource status --type merge -p '{patch}'"))
            .exits(0);
    }

    /// A replica that the test calls.
    pub(crate) fn replica(&self, name: &str) -> Gate {
        let gate = self.serve(name, &format!("--listen 127.0.0.1:0 --store {name}"));
        eventually("it is ready", || {
            gate.get("/readyz").status == 200 && gate.allows("/v1/pools/serving")
        });
        gate
    }

    fn serve(&self, name: &str, options: &str) -> Gate {
        let command = format!(
            "env KUBECONFIG=gate.kubeconfig poolproof serve --kubernetes --key keys/gate.key {options}"
        );
        Gate::run(self.shell, name, &command)
    }

    pub(crate) fn kubectl(&self, arguments: &str) -> Ran {
        self.shell.run(&format!("kubectl --cache-dir kube-cache {arguments}"))
    }

    /// Runs kubectl with an object as its `-f`.
    pub(crate) fn give(&self, arguments: &str, object: &Value) -> Ran {
        self.kubectl(&format!("{arguments} -f - <<'END'\n{object}\nEND"))
    }

    pub(crate) fn create(&self, object: &Value) -> Ran {
        self.give("create", object)
    }

    /// Empty while it waits.
    pub(crate) fn node_of(&self, namespace: &str, pod: &str) -> String {
        self.kubectl(&format!("-n {namespace} get pod {pod} -o 'jsonpath={{.spec.nodeName}}'"))
            .exits(0)
            .out
    }

    #[track_caller]
    pub(crate) fn lands(&self, namespace: &str, pod: &str) -> String {
        let start = std::time::Instant::now();
        eventually(&format!("{pod} has a node"), || {
            let is_overdue = start.elapsed().as_secs() > 80;
            assert!(
                !is_overdue,
                "{}",
                self.kubectl(&format!("-n {namespace} describe pod {pod}")).out
            );
            !self.node_of(namespace, pod).is_empty()
        });
        self.node_of(namespace, pod)
    }

    #[track_caller]
    pub(crate) fn describes(&self, namespace: &str, pod: &str, saying: &str) {
        let describe = format!("-n {namespace} describe pod {pod}");
        eventually(&format!("{pod} shows `{saying}`"), || {
            self.kubectl(&describe).out.contains(saying)
        });
    }

    #[track_caller]
    pub(crate) fn labels(&self, node: &str, label: &str) {
        let select =
            format!("get nodes -o name -l poolproof.node-restriction.kubernetes.io/{label}");
        eventually(&format!("{node} has {label}"), || self.kubectl(&select).out.contains(node));
    }
}
