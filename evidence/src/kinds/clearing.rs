//! The log of who used each GPU and how its memory was cleared in between.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::reject_later_than;
use super::names::Time;
use super::{Body, GpuId, Kind, KindSpec, Origin, Tenant, Workload};
use crate::syntax::Digest;

/// Who last used each GPU, and how its memory was cleared afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clearing {
    /// Uses that have ended: at least the last one of each tenant on each GPU.
    pub uses: Vec<EndedUse>,
    /// The clearings.
    pub records: Vec<ClearingRecord>,
    /// The head of the node's own hash-chained log.
    pub log: Option<LogHead>,
    /// Set while the agent overwrites a GPU. The gate places no GPU pod on the node until then.
    #[schemars(with = "Option<Time>")]
    pub scrubbing_until: Option<Timestamp>,
}

/// The position of a hash-chained log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogHead {
    /// The number of entries.
    pub entries: u64,
    /// The digest of the last entry's line.
    pub digest: Digest,
}

/// A whole GPU, or one MIG GPU instance of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GpuSlot {
    /// The GPU.
    pub gpu: GpuId,
    /// The MIG GPU instance. `None` for the whole GPU.
    pub gpu_instance: Option<u32>,
}

/// A finished use of a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EndedUse {
    /// The GPU.
    pub gpu: GpuId,
    /// The MIG GPU instance. Left out for the whole GPU.
    pub gpu_instance: Option<u32>,
    /// The tenant that used it. With neither this nor `workload`, it counts as another tenant's
    /// use.
    pub tenant: Option<Tenant>,
    /// The pod or job, from which the tenant and the class are derived.
    pub workload: Option<Workload>,
    /// The class of the work. Left out, it counts as sensitive.
    pub class: Option<String>,
    /// When the use ended.
    #[schemars(with = "Time")]
    pub ended_at: Timestamp,
}

/// One clearing of a GPU's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearingRecord {
    /// The GPU.
    pub gpu: GpuId,
    /// The MIG GPU instance. Left out for the whole GPU.
    pub gpu_instance: Option<u32>,
    /// When it was cleared.
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// How it was cleared.
    pub method: ClearingMethod,
    /// The command that was run.
    pub done: Option<String>,
    /// The check made afterwards. Left out if there was none.
    pub check: Option<ClearingCheck>,
}

/// A way of clearing GPU memory.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ClearingMethod {
    /// A GPU reset.
    Reset,
    /// A program wrote over all of the memory.
    Overwrite,
    /// The driver's scrub of freed memory.
    DriverScrub,
    /// Nothing was done.
    Assumed,
}

/// Memory in use after clearing, a search for a planted pattern, or both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearingCheck {
    /// The memory in use after clearing.
    pub used_mib: Option<u64>,
    /// The result of searching for a pattern that was written before clearing.
    pub canary: Option<Canary>,
}

/// A search for a pattern that was written to GPU memory before clearing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Canary {
    /// How much memory was searched.
    pub searched_mib: u64,
    /// How often the pattern was found.
    pub matches: u64,
}

impl ClearingMethod {
    /// Whether it goes beyond the scrub that the driver does after every process.
    pub fn is_thorough(self) -> bool {
        matches!(self, Self::Reset | Self::Overwrite)
    }
}

impl ClearingRecord {
    /// Why the clearing does not count, given that an idle GPU may have `allowed_mib` in use.
    pub fn fault(&self, allowed_mib: u64) -> Option<String> {
        let used = self.check.as_ref().and_then(|check| check.used_mib);
        let canary = self.check.as_ref().and_then(|check| check.canary.as_ref());
        if self.method == ClearingMethod::Assumed {
            Some("was only assumed".to_owned())
        } else if canary.is_some_and(|canary| canary.matches > 0) {
            Some("left the planted pattern in memory".to_owned())
        } else if let Some(used) = used.filter(|used| *used > allowed_mib) {
            Some(format!("left {used} MiB in use"))
        } else if used.is_none() && canary.is_none_or(|canary| canary.searched_mib == 0) {
            Some("was not checked".to_owned())
        } else {
            None
        }
    }
}

impl Body for Clearing {
    const KIND: Kind = Kind::named("clearing");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Template(include_str!("templates/clearing.yaml").into()),
        )
    }

    fn validate(&self, observed_at: Timestamp) -> Result<(), String> {
        let has_tenant_or_class =
            |ended: &EndedUse| ended.tenant.is_some() || ended.class.is_some();
        if self.uses.iter().any(|used| used.workload.is_some() && has_tenant_or_class(used)) {
            return Err("a use with a `workload` takes no `tenant` or `class`".to_owned());
        }
        reject_later_than(observed_at, "a record", self.records.iter().map(|record| record.at))?;
        reject_later_than(
            observed_at,
            "a use that ended",
            self.uses.iter().map(|used| used.ended_at),
        )
    }
}
