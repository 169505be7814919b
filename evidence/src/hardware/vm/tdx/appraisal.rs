//! Checks a quote's signatures, chain, firmware and policy.

use jiff::Timestamp;
use serde::Serialize;

use super::quote::Quote;
use super::tcb::{Selected, TcbStatus};
use crate::hardware::vm::appraisal::{
    self, Appraisal, AppraisalPolicy, CHAIN, Claims, Failure, Needs, POLICY, REVOCATION, SIGNATURE,
    TCB, check,
};
use crate::hardware::vm::{Measurements, Platform, Register, VmEvidence};
use crate::hardware::{HexBytes, Status};

/// The fields that only a TDX quote has.
#[derive(Debug, Serialize)]
pub struct Details {
    version: u16,
    fmspc: HexBytes,
    attributes: u64,
    tee_tcb_svn: HexBytes,
    tcb_status: Option<String>,
    advisories: Vec<String>,
    evaluation: Option<u32>,
}

pub(in crate::hardware::vm) fn appraise(
    evidence: &VmEvidence,
    policy: &AppraisalPolicy<'_>,
) -> Result<Appraisal, Failure> {
    let quote = Quote::parse(&evidence.report.0)?;
    let (root, guest_policy) = (quote.root(policy.roots), quote.check_policy());
    let verified = root.clone().and_then(|root| {
        let selected = Selected::for_quote(&quote, root, policy)?;
        Ok((selected.verify(&quote, root, policy.at)?, selected.end()))
    });
    // The library has one result for all its steps. After a refusal, these find the step at fault.
    let (signature, chain) = match verified {
        Ok(_) => (Ok(()), root.clone()),
        Err(_) => (
            quote.check_signatures(),
            root.and_then(|root| quote.check_chain(root, policy.at).map(|()| root)),
        ),
    };
    let is_explained = |status: &Status| {
        signature.is_err()
            || chain.is_err()
            || (guest_policy.is_err() && *status == Status::Invalid)
    };
    let tcb = match &verified {
        Ok((tcb, _)) => tcb.check(policy),
        Err((status, _)) if is_explained(status) => {
            Err((Status::NotChecked, "another check refuses the quote".to_owned()))
        }
        Err(failure) => Err(failure.clone()),
    };
    let revocation = verified
        .as_ref()
        .map(|(_, end)| format!("nothing is revoked, by collateral that lasts until {end}"))
        .map_err(|_| (Status::NotChecked, "it is checked with the TCB".to_owned()));
    let checks = vec![
        check(
            SIGNATURE,
            signature
                .map(|()| "ECDSA P-256 by a key that the quoting enclave vouches for".to_owned()),
        ),
        check(
            CHAIN,
            chain
                .map(|root| format!("the PCK certificate leads to {}", policy.roots.name_of(root))),
        ),
        check(REVOCATION, revocation),
        check(TCB, tcb),
        check(POLICY, guest_policy.map(|()| "no debugging, profiling or migration".to_owned())),
    ];
    let (tcb, end) = verified.ok().unzip();
    let ends = [quote.pck.issued.end, quote.pck_ca.issued.end].into_iter().chain(end);
    Ok(Appraisal {
        checks,
        claims: Some(claims(&quote, tcb)),
        valid_until: ends.fold(Timestamp::MAX, Ord::min),
    })
}

pub(in crate::hardware::vm) fn needs(
    evidence: &VmEvidence,
    policy: &AppraisalPolicy<'_>,
) -> Result<Needs, Failure> {
    let quote = Quote::parse(&evidence.report.0)?;
    quote.check_chain(quote.root(policy.roots)?, policy.at)?;
    let ca = if quote.pck_ca.name.contains("Processor") { "processor" } else { "platform" };
    Ok(Needs::Tdx { fmspc: hex::encode(quote.platform.fmspc), ca })
}

pub(in crate::hardware::vm) fn cpu_id(quote: &[u8]) -> Option<HexBytes> {
    Some(HexBytes(Quote::parse(quote).ok()?.platform.ppid))
}

fn claims(quote: &Quote<'_>, tcb: Option<TcbStatus>) -> Claims {
    let (body, bytes) = (&quote.body, |bytes: &[u8]| HexBytes(bytes.to_vec()));
    let rtmrs = (0..).map(Register::Rtmr).zip([body.rt_mr0, body.rt_mr1, body.rt_mr2, body.rt_mr3]);
    let registers = [(Register::Mrtd, body.mr_td), (Register::Mrconfigid, body.mr_config_id)]
        .into_iter()
        .chain(rtmrs);
    Claims {
        cpu_id: Some(bytes(&quote.platform.ppid)),
        nonce: bytes(&body.report_data),
        measurements: Measurements {
            platform: Platform::Tdx,
            vmpl: None,
            registers: registers.map(|(register, value)| (register, bytes(&value))).collect(),
            events: [].into(),
        },
        details: appraisal::Details::Tdx(Details {
            version: quote.parsed.header.version,
            fmspc: bytes(&quote.platform.fmspc),
            attributes: quote.attributes(),
            tee_tcb_svn: bytes(&body.tee_tcb_svn),
            evaluation: tcb.as_ref().map(|tcb| tcb.evaluation),
            tcb_status: tcb.as_ref().map(|tcb| tcb.status.clone()),
            advisories: tcb.map(|tcb| tcb.advisories).unwrap_or_default(),
        }),
        events: [].into(),
    }
}
