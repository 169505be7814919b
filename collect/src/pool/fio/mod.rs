//! fio's logs and reports. They give a soak, or with `--as storage-latency` a production series.

pub(super) mod json;
pub(super) mod log;

use super::meaning::Measure;
use super::{Desk, Meaning};
use crate::Stream;
use crate::reader::ReadError;

/// What reads and writes are tallied as. Production watches only the latency of reads.
struct Measures {
    throughput: [Option<Measure>; 2],
    latency: [Option<Measure>; 2],
}

impl Measures {
    fn of(meaning: &Meaning) -> Result<Self, ReadError> {
        meaning.allow_only(&[Measure::StorageLatency])?;
        Ok(if meaning.has(Measure::StorageLatency) {
            Self { throughput: [None; 2], latency: [Some(Measure::StorageLatency), None] }
        } else {
            Self {
                throughput: [Some(Measure::ReadThroughput), Some(Measure::WriteThroughput)],
                latency: [Some(Measure::ReadLatency), Some(Measure::WriteLatency)],
            }
        })
    }
}

/// What tells one node's throughput from another's: its name, or else the folder of its files.
fn origin(stream: &Stream<'_>, desk: &Desk<'_, '_>) -> String {
    let folder = || stream.name.rsplit(['/', '\\']).nth(1).filter(|it| !it.starts_with('.'));
    let place = desk.node.as_ref().map(|node| node.as_str()).or_else(folder);
    place.map(|place| format!("{place} ")).unwrap_or_default()
}
