//! Azure's vTPM, and the metadata service that completes its report.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use poolproof_evidence::hardware::vm::{self, Cpu, HclReport, VmEvidence, Vtpm};
use poolproof_evidence::{Blob, TpmAttestation};
use poolproof_protocol::Client;
use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::probes::tpm::Tpm;

const REPORT_INDEX: &str = "0x01400001";
const KEY_HANDLE: &str = "0x81000003";
const PCRS: &str = "0,1,2,3,4,5,6,7,8,9,11,12";
const BOOT_LOG: &str = "/sys/kernel/security/tpm0/binary_bios_measurements";

#[derive(Serialize)]
struct QuoteRequest {
    report: String,
}

#[derive(Deserialize)]
struct QuoteResponse {
    quote: String,
}

#[derive(Deserialize)]
struct Certification {
    #[serde(rename = "vcekCert")]
    vcek: String,
    #[serde(rename = "certificateChain", default)]
    chain: String,
}

fn hcl_report(host: &Host) -> Result<Vec<u8>, String> {
    Ok(host.run(&["tpm2_nvread", "-C", "o", REPORT_INDEX])?)
}

pub(super) fn has_report(host: &Host) -> bool {
    host.has("/dev/tpmrm0") && hcl_report(host).is_ok_and(|report| report.starts_with(b"HCLA"))
}

pub(super) fn report(
    host: &Host,
    state: &Path,
    metadata: &Client,
    nonce: &[u8],
) -> Result<VmEvidence, String> {
    let hcl = hcl_report(host)?;
    let HclReport { cpu, report, claims } =
        HclReport::parse(&hcl).map_err(|why| why.to_string())?;
    let metadata = metadata.clone().with_header("metadata", "true");
    let (report, certificates) = match cpu {
        // Without the service's copy, the VCEK can still come from AMD.
        Cpu::Snp => {
            let answer = metadata
                .get::<Certification>("/metadata/THIM/amd/certification", host.timeout)
                .ok();
            let pem = answer.map(|Certification { vcek, chain }| format!("{vcek}\n{chain}"));
            (report.to_vec(), pem.and_then(|pem| vm::read_certificates(pem.as_bytes()).ok()))
        }
        Cpu::Tdx => {
            let request = QuoteRequest { report: URL_SAFE_NO_PAD.encode(report) };
            let answer = metadata.post::<QuoteResponse>("/acc/tdquote", &request, host.timeout);
            (vm::decode_report(answer.map_err(|error| error.to_string())?.quote.as_bytes())?, None)
        }
    };
    let files = Tpm::new(host, state)?.quote_with(KEY_HANDLE, PCRS, &hex::encode(nonce))?;
    let TpmAttestation { quote, signature, pcrs, .. } =
        poolproof_collect::tpm::read_quote(&files).map_err(|problem| problem.to_string())?;
    Ok(VmEvidence {
        cpu,
        report: Blob(report),
        certificates: certificates.unwrap_or_default(),
        event_log: host.read(BOOT_LOG).ok().map(Blob),
        vtpm: Some(Vtpm {
            claims: Blob(claims.to_vec()),
            quote,
            signature,
            pcrs,
            certificates: Vec::new(),
        }),
    })
}
