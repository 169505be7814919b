//! Whether a node's own chips prove its state, under a challenge that was issued to it.

mod binding;
mod gpu;
pub(super) mod tpm;

use super::FactSpec;
use super::inquiry::Inquiry;
use crate::evidence::{
    Baseline, Body, Challenge, Confidential, GpuAttestation, Identity, Inventory, Kind,
    TpmAttestation,
};
use crate::hardware::{Check, Status};
use crate::verify::Lapse;

const GRACE: &str = "ocsp_grace_days";

pub(super) fn facts() -> Vec<FactSpec> {
    let reading =
        |forms: &[Kind]| [&[Inventory::KIND, Baseline::KIND, Challenge::KIND], forms].concat();
    vec![
        FactSpec::node(
            "attestation.verified",
            "Every GPU is attested, or the TPM's quote matches the baseline, and nothing that the \
             node presents fails",
            &reading(&[GpuAttestation::KIND, TpmAttestation::KIND, Identity::KIND]),
            verified,
        )
        .under_limit(GRACE),
        FactSpec::node(
            "attestation.gpus_verified",
            "Every GPU is attested",
            &reading(&[GpuAttestation::KIND]),
            |q| proved(q, gpu::faults(q)),
        )
        .under_limit(GRACE),
        FactSpec::node(
            "attestation.host_verified",
            "The TPM's quote matches the baseline",
            &reading(&[TpmAttestation::KIND, Identity::KIND]),
            |q| proved(q, tpm::judge(q).faults),
        ),
        FactSpec::node(
            "attestation.confidential",
            "The driver says that the GPUs are in confidential mode, and not simulating it",
            &[Confidential::KIND],
            confidential,
        ),
    ]
}

fn proved(q: &Inquiry<'_>, faults: Vec<String>) -> Option<bool> {
    q.root_in_hardware();
    q.any(faults).map(|faulty| !faulty)
}

/// A form that was once given must go on being given, or a failure could be waited out.
fn verified(q: &Inquiry<'_>) -> Option<bool> {
    let (has_gpus, has_tpm) =
        (q.was_given(&GpuAttestation::KIND), q.was_given(&TpmAttestation::KIND));
    if !has_gpus && !has_tpm {
        let has_key = q.enrolment().is_some_and(|node| node.tpm_key.is_some());
        q.lack(if has_key { TpmAttestation::KIND } else { GpuAttestation::KIND }, Lapse::Absent);
        q.need_all::<Challenge>();
    }
    let gpus = has_gpus.then(|| gpu::faults(q));
    let host = has_tpm.then(|| tpm::judge(q).faults);
    proved(q, gpus.into_iter().chain(host).flatten().collect())
}

fn confidential(q: &Inquiry<'_>) -> Option<bool> {
    let state = q.need::<Confidential>()?;
    let shown = |what: &str, field| {
        q.stated::<Confidential, bool>(field, || format!("it does not show {what}"))
    };
    let is_on = state.protected_pcie.filter(|on| *on).or_else(|| shown("the mode", state.enabled));
    let faults = [
        (is_on, "confidential mode is off"),
        (shown("the environment", state.production), "confidential mode is only simulated"),
    ];
    let faults = faults.into_iter().filter(|(holds, _)| *holds == Some(false));
    q.any(faults.map(|(_, fault)| fault.to_owned())).map(|faulty| !faulty)
}

/// The fault that a step shows. A step that only lacks proof leaves a gap in the kind `T`.
fn fault_in<T: Body>(q: &Inquiry<'_>, check: &Check) -> Option<String> {
    let Check { name, status, detail } = check;
    let said = format!("{name} {status}: {detail}");
    if *status != Status::Ok && !status.is_fault() {
        q.incomplete::<T>(said);
        return None;
    }
    status.is_fault().then_some(said)
}
