//! Decides what a gate enrols for a member that has one of the inventory's `node_types`.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::hardware::ChipId;
use poolproof_evidence::hardware::nvidia::DeviceKind;
use poolproof_evidence::{
    Body, Devices, EnrolledHardware, GpuAttestation, Identity, Inventory, NodeName, VmAttestation,
};

use crate::config::Pool;
use crate::verify::{EvidenceSet, Verified};

/// Chips that first attest later than this are not enrolled. An intruder could relay another
/// machine's reports.
const TIME_TO_ATTEST: SignedDuration = SignedDuration::from_hours(1);

/// The `enrolment` that a member should get now, if it needs a new one.
pub fn next_enrolment(
    evidence: &EvidenceSet,
    (pool, node): (&Pool, &NodeName),
    at: Timestamp,
) -> Option<EnrolledHardware> {
    let node_uid = &evidence.member((pool, node), at)?.uid;
    let documents = evidence.about(&pool.name, Some(node), at);
    let identity = documents.newest(&Identity::KIND).ok()?.body::<Identity>()?;
    let report = documents.newest(&Devices::KIND).ok()?;
    let devices = report.body::<Devices>()?;
    let inventory = evidence.about(&pool.name, None, at).newest(&Inventory::KIND).ok()?;
    if identity.node_uid.as_ref() != Some(node_uid)
        || report.signing_key() != Some(identity.key)
        || !inventory.body::<Inventory>()?.has_type_of(devices)
    {
        return None;
    }

    let fresh = || EnrolledHardware {
        node_uid: node_uid.clone(),
        boot: report.header().boot_id.clone(),
        joined_at: at,
        since: at,
        gpus: devices.gpus.iter().map(|gpu| gpu.uuid.clone()).collect(),
        chips: BTreeSet::new(),
        cpu_id: None,
    };
    let known =
        documents.newest(&EnrolledHardware::KIND).ok().and_then(Verified::body::<EnrolledHardware>);
    let Some(known) = known.filter(|known| known.node_uid == *node_uid) else {
        return Some(fresh());
    };
    if known.boot != report.header().boot_id {
        // A cloud may start a virtual machine again on other GPUs. Chips that attested must stay.
        let since = at;
        let kept = || EnrolledHardware { boot: fresh().boot, since, ..known.clone() };
        return Some(if known.chips.is_empty() {
            EnrolledHardware { joined_at: known.joined_at, cpu_id: known.cpu_id.clone(), ..fresh() }
        } else {
            kept()
        });
    }
    if at.duration_since(known.joined_at) > TIME_TO_ATTEST {
        return None;
    }
    let signed = |kind| {
        documents.newest(&kind).ok().filter(|document| document.signing_key() == Some(identity.key))
    };
    let mut next = known.clone();
    if next.chips.is_empty() {
        next.chips = signed(GpuAttestation::KIND)
            .and_then(|all| chips_of(all, known.gpus.len()))
            .unwrap_or_default();
    }
    if next.cpu_id.is_none() {
        next.cpu_id = signed(VmAttestation::KIND)
            .and_then(Verified::body::<VmAttestation>)
            .and_then(|own| own.vm.cpu_id());
    }
    (next != *known).then_some(next)
}

/// The chips that report, if every GPU does.
fn chips_of(attestation: &Verified, gpus: usize) -> Option<BTreeSet<ChipId>> {
    let all = attestation.claims()?.devices().iter().flatten().map(|device| device.identity());
    let of_gpus = all.clone().filter(|identity| identity.kind == DeviceKind::Gpu);
    let is_complete = BTreeSet::from_iter(of_gpus.map(|identity| identity.chip_id)).len() == gpus;
    is_complete.then(|| all.map(|identity| identity.chip_id).collect())
}
