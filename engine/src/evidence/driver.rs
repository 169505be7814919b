//! The state of the driver and of the container toolkit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Kind, KindSpec, Origin, ParameterValue, Version};

/// The parameters that the NVIDIA kernel module was loaded with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    /// Names as in `/proc/driver/nvidia/params`, without `NVreg_`.
    pub parameters: BTreeMap<String, ParameterValue>,
}

impl Parameters {
    /// The registry settings that turn the scrub of freed memory off. `None` if they are not listed.
    pub fn against_scrubbing(&self) -> Option<Vec<&str>> {
        let global = self.parameters.get("RegistryDwords")?;
        let lists = [global].into_iter().chain(self.parameters.get("RegistryDwordsPerDevice"));
        let disables = |setting: &&str| {
            setting.split_once('=').is_some_and(|(key, value)| {
                let digits = value.trim().to_ascii_lowercase();
                let zero = digits.trim_start_matches("0x").parse() == Ok(0_u64);
                key.trim().eq_ignore_ascii_case("RMDisableScrubOnFree") && !zero
            })
        };
        Some(lists.flat_map(|list| list.as_str().split([';', ','])).filter(disables).collect())
    }
}

impl Body for Parameters {
    const KIND: Kind = Kind::named("driver.parameters");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Imported(&["poolproof import nvidia-params /proc/driver/nvidia/params"]),
        )
    }
}

/// The NVIDIA kernel module that is loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Module {
    pub version: Version,
    pub flavor: ModuleFlavor,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ModuleFlavor {
    Open,
    Proprietary,
}

impl Body for Module {
    const KIND: Kind = Kind::named("driver.module");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Imported(&["poolproof import nvidia-version /proc/driver/nvidia/version"]),
        )
    }
}

/// The driver's own word on confidential computing. It is not attestation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confidential {
    /// A node in Protected PCIe mode normally says `false` here.
    pub enabled: Option<bool>,
    pub protected_pcie: Option<bool>,
    /// Whether the environment is production, not simulation.
    pub production: Option<bool>,
    /// Whether the GPUs accept work.
    pub ready: Option<bool>,
}

impl Body for Confidential {
    const KIND: Kind = Kind::named("driver.confidential");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Imported(&["nvidia-smi conf-compute -q | poolproof import conf-compute -"]),
        )
    }
}

/// Whether DevTools mode has reopened counters and debugging. GPUs from Hopper on have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DevTools {
    pub enabled: bool,
}

impl Body for DevTools {
    const KIND: Kind = Kind::named("driver.devtools");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Imported(&["nvidia-smi conf-compute -d | poolproof import conf-compute -"]),
        )
    }
}

/// The container toolkit's settings, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Runtime {
    /// Whether any container can take GPUs by setting `NVIDIA_VISIBLE_DEVICES`.
    pub envvar_when_unprivileged: bool,
    /// Whether GPUs can be asked for by volume mounts.
    pub volume_mounts: bool,
    /// Whether the toolkit leaves device cgroups alone.
    pub no_cgroups: bool,
    /// Such as `auto`, `legacy` or `cdi`.
    pub mode: Option<String>,
}

impl Body for Runtime {
    const KIND: Kind = Kind::named("driver.runtime");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Imported(&[
                "poolproof import container-toolkit /etc/nvidia-container-runtime/config.toml",
                "poolproof import container-toolkit \
                 /usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml",
            ]),
        )
    }
}

/// Which version of the NVIDIA Container Toolkit the node has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Toolkit {
    pub installed: bool,
    pub version: Option<Version>,
}

impl Body for Toolkit {
    const KIND: Kind = Kind::named("driver.toolkit");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(
            15,
            Origin::Imported(&["nvidia-ctk --version 2>&1 | poolproof import container-toolkit -"]),
        )
    }

    fn validate(&self, _: Timestamp) -> Result<(), String> {
        if !self.installed && self.version.is_some() {
            return Err("a toolkit that is not installed has no `version`".to_owned());
        }
        Ok(())
    }
}
