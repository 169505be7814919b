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
    /// The key under which `parameters` holds the octal permissions of the profiler's device file.
    /// From branch 610 on, anyone who can read that file can profile.
    pub const PROFILER_FILE_MODE: &str = "ProfilerDeviceFileMode";

    /// The registry settings that turn the scrub of freed memory off. `None` if they are not listed.
    pub fn against_scrubbing(&self) -> Option<Vec<&str>> {
        self.parameters.get("RegistryDwords")?;
        let settings = self.registry("RMDisableScrubOnFree");
        Some(settings.filter(|(_, is_zero)| !is_zero).map(|(setting, _)| setting).collect())
    }

    /// The settings that open the performance counters whatever `RmProfilingAdminOnly` says.
    pub fn settings_that_expose_counters(&self) -> Vec<String> {
        let registry = self.registry("RmProfilingAdminOnly").filter(|(_, is_zero)| *is_zero);
        let mode = self.parameters.get(Self::PROFILER_FILE_MODE).map(ParameterValue::as_str);
        let is_private =
            |mode: &&str| u32::from_str_radix(mode, 8).is_ok_and(|bits| bits & 0o044 == 0);
        let file = mode.filter(|mode| !is_private(mode));
        registry
            .map(|(setting, _)| format!("the registry setting {}", setting.trim()))
            .chain(file.map(|mode| format!("the mode {mode} of the profiler's device file")))
            .collect()
    }

    /// Each setting of a registry key, for all GPUs or for one, and whether its value is zero.
    fn registry(&self, key: &str) -> impl Iterator<Item = (&str, bool)> {
        let lists =
            ["RegistryDwords", "RegistryDwordsPerDevice"].map(|name| self.parameters.get(name));
        let settings = lists.into_iter().flatten().flat_map(|list| list.as_str().split([';', ',']));
        settings.filter_map(move |setting| {
            let (name, value) = setting.split_once('=')?;
            let digits = value.trim().to_ascii_lowercase();
            let is_zero = digits.trim_start_matches("0x").parse() == Ok(0_u64);
            name.trim().eq_ignore_ascii_case(key).then_some((setting, is_zero))
        })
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
    /// The module's version.
    pub version: Version,
    /// Whether it is the open or the proprietary module.
    pub flavor: ModuleFlavor,
}

/// A variant of the NVIDIA kernel module.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ModuleFlavor {
    /// The open-source module.
    Open,
    /// The proprietary module.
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

/// The confidential computing state that the driver reports. This is not attestation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confidential {
    /// Whether confidential mode is on. A node in Protected PCIe mode normally reports `false`.
    pub enabled: Option<bool>,
    /// Whether Protected PCIe mode is on.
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
    /// Whether the mode is on.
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
    /// Whether the toolkit was found.
    pub installed: bool,
    /// Its version.
    pub version: Option<Version>,
    /// If it was not found, whether the container runtime's configuration names it.
    pub configured: Option<bool>,
}

impl Toolkit {
    /// Whether containers get their GPUs with no toolkit at all, as with GKE's device plugin.
    pub fn is_unused(&self) -> bool {
        !self.installed && self.configured == Some(false)
    }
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
