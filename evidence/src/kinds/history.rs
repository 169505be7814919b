//! What a node's older documents showed, in a bounded form.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::reject_later_than;
use super::names::Time;
use super::{
    Body, GpuId, Kind, KindSpec, Origin, PciAddress, Process, Scheduler, Workload, WorkloadId,
};
use crate::syntax::Digest;

/// A node's past, which a gate signs for each checkpoint. It stands for the documents that the
/// gate no longer reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// The date of the last process list or record that it includes.
    #[schemars(with = "Option<Time>")]
    pub samples_until: Option<Timestamp>,
    /// The dates of the first and the last `occupancy` that it includes.
    pub occupancy: Option<Span>,
    /// When the node first enrolled, and the last few times.
    #[schemars(with = "Vec<Time>")]
    pub enrolments: Vec<Timestamp>,
    /// The usable process lists.
    pub sampled: Option<Reports>,
    /// The end of the node's chain.
    pub chain: Option<ChainHead>,
    /// The times for which documents are missing.
    pub lapses: Vec<Lapse>,
    /// For each GPU, when the node first and last listed its processes.
    pub gpus: BTreeMap<GpuId, Span>,
    /// The processes in the last sample of each GPU that were not shown to be authorised.
    pub suspects: Vec<Sighting>,
    /// The processes that were seen twice in a row.
    pub breaches: Vec<Breach>,
    /// The date of the latest breach that was left out, because there were too many.
    #[schemars(with = "Option<Time>")]
    pub unlisted_breach: Option<Timestamp>,
    /// The last uses of each GPU.
    pub uses: Vec<PastUse>,
    /// The running containers whose pod has since named another image.
    pub replaced_images: Vec<ReplacedImage>,
    /// The errors that need a reset or a reboot.
    pub errors: Vec<HeldError>,
    /// The last reset of each GPU.
    #[schemars(with = "BTreeMap<GpuId, Time>")]
    pub resets: BTreeMap<GpuId, Timestamp>,
}

impl History {
    /// The date of the latest document in it that can count in the node's favour.
    pub fn latest(&self) -> Timestamp {
        let reports = self.sampled.iter().chain(self.chain.as_ref().map(|head| &head.records));
        let ends = reports.map(|reports| reports.span).chain(self.occupancy).map(|span| span.to);
        let others = self.enrolments.iter().chain(self.resets.values()).chain(&self.samples_until);
        ends.chain(others.copied()).max().unwrap_or_default()
    }
}

/// A stretch of time.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Span {
    /// Its start.
    #[schemars(with = "Time")]
    pub from: Timestamp,
    /// Its end.
    #[schemars(with = "Time")]
    pub to: Timestamp,
}

impl Span {
    /// A single moment.
    pub fn at(time: Timestamp) -> Self {
        Self { from: time, to: time }
    }

    /// The shortest span that contains both.
    #[must_use]
    pub fn joined(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    /// The time that both contain, if any.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let (from, to) = (self.from.max(other.from), self.to.min(other.to));
        (from <= to).then_some(Self { from, to })
    }

    /// Whether `time` is in it, or at one of its ends.
    pub fn contains(self, time: Timestamp) -> bool {
        (self.from..=self.to).contains(&time)
    }

    /// Its length.
    pub fn length(self) -> SignedDuration {
        self.to.duration_since(self.from)
    }

    /// The same times as `spans`, in order and with no overlap.
    pub fn union(spans: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let (mut spans, mut union) = (Vec::from_iter(spans), Vec::<Self>::new());
        spans.sort();
        for span in spans {
            match union.last_mut().filter(|last| span.from <= last.to) {
                Some(last) => *last = last.joined(span),
                None => union.push(span),
            }
        }
        union
    }
}

/// The documents of one kind so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reports {
    /// The dates of the first and the last.
    pub span: Span,
    /// The boot id of the last.
    pub boot_id: Option<String>,
}

/// The last record of a chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChainHead {
    /// The node's records, in any chain.
    pub records: Reports,
    /// The chain's name.
    pub stream: String,
    /// The record's number.
    pub sequence: u64,
    /// The record's id.
    pub id: Digest,
}

/// A time for which documents are missing.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(deny_unknown_fields)]
pub struct Lapse {
    /// When.
    pub span: Span,
    /// Why.
    pub cause: LapseCause,
}

/// Why documents are missing.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum LapseCause {
    /// The node was down.
    Reboot,
    /// The node did not list its processes.
    Unsampled,
    /// The node signed no records.
    Unchained,
    /// The node started a new chain, with no reboot or enrolment.
    NewChain,
    /// A record, or a document that a record lists, is missing.
    Lost,
    /// A stored document is damaged.
    Damaged,
}

/// A process that was on a GPU, and was not shown to be authorised.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sighting {
    /// The date of the sample.
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// The GPU.
    pub gpu: GpuId,
    /// The process.
    pub process: Process,
    /// The pod or job that it belongs to.
    pub workload_id: Option<WorkloadId>,
    /// That pod or job, if the scheduler showed it.
    pub workload: Option<Workload>,
    /// Its program, if it belongs to the host.
    pub executable: Option<String>,
    /// Whether the documents of that time prove it unauthorised. False if some are missing.
    pub proved: bool,
    /// The ids of those documents, with the sample's first.
    pub proofs: Vec<Digest>,
}

/// A process that was seen on a GPU twice in a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Breach {
    /// The first sighting.
    pub first: Sighting,
    /// The last sighting.
    pub last: Sighting,
    /// The ids of the documents behind the first two sightings.
    pub proofs: Vec<Digest>,
}

impl Breach {
    /// Whether the process is proved unauthorised, and not just unexplained.
    pub fn is_proved(&self) -> bool {
        self.first.proved && self.last.proved
    }
}

/// A finished use of a GPU, as the scheduler showed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PastUse {
    /// The GPU. Left out if the node had listed none, so that it could be any.
    pub gpu: Option<GpuId>,
    /// Left out for the whole GPU.
    pub instance: Option<PastInstance>,
    /// The workload's scheduler.
    pub scheduler: Scheduler,
    /// Its namespace or account.
    pub owner: String,
    /// The class that it asked for.
    pub class: Option<String>,
    /// The use lasted at least until this time.
    #[schemars(with = "Time")]
    pub until: Timestamp,
}

/// A MIG GPU instance, as it was when it was used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PastInstance {
    /// The instance's id.
    pub id: u32,
    /// A digest of the GPU's MIG devices.
    pub layout: Digest,
}

/// A container that still runs after its pod's image was changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplacedImage {
    /// The pod.
    pub workload: WorkloadId,
    /// The digest that the runtime reports.
    pub running: Digest,
    /// The digest that the pod pinned when the container started.
    pub pinned: Option<Digest>,
}

/// An error after which a device cannot be relied on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeldError {
    /// The Xid or SXid code.
    pub code: u32,
    /// Whether it is an SXid.
    pub of_switch: bool,
    /// The device.
    pub pci_address: Option<PciAddress>,
    /// When it last occurred, or else the date of the last document that had it.
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// The boot that it occurred in.
    pub boot_id: Option<String>,
    /// The id of a document that has it.
    pub proof: Digest,
}

impl Body for History {
    const KIND: Kind = Kind::named("gate.history");

    fn spec() -> KindSpec {
        KindSpec {
            accumulates: true,
            max_age: SignedDuration::MAX,
            ..KindSpec::measured::<Self>(0, Origin::Checkpoint)
        }
    }

    fn validate(&self, observed_at: Timestamp) -> Result<(), String> {
        reject_later_than(observed_at, "a document that it includes", [self.latest()])
    }
}
