//! The join of the scheduler's records with the driver's: who holds which device.

use std::fmt;

use super::hardware;
use super::inquiry::Inquiry;
use crate::config::Config;
use crate::evidence::{
    Body, Device, Devices, Gpu, GpuId, Grants, Kind, Listing, Occupancy, Occupant, Scheduler,
    Sharing, SharingMethod, Tenant,
};

/// The kinds that [`current`] may need.
pub(super) const READS: [Kind; 5] =
    [Devices::KIND, Occupancy::KIND, Grants::KIND, Listing::KIND, Sharing::KIND];

/// A whole GPU, or one MIG GPU instance of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot<'a> {
    pub(super) gpu: &'a GpuId,
    pub(super) instance: Option<u32>,
}

impl Slot<'_> {
    /// Whether the two have any memory in common.
    pub(super) fn overlaps(self, other: Slot<'_>) -> bool {
        self.gpu == other.gpu && self.instance.zip(other.instance).is_none_or(|(a, b)| a == b)
    }

    /// Whether all of `other` lies within this.
    pub(super) fn covers(self, other: Slot<'_>) -> bool {
        self.gpu == other.gpu && (self.instance.is_none() || self.instance == other.instance)
    }
}

impl fmt::Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.instance {
            Some(instance) => write!(f, "instance {instance} of {}", self.gpu),
            None => self.gpu.fmt(f),
        }
    }
}

/// The parts of a GPU that can be granted.
pub(super) fn slots<'a>(q: &Inquiry<'_>, gpu: &'a Gpu) -> Vec<Slot<'a>> {
    let parts = hardware::mig_devices(q, gpu).iter().map(|mig| Some(mig.gpu_instance));
    let mut instances: Vec<_> = parts.collect();
    instances.sort_unstable();
    instances.dedup();
    if instances.is_empty() {
        instances.push(None);
    }
    instances.into_iter().map(|instance| Slot { gpu: &gpu.uuid, instance }).collect()
}

pub(super) struct Holding<'a> {
    pub(super) slot: Slot<'a>,
    pub(super) occupant: &'a Occupant,
    pub(super) memory_mib: Option<u64>,
}

/// An occupant's tenant. A system workload has none.
pub(super) fn tenant_of(config: &Config, occupant: &Occupant) -> Option<Tenant> {
    (!config.system.includes(&occupant.workload)).then(|| config.tenants().of(&occupant.workload))
}

pub(super) fn label(occupant: &Occupant) -> String {
    let workload = &occupant.workload;
    match workload.scheduler {
        Scheduler::Kubernetes => format!("pod {}/{}", workload.owner, workload.name),
        Scheduler::Slurm => format!("job {} of {}", occupant.id, workload.owner),
    }
}

/// The node's workloads. The fact has a gap unless the list is whole.
pub(super) fn occupants<'a>(q: &Inquiry<'a>) -> &'a [Occupant] {
    occupancy(q).map(|occupancy| occupancy.occupants.as_slice()).unwrap_or_default()
}

pub(super) fn occupancy<'a>(q: &Inquiry<'a>) -> Option<&'a Occupancy> {
    let occupancy = q.need::<Occupancy>()?;
    if occupancy.partial {
        q.incomplete::<Occupancy>("it shows only some of the node's workloads".to_owned());
    }
    Some(occupancy)
}

/// Who holds what now. `None` unless every grant could be placed on a device.
pub(super) fn current<'a>(q: &Inquiry<'a>) -> Option<Vec<Holding<'a>>> {
    let (devices, occupancy, grants) = (hardware::devices(q), occupancy(q), q.need::<Grants>());
    let (devices, occupancy, grants) = (devices?, occupancy?, grants?);
    let mut holdings = Vec::new();
    let mut complete = true;
    for occupant in &occupancy.occupants {
        match granted_to(q, occupant, grants, devices) {
            Ok(held) => holdings.extend(held),
            Err(why) => {
                complete = false;
                why.into_iter().for_each(|why| q.incomplete::<Grants>(why));
            }
        }
    }
    complete.then_some(holdings)
}

/// Why a grant cannot be placed. `None` if the fact already has a gap that says so.
type Unplaced = Option<String>;

