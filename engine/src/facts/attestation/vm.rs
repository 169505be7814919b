//! Appraises a node's report as a confidential VM, against the inventory and the baseline.

use poolproof_evidence::hardware::vm::{AppraisalPolicy, Claims};
use poolproof_evidence::hardware::{Check, Status};
use poolproof_evidence::{
    Baseline, Body, Confidential, Devices, EnrolledHardware, GpuAttestation, Inventory, Kind,
    VmAttestation,
};

use super::{binding, fault_in};
use crate::facts::context::FactContext;
use crate::facts::enrolment::Enrolled;
use crate::verify::Verified;

/// The faults that the report proves. Anything that it leaves unproved is recorded as a gap.
pub(super) fn faults(ctx: &FactContext<'_>) -> Vec<String> {
    let (enrolment, baseline) = (Enrolled::of(ctx), ctx.need::<Baseline>());
    let Some((document, _)) = binding::attestation::<VmAttestation>(ctx) else { return Vec::new() };
    let signed = document.body::<VmAttestation>().zip(document.signing_key());
    let Some((attestation, key)) =
        ctx.require_field::<VmAttestation, _>(signed, || "no key signed it".to_owned())
    else {
        return Vec::new();
    };
    let VmAttestation { nonce, vm, .. } = attestation;
    let appraisal = vm.appraise(&AppraisalPolicy {
        at: ctx.at,
        roots: &ctx.pool.vm_roots,
        collateral: &ctx.evidence().references().vms,
        floors: ctx.config.floors.of_vms(),
        nonce: Some(&attestation.expected_data(key)),
        requires_crl: true,
    });
    ctx.changes_at(appraisal.valid_until);

    let unmet = appraisal.checks.iter().filter(|check| check.status > Status::NotChecked);
    let mut faults = Vec::from_iter(unmet.filter_map(|check| fault_or_gap(ctx, check)));
    match appraisal.verified() {
        Some(claims) => {
            faults.extend(binding::nonce_fault(ctx, document, &nonce.0));
            faults.extend(gpu_fault(ctx, attestation));
            faults.extend(enrolment.and_then(|enrolled| cpu_fault(ctx, claims, enrolled)));
            faults.extend(baseline.and_then(|baseline| image_fault(ctx, claims, baseline)));
            require_same_key(ctx, document);
        }
        None if appraisal.status() <= Status::NotChecked => {
            ctx.incomplete::<VmAttestation>("the report is not verified".to_owned());
        }
        None => {}
    }
    faults.into_iter().map(|fault| format!("the VM's report: {fault}")).collect()
}

fn fault_or_gap(ctx: &FactContext<'_>, check: &Check) -> Option<String> {
    match (check.name, check.status) {
        ("nonce", _) => Some(
            "it was not made for this document's nonce, signing key and GPU reports".to_owned(),
        ),
        (name, Status::NotFound | Status::Stale) if !name.starts_with("vtpm") => {
            ctx.incomplete_in(Kind::REFERENCES, check.detail.clone());
            None
        }
        _ => fault_in::<VmAttestation>(ctx, check),
    }
}

/// The node's GPU reports must be the ones that this VM collected.
fn gpu_fault(ctx: &FactContext<'_>, attestation: &VmAttestation) -> Option<String> {
    if !ctx.has_any(&GpuAttestation::KIND) {
        return None;
    }
    let (document, claims) = binding::attestation::<GpuAttestation>(ctx)?;
    match attestation.gpu_reports {
        Some(bound) if Some(bound) == document.body().map(GpuAttestation::digest) => None,
        Some(_) if claims.has_nonce(&attestation.nonce.0) => {
            Some("it vouches for other GPU reports than the node sent".to_owned())
        }
        _ => {
            ctx.incomplete::<VmAttestation>(
                "it was not collected together with the GPUs' reports".to_owned(),
            );
            None
        }
    }
}

/// The report shows that one key is inside the VM. Another key of the node may be anywhere.
fn require_same_key(ctx: &FactContext<'_>, report: &Verified) {
    let documents = ctx.evidence().about(&ctx.pool.name, ctx.node(), ctx.at);
    for kind in [Devices::KIND, Confidential::KIND, GpuAttestation::KIND] {
        if documents.newest(&kind).is_ok_and(|other| other.signing_key() != report.signing_key()) {
            ctx.incomplete::<VmAttestation>(format!("another key signed the node's `{kind}`"));
        }
    }
}

/// Keys have been extracted from CPUs by physical attacks, so a genuine one is not enough.
fn cpu_fault(ctx: &FactContext<'_>, claims: &Claims, enrolled: Enrolled<'_>) -> Option<String> {
    match (enrolled.cpu_id(), &claims.cpu_id, enrolled) {
        (wanted, found, _) if wanted == found.as_ref() => {}
        (Some(_), Some(found), _) => {
            let advice = match enrolled {
                Enrolled::ByName(_) => "draft again",
                Enrolled::ByType(_) => "replace the node",
            };
            return Some(format!(
                "its CPU, {found:.16}, is not enrolled for this node; if the VM has moved to another host, {advice}"
            ));
        }
        (Some(_), None, _) => {
            return Some("it names no CPU, and one is enrolled for this node".to_owned());
        }
        (None, _, Enrolled::ByName(_)) => {
            ctx.incomplete::<Inventory>(
                "it has no `cpu_id` for the node; `poolproof draft` writes it".to_owned(),
            );
        }
        (None, _, Enrolled::ByType(_)) => {
            let advice = "it has no CPU, since the VM did not attest in the node's first hour: replace the node";
            ctx.incomplete::<EnrolledHardware>(advice.to_owned());
        }
    }
    None
}

fn image_fault(ctx: &FactContext<'_>, claims: &Claims, baseline: &Baseline) -> Option<String> {
    let differences =
        ctx.require_field::<Baseline, _>(claims.differences(&baseline.vms), || {
            format!(
                "its `vms` has no entry for `{}`; `poolproof draft` writes one",
                claims.measurements.platform
            )
        })?;
    (!differences.is_empty())
        .then(|| format!("it is of no approved image: {}", differences.join("; ")))
}
