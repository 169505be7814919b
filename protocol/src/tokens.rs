//! A workload's request for a token, and the answers to it.

use serde::{Deserialize, Serialize};

use crate::ClientError;

pub const POD_TOKEN: &str = "/v1/token";
pub const AGENT_TOKEN: &str = "/v1/agent/token";

/// All that a workload may say. Who it is comes from its proof.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub audience: String,
}

#[derive(Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: String,
    /// In seconds, so that it does not depend on the caller's clock.
    pub expires_in: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenAnswer {
    Issued(IssuedToken),
    /// The verdict is a deny, for these reasons.
    Denied(String),
    /// The same, for reasons that pass by themselves on a healthy node.
    Settling(String),
    /// There is no verdict now, and a later request may get one.
    Unavailable(String),
    /// The same request would fail again.
    Failed(String),
}

impl From<Result<IssuedToken, ClientError>> for TokenAnswer {
    fn from(result: Result<IssuedToken, ClientError>) -> Self {
        match result {
            Ok(token) => Self::Issued(token),
            Err(ClientError::Status { status, message: Some(reasons), .. }) if status == 403 => {
                Self::Denied(reasons)
            }
            Err(ClientError::Status { status, message: Some(reasons), .. }) if status == 423 => {
                Self::Settling(reasons)
            }
            Err(error) if error.is_unavailable() || error.is_conflict() => {
                Self::Unavailable(error.to_string())
            }
            Err(error) => Self::Failed(error.to_string()),
        }
    }
}
