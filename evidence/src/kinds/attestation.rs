//! Challenges, and the GPUs' attestation reports. A report proves nothing until it is appraised.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::each_once;
use super::{Basis, Body, Kind, KindSpec, NodeName, Origin, TpmAttestation, VmAttestation};
use crate::hardware::Nonce;
use crate::hardware::nvidia::DeviceEvidence;
use crate::syntax::Digest;

/// Nonces for nodes to include in their attestation. A signer of attestation may not sign this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Challenge {
    /// A different nonce for each node.
    pub nonces: BTreeMap<NodeName, Nonce>,
}

impl Body for Challenge {
    const KIND: Kind = Kind::named("challenge");

    fn spec() -> KindSpec {
        KindSpec {
            accumulates: true,
            basis: Basis::Declared,
            ..KindSpec::of_pool::<Self>(60, Origin::Issued)
        }
    }

    fn validate(&self, _: Timestamp) -> Result<(), String> {
        each_once("nonce", self.nonces.values())
    }
}

/// The attestation reports of a node's GPUs and NVSwitches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuAttestation {
    /// One report for each GPU and NVSwitch.
    pub devices: Vec<DeviceEvidence>,
}

impl GpuAttestation {
    /// The digest of the reports, by which a confidential VM says that it collected them.
    pub fn digest(&self) -> Digest {
        let digests = self
            .devices
            .iter()
            .flat_map(|device| Digest::of(device.report.as_bytes()).bytes().to_vec());
        Digest::of(&Vec::from_iter(digests))
    }
}

/// The kinds that answer a challenge.
pub const ATTESTATIONS: [Kind; 3] =
    [GpuAttestation::KIND, TpmAttestation::KIND, VmAttestation::KIND];

impl Body for GpuAttestation {
    const KIND: Kind = Kind::named("attestation.gpu");

    fn spec() -> KindSpec {
        const COMMAND: &str =
            "nvattest collect-evidence --nonce NONCE --format json | poolproof import nvattest -";
        KindSpec::measured::<Self>(60, Origin::Imported(&[COMMAND]))
    }

    fn validate(&self, _: Timestamp) -> Result<(), String> {
        DeviceEvidence::check_count(self.devices.len())
    }
}
