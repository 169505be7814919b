//! An image's signatures, as the gate fetched them from its registry.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Body, Kind, KindSpec, Origin};
use crate::artifact::Layout;
use crate::syntax::Digest;

/// The signatures that a registry has for one image. They count as a `release` of that image if one
/// of the pool's publishers made any of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImageSignatures {
    /// The image's repository, with a tag if the registry resolved that tag to `digest`.
    pub image: String,
    /// The image's digest.
    pub digest: Digest,
    /// The OCI manifests that hold the signatures, in base64.
    pub manifests: Vec<String>,
    /// The layers of those manifests, in base64.
    pub layers: Vec<String>,
}

impl ImageSignatures {
    /// Encodes manifests and layers as the registry served them.
    pub fn new(image: String, digest: Digest, manifests: &[Vec<u8>], layers: &[Vec<u8>]) -> Self {
        let encoded = |all: &[Vec<u8>]| all.iter().map(|bytes| STANDARD.encode(bytes)).collect();
        Self { image, digest, manifests: encoded(manifests), layers: encoded(layers) }
    }

    /// Reads the signatures as if they had been saved in an OCI layout.
    pub fn layout(&self) -> Result<Layout, String> {
        let decoded = |all: &[String]| {
            let blobs = all.iter().map(|text| STANDARD.decode(text));
            let blobs = blobs.map(|bytes| bytes.map(|bytes| (Digest::of(&bytes), bytes)));
            blobs.collect::<Result<BTreeMap<_, _>, _>>().map_err(|error| error.to_string())
        };
        let (manifests, layers) = (decoded(&self.manifests)?, decoded(&self.layers)?);
        let entries = manifests
            .iter()
            .map(|(digest, bytes)| json!({ "digest": digest, "size": bytes.len() }));
        let index = json!({ "manifests": Vec::from_iter(entries) }).to_string();
        Layout::read(index.as_bytes(), &|digest| {
            Ok(manifests.get(&digest).or(layers.get(&digest)).cloned())
        })
    }
}

impl Body for ImageSignatures {
    const KIND: Kind = Kind::named("signatures");

    fn spec() -> KindSpec {
        KindSpec { accumulates: true, ..KindSpec::of_pool::<Self>(90 * 24 * 60, Origin::Gate) }
    }
}
