//! Where a gate keeps its evidence. A store has a log, to which documents are appended as they
//! arrive, and named objects:
//!
//! | Folder | Holds |
//! |---|---|
//! | `checkpoints/` | all that a gate had in memory at one moment. A start reads one, and the log after it |
//! | `segments/` | older parts of the log, grouped by node and compressed |
//! | `summaries/`, `configurations/` | what an audit reads |
//!
//! A store finds damage by checksums, but verifies no signature. Whoever reads it must do that.

pub mod checkpoint;
mod compression;
mod entry;
mod export;
mod folder;
pub mod frames;
mod interface;
pub mod retention;
pub mod segment;

pub use self::compression::{Dictionary, compress, decompress};
pub use self::entry::{Entry, Label};
pub use self::export::export;
pub use self::folder::FolderStore;
pub use self::interface::{
    Batch, CHECKPOINTS, CONFIGURATIONS, Changes, Cursor, Location, LogLine, SEGMENTS, SUMMARIES,
    Store,
};
