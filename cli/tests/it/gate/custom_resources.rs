//! Stand-ins for other projects' custom resources. No controller acts on them.

use poolproof_testkit::shell::Ran;
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use crate::daemon::eventually;

pub(super) const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

impl ControlPlane<'_> {
    /// Defines a kind that takes any fields.
    pub(crate) fn define(&self, api_version: &str, kind: &str, scope: &str) {
        let ((group, version), plural) =
            (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let version = json!({ "name": version, "served": true, "storage": true, "schema": schema, "subresources": { "status": {} } });
        let spec = json!({ "group": group, "scope": scope, "names": { "kind": kind, "plural": plural }, "versions": [version] });
        let metadata = json!({ "name": format!("{plural}.{group}") });
        self.create(&json!({ "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec })).exits(0);
        eventually("the kind is served", || {
            self.kubectl(&format!("get {plural}.{group}")).code == 0
        });
    }

    pub(crate) fn define_kueue(&self) {
        for (kind, scope) in [
            ("Workload", "Namespaced"),
            ("AdmissionCheck", "Cluster"),
            ("ResourceFlavor", "Cluster"),
        ] {
            self.define(KUEUE, kind, scope);
        }
    }

    /// Gives quota to a job of `count` such pods, as Kueue would. It prints the gate's answer.
    pub(crate) fn queue(&self, name: &str, pod: &Value, count: u32, flavor: Option<&str>) -> Ran {
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let sets = json!([{ "name": "main", "count": count, "template": { "metadata": {}, "spec": pod["spec"] } }]);
        let metadata = json!({ "name": name, "namespace": namespace });
        self.create(&json!({ "apiVersion": KUEUE, "kind": "Workload", "metadata": metadata, "spec": { "podSets": sets } })).exits(0);
        let flavors = flavor.map_or(json!({}), |flavor| json!({ "nvidia.com/gpu": flavor }));
        let checks = json!([{ "name": "poolproof", "state": "Pending" }, { "name": "other", "state": "Pending" }]);
        let admission = json!({ "podSetAssignments": [{ "name": "main", "flavors": flavors }] });
        let object = format!("-n {namespace} workloads.kueue.x-k8s.io {name}");
        self.set_status(&object, &json!({ "admission": admission, "admissionChecks": checks }));
        let checks = "{range .status.admissionChecks[*]}{.state} {.message}; {end}";
        let answer = || self.kubectl(&format!("get {object} -o 'jsonpath={checks}'"));
        eventually("the gate answers", || !answer().out.starts_with("Pending"));
        answer().prints("; Pending")
    }
}
