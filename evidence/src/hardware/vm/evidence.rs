//! What a confidential VM sends, and the forms in which people save a report.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hardware::tpm::PcrValues;
use crate::syntax::{Blob, text};

/// The technology that protects a VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cpu {
    /// AMD SEV-SNP.
    Snp,
    /// Intel TDX.
    Tdx,
}

/// A CPU's report on its VM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VmEvidence {
    /// Which kind of report it is.
    pub cpu: Cpu,
    /// The SNP report or the TDX quote, in base64.
    pub report: Blob,
    /// For SNP, the VCEK or VLEK and any of its issuers, each as DER in base64. A VCEK may be in
    /// `references/` instead.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<Blob>,
    /// TDX's CCEL, or the boot log of Azure's vTPM, in base64.
    pub event_log: Option<Blob>,
    /// On Azure, the vTPM's quote.
    pub vtpm: Option<Vtpm>,
}

/// On Azure the report vouches for a vTPM's key, and that key signs the nonce and the boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vtpm {
    /// The JSON of the HCL report, which names the key, in base64.
    pub claims: Blob,
    /// The `TPMS_ATTEST` that the key signed, in base64.
    pub quote: Blob,
    /// Its signature, in base64.
    pub signature: Blob,
    /// The values of the quoted PCRs.
    pub pcrs: PcrValues,
    /// Microsoft's certificate for the key and then its issuers, each as DER in base64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<Blob>,
}

impl VmEvidence {
    /// A report with nothing beside it.
    pub fn bare(cpu: Cpu, report: Vec<u8>) -> Self {
        Self { cpu, report: Blob(report), certificates: Vec::new(), event_log: None, vtpm: None }
    }

    /// Reads a saved report of any platform. `None` if it looks like none.
    pub fn recognise(saved: &[u8]) -> Option<Self> {
        let report = decode_report(saved).ok()?;
        match report.as_slice() {
            [2..=5, 0, 0, 0, ..] => Some(Self::bare(Cpu::Snp, report)),
            [4 | 5, 0, 2, 0, ..] => Some(Self::bare(Cpu::Tdx, report)),
            _ => Self::from_azure(saved).ok(),
        }
    }
}

/// The bytes of a report that was saved as it is, in hex or in base64.
pub fn decode_report(saved: &[u8]) -> Result<Vec<u8>, String> {
    let text = text::decode(saved);
    let is_encoding =
        |c: char| c.is_ascii_alphanumeric() || c.is_whitespace() || "+/-_=\"".contains(c);
    if text.chars().all(is_encoding) { decode_text(&text) } else { Ok(saved.to_vec()) }
}

/// Reads hex, or base64 in either alphabet. It may be broken into lines, or quoted as `jq` prints it.
pub(super) fn decode_text(text: &str) -> Result<Vec<u8>, String> {
    let text: String = text.trim().trim_matches('"').split_whitespace().collect();
    let digits = text.strip_prefix("0x").unwrap_or(&text);
    if digits.chars().all(|c| c.is_ascii_hexdigit()) {
        return hex::decode(digits).map_err(|_| "its hex is cut short".to_owned());
    }
    let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(standard).map_err(|_| "it is not whole hex or base64".to_owned())
}
