//! The fields of a pod's spec that the rules ask about. A field of the wrong type is an error.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::object::Labels;
use super::resources::Resources;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) containers: Vec<Container>,
    #[serde(default)]
    pub(super) init_containers: Vec<Container>,
    #[serde(default)]
    pub(super) ephemeral_containers: Vec<Container>,
    #[serde(default)]
    pub(super) volumes: Vec<Volume>,
    #[serde(default)]
    pub(super) resource_claims: Vec<PodClaim>,
    #[serde(default)]
    pub(super) scheduling_gates: Vec<IgnoredAny>,
    #[serde(default, rename = "hostPID")]
    pub(super) host_pid: bool,
    #[serde(default, rename = "hostIPC")]
    pub(super) host_ipc: bool,
    #[serde(default)]
    pub(super) host_network: bool,
    #[serde(default)]
    pub(super) node_name: String,
    #[serde(default)]
    pub(super) node_selector: Labels,
    #[serde(default)]
    pub(super) service_account_name: String,
    /// The older spelling, which the API server still honours.
    #[serde(default)]
    pub(super) service_account: String,
    pub(super) active_deadline_seconds: Option<u64>,
}

impl PodSpec {
    pub(super) fn every_container(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers).chain(&self.ephemeral_containers)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) image: String,
    pub(super) command: Vec<Value>,
    pub(super) args: Vec<IgnoredAny>,
    pub(super) env: Vec<Variable>,
    pub(super) env_from: Vec<IgnoredAny>,
    pub(super) resources: Requirements,
    pub(super) restart_policy: String,
    pub(super) security_context: SecurityContext,
    pub(super) volume_mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodClaim {
    pub(super) name: String,
    pub(super) resource_claim_name: Option<String>,
    pub(super) resource_claim_template_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub(super) limits: Resources,
    pub(super) requests: Resources,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: Option<Value>,
    pub(super) value_from: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SecurityContext {
    pub(super) privileged: bool,
    pub(super) capabilities: Capabilities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Capabilities {
    pub(super) add: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Mount {
    pub(super) name: String,
    pub(super) mount_path: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) sub_path: String,
    #[serde(default, skip_serializing)]
    pub(super) sub_path_expr: String,
    #[serde(default)]
    pub(super) read_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    pub(super) name: String,
    pub(super) host_path: Option<HostPath>,
    pub(super) image: Option<ImageVolume>,
    pub(super) git_repo: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct ImageVolume {
    #[serde(default)]
    pub(super) reference: String,
}

#[derive(Deserialize)]
pub(super) struct HostPath {
    pub(super) path: String,
}
