//! A host's TPM quote. It proves nothing until it is appraised.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Kind, KindSpec, Origin};
use crate::hardware::tpm::{self, Appraisal, Material, PcrValues};
use crate::syntax::Blob;

/// A TPM's quote, and the logs that explain it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TpmAttestation {
    /// The `TPMS_ATTEST` that the TPM signed, in base64.
    pub quote: Blob,
    /// Its `TPMT_SIGNATURE` or bare signature, in base64.
    pub signature: Blob,
    /// The attestation key as `TPM2B_PUBLIC`, `TPMT_PUBLIC`, PEM or DER, in base64.
    pub key: Blob,
    /// The values of the quoted PCRs.
    pub pcrs: PcrValues,
    /// The firmware's `binary_bios_measurements`, in base64.
    pub boot_log: Option<Blob>,
    /// The kernel's IMA log, binary or text, in base64.
    pub ima_log: Option<Blob>,
}

impl TpmAttestation {
    /// Runs the checks that need no site configuration. The caller must still check the key's owner
    /// and the nonce.
    pub fn appraise(&self) -> Appraisal {
        tpm::appraise(&Material {
            quote: &self.quote.0,
            signature: &self.signature.0,
            key: &self.key.0,
            pcrs: &self.pcrs,
            boot_log: self.boot_log.as_ref().map(|log| log.0.as_slice()),
            ima_log: self.ima_log.as_ref().map(|log| log.0.as_slice()),
        })
    }
}

impl Body for TpmAttestation {
    const KIND: Kind = Kind::named("attestation.tpm");

    fn spec() -> KindSpec {
        const COMMAND: &str = "poolproof import tpm ak.pub quote.msg quote.sig quote.pcrs";
        KindSpec::measured::<Self>(60, Origin::Imported(&[COMMAND]))
    }
}
