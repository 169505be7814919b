//! Follows the trust from the CPU's report to the vTPM's key, and on to its quote.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::Deserialize;

use crate::envelope::{CertificateAuthority, Chain};
use crate::hardware::tpm::{self, Attested, Bank, Material};
use crate::hardware::vm::appraisal::{Claims, Failure, check, invalid};
use crate::hardware::vm::roots::AZURE_VTPM;
use crate::hardware::vm::{Platform, Register, Vtpm, event_log};
use crate::hardware::{Check, HexBytes, Status};
use crate::syntax::{Blob, Digest};

const KEY: &str = "vtpm-key";
const QUOTE: &str = "vtpm-quote";
const CERTIFICATE: &str = "vtpm-chain";

#[derive(Deserialize)]
struct RuntimeClaims {
    keys: Vec<Key>,
    #[serde(default, rename = "vm-configuration")]
    configuration: Configuration,
}

#[derive(Deserialize)]
struct Key {
    kid: String,
    #[serde(default)]
    n: String,
    #[serde(default)]
    e: String,
}

#[derive(Default, Deserialize)]
struct Configuration {
    #[serde(default, rename = "secure-boot")]
    secure_boot: bool,
}

/// Checks the vTPM's part, and replaces the report's nonce by the quote's.
pub(in crate::hardware::vm) fn appraise(
    vtpm: &Vtpm,
    log: Option<&Blob>,
    claims: &mut Claims,
    at: Timestamp,
) -> Vec<Check> {
    let report_data = std::mem::take(&mut claims.nonce.0);
    let own = &mut claims.measurements;
    own.platform =
        if own.platform == Platform::Snp { Platform::AzureSnp } else { Platform::AzureTdx };
    let (key, secure_boot) = match vouched_key(&vtpm.claims.0, &report_data) {
        Ok(found) => found,
        Err(failure) => return vec![check(KEY, Err(failure))],
    };
    let state = if secure_boot { "on" } else { "off" };
    let mut checks =
        vec![check(KEY, Ok(format!("the CPU's report vouches for it; secure boot is {state}")))];
    let quote = verify_quote(vtpm, &key);
    checks.push(check(
        QUOTE,
        quote.clone().map(|_| "that key signed it, and the PCRs hash to its digest".to_owned()),
    ));
    let Ok(quote) = quote else { return checks };

    let register = |index: u8| (index < 16).then_some(Register::Pcr(index));
    for (pcr, value) in quote.pcrs.iter().filter(|(pcr, _)| pcr.bank == Bank::Sha256) {
        own.registers
            .extend(register(pcr.index).map(|register| (register, HexBytes(value.to_vec()))));
    }
    claims.events = log
        .and_then(|log| event_log::read(&log.0, Bank::Sha256, register).ok())
        .unwrap_or_default();
    // The log only explains a mismatch. systemd extends PCR 11 after the boot, outside it.
    claims.events.retain(|register, events| {
        event_log::replays(events, Bank::Sha256, own.registers.get(register))
    });
    claims.nonce.0 = quote.nonce;
    if !vtpm.certificates.is_empty() {
        checks.push(check(CERTIFICATE, check_certificate(&vtpm.certificates, quote.key, at)));
    }
    checks
}

/// The vTPM's attestation key in DER, and whether secure boot is on.
fn vouched_key(json: &[u8], report_data: &[u8]) -> Result<(Vec<u8>, bool), Failure> {
    if !report_data.starts_with(Digest::of(json).bytes()) {
        return Err(invalid("the CPU's report is not about the HCL report's claims"));
    }
    let RuntimeClaims { keys, configuration } = serde_json::from_slice(json)
        .map_err(|error| invalid(format!("the claims cannot be read: {error}")))?;
    let number = |text: &str| {
        URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok().filter(|bytes| !bytes.is_empty())
    };
    let numbers = keys
        .iter()
        .find(|key| key.kid == "HCLAkPub")
        .and_then(|key| number(&key.n).zip(number(&key.e)));
    let (modulus, exponent) = numbers.ok_or(invalid("the claims have no RSA key `HCLAkPub`"))?;
    Ok((tpm::rsa_key_info(&modulus, &exponent), configuration.secure_boot))
}

fn verify_quote(vtpm: &Vtpm, key: &[u8]) -> Result<Attested, Failure> {
    let tpm::Appraisal { checks, attested } = tpm::appraise(&Material {
        quote: &vtpm.quote.0,
        signature: &vtpm.signature.0,
        key,
        pcrs: &vtpm.pcrs,
        boot_log: None,
        ima_log: None,
    });
    match (attested, checks.into_iter().max_by_key(|check| check.status)) {
        (Some(quote), _) if quote.sha1_only => {
            Err((Status::Unsupported, "it relies on SHA-1".to_owned()))
        }
        (Some(quote), _) => Ok(quote),
        (None, Some(worst)) if worst.status > Status::NotChecked => {
            Err((worst.status, worst.detail))
        }
        (None, _) => Err(invalid("it is not verified")),
    }
}

/// The CPU already vouches for the key. This only adds that the VM is Microsoft's, so a chain under
/// another of its roots is no fault.
fn check_certificate(certificates: &[Blob], key: Digest, at: Timestamp) -> Result<String, Failure> {
    let chain =
        Chain::from_der(certificates.iter().map(|der| der.0.clone()).collect()).map_err(invalid)?;
    let root = CertificateAuthority::from_pem(AZURE_VTPM).map_err(invalid)?;
    match root.validate(&chain, at, &|_| false) {
        Ok(leaf) if leaf.key.fingerprint() != key => {
            Err(invalid("the certificate is for another key"))
        }
        Ok(leaf) if leaf.until >= at => {
            Ok("the key's certificate leads to Azure's vTPM root of 2023".to_owned())
        }
        _ => Err((
            Status::NotChecked,
            "no current chain leads to Azure's vTPM root of 2023".to_owned(),
        )),
    }
}
