//! An object of documents. It has a Zstandard frame of JSON Lines for each node, so damage stays
//! within one node. An index comes first, as a frame that `zstdcat` skips.

use std::io;

use jiff::Timestamp;
use poolproof_evidence::{NodeName, PoolName};
use serde::{Deserialize, Serialize};

use crate::{Entry, Label, compress, decompress};

const SKIPPABLE: [u8; 4] = 0x184D_2A50_u32.to_le_bytes();
const FRAME: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
/// An object is closed at this size, so that it is cheap to read whole.
const OBJECT_BYTES: usize = 2 << 20;

/// Whose documents a frame holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// Documents that cannot be read, or that belong to several pools.
    Unknown,
    /// One kind of document about a whole pool.
    Pool(PoolName, String),
    Node(PoolName, NodeName),
}

impl Subject {
    pub fn of(label: Option<&Label>) -> Self {
        let Some(Label { header, kind, .. }) = label else { return Self::Unknown };
        match &header.node {
            Some(node) => Self::Node(header.pool.clone(), node.clone()),
            None => Self::Pool(header.pool.clone(), kind.clone()),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct IndexEntry {
    subject: Subject,
    newest: Timestamp,
    length: usize,
}

/// One frame of an object that was read.
pub struct Frame<'a> {
    pub subject: Subject,
    /// The date of its newest document.
    pub newest: Timestamp,
    bytes: &'a [u8],
}

impl Frame<'_> {
    /// `None` if the frame is damaged.
    pub fn entries(&self) -> Option<Vec<Entry>> {
        let text = String::from_utf8(decompress(self.bytes)?).ok()?;
        Some(text.lines().map(Entry::from_line).collect())
    }
}

/// The frames of an object, and whether its index is intact. Without the index, the frames are
/// found by their first bytes, and their subjects are unknown.
pub fn read(object: &[u8]) -> (Vec<Frame<'_>>, bool) {
    if let Some(frames) = by_index(object) {
        return (frames, true);
    }
    // The first is the index, unless it is its start that is damaged.
    let starts = memchr::memmem::find_iter(object, &FRAME).filter(|start| *start > 8);
    let frames = starts.filter_map(|start| {
        let rest = object.get(start..)?;
        let bytes = rest.get(..zstd::zstd_safe::find_frame_compressed_size(rest).ok()?)?;
        Some(Frame { subject: Subject::Unknown, newest: Timestamp::MIN, bytes })
    });
    (frames.collect(), false)
}

fn by_index(object: &[u8]) -> Option<Vec<Frame<'_>>> {
    let (length, rest) = object.strip_prefix(&SKIPPABLE)?.split_first_chunk()?;
    let (index, mut rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let index: Vec<IndexEntry> = serde_json::from_slice(&decompress(index)?).ok()?;
    let frames = index.into_iter().map(|IndexEntry { subject, newest, length }| Frame {
        subject,
        newest,
        bytes: rest.split_off(..length).unwrap_or_default(),
    });
    Some(frames.collect())
}

/// A frame that is ready to be written.
pub struct NewFrame {
    entry: IndexEntry,
    bytes: Vec<u8>,
}

impl NewFrame {
    /// `lines` come from [`Entry::to_line`]. Similar ones should be next to each other.
    pub fn new(
        subject: Subject,
        newest: Timestamp,
        lines: &[String],
        level: i32,
    ) -> io::Result<Self> {
        let bytes = compress((lines.join("\n") + "\n").as_bytes(), level)?;
        Ok(Self { entry: IndexEntry { subject, newest, length: bytes.len() }, bytes })
    }
}

/// Gathers frames into objects.
#[derive(Default)]
pub(crate) struct ObjectBuilder {
    index: Vec<IndexEntry>,
    frames: Vec<u8>,
}

impl ObjectBuilder {
    /// Adds a frame, and returns whether the object is now full.
    pub(crate) fn add(&mut self, frame: NewFrame) -> bool {
        self.index.push(frame.entry);
        self.frames.extend(frame.bytes);
        self.frames.len() >= OBJECT_BYTES
    }

    /// The object so far, unless it is empty. The builder then starts another.
    pub(crate) fn take(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Self { index, frames } = std::mem::take(self);
        if index.is_empty() {
            return Ok(None);
        }
        let index = compress(&serde_json::to_vec(&index)?, 1)?;
        let length = u32::try_from(index.len()).map_err(io::Error::other)?;
        Ok(Some([&SKIPPABLE[..], &length.to_le_bytes(), &index, &frames].concat()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whichever_bit_flips_at_most_one_node_is_lost_and_it_is_named() {
        let nodes = ["a", "b", "c"];
        let subject = |node: &str| Subject::Node("p".parse().unwrap(), node.parse().unwrap());
        let line = |node| format!("{{\"node\":\"{node}\"}}");
        let mut builder = ObjectBuilder::default();
        for node in nodes {
            builder.add(
                NewFrame::new(subject(node), Timestamp::UNIX_EPOCH, &[line(node)], 1).unwrap(),
            );
        }
        let object = builder.take().unwrap().unwrap();
        assert_eq!(
            zstd::decode_all(&object[..]).unwrap(),
            (nodes.map(line).join("\n") + "\n").as_bytes()
        );
        for bit in 0..8 * object.len() {
            let mut damaged = object.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let (frames, _) = read(&damaged);
            assert_eq!(frames.len(), 3, "bit {bit}");
            for (frame, node) in frames.iter().zip(nodes) {
                match frame.entries() {
                    Some(entries) => {
                        assert_eq!(entries, [Entry::Intact(line(node), None)], "bit {bit}")
                    }
                    None => assert_eq!(frame.subject, subject(node), "bit {bit}"),
                }
            }
            assert!(frames.iter().filter(|frame| frame.entries().is_none()).count() <= 1);
        }
    }
}
