//! A confidential VM's report. It proves nothing until it is appraised.

use ring::digest::{SHA512, digest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Kind, KindSpec, Origin};
use crate::hardware::Nonce;
use crate::hardware::vm::VmEvidence;
use crate::syntax::Digest;

/// A CPU's report on the confidential VM that a node is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VmAttestation {
    /// The challenge's nonce. The report's data is a digest of this, of the key that signs the
    /// document, and of `gpu_reports`.
    pub nonce: Nonce,
    /// The digest of the GPUs' reports that the VM collected under that nonce.
    pub gpu_reports: Option<Digest>,
    /// The report, and what comes with it.
    pub vm: VmEvidence,
}

/// The data of a VM's report, which ties it to a challenge, a signing key and some GPUs.
#[derive(Clone, Copy)]
pub struct VmBinding([u8; 64]);

impl VmBinding {
    /// `key` is the fingerprint of the key that signs the node's evidence.
    pub fn new(nonce: Nonce, key: Digest, gpu_reports: Option<Digest>) -> Self {
        let gpus = gpu_reports.as_ref().map_or(&[][..], Digest::bytes);
        let mut data = [0; 64];
        data.copy_from_slice(
            digest(&SHA512, &[b"poolproof vm v1\0", &nonce.0[..], key.bytes(), gpus].concat())
                .as_ref(),
        );
        Self(data)
    }

    /// What a CPU's report holds.
    pub fn for_report(&self) -> &[u8] {
        &self.0
    }

    /// What a vTPM's quote holds. Not every TPM takes 64 bytes.
    pub fn for_vtpm(&self) -> &[u8] {
        &self.0[..32]
    }
}

impl VmAttestation {
    /// The data that its report or its vTPM's quote must have, if `key` signed the document.
    pub fn expected_data(&self, key: Digest) -> Vec<u8> {
        let bound = VmBinding::new(self.nonce, key, self.gpu_reports);
        if self.vm.vtpm.is_some() { bound.for_vtpm() } else { bound.for_report() }.to_vec()
    }
}

impl Body for VmAttestation {
    const KIND: Kind = Kind::named("attestation.vm");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(60, Origin::Agent)
    }
}
