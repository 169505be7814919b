//! What the gate records about a node when it enrols.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Kind, KindSpec, Origin};
use crate::syntax::Digest;

const TEN_YEARS_IN_MINUTES: i64 = 10 * 365 * 24 * 60;

/// The keys with which a node enrolled. A signer of attestation may not sign this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// The fingerprint of the key that signs its evidence.
    pub key: Digest,
    /// The digest of its bootstrap token. Left out if it enrolled with a Kubernetes service
    /// account.
    pub token: Option<Digest>,
    /// Its TPM's keys, if it has one.
    pub tpm: Option<TpmIdentity>,
    /// In Kubernetes, the uid of its Node object.
    pub node_uid: Option<String>,
}

/// The keys of a node's TPM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TpmIdentity {
    /// The fingerprint of the attestation key, which was proved to be in the same TPM as the
    /// endorsement key.
    pub key: Digest,
    /// The fingerprint of the endorsement key.
    pub endorsement_key: Digest,
    /// Whether a trusted manufacturer certifies the endorsement key. If not, it may not be in a
    /// real TPM.
    pub certified: bool,
}

impl Body for Identity {
    const KIND: Kind = Kind::named("identity");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(TEN_YEARS_IN_MINUTES, Origin::Enrolled)
    }
}
