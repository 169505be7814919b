//! Whether a node's GPUs, TPM or CPU prove its state, in response to a challenge issued to that node.

mod binding;
mod gpu;
pub(super) mod tpm;
mod vm;

use poolproof_evidence::hardware::{Check, Status};
use poolproof_evidence::{
    Baseline, Body, Challenge, Confidential, GpuAttestation, Identity, Inventory, Kind,
    TpmAttestation, VmAttestation,
};

use super::FactSpec;
use super::context::FactContext;
use super::enrolment::Enrolled;
use crate::verify::MissingReason;

const GRACE: &str = "ocsp_grace_days";

pub(super) fn facts() -> Vec<FactSpec> {
    let reading =
        |forms: &[Kind]| [&[Inventory::KIND, Baseline::KIND, Challenge::KIND], forms].concat();
    vec![
        FactSpec::node(
            "attestation.verified",
            "Every GPU is attested, or the TPM's quote matches the baseline, and nothing that the \
             node presents fails",
            &reading(&[
                GpuAttestation::KIND,
                TpmAttestation::KIND,
                VmAttestation::KIND,
                Identity::KIND,
            ]),
            verified,
        )
        .under_limit(GRACE),
        FactSpec::node(
            "attestation.gpus_verified",
            "Every GPU is attested",
            &reading(&[GpuAttestation::KIND]),
            |ctx| proved(ctx, gpu::faults(ctx)),
        )
        .under_limit(GRACE),
        FactSpec::node(
            "attestation.host_verified",
            "The TPM's quote matches the baseline",
            &reading(&[TpmAttestation::KIND, Identity::KIND]),
            |ctx| proved(ctx, tpm::appraise(ctx).faults),
        ),
        FactSpec::node(
            "attestation.vm_verified",
            "The node is a confidential VM of an approved image, which collected its GPUs' reports",
            &reading(&[VmAttestation::KIND, GpuAttestation::KIND]),
            |ctx| proved(ctx, vm::faults(ctx)),
        ),
        FactSpec::node(
            "attestation.confidential",
            "The driver says that the GPUs are in confidential mode, and not simulating it",
            &[Confidential::KIND],
            confidential,
        ),
    ]
}

fn proved(ctx: &FactContext<'_>, faults: Vec<String>) -> Option<bool> {
    ctx.mark_hardware_rooted();
    ctx.any_fault(faults).map(|faulty| !faulty)
}

/// A node that has ever sent one form of attestation must keep sending it. Otherwise it could hide
/// a failure by letting the document expire.
fn verified(ctx: &FactContext<'_>) -> Option<bool> {
    let (has_gpus, has_tpm) =
        (ctx.has_any(&GpuAttestation::KIND), ctx.has_any(&TpmAttestation::KIND));
    if !has_gpus && !has_tpm {
        let has_key = Enrolled::of(ctx).is_some_and(|node| node.tpm_key().is_some());
        ctx.record_gap(
            if has_key { TpmAttestation::KIND } else { GpuAttestation::KIND },
            MissingReason::Absent,
        );
        ctx.need_all::<Challenge>();
    }
    let gpus = has_gpus.then(|| gpu::faults(ctx));
    let host = has_tpm.then(|| tpm::appraise(ctx).faults);
    let vm = ctx.has_any(&VmAttestation::KIND).then(|| vm::faults(ctx));
    proved(ctx, [gpus, host, vm].into_iter().flatten().flatten().collect())
}

fn confidential(ctx: &FactContext<'_>) -> Option<bool> {
    let state = ctx.need::<Confidential>()?;
    let shown = |what: &str, field| {
        ctx.require_field::<Confidential, bool>(field, || format!("it does not show {what}"))
    };
    let is_on = state.protected_pcie.filter(|on| *on).or_else(|| shown("the mode", state.enabled));
    let faults = [
        (is_on, "confidential mode is off"),
        (shown("the environment", state.production), "confidential mode is only simulated"),
    ];
    let faults = faults.into_iter().filter(|(holds, _)| *holds == Some(false));
    ctx.any_fault(faults.map(|(_, fault)| fault.to_owned())).map(|faulty| !faulty)
}

/// The fault that a check found. An inconclusive check is recorded as a gap in the kind `T`.
fn fault_in<T: Body>(ctx: &FactContext<'_>, check: &Check) -> Option<String> {
    let Check { name, status, detail } = check;
    let message = format!("{name} {status}: {detail}");
    if *status != Status::Ok && !status.is_fault() {
        ctx.incomplete::<T>(message);
        return None;
    }
    status.is_fault().then_some(message)
}
