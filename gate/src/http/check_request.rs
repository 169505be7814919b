//! The question that `poolproof check` puts to a gate.

use poolproof_engine::policy::Stage;
use poolproof_evidence::{NodeName, PoolName, Tenant};
use serde::{Deserialize, Serialize};

/// The body of `POST /v1/verdicts`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckRequest {
    pub pool: Option<PoolName>,
    pub node: Option<NodeName>,
    pub class: Option<String>,
    pub tenant: Option<Tenant>,
    pub stage: Option<Stage>,
    /// The text of a manifest or a job script.
    pub workload: Option<String>,
}
