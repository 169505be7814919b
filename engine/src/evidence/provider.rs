//! What a provider or a tester states about the things around the GPUs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::none_after;
use super::names::Time;
use super::{Body, Kind, KindSpec};

/// The provider's statements on storage, network and management. A part left out is unanswered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    pub storage: Option<StorageDesign>,
    pub network: Option<NetworkDesign>,
    pub management: Option<ManagementDesign>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StorageDesign {
    pub separation: Option<StorageSeparation>,
    pub encrypted_at_rest: Option<bool>,
    /// Whether the storage system refuses other tenants' access to the tenant's volumes.
    pub other_tenants_denied: Option<bool>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum StorageSeparation {
    /// Tenants share volumes.
    None,
    /// Volumes of their own on shared devices.
    Logical,
    /// Devices of their own.
    Physical,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NetworkDesign {
    /// How east-west traffic is kept apart.
    pub separation: Option<NetworkSeparation>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkSeparation {
    None,
    /// A VLAN for each tenant.
    Vlan,
    /// An InfiniBand partition key for each tenant.
    PartitionKey,
    OwnFabric,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ManagementDesign {
    pub tenants_reach_bmcs: Option<bool>,
    pub tenants_reach_management_plane: Option<bool>,
    /// Whether every administrator logs in with a second factor.
    pub multi_factor_login: Option<bool>,
}

impl Body for Architecture {
    const KIND: Kind = Kind::named("architecture");

    fn spec() -> KindSpec {
        KindSpec::declared::<Self>(365, include_str!("templates/architecture.yaml"))
    }
}

/// A penetration test's scope and findings. It is a third party's if its signer's basis is `audited`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pentest {
    pub tester: String,
    /// When the test ended.
    #[schemars(with = "Time")]
    pub tested_at: Timestamp,
    pub scope: BTreeSet<TestedSurface>,
    pub findings: Vec<PentestFinding>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum TestedSurface {
    /// Traffic between tenants' nodes.
    EastWest,
    /// The InfiniBand or RoCE fabric.
    Fabric,
    Storage,
    Management,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PentestFinding {
    pub title: String,
    /// Whether it lets one tenant reach another.
    pub cross_tenant: bool,
    pub open: bool,
}

impl Body for Pentest {
    const KIND: Kind = Kind::named("pentest");

    fn spec() -> KindSpec {
        KindSpec::declared::<Self>(365, include_str!("templates/pentest.yaml"))
    }

    fn validate(&self, observed_at: Timestamp) -> Result<(), String> {
        none_after(observed_at, "the test", [self.tested_at])
    }
}
