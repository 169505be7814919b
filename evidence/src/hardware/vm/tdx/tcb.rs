//! Picks the collateral for a quote, and has `dcap-qvl` verify the two together.

use dcap_qvl::QuoteCollateralV3;
use dcap_qvl::verify::QuoteVerifier;
use jiff::Timestamp;

use super::quote::Quote;
use crate::hardware::Status;
use crate::hardware::vm::appraisal::{AppraisalPolicy, Failure, current, invalid};
use crate::hardware::vm::collateral::{Statement, Subject};
use crate::hardware::vm::x509::{Certificate, Crl};

/// The evaluation number that Intel's service gave by default on each of these days. It also signs
/// older evaluations anew for those who ask, and those accept firmware with known faults.
const EVALUATIONS: [(&str, u32); 3] =
    [("2026-03-16T00:00:00Z", 18), ("2026-06-08T00:00:00Z", 19), ("2026-10-08T00:00:00Z", 20)];

pub(super) struct Selected<'a> {
    tcb_info: &'a Statement,
    identity: &'a Statement,
    signer: &'a Certificate,
    root_crl: &'a Crl,
    pck_crl: &'a Crl,
}

/// Intel's judgement of a platform's firmware.
pub(super) struct TcbStatus {
    pub(super) status: String,
    pub(super) advisories: Vec<String>,
    pub(super) evaluation: u32,
}

impl<'a> Selected<'a> {
    pub(super) fn for_quote(
        quote: &Quote<'_>,
        root: &Certificate,
        policy: &AppraisalPolicy<'a>,
    ) -> Result<Self, Failure> {
        let AppraisalPolicy { collateral, at, .. } = *policy;
        let statement = |subject: Subject| {
            let found = current(
                collateral.statements(subject),
                |one| (one.start, one.end),
                &subject.to_string(),
                at,
            )?;
            let known = EVALUATIONS
                .iter()
                .filter(|(day, _)| day.parse().is_ok_and(|day: Timestamp| day <= found.start));
            match known.map(|(_, number)| *number).chain(policy.floors.tdx_evaluation).max() {
                Some(least) if found.evaluation < least => Err((
                    Status::Stale,
                    format!(
                        "the {subject} is of evaluation {}, and the floor is {least}",
                        found.evaluation
                    ),
                )),
                _ => Ok(found),
            }
        };
        let crl = |issuer: &Certificate| {
            let what = format!("revocation list of {}", issuer.name);
            current(
                collateral.crls(&issuer.subject),
                |list| (list.issued.start, list.issued.end),
                &what,
                at,
            )
        };
        let tcb_info = statement(Subject::Platform(quote.platform.fmspc))?;
        let signers = collateral.certificates.iter().filter(|one| {
            !one.is_ca && one.issued.issuer == root.subject && one.in_force(at).is_ok()
        });
        let is_unique = signers.clone().count() == 1;
        let signer =
            signers.max_by_key(|one| (is_unique || tcb_info.is_signed_by(one), one.issued.start));
        Ok(Self {
            tcb_info,
            identity: statement(Subject::QuotingEnclave)?,
            signer: signer.ok_or((
                Status::NotFound,
                "there is no current certificate of Intel's TCB signing key".to_owned(),
            ))?,
            root_crl: crl(root)?,
            pck_crl: crl(&quote.pck_ca)?,
        })
    }

    pub(super) fn end(&self) -> Timestamp {
        let lists = [self.root_crl.issued.end, self.pck_crl.issued.end, self.signer.issued.end];
        lists
            .into_iter()
            .chain([self.tcb_info.end, self.identity.end])
            .fold(Timestamp::MAX, Ord::min)
    }

    /// Verifies every signature and chain of the quote and of the collateral, and the revocation lists.
    pub(super) fn verify(
        &self,
        quote: &Quote<'_>,
        root: &Certificate,
        at: Timestamp,
    ) -> Result<TcbStatus, Failure> {
        let signer = pem::encode(&pem::Pem::new("CERTIFICATE", self.signer.der.clone()));
        let collateral = QuoteCollateralV3 {
            pck_crl_issuer_chain: String::new(),
            root_ca_crl: self.root_crl.der.clone(),
            pck_crl: self.pck_crl.der.clone(),
            tcb_info_issuer_chain: signer.clone(),
            tcb_info: self.tcb_info.text.clone(),
            tcb_info_signature: self.tcb_info.signature.clone(),
            qe_identity_issuer_chain: signer,
            qe_identity: self.identity.text.clone(),
            qe_identity_signature: self.identity.signature.clone(),
            pck_certificate_chain: None,
        };
        // The library allows for no difference between clocks.
        let now = u64::try_from(at.max(self.tcb_info.start).max(self.identity.start).as_second())
            .unwrap_or(0);
        // The policy is a check of its own, so that the TCB of such a VM is still shown.
        let verifier =
            QuoteVerifier::new(root.der.clone()).allow_debug(true).allow_service_td(true);
        let report = verifier
            .verify(quote.bytes, &collateral, now)
            .map_err(|error| explain(format!("{error:#}")))?;
        Ok(TcbStatus {
            status: report.status,
            advisories: report.advisory_ids,
            evaluation: self.tcb_info.evaluation.min(self.identity.evaluation),
        })
    }
}

/// The library's errors are text. Each is a refusal, and this only chooses the words.
fn explain(error: String) -> Failure {
    if error.contains("No matching TCB level") {
        (Status::Mismatch, "the firmware is older than every level that Intel lists".to_owned())
    } else if error.contains("CertRevoked") {
        invalid("Intel has revoked one of the certificates")
    } else if error.contains("in quote_collateral") {
        invalid(
            "the collateral's signature is wrong; it covers the exact text, so do not reformat the JSON",
        )
    } else {
        invalid(error)
    }
}

impl TcbStatus {
    pub(super) fn check(&self, policy: &AppraisalPolicy<'_>) -> Result<String, Failure> {
        let Self { status, advisories, evaluation } = self;
        let accepts =
            |name: &String| policy.floors.tdx_accept.iter().any(|accepted| accepted.0 == *name);
        let listed = if advisories.is_empty() {
            String::new()
        } else {
            format!(" ({})", advisories.join(", "))
        };
        let detail = format!("{status}{listed}, by Intel's evaluation {evaluation}");
        if status == "UpToDate"
            || accepts(status)
            || (!advisories.is_empty() && advisories.iter().all(accepts))
        {
            Ok(detail)
        } else {
            Err((Status::Mismatch, detail))
        }
    }
}
