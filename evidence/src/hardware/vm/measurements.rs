//! What a VM booted, and comparing that with the approved images.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::hardware::HexBytes;
use crate::syntax::wording::{quoted, suggest};

/// How a VM attests.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Platform {
    /// AMD SEV-SNP.
    Snp,
    /// Intel TDX.
    Tdx,
    /// SEV-SNP behind Azure's vTPM.
    AzureSnp,
    /// TDX behind Azure's vTPM.
    AzureTdx,
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Snp => "snp",
            Self::Tdx => "tdx",
            Self::AzureSnp => "azure-snp",
            Self::AzureTdx => "azure-tdx",
        })
    }
}

/// A measured value of a VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Register {
    /// SNP's launch measurement.
    Measurement,
    /// What the host gave an SNP guest at its launch.
    HostData,
    /// TDX's measurement of the firmware.
    Mrtd,
    /// What the host gave a TDX guest at its launch.
    Mrconfigid,
    /// One of TDX's four registers that the guest extends.
    Rtmr(u8),
    /// A SHA-256 PCR of Azure's vTPM. Those from 16 on can be reset, and are left out.
    Pcr(u8),
}

impl Register {
    fn all() -> impl Iterator<Item = Self> {
        let fixed = [Self::Measurement, Self::HostData, Self::Mrtd, Self::Mrconfigid];
        fixed.into_iter().chain((0..4).map(Self::Rtmr)).chain((0..16).map(Self::Pcr))
    }

    fn size(self) -> usize {
        if matches!(self, Self::HostData | Self::Pcr(_)) { 32 } else { 48 }
    }

    fn is_on(self, platform: Platform) -> bool {
        use Platform::{AzureSnp, AzureTdx, Snp, Tdx};
        match self {
            Self::Measurement | Self::HostData => matches!(platform, Snp | AzureSnp),
            Self::Mrtd | Self::Mrconfigid | Self::Rtmr(_) => matches!(platform, Tdx | AzureTdx),
            Self::Pcr(_) => matches!(platform, AzureSnp | AzureTdx),
        }
    }

    /// Whether a set without it would approve the firmware alone, and any system on top.
    fn is_required_on(self, platform: Platform) -> bool {
        match self {
            Self::Measurement | Self::Mrtd | Self::Pcr(4 | 7) => self.is_on(platform),
            Self::Rtmr(0..=2) => platform == Platform::Tdx,
            _ => false,
        }
    }

    /// Whether it is usually the same on each VM of one image, for as long as the VM runs.
    pub(super) fn is_stable(self) -> bool {
        !matches!(self, Self::Rtmr(3) | Self::Pcr(1 | 3 | 5 | 6 | 10 | 13..))
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measurement => f.write_str("measurement"),
            Self::HostData => f.write_str("host_data"),
            Self::Mrtd => f.write_str("mrtd"),
            Self::Mrconfigid => f.write_str("mrconfigid"),
            Self::Rtmr(index) => write!(f, "rtmr{index}"),
            Self::Pcr(index) => write!(f, "pcr{index}"),
        }
    }
}

impl From<Register> for String {
    fn from(register: Register) -> Self {
        register.to_string()
    }
}

impl TryFrom<String> for Register {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::all().find(|register| register.to_string().eq_ignore_ascii_case(&name)).ok_or_else(
            || {
                let names = Vec::from_iter(Self::all().map(String::from));
                let hint = suggest(&name, names.iter().map(String::as_str));
                format!("{} is no register; {hint}", quoted(&name))
            },
        )
    }
}

impl JsonSchema for Register {
    fn schema_name() -> Cow<'static, str> {
        "Register".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": Vec::from_iter(Self::all()) })
    }
}

/// The measurements of one image of a confidential VM. They are approved together, so that parts
/// of two images cannot be mixed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measurements {
    /// How the VM attests.
    pub platform: Platform,
    /// For SNP, the privilege level that asks for the report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vmpl: Option<u32>,
    /// Values in hex. A register that is left out is not compared.
    pub registers: BTreeMap<Register, HexBytes>,
    /// The start of each event's digest, by register. It only serves to explain a mismatch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub events: BTreeMap<Register, Vec<HexBytes>>,
}

impl Measurements {
    /// Checks that it describes a whole image.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let platform = self.platform;
        if self.vmpl.is_some() != Register::Measurement.is_on(platform) {
            let verb = if self.vmpl.is_some() { "has no" } else { "needs" };
            return Err(format!("`{platform}` {verb} `vmpl`"));
        }
        Register::all().try_for_each(|register| match self.registers.get(&register) {
            None if register.is_required_on(platform) => {
                Err(format!("`{platform}` needs `{register}`"))
            }
            Some(_) if !register.is_on(platform) => {
                Err(format!("`{platform}` has no `{register}`"))
            }
            Some(value) if value.0.len() != register.size() => {
                Err(format!("`{register}` takes {} hex digits", 2 * register.size()))
            }
            _ => Ok(()),
        })
    }

    /// An entry of a baseline's `vms`.
    pub fn to_yaml(&self) -> String {
        let mut text = format!("  - platform: {}\n", self.platform);
        text.extend(self.vmpl.map(|vmpl| format!("    vmpl: {vmpl}\n")));
        text += "    registers:\n";
        text.extend(
            self.registers
                .iter()
                .map(|(register, value)| format!("      {register}: \"{value}\"\n")),
        );
        text += if self.events.is_empty() { "" } else { "    events:\n" };
        text.extend(self.events.iter().map(|(register, digests)| {
            let digests = Vec::from_iter(digests.iter().map(|digest| format!("\"{digest}\"")));
            format!("      {register}: [{}]\n", digests.join(", "))
        }));
        text
    }
}
