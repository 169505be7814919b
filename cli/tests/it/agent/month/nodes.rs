//! Stands in for Karpenter, and for the machines that it starts.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::{Cluster, URL};
use crate::agent::kubelet::Kubelet;
use crate::agent::pool::STAND_INS;
use crate::daemon::{Daemon, until_it_says};

pub(super) const GROUP: &str = "karpenter.sh/nodepool";
pub(super) const OLD_DRIVER: &str = "580.178.04";

/// The node is deleted when this is dropped.
pub(super) struct Node<'a> {
    cluster: &'a Cluster<'a>,
    pub(super) name: String,
    agent: Option<Daemon>,
    /// Its kubelet stops when this is dropped.
    is_up: Arc<()>,
}

fn template_labels() -> Value {
    json!({ GROUP: "h100", "nvidia.com/gpu.present": "true" })
}

/// Whether an autoscaler would add a node for this pod: its model of the node has only the
/// template's labels.
pub(super) fn fits_template(pod: &Value) -> bool {
    let terms =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let is_met = |requirement: &Value| {
        let value = template_labels()[requirement["key"].as_str().unwrap()].take();
        let is_listed = requirement["values"].as_array().is_some_and(|all| all.contains(&value));
        match requirement["operator"].as_str().unwrap() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            operator => value.is_null() == (operator == "DoesNotExist"),
        }
    };
    let mut terms = terms["nodeSelectorTerms"].as_array().unwrap().iter();
    terms.any(|term| term["matchExpressions"].as_array().unwrap().iter().all(is_met))
}

impl<'a> Node<'a> {
    /// A Node object with the group's labels, as any kubelet could register it.
    pub(super) fn register(cluster: &'a Cluster<'a>, name: &str) -> Self {
        let room = json!({ "cpu": "8", "memory": "8Gi", "pods": "110", "nvidia.com/gpu": "2" });
        let status = json!({ "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] });
        let metadata = json!({ "name": name, "labels": template_labels() });
        cluster.plane.create(&json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status })).exits(0);
        cluster.plane.kubectl(&format!("taint node {name} node.kubernetes.io/not-ready-")).exits(0);
        Self { cluster, name: name.to_owned(), agent: None, is_up: Arc::default() }
    }

    /// A node with a NodeClaim, on a new machine whose GPUs are numbered by `machine`. `edit` is a
    /// sed script for the driver's report.
    pub(super) fn launch(cluster: &'a Cluster<'a>, name: &str, machine: u32, edit: &str) -> Self {
        let metadata = json!({ "name": name, "labels": template_labels() });
        let claim =
            json!({ "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata });
        cluster.plane.create(&claim).exits(0);
        cluster.plane.set_status(&format!("nodeclaim {name}"), &json!({ "nodeName": name }));
        let script = format!(
            "rm -rf hosts/{name}; sed -e s/GPU-5a119002/GPU-5a119{machine:03}/ -e '{edit}' $POOL/gpu-02/nvidia-smi.xml |
            $CHECKOUT/scripts/stand-in-host.sh hosts/{name} kubelet"
        );
        cluster.shell.run(&script).exits(0);
        let node = Self::register(cluster, name);
        node.start_kubelet(format!("GPU-5a119{machine:03}-0000-4000-8000-{:012}", 0));
        node
    }

    /// It grants this GPU to the last pod that was bound to the node and asked for one.
    fn start_kubelet(&self, gpu: String) {
        let (shell, name) = (self.cluster.shell, &self.name);
        let kubelet = Kubelet::start(
            shell.path(&format!("hosts/{name}/var/lib/kubelet/pod-resources/kubelet.sock")),
        );
        let (log, prefix, is_up) =
            (shell.path("logs/bindings.log"), format!("{name},1,"), Arc::downgrade(&self.is_up));
        let start = std::fs::read(&log).unwrap().len();
        std::thread::spawn(move || {
            while let Some(text) = is_up.upgrade().and(std::fs::read_to_string(&log).ok()) {
                if let Some(pod) =
                    text.split_at(start).1.lines().rev().find_map(|line| line.strip_prefix(&prefix))
                {
                    kubelet.run("vision", pod, &gpu);
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        });
    }

    /// Runs the agent with the tokens of the DaemonSet's pod, and the chart's way of clearing.
    pub(super) fn start_agent(mut self) -> Self {
        let (Cluster { shell, plane, clock, .. }, name) = (self.cluster, &self.name);
        let find = format!("-n poolproof get pods --field-selector spec.nodeName={name} -o name");
        until_it_says("pod/poolproof-agent", || plane.kubectl(&find).out);
        let script = format!(
            "pod=$(kubectl {find}); token() {{ kubectl -n poolproof create token poolproof-agent \
               --bound-object-kind Pod --bound-object-name ${{pod#*/}} \"$@\"; }}
            token --audience poolproof >hosts/{name}/token
            sed \"s/token: .*}}}}/token: $(token)}}}}/\" kubeconfig >hosts/{name}/kubeconfig"
        );
        shell.run(&script).exits(0);
        let command = format!(
            "{} KUBECONFIG=hosts/{name}/kubeconfig {STAND_INS}:$PWD/image poolproof agent --node {name} --root hosts/{name} \
             --state hosts/{name}/state --gate {URL} --ca ca.crt --pod-token hosts/{name}/token --period 3s \
             --scheduler kubernetes $(grep -o -- '--clear=.*' rendered.yaml)",
            clock.env()
        );
        self.agent = Some(Daemon::start(shell, name, &command));
        self
    }

    /// Stops the agent meanwhile, as the GPU Operator does.
    pub(super) fn upgrade_driver(mut self, version: &str) -> Self {
        self.agent = None;
        self.run(&format!(
            "sed -i s/{OLD_DRIVER}/{version}/ gpus/report.xml proc/driver/nvidia/version
            echo {version} >usr/lib/x86_64-linux-gnu/libcuda.so.1"
        ));
        self.start_agent()
    }

    pub(super) fn run(&self, script: &str) -> String {
        self.cluster.shell.run(&format!("cd hosts/{}; {script}", self.name)).exits(0).out
    }

    #[track_caller]
    pub(super) fn opens(self) -> Self {
        self.cluster.describes_node(&self.name, "Open to sensitive work");
        self
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.agent = None;
        let name = &self.name;
        self.cluster
            .plane
            .kubectl(&format!("delete --ignore-not-found node/{name} nodeclaim/{name}"));
        self.cluster
            .plane
            .kubectl(&format!("delete pods -A --force --field-selector spec.nodeName={name}"));
    }
}
