//! Appraises a node's GPU reports against the inventory and the baseline.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use poolproof_evidence::hardware::nvidia::{
    Appraisal, AppraisalPolicy, DeviceAppraisal, DeviceKind, Identity,
};
use poolproof_evidence::hardware::{Check, Status};
use poolproof_evidence::syntax::wording::counted;
use poolproof_evidence::{Baseline, EnrolledHardware, GpuAttestation, Inventory, Kind, Version};

use super::{GRACE, binding, fault_in};
use crate::facts::context::FactContext;
use crate::facts::enrolment::Enrolled;
use crate::verify::HardwareId;

/// The faults that the reports prove. Anything that they leave unproved is recorded as a gap.
pub(super) fn faults(ctx: &FactContext<'_>) -> Vec<String> {
    let (enrolment, baseline) = (Enrolled::of(ctx), ctx.need::<Baseline>());
    let Some((document, claims)) = binding::attestation::<GpuAttestation>(ctx) else {
        return Vec::new();
    };
    let grace_days = ctx.limit(GRACE).unwrap_or_default();
    let policy = AppraisalPolicy {
        at: ctx.at,
        roots: &ctx.pool.roots,
        references: &ctx.evidence().references().gpus,
        nonce: None,
        compares_measurements: true,
        ocsp_grace: Some(SignedDuration::from_hours(24 * grace_days)),
    };
    let appraisal = Appraisal::new(claims.devices(), &policy);
    let mut faults: Vec<String> =
        appraisal.checks.iter().filter_map(|check| fault_or_gap(ctx, check)).collect();
    for (place, device) in appraisal.devices.iter().enumerate() {
        let DeviceAppraisal { identity, checks, ocsp_until, valid_until, .. } = device;
        ctx.changes_at(*valid_until);
        if ocsp_until.is_some_and(|until| until < ctx.at) {
            ctx.caveat(format!(
                "Attestation rests on OCSP replies that have ended, within the grace of \
                 {grace_days} d (limit {GRACE}). `poolproof references fetch` gets new ones."
            ));
        }
        let mut found: Vec<String> =
            checks.iter().filter_map(|check| fault_or_gap(ctx, check)).collect();
        let mut name = format!("report {}", place + 1);
        if let Some(identity) = identity {
            name = format!("{} {}", identity.kind, identity.chip_id);
            found.extend(binding::shared_hardware_fault(ctx, HardwareId::Chip(identity.chip_id)));
            found.extend(baseline.into_iter().flat_map(|baseline| deviations(identity, baseline)));
        }
        faults.extend(found.into_iter().map(|fault| format!("{name}: {fault}")));
    }

    let identities: Vec<_> = appraisal.devices.iter().flat_map(|device| &device.identity).collect();
    let nonces: BTreeSet<_> = identities.iter().map(|identity| identity.nonce).collect();
    let stale = nonces.iter().filter_map(|nonce| binding::nonce_fault(ctx, document, &nonce.0));
    faults.extend(stale.map(|fault| format!("a GPU report: {fault}")));
    faults.extend(enrolment.into_iter().flat_map(|node| unenrolled_chips(ctx, node, &identities)));
    faults
}

fn fault_or_gap(ctx: &FactContext<'_>, check: &Check) -> Option<String> {
    if !matches!(check.status, Status::NotFound | Status::Stale) {
        return fault_in::<GpuAttestation>(ctx, check);
    }
    // Leave the certificate's name out, so that nodes with the same problem share one finding.
    let detail = match (check.name, check.status) {
        ("ocsp", Status::Stale) => "an OCSP reply is out of date, beyond any grace",
        ("ocsp", _) => "no OCSP reply vouches for one of the certificates",
        _ => &check.detail,
    };
    ctx.incomplete_in(Kind::REFERENCES, detail.to_owned());
    None
}

/// Compares attested versions with the baseline. A valid manifest is not enough, since NVIDIA also
/// signs manifests for old, vulnerable versions.
fn deviations(identity: &Identity, baseline: &Baseline) -> Vec<String> {
    let Some(driver) = &identity.driver else { return Vec::new() };
    let versions = [
        (
            driver.parse::<Version>().is_ok_and(|version| baseline.has_driver(&version)),
            "driver",
            driver,
        ),
        (baseline.has_vbios(&identity.vbios), "firmware", &identity.vbios),
    ];
    let unapproved = versions.into_iter().filter(|(is_approved, ..)| !is_approved);
    unapproved
        .map(|(_, what, version)| {
            format!("it attests {what} {version}, which is not in the baseline")
        })
        .collect()
}

/// A fault for each reporting chip that is not enrolled for this node. An enrolled chip without a
/// report is a gap.
fn unenrolled_chips(
    ctx: &FactContext<'_>,
    enrolled: Enrolled<'_>,
    reporting: &[&Identity],
) -> Vec<String> {
    let chips = match enrolled {
        Enrolled::ByName(node)
            if node.gpus.is_empty() || node.gpus.iter().any(|gpu| gpu.chip_id.is_none()) =>
        {
            let advice = "it lacks the `chip_id` of a GPU; `poolproof verify gpu` prints them";
            ctx.incomplete::<Inventory>(advice.to_owned());
            return Vec::new();
        }
        Enrolled::ByType(hardware) if hardware.chips.is_empty() => {
            let advice = "it has no chips, since not every GPU attested in the node's first hour: replace the node";
            ctx.incomplete::<EnrolledHardware>(advice.to_owned());
            return Vec::new();
        }
        Enrolled::ByName(node) => node.chips().collect(),
        Enrolled::ByType(hardware) => hardware.chips.clone(),
    };
    let silent = chips
        .iter()
        .filter(|chip| !reporting.iter().any(|identity| identity.chip_id == **chip))
        .count();
    if silent > 0 {
        let silent = counted(silent, "enrolled chip");
        ctx.incomplete::<GpuAttestation>(format!("it has no report from {silent}"));
    }
    let is_enrolled = |identity: &Identity| match (enrolled, identity.kind) {
        (Enrolled::ByName(node), DeviceKind::Gpu) => {
            node.gpus.iter().any(|gpu| gpu.chip_id == Some(identity.chip_id))
        }
        (Enrolled::ByName(node), DeviceKind::Switch) => node.switches.contains(&identity.chip_id),
        (Enrolled::ByType(_), _) => chips.contains(&identity.chip_id),
    };
    let unenrolled = reporting.iter().filter(|identity| !is_enrolled(identity));
    unenrolled
        .map(|identity| {
            format!("{} {} is not enrolled for this node", identity.kind, identity.chip_id)
        })
        .collect()
}
