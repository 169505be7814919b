//! Nonces and chip ids, which bind a report to a time and a node.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use ring::rand::{SecureRandom, SystemRandom};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::syntax::wording::quoted;

macro_rules! hex_value {
    ($(#[$doc:meta])* $name:ident, $digits:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub [u8; $digits / 2]);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let mut bytes = [0; $digits / 2];
                let digits = text.trim().trim_start_matches("0x").trim_start_matches("0X");
                hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
                    format!("{} is not {}: write {} hex digits", quoted(text), $what, $digits)
                })?;
                Ok(Self(bytes))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&hex::encode(self.0))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                let pattern = concat!("^(0[xX])?[0-9a-fA-F]{", $digits, "}$");
                json_schema!({ "type": "string", "pattern": pattern })
            }
        }
    };
}

hex_value!(
    /// A value that a chip signs to prove that its report is fresh.
    Nonce, 64, "a nonce"
);
hex_value!(
    /// NVIDIA's per-device identifier (PDI). Unlike the UUID it is signed, and unlike the UEID it
    /// survives a firmware update.
    ChipId, 16, "a chip id"
);

impl Nonce {
    /// A nonce from the system's random source.
    pub fn random() -> Result<Self, String> {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).map_err(|_| "the system gave no random numbers")?;
        Ok(Self(bytes))
    }
}

/// Some bytes, written in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HexBytes(pub Vec<u8>);

impl FromStr for HexBytes {
    type Err = String;

    /// Rejects an empty value, which an unset variable in a script would give.
    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = hex::decode(text.trim().trim_start_matches("0x"))
            .ok()
            .filter(|bytes| !bytes.is_empty());
        bytes.map(Self).ok_or_else(|| format!("{} is not pairs of hex digits", quoted(text)))
    }
}

impl TryFrom<String> for HexBytes {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HexBytes> for String {
    fn from(bytes: HexBytes) -> Self {
        bytes.to_string()
    }
}

impl fmt::Display for HexBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(&self.0))
    }
}

impl JsonSchema for HexBytes {
    fn schema_name() -> Cow<'static, str> {
        "HexBytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": "^(0x)?([0-9a-fA-F]{2})+$" })
    }
}
