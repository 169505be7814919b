//! A quote, and the checks of it that need no collateral.

use dcap_qvl::intel::{self, PckExtension};
use dcap_qvl::quote::{self, TDReport10};
use jiff::Timestamp;
use ring::signature::ECDSA_P256_SHA256_FIXED;

use crate::hardware::Status;
use crate::hardware::vm::Roots;
use crate::hardware::vm::appraisal::{Failure, forbid, invalid};
use crate::hardware::vm::x509::{Certificate, verifies};
use crate::syntax::Digest;
use crate::syntax::wording::quoted;

const TEE_TDX: [u8; 4] = [0x81, 0, 0, 0];
/// Where the quoting enclave's report has the digest of the attestation key.
const KEY_DIGEST: std::ops::Range<usize> = 320..352;

const DEBUG: u64 = 1;
const PROFILING: u64 = 0x70;
const SERVICE_TD: u64 = 1 << 17;
const SEPT_VE_DISABLE: u64 = 1 << 28;
const MIGRATABLE: u64 = 1 << 29;

pub(super) struct Quote<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) parsed: quote::Quote,
    pub(super) body: TDReport10,
    pub(super) pck: Certificate,
    pub(super) pck_ca: Certificate,
    pub(super) platform: PckExtension,
}

impl<'a> Quote<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Failure> {
        let unsupported = |what: &str| Err((Status::Unsupported, what.to_owned()));
        match (bytes, bytes.get(48..50)) {
            ([b'H', b'C', b'L', b'A', ..], _) => {
                return Err(invalid(
                    "it is Azure's HCL report: `poolproof verify azure` reads that with its quote",
                ));
            }
            (_, None) => return Err(invalid(format!("it is cut short, at {} bytes", bytes.len()))),
            _ if bytes.get(4..8) != Some(&TEE_TDX) => return unsupported("it is not a TDX quote"),
            ([4, 0, 2, 0, ..], _) | ([5, 0, 2, 0, ..], Some([2..=4, 0])) => {}
            _ => {
                return unsupported(
                    "only versions 4 and 5 are known, with P-256 keys and bodies of type 2 to 4",
                );
            }
        }
        let parsed = quote::Quote::parse(bytes).map_err(|error| {
            let why = Vec::from_iter(error.to_string().split_whitespace().map(str::to_owned));
            invalid(format!("it is cut short or malformed: {}", why.join(" ")))
        })?;
        let body = *parsed.report.as_td10().ok_or(invalid("it has no TD report"))?;
        if parsed.raw_cert_chain().is_err() {
            return unsupported(
                "it has no PCK certificates, since its host is not registered with Intel",
            );
        }
        let about_chain = |why: String| invalid(format!("its PCK chain: {why}"));
        let chain = intel::extract_cert_chain(&parsed).map_err(|error| format!("{error:#}"));
        let mut chain = chain
            .and_then(|all| Certificate::parse_all(all.iter()))
            .map_err(about_chain)?
            .into_iter();
        let (pck, pck_ca) = chain
            .next()
            .zip(chain.next())
            .ok_or_else(|| about_chain("it is too short".to_owned()))?;
        let platform = intel::parse_pck_extension(&pck.der)
            .map_err(|error| about_chain(format!("{error:#}")))?;
        Ok(Self { bytes, parsed, body, pck, pck_ca, platform })
    }

    pub(super) fn attributes(&self) -> u64 {
        u64::from_le_bytes(self.body.td_attributes)
    }

    pub(super) fn check_signatures(&self) -> Result<(), Failure> {
        let data = self.parsed.auth_data.clone().into_v3();
        let key = data.ecdsa_attestation_key.as_slice();
        let signed = self.bytes.get(..self.parsed.signed_length()).unwrap_or_default();
        let bound = Digest::of(&[key, &data.qe_auth_data.data].concat());
        if !verifies(&ECDSA_P256_SHA256_FIXED, &[&[4], key].concat(), signed, &data.ecdsa_signature)
        {
            Err(invalid("the attestation key did not sign this quote"))
        } else if data.qe_report.get(KEY_DIGEST) != Some(bound.bytes()) {
            Err(invalid("the quoting enclave does not vouch for the attestation key"))
        } else if !verifies(
            &ECDSA_P256_SHA256_FIXED,
            &self.pck.key,
            &data.qe_report,
            &data.qe_report_signature,
        ) {
            Err(invalid("the PCK certificate's key did not sign the quoting enclave's report"))
        } else {
            Ok(())
        }
    }

    /// The root that the chain names. No signature is checked, unless several roots have that name.
    pub(super) fn root<'r>(&self, roots: &'r Roots) -> Result<&'r Certificate, Failure> {
        let named = || roots.of_intel().filter(|root| root.subject == self.pck_ca.issued.issuer);
        let is_unique = named().count() == 1;
        named().find(|root| is_unique || root.has_issued(&self.pck_ca.issued)).ok_or_else(|| {
            invalid(format!(
                "its root, {}, is not Intel's",
                quoted(&self.pck_ca.issued.issuer_name)
            ))
        })
    }

    pub(super) fn check_chain(&self, root: &Certificate, at: Timestamp) -> Result<(), Failure> {
        if !root.has_issued(&self.pck_ca.issued) || !self.pck_ca.has_issued(&self.pck.issued) {
            return Err(invalid("the PCK certificate does not lead to Intel's root"));
        }
        [&self.pck, &self.pck_ca, root]
            .iter()
            .try_for_each(|one| one.in_force(at))
            .map_err(|why| (Status::Stale, why))
    }

    pub(super) fn check_policy(&self) -> Result<(), Failure> {
        let has = |bits| self.attributes() & bits != 0;
        let has_service_td =
            self.parsed.report.as_td15().is_some_and(|body| body.mr_service_td != [0; 48]);
        forbid([
            (has(DEBUG), "debug mode is on, so the host can read the VM"),
            (has(PROFILING), "the host may profile the VM"),
            (has(MIGRATABLE), "migration is allowed"),
            (
                has(SERVICE_TD) || has_service_td,
                "a service TD, such as one for migration, is bound to the VM",
            ),
            (
                !has(SEPT_VE_DISABLE),
                "SEPT_VE_DISABLE is off, so the host can inject faults into the VM",
            ),
        ])
    }
}
