//! The parts of an inventory and a baseline that come from confidential VMs and their GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use jiff::Timestamp;
use poolproof_evidence::hardware::nvidia::DeviceKind;
use poolproof_evidence::hardware::vm::{AppraisalPolicy, Measurements};
use poolproof_evidence::hardware::{ChipId, HexBytes, Status};
use poolproof_evidence::{
    Baseline, Body, EnrolledNode, GpuAttestation, Inventory, NodeName, VmAttestation,
};

use crate::config::{Config, Pool};
use crate::verify::{EvidenceSet, Verified};

/// What the nodes' sound reports show.
#[derive(Default)]
pub(super) struct Attested<'a> {
    images: BTreeSet<Measurements>,

    cpus: BTreeMap<&'a NodeName, Option<HexBytes>>,
    chips: BTreeMap<&'a NodeName, Vec<(DeviceKind, ChipId)>>,
    pub(super) doubts: Vec<String>,
}

impl<'a> Attested<'a> {
    pub(super) fn of(
        config: &Config,
        evidence: &'a EvidenceSet,
        pool: &'a Pool,
        at: Timestamp,
    ) -> Self {
        let (mut attested, references) = (Self::default(), evidence.references());
        let policy = AppraisalPolicy {
            at,
            roots: &pool.vm_roots,
            collateral: &references.vms,
            floors: config.floors.of_vms(),
            nonce: None,
            requires_crl: false,
        };
        let signed = evidence
            .last_seen::<Baseline>(&pool.name, None)
            .map_or(&[][..], |baseline| &baseline.vms);
        let enrolled = evidence
            .last_seen::<Inventory>(&pool.name, None)
            .map_or(&[][..], |inventory| &inventory.nodes);
        for node in evidence.nodes_of(config, pool, at) {
            let documents = evidence.about(&pool.name, Some(node), at);
            let reports = documents.newest(&GpuAttestation::KIND).ok().and_then(Verified::claims);
            let devices = reports.into_iter().flat_map(|claims| claims.devices()).flatten();
            let genuine =
                devices.filter(|device| references.gpus.check_genuine(device, &pool.roots).is_ok());
            attested.chips.insert(
                node,
                genuine.map(|device| (device.identity().kind, device.identity().chip_id)).collect(),
            );

            let current = documents.newest(&VmAttestation::KIND).ok();
            let Some((report, key)) =
                current.and_then(|one| one.body::<VmAttestation>().zip(one.signing_key()))
            else {
                if evidence.last_seen::<VmAttestation>(&pool.name, Some(node)).is_some() {
                    attested
                        .doubts
                        .push(format!("the VM of `{node}` is left out: it has no current report"));
                }
                continue;
            };
            let data = report.expected_data(key);
            let appraisal = report.vm.appraise(&AppraisalPolicy { nonce: Some(&data), ..policy });
            if let Some(claims) = appraisal.verified() {
                // A signed entry that still matches keeps the operator's changes to it.
                let matches = |entry: &&Measurements| {
                    claims.differences(slice::from_ref(entry)).is_some_and(|all| all.is_empty())
                };
                attested.images.insert(
                    signed.iter().find(matches).cloned().unwrap_or_else(|| claims.reference()),
                );
                if enrolled.iter().any(|entry| {
                    entry.name == *node && entry.cpu_id.is_some() && entry.cpu_id != claims.cpu_id
                }) {
                    attested.doubts.push(format!("the VM of `{node}` is on another CPU than its enrolled one, and the inventory approves that"));
                }
                attested.cpus.insert(node, claims.cpu_id.clone());
            } else if let Some(worst) = appraisal.checks.iter().max_by_key(|check| check.status) {
                let is_lacking = matches!(worst.status, Status::NotFound | Status::Stale);
                let advice =
                    if is_lacking { "; run `poolproof references fetch` first" } else { "" };
                attested
                    .doubts
                    .push(format!("the VM of `{node}` is left out: {}{advice}", worst.detail));
            }
        }
        if attested.images.len() > 1 {
            attested.doubts.push(
                "the VMs have different images, and the baseline approves every one".to_owned(),
            );
        }
        if attested.images.is_empty() {
            attested.images.extend(signed.iter().cloned());
        }
        let dropped = (1..).zip(signed).filter(|(_, entry)| !attested.images.contains(entry));
        attested.doubts.extend(dropped.map(|(number, _)| format!("no VM matches entry {number} of the signed `vms`, so the baseline no longer approves it")));
        attested
    }

    /// Gives a node's entry the ids of its CPU, and of its chips unless it has them.
    pub(super) fn enrol(&self, entry: &mut EnrolledNode) {
        if let Some(cpu) = self.cpus.get(&entry.name) {
            entry.cpu_id.clone_from(cpu);
        }
        let chips = self.chips.get(&entry.name).into_iter().flatten();
        let of = |wanted| {
            BTreeSet::from_iter(
                chips.clone().filter(|(kind, _)| *kind == wanted).map(|(_, id)| *id),
            )
        };
        let gpus = of(DeviceKind::Gpu);
        if gpus.len() == entry.gpus.len() && entry.gpus.iter().any(|gpu| gpu.chip_id.is_none()) {
            // A report has no UUID, and only the set of ids is compared.
            entry.gpus.iter_mut().zip(gpus).for_each(|(gpu, id)| gpu.chip_id = Some(id));
            entry.switches = of(DeviceKind::Switch).into_iter().collect();
        }
    }

    /// The baseline's `vms`, as YAML.
    pub(super) fn settings(&self) -> String {
        let entries = String::from_iter(self.images.iter().map(Measurements::to_yaml));
        if entries.is_empty() {
            entries
        } else {
            format!("# The approved images of confidential VMs:\nvms:\n{entries}")
        }
    }
}
