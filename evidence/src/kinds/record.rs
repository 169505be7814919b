//! The chain that shows when a node's documents have been deleted.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Faults, Grants, Kind, KindSpec, Occupancy, Origin, Owners, Processes};
use crate::syntax::Digest;

const MAX_STREAM_BYTES: usize = 64;

/// One link of a node's chain. It lists the documents of one round that can show an incident, and
/// has their date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// A random name for the chain.
    pub stream: String,
    /// The record's number in the chain, from 0.
    pub sequence: u64,
    /// The id of the record before it.
    pub previous: Option<Digest>,
    /// The time since the node booted.
    pub uptime_seconds: Option<u32>,
    /// The ids of the round's documents.
    pub documents: Vec<Digest>,
}

impl Record {
    /// The kinds that a record lists.
    pub const LISTS: [Kind; 5] =
        [Processes::KIND, Owners::KIND, Grants::KIND, Occupancy::KIND, Faults::KIND];
}

impl Body for Record {
    const KIND: Kind = Kind::named("assignment.record");

    fn spec() -> KindSpec {
        KindSpec::measured::<Self>(5, Origin::Agent)
    }

    fn validate(&self, _: Timestamp) -> Result<(), String> {
        if self.stream.len() > MAX_STREAM_BYTES {
            return Err(format!("`stream` is longer than {MAX_STREAM_BYTES} bytes"));
        }
        Ok(())
    }
}
