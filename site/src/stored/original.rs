//! A stored document's own line, kept in memory so that a checkpoint can store it again.

use poolproof_engine::verify::Verified;
use poolproof_store::{Entry, compress, decompress};

/// A compressed line.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Original(Box<[u8]>);

impl Original {
    /// `None` if there is no memory to compress it.
    pub fn new(entry: &Entry) -> Option<Self> {
        // Copy it, since the compressor's buffer has room for the worst case.
        Some(Self(compress(entry.to_line().as_bytes(), 1).ok()?.as_slice().into()))
    }

    /// Attaches an entry to the document that was made from it.
    pub fn attach(entry: &Entry, document: Verified) -> Verified {
        match Self::new(entry) {
            Some(Self(bytes)) => document.with_original(bytes),
            None => document,
        }
    }

    /// The line that was attached to a document.
    pub fn line_of(document: &Verified) -> Option<String> {
        line(document.original()?)
    }

    pub fn line(&self) -> Option<String> {
        line(&self.0)
    }
}

fn line(bytes: &[u8]) -> Option<String> {
    String::from_utf8(decompress(bytes)?).ok()
}
