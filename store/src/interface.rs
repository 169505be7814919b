//! What the folder and the database have in common.

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_evidence::syntax::Problem;
use serde::{Deserialize, Serialize};

pub const CHECKPOINTS: &str = "checkpoints";
pub const SEGMENTS: &str = "segments";
pub const SUMMARIES: &str = "summaries";
pub const CONFIGURATIONS: &str = "configurations";
pub(crate) const FOLDERS: [&str; 4] = [CHECKPOINTS, SEGMENTS, SUMMARIES, CONFIGURATIONS];

/// A handle on a store, with a position in its log. Every write is atomic, and is durable when it
/// returns.
pub trait Store: Send {
    /// What messages call the store.
    fn name(&self) -> String;

    /// Whether other gates may write to it too.
    fn is_shared(&self) -> bool;

    /// Another handle, at the start of the log. It must not append.
    fn connect(&self) -> Box<dyn Store>;

    /// Adds lines to the log. This handle does not read them back.
    fn append(&mut self, lines: &[String], at: Timestamp) -> Result<(), Problem>;

    /// The position of this handle. It has read or written everything before it.
    fn cursor(&mut self) -> Cursor;

    /// Moves to a position. If the log no longer has it, the handle moves to the start.
    fn seek(&mut self, cursor: &Cursor) -> Result<(), Problem>;

    /// Makes this handle read nothing after a position.
    fn stop_at(&mut self, cursor: &Cursor);

    /// The next lines of the log. After an error, the call can be repeated.
    fn read(&mut self) -> Result<Changes, Problem>;

    /// Reads lines again that this handle has read. Those that are gone may be left out.
    fn fetch(&mut self, locations: &[Location]) -> Result<Vec<Vec<u8>>, Problem>;

    /// Deletes the log before a position.
    fn trim(&mut self, cursor: &Cursor) -> Result<(), Problem>;

    /// The names of the objects in a folder, such as `segments/NAME`, in order.
    fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem>;

    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>, Problem>;

    /// Adds or replaces an object.
    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<(), Problem>;

    /// Deletes an object, if it exists.
    fn delete(&mut self, name: &str) -> Result<(), Problem>;
}

/// A position in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cursor {
    /// How many bytes and lines of each file come before it.
    Files(BTreeMap<String, (u64, usize)>),
    /// The last row before it.
    Row { position: i64, received_at: Timestamp },
}

/// The result of reading on in the log.
pub enum Changes {
    None,
    Added {
        batch: Batch,
        /// Whether the batch reached its limit, so that more may follow.
        is_full: bool,
    },
    /// Lines that this handle has not read may be gone, as after a restore.
    Rewound,
}

/// Consecutive lines of the log.
pub struct Batch {
    /// What messages call the file or database that they came from.
    pub source: String,
    pub lines: Vec<LogLine>,
}

pub struct LogLine {
    /// Its line in its file, or its position in the database.
    pub number: usize,
    /// It arrived no later than this, and in the same hour.
    pub arrived_by: Timestamp,
    pub location: Location,
    pub bytes: Vec<u8>,
}

/// Where a line is. Only the handle that read the line can find it by this.
#[derive(Clone, Copy)]
pub struct Location {
    /// A file or a row.
    pub unit: u64,
    pub start: u32,
    pub length: u32,
}
