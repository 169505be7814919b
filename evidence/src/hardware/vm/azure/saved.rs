//! Azure's evidence as other tools save it: Trustee in two layouts, attestation-rs and attested-tls.

use serde::Deserialize;
use serde_json::Value;

use super::HclReport;
use crate::envelope::SignatureError;
use crate::hardware::tpm::{PcrValues, Quote};
use crate::hardware::vm::evidence::decode_text;
use crate::hardware::vm::{Cpu, VmEvidence, Vtpm, read_certificates};
use crate::syntax::{Blob, SourceFile, json, text, yaml};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected hex, base64, PEM or a list of bytes")]
enum Bytes {
    Text(String),
    List(Vec<u8>),
}

#[derive(Deserialize)]
struct Saved {
    #[serde(alias = "report", alias = "hcl_report_base64")]
    hcl_report: Bytes,
    vcek: Option<Bytes>,
    #[serde(alias = "tdx_quote_base64")]
    td_quote: Option<Bytes>,
    #[serde(alias = "quote")]
    tpm_quote: Option<SavedQuote>,
    tpm_attestation: Option<Certified>,
}

#[derive(Deserialize)]
struct SavedQuote {
    message: Bytes,
    signature: Bytes,
    /// In the order of the quote's selection.
    pcrs: Vec<Bytes>,
}

#[derive(Deserialize)]
struct Certified {
    quote: SavedQuote,
    ak_certificate_pem: Option<String>,
    #[serde(default)]
    ak_intermediate_certificates_pem: Vec<String>,
}

impl Bytes {
    fn decode(self, field: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Text(pem) if pem.contains("-----BEGIN") => Ok(pem.into_bytes()),
            Self::Text(text) => decode_text(&text).map_err(|why| format!("`{field}`: {why}")),
            Self::List(bytes) => Ok(bytes),
        }
    }
}

impl VmEvidence {
    /// Reads an Azure VM's evidence, in JSON or YAML.
    pub fn from_azure(saved: &[u8]) -> Result<Self, SignatureError> {
        let text = text::decode(saved);
        let value: Value = match text.trim_start().chars().next() {
            None => return Err("it is empty".into()),
            Some('{') => {
                json::parse(text.as_bytes()).map_err(|error| format!("bad JSON: {error}"))?
            }
            _ if !text.contains("hcl_report") => {
                return Err("it is not JSON or YAML with an `hcl_report`".into());
            }
            _ => {
                yaml::document(&SourceFile::new("bad YAML", text)).map_err(|why| why.to_string())?
            }
        };
        let saved: Saved = json::typed(value.get("evidence").unwrap_or(&value))?;
        let hcl = saved.hcl_report.decode("hcl_report")?;
        let HclReport { cpu, report, claims } = HclReport::parse(&hcl)?;
        let report = match cpu {
            Cpu::Snp => report.to_vec(),
            Cpu::Tdx => saved
                .td_quote
                .ok_or("it is of a TDX VM, and has no `td_quote`")?
                .decode("td_quote")?,
        };
        let vcek = saved.vcek.map(|vcek| read_certificates(&vcek.decode("vcek")?)).transpose()?;

        let (quote, chain) = match saved.tpm_attestation {
            Some(own) => (
                own.quote,
                Vec::from_iter(
                    own.ak_certificate_pem.into_iter().chain(own.ak_intermediate_certificates_pem),
                ),
            ),
            None => (saved.tpm_quote.ok_or("it has no `tpm_quote`")?, Vec::new()),
        };
        let chain = chain
            .iter()
            .map(|pem| read_certificates(pem.as_bytes()))
            .collect::<Result<Vec<_>, _>>()?;
        let (message, mut pcrs) = (quote.message.decode("message")?, PcrValues::default());
        for (pcr, value) in Quote::parse(&message)?.selection().iter().zip(quote.pcrs) {
            pcrs.insert(*pcr, &value.decode("pcrs")?)?;
        }
        let vtpm = Vtpm {
            claims: Blob(claims.to_vec()),
            quote: Blob(message),
            signature: Blob(quote.signature.decode("signature")?),
            pcrs,
            certificates: chain.concat(),
        };
        Ok(Self {
            cpu,
            report: Blob(report),
            certificates: vcek.unwrap_or_default(),
            event_log: None,
            vtpm: Some(vtpm),
        })
    }
}
