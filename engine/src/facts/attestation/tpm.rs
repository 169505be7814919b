//! Appraises a node's TPM quote against the inventory and the baseline.

use poolproof_evidence::hardware::Status;
use poolproof_evidence::hardware::tpm::{Attested, PcrMatch};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Baseline, Identity, Inventory, TpmAttestation};

use super::{binding, fault_in};
use crate::facts::context::FactContext;
use crate::facts::enrolment::Enrolled;
use crate::verify::{HardwareClaims, HardwareId};

#[derive(Default)]
pub(in crate::facts) struct QuoteResult<'a> {
    /// The faults that the quote proves. Anything that it leaves unproved is recorded as a gap.
    pub(in crate::facts) faults: Vec<String>,
    /// The attested values, if there are no faults.
    pub(in crate::facts) quote: Option<&'a Attested>,
}

pub(in crate::facts) fn appraise<'a>(ctx: &FactContext<'a>) -> QuoteResult<'a> {
    let (enrolment, baseline) = (Enrolled::of(ctx), ctx.need::<Baseline>());
    let Some((document, HardwareClaims::Tpm(appraisal))) =
        binding::attestation::<TpmAttestation>(ctx)
    else {
        return QuoteResult::default();
    };
    let mut faults = Vec::new();
    match &appraisal.attested {
        None => {
            let unmet = appraisal.checks.iter().filter(|check| check.status > Status::NotChecked);
            faults.extend(unmet.filter_map(|check| fault_in::<TpmAttestation>(ctx, check)));
            if faults.is_empty() {
                ctx.incomplete::<TpmAttestation>("the quote is not verified".to_owned());
            }
        }
        Some(quote) => {
            let enrolled = enrolment.and_then(|node| node.tpm_key().or_else(|| proved_key(ctx)));
            if enrolled.is_some_and(|key| key != quote.key) {
                faults.push(format!("its key, {}, is not enrolled for this node", quote.key));
            }
            faults.extend(binding::nonce_fault(ctx, document, &quote.nonce));
            faults.extend(binding::shared_hardware_fault(ctx, HardwareId::Tpm(quote.key)));
            faults.extend(baseline.and_then(|baseline| boot_fault(ctx, quote, baseline)));
        }
    }
    QuoteResult {
        quote: appraisal.attested.as_ref().filter(|_| faults.is_empty()),
        faults: faults.into_iter().map(|fault| format!("the TPM's quote: {fault}")).collect(),
    }
}

/// The attestation key that the gate verified at enrolment. Used if the inventory has no `tpm_key`.
fn proved_key(ctx: &FactContext<'_>) -> Option<Digest> {
    let tpm = ctx.optional::<Identity>().and_then(|identity| identity.tpm.as_ref());
    ctx.require_field::<Inventory, _>(tpm.filter(|tpm| tpm.certified).map(|tpm| tpm.key), || {
        let advice = match tpm {
            Some(_) => "the gate knew no maker of its TPM, so `poolproof draft` offers it",
            None => "`poolproof verify tpm` prints it",
        };
        format!("it has no `tpm_key` for the node; {advice}")
    })
}

fn boot_fault(ctx: &FactContext<'_>, quote: &Attested, baseline: &Baseline) -> Option<String> {
    if quote.sha1_only {
        let advice =
            "only SHA-1 is behind part of it: quote the sha256 bank, on Linux 5.8 or later";
        ctx.incomplete::<TpmAttestation>(advice.to_owned());
    }
    let found = quote.pcrs.compare(&baseline.pcrs);
    match &found {
        PcrMatch::Approved => {}
        PcrMatch::NothingApproved => ctx.incomplete::<Baseline>("it approves no `pcrs`".to_owned()),
        PcrMatch::Differs { differing, .. } if differing.is_empty() => {
            ctx.incomplete::<TpmAttestation>(format!("it has {found}"));
        }
        PcrMatch::Differs { .. } => return Some(format!("it has {found}")),
    }
    None
}
