//! The oldest firmware that is accepted.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::snp::Generation;
use crate::syntax::json;
use crate::syntax::wording::quoted;

/// The statuses, other than `UpToDate`, that a site can accept.
const STATUSES: [&str; 7] = [
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
    "TDRelaunchAdvised",
    "TDRelaunchAdvisedConfigurationNeeded",
];

/// How a relying party departs from the built-in floors.
#[derive(Clone, Copy)]
pub struct TcbFloors<'a> {
    /// Each level that is given replaces the built-in one.
    pub snp: &'a BTreeMap<Generation, SnpFloor>,
    /// The lowest `tcbEvaluationDataNumber`. It can only raise the built-in one.
    pub tdx_evaluation: Option<u32>,
    /// What is accepted besides `UpToDate`.
    pub tdx_accept: &'a [TdxException],
}

impl Default for TcbFloors<'_> {
    fn default() -> Self {
        static NONE: BTreeMap<Generation, SnpFloor> = BTreeMap::new();
        Self { snp: &NONE, tdx_evaluation: None, tdx_accept: &[] }
    }
}

/// The lowest security version of each part of SEV-SNP's firmware.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SnpFloor {
    /// The first mutable code, from Turin on.
    pub fmc: Option<u8>,
    /// The secure processor's boot loader.
    pub boot_loader: Option<u8>,
    /// The secure processor's operating system.
    pub tee: Option<u8>,
    /// The SNP firmware.
    pub snp: Option<u8>,
    /// The CPU's microcode.
    pub microcode: Option<u8>,
}

/// Reads `snp=24,microcode=219`.
impl FromStr for SnpFloor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let levels = text.split(',').map(|pair| {
            let (name, level) = pair.split_once('=')?;
            Some((name.trim().to_owned(), level.trim().parse::<u8>().ok()?.into()))
        });
        let levels: Option<serde_json::Map<_, _>> = levels.collect();
        json::typed(&levels.ok_or("write levels in decimal, as in snp=24,microcode=219")?.into())
    }
}

/// One of Intel's TCB statuses, or the id of an advisory.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct TdxException(pub(super) String);

impl FromStr for TdxException {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let status = STATUSES.into_iter().find(|status| status.eq_ignore_ascii_case(text));
        let advisory = Some(text.to_ascii_uppercase()).filter(|id| id.starts_with("INTEL-SA-"));
        status.map(str::to_owned).or(advisory).map(Self).ok_or_else(|| {
            let statuses = STATUSES.join(", ");
            format!(
                "{} is neither an advisory such as INTEL-SA-01192 nor one of {statuses}",
                quoted(text)
            )
        })
    }
}

impl TryFrom<String> for TdxException {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for TdxException {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