/// The devices that one occupant was granted.
pub(super) fn granted_to<'a>(
    q: &Inquiry<'a>,
    occupant: &'a Occupant,
    grants: &'a Grants,
    devices: &'a Devices,
) -> Result<Vec<Holding<'a>>, Unplaced> {
    let holding = |slot, memory_mib| Holding { slot, occupant, memory_mib };
    // A pod can write HAMi's annotation itself, so it counts only where HAMi runs.
    if !occupant.shares.is_empty() {
        let mechanisms = &q.need::<Sharing>().ok_or(None)?.mechanisms;
        if mechanisms.iter().any(|mechanism| mechanism.method == SharingMethod::Hami) {
            let shares = occupant.shares.iter();
            return shares
                .map(|share| Ok(holding(by_uuid(q, &share.gpu, devices)?, share.memory_mib)))
                .collect();
        }
    }
    let own: Vec<_> = grants.grants.iter().filter(|grant| grant.workload == occupant.id).collect();
    if own.is_empty() && occupant.gpus > 0 {
        return Err(Some(format!("it does not say which GPUs {} was given", label(occupant))));
    }
    let indices: Vec<u32> = own
        .iter()
        .filter_map(|grant| match grant.device {
            Device::Index(index) => Some(index),
            Device::Uuid(_) => None,
        })
        .collect();
    let placed = own.iter().map(|grant| match &grant.device {
        Device::Uuid(uuid) => by_uuid(q, uuid, devices),
        Device::Index(index) => by_index(*index, &indices, devices),
    });
    placed.zip(&own).map(|(slot, grant)| Ok(holding(slot?, grant.memory_mib))).collect()
}

fn by_uuid<'a>(q: &Inquiry<'a>, uuid: &GpuId, devices: &'a Devices) -> Result<Slot<'a>, Unplaced> {
    let find = |uuid: &str| devices.gpus.iter().find(|gpu| gpu.uuid.as_str() == uuid);
    let unknown = || Some(format!("it grants {uuid}, which the node does not show"));
    let Some(mig) = uuid.as_str().strip_prefix("MIG-") else {
        return Ok(Slot { gpu: &find(uuid.as_str()).ok_or_else(unknown)?.uuid, instance: None });
    };
    // Before R470 a MIG device was named by its GPU, GPU instance and compute instance.
    if let [gpu, instance, _] = mig.split('/').collect::<Vec<_>>().as_slice() {
        let (gpu, instance) = find(gpu).zip(instance.parse().ok()).ok_or_else(unknown)?;
        return Ok(Slot { gpu: &gpu.uuid, instance: Some(instance) });
    }
    let slot = q.need::<Listing>().ok_or(None)?.gpus.iter().find_map(|listed| {
        let index = listed.mig_devices.iter().find(|device| device.uuid == *uuid)?.index;
        let gpu = find(listed.uuid.as_str())?;
        let device = gpu.mig_devices.as_ref()?.iter().find(|device| device.index == index)?;
        Some(Slot { gpu: &gpu.uuid, instance: Some(device.gpu_instance) })
    });
    slot.ok_or_else(unknown)
}

/// Slurm numbers GPUs by device file, or by PCI address when it detects them itself. Nothing
/// says which, so a job's indices count only if both orders give it the same GPUs.
fn by_index<'a>(index: u32, of_job: &[u32], devices: &'a Devices) -> Result<Slot<'a>, Unplaced> {
    let mut by_minor: Vec<&Gpu> = devices.gpus.iter().collect();
    let mut by_address = by_minor.clone();
    by_minor.sort_by_key(|gpu| gpu.minor);
    by_address.sort_by_key(|gpu| &gpu.pci_address);
    let whole = |gpu: &Gpu| gpu.mig_devices.as_ref().is_some_and(Vec::is_empty);
    let ordered = devices.gpus.iter().all(|gpu| whole(gpu) && gpu.pci_address.is_some());
    let numbered = devices.gpus.iter().all(|gpu| gpu.minor.is_some());

    let at = |order: &[&'a Gpu], index: u32| order.get(index as usize).map(|gpu| &gpu.uuid);
    let gpu = at(&by_address, index)
        .ok_or_else(|| format!("it grants GPU index {index}, which the node does not have"))?;
    let in_other_order = of_job.iter().any(|other| at(&by_minor, *other) == Some(gpu));
    let takes_all = (0..).take(devices.gpus.len()).all(|index| of_job.contains(&index));
    if (takes_all && devices.gpus.iter().all(whole)) || (ordered && numbered && in_other_order) {
        return Ok(Slot { gpu, instance: None });
    }
    Err(Some("it grants GPUs by index, and on this node an index may mean more than one device: give UUIDs".to_owned()))
}
