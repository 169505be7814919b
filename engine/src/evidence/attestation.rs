//! Raw reports from chips. They mean nothing until a verifier has appraised them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Kind, KindSpec, Origin};

/// GPUs' attestation reports. They are stored, and this version cannot appraise them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuAttestation {
    /// The challenge, in hex.
    pub nonce: String,
    /// One report for each GPU, in base64.
    pub reports: Vec<String>,
}

impl Body for GpuAttestation {
    const KIND: Kind = Kind::named("attestation.gpu");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(60, Origin::Unappraised)
    }
}
