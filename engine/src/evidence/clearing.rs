//! The log of who used each GPU and how its memory was cleared in between.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::none_after;
use super::names::Time;
use super::{Body, GpuId, Kind, KindSpec, Origin, Tenant};

/// Who last used each GPU, and how its memory was cleared afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clearing {
    /// Uses that have ended: at least the last one of each tenant on each GPU.
    pub uses: Vec<EndedUse>,
    pub records: Vec<ClearingRecord>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EndedUse {
    pub gpu: GpuId,
    /// The MIG GPU instance. Left out for the whole GPU.
    pub gpu_instance: Option<u32>,
    pub tenant: Tenant,
    /// The class of the work. Left out, it counts as sensitive.
    pub class: Option<String>,
    #[schemars(with = "Time")]
    pub ended_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearingRecord {
    pub gpu: GpuId,
    /// The MIG GPU instance. Left out for the whole GPU.
    pub gpu_instance: Option<u32>,
    #[schemars(with = "Time")]
    pub at: Timestamp,
    pub method: ClearingMethod,
    /// What was seen afterwards. Left out when nobody looked.
    pub check: Option<ClearingCheck>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ClearingMethod {
    Reset,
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
    pub used_mib: Option<u64>,
    pub canary: Option<Canary>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Canary {
    pub searched_mib: u64,
    /// How often the pattern that was written before clearing was found after it.
    pub matches: u64,
}

impl Body for Clearing {
    const KIND: Kind = Kind::named("clearing");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Written(include_str!("templates/clearing.yaml").into()),
        )
    }

    fn validate(&self, observed_at: Timestamp) -> Result<(), String> {
        none_after(observed_at, "a record", self.records.iter().map(|record| record.at))?;
        none_after(observed_at, "a use that ended", self.uses.iter().map(|used| used.ended_at))
    }
}
