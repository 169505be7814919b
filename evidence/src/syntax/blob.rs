use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file's bytes, in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Blob(pub Vec<u8>);

impl TryFrom<String> for Blob {
    type Error = &'static str;

    fn try_from(mut text: String) -> Result<Self, Self::Error> {
        // The `base64` program breaks its output into lines.
        text.retain(|c| !c.is_ascii_whitespace());
        STANDARD.decode(text).map(Self).map_err(|_| "it is not base64")
    }
}

impl From<Blob> for String {
    fn from(file: Blob) -> Self {
        STANDARD.encode(file.0)
    }
}
