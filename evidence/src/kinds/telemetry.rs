//! A node's recent utilisation, errors and traffic.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::{each_once, reject_later_than};
use super::names::Time;
use super::{Body, GpuId, Kind, KindSpec, Origin, PciAddress};

/// Samples of each GPU's activity. One document holds the whole window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Samples {
    /// One entry for each GPU.
    pub gpus: Vec<GpuSamples>,
    /// When the agent first saw the driver again, after it was unloaded or replaced. No work runs
    /// without a driver, so the time before needs no samples.
    #[schemars(with = "Option<Time>")]
    pub driver_loaded_at: Option<Timestamp>,
}

/// The samples of one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuSamples {
    /// The GPU.
    pub uuid: GpuId,
    /// Its samples.
    pub samples: Vec<Sample>,
}

/// One reading of a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    /// When it was taken.
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// The GPU's utilisation. Under MIG, that of the busiest instance.
    pub utilization_percent: Option<u8>,
    /// The memory in use.
    pub used_mib: Option<u64>,
}

impl Body for Samples {
    const KIND: Kind = Kind::named("telemetry.samples");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            5,
            Origin::Imported(&[
                "timeout 930 nvidia-smi --query-gpu=timestamp,uuid,utilization.gpu,memory.used \
                 --format=csv -l 30 | poolproof import nvidia-smi -",
                "for i in $(seq 31); do date -Is; curl -s localhost:9400/metrics; sleep 30; done \
                 | poolproof import dcgm -",
            ]),
        )
    }

    fn validate(&self, observed_at: Timestamp) -> Result<(), String> {
        each_once("GPU", self.gpus.iter().map(|gpu| &gpu.uuid))?;
        let samples = self.gpus.iter().flat_map(|gpu| &gpu.samples);
        reject_later_than(observed_at, "a sample", samples.map(|sample| sample.at))
    }
}

/// The Xid errors in the kernel's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Faults {
    /// Empty when the log was read and holds none.
    pub xids: Vec<Xid>,
    /// The fatal errors of NVSwitches, which the log calls SXid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fatal_sxids: Vec<Xid>,
}

/// An error that the driver logged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Xid {
    /// The Xid or SXid code.
    pub code: u32,
    /// The device that it occurred on.
    pub pci_address: Option<PciAddress>,
    /// Left out when the log gives no date. Such an error counts as recent.
    #[schemars(with = "Option<Time>")]
    pub at: Option<Timestamp>,
    /// How many errors the entry stands for, if more than one.
    pub count: Option<u32>,
    /// Whether the driver calls the error non-fatal, as it does some of NVLink's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nonfatal: bool,
}

impl Body for Faults {
    const KIND: Kind = Kind::named("telemetry.faults");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            5,
            Origin::Imported(&[
                "journalctl -k --since -24h -o short-iso 2>&1 | poolproof import xid -",
            ]),
        )
    }
}

/// Signs that GPU memory ran short in the telemetry window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryPressure {
    /// Out-of-memory errors that workloads, or the driver, reported.
    pub oom_errors: u32,
    /// GPU memory that spilled to the host. Left out where nothing reports it.
    pub spilled_mib: Option<u64>,
}

impl Body for MemoryPressure {
    const KIND: Kind = Kind::named("telemetry.memory");

    fn spec() -> KindSpec {
        let template = include_str!("templates/telemetry.memory.yaml");
        KindSpec::measured::<Self>(5, Origin::Template(template.into()))
    }
}

/// The traffic that left the node in the telemetry window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Traffic {
    /// The mean rate, without traffic on the training fabric.
    pub bytes_per_second: u64,
}

impl Body for Traffic {
    const KIND: Kind = Kind::named("telemetry.traffic");

    fn spec() -> KindSpec {
        let template = include_str!("templates/telemetry.traffic.yaml");
        KindSpec::measured::<Self>(5, Origin::Template(template.into()))
    }
}
