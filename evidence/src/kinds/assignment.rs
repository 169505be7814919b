//! Who was granted each GPU, and which processes hold it.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::each_once;
use super::{Body, GpuId, Kind, KindSpec, Origin, Scheduler, WorkloadId};
use crate::Slot;
use crate::syntax::wording::quoted;

/// Which workload was given which device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    /// The scheduler that made the grants.
    pub scheduler: Scheduler,
    /// One entry for each workload and device.
    pub grants: Vec<Grant>,
    /// The most replicas of one device that the scheduler can grant, if that is more than one.
    pub replicas: Option<u32>,
}

/// One device that the scheduler gave to one workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The workload's id in `occupancy`. Grants of ended workloads are ignored.
    pub workload: WorkloadId,
    /// The device.
    pub device: Device,
    /// The memory allocated, if the grant is for a share of a device.
    pub memory_mib: Option<u64>,
}

/// A GPU's or MIG device's UUID, Slurm's index, or a device file's number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a GPU's or MIG device's UUID, Slurm's index, or a `minor`")]
pub enum Device {
    /// Slurm's GRES index.
    Index(u32),
    /// The UUID of a GPU or MIG device.
    Uuid(GpuId),
    /// A device file.
    File(DeviceFile),
}

/// A GPU or MIG instance, identified by its device file.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(deny_unknown_fields)]
pub struct DeviceFile {
    /// N in `/dev/nvidiaN`.
    pub minor: u32,
    /// The MIG GPU instance. Left out for the whole GPU.
    pub gpu_instance: Option<u32>,
}

impl fmt::Display for DeviceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(instance) = self.gpu_instance {
            write!(f, "instance {instance} of ")?;
        }
        write!(f, "/dev/nvidia{}", self.minor)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "GPU index {index}"),
            Self::Uuid(uuid) => uuid.fmt(f),
            Self::File(file) => file.fmt(f),
        }
    }
}

impl Body for Grants {
    const KIND: Kind = Kind::named("assignment.grants");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            5,
            Origin::Imported(&[
                "poolproof import kubelet \
                 /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
                "squeue --all --json | poolproof import slurm -",
            ]),
        )
    }
}

/// The processes that hold each GPU, and the memory in use at that moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Processes {
    /// Set if the source lists only compute processes, and omits idle GPUs.
    #[serde(default)]
    pub partial: bool,
    /// One entry for each GPU.
    pub gpus: Vec<GpuUse>,
}

/// The processes and memory use of one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuUse {
    /// The GPU.
    pub uuid: GpuId,
    /// The memory in use.
    pub used_mib: Option<u64>,
    /// One entry for each MIG GPU instance.
    #[serde(default)]
    pub instances: Vec<InstanceUse>,
    /// Its processes. Left out if they could not be listed.
    pub processes: Option<Vec<Process>>,
}

/// The memory use of one MIG GPU instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstanceUse {
    /// The instance's id.
    pub gpu_instance: u32,
    /// The memory in use.
    pub used_mib: Option<u64>,
}

/// A process that has a GPU open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// The process id on the host.
    pub pid: u32,
    /// The name that the process reports. It is displayed, but never trusted.
    pub name: Option<String>,
    /// The MIG GPU instance that it uses.
    pub gpu_instance: Option<u32>,
    /// The GPU memory that it uses.
    pub used_mib: Option<u64>,
}

impl Process {
    /// How messages name the process and the slot that it uses.
    pub fn describe(&self, slot: Slot<'_>) -> String {
        let name = self.name.as_deref().map(|name| format!(" ({})", quoted(name)));
        format!("process {}{} on {slot}", self.pid, name.unwrap_or_default())
    }
}

impl Body for Processes {
    const KIND: Kind = Kind::named("assignment.processes");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            5,
            Origin::Imported(&["nvidia-smi -q -x | poolproof import nvidia-smi -"]),
        )
    }

    fn validate(&self, _: Timestamp) -> Result<(), String> {
        each_once("GPU", self.gpus.iter().map(|gpu| &gpu.uuid))
    }
}

/// The owner of each process, from its cgroup. Required while any process holds a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Owners {
    /// One entry for each process.
    pub processes: Vec<ProcessOwner>,
}

/// The pod, job or host program that a process belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProcessOwner {
    /// The process id on the host.
    pub pid: u32,
    /// The pod or job whose cgroup holds it. Left out for a process of the host.
    pub workload: Option<WorkloadId>,
    /// The target of `/proc/PID/exe`, for a process of the host that is in no container.
    pub executable: Option<String>,
    /// How long it has been running.
    pub age_seconds: Option<u64>,
}

impl Body for Owners {
    const KIND: Kind = Kind::named("assignment.owners");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            5,
            Origin::Imported(&["ps -e -ww -o pid,etimes,exe:256,cgroup | poolproof import ps -"]),
        )
    }

    fn validate(&self, _: Timestamp) -> Result<(), String> {
        each_once("process", self.processes.iter().map(|process| process.pid))
    }
}
