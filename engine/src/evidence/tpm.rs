//! What a host's TPM signs. It means nothing until a verifier has appraised it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Kind, KindSpec, Origin};

/// A TPM's quote. It is stored, and this version cannot appraise it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TpmAttestation {
    /// The challenge, in hex.
    pub nonce: String,
    /// The quoted structure, in base64.
    pub quote: String,
    /// The signature over it, in base64.
    pub signature: String,
}

impl Body for TpmAttestation {
    const KIND: Kind = Kind::named("attestation.tpm");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(60, Origin::Unappraised)
    }
}
