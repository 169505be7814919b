//! Seals the log: each hour of it is grouped by node, compressed, and then deleted.
//!
//! A node's documents repeat each other, so this leaves little more than their signatures. Sealing
//! that is cut short leaves some documents twice, which changes nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::syntax::time::hour_of;

use crate::checkpoint::Checkpoint;
use crate::frames::{NewFrame, ObjectBuilder, Subject};
use crate::{Changes, Cursor, Entry, Label, Location, SEGMENTS, Store};

const LEVEL: i32 = 12;
/// A node with more than this in one hour gets several frames.
const FRAME_BYTES: usize = 16 << 20;

/// What the name of a segment's object says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub name: String,
    /// The number of a checkpoint that includes its documents.
    pub checkpoint: u64,
    tag: String,
    /// The start of the hour in which they arrived.
    pub hour: Timestamp,
}

impl Segment {
    /// Whether a checkpoint has its documents. Another replica's of the same number may not.
    pub fn is_in(&self, checkpoint: &Checkpoint) -> bool {
        self.checkpoint < checkpoint.number
            || (self.checkpoint, &self.tag) == (checkpoint.number, &checkpoint.tag)
    }

    /// Every segment, in the order in which it was written.
    pub fn list(store: &mut dyn Store) -> Result<Vec<Self>, Problem> {
        let parse = |name: String| {
            let mut words = name.rsplit('/').next()?.split('.');
            let (checkpoint, tag) = (words.next()?.parse().ok()?, words.next()?.to_owned());
            let hour = words.nth(1)?.parse().ok()?;
            Some(Self { checkpoint, tag, hour, name })
        };
        Ok(store.list(SEGMENTS)?.into_iter().filter_map(parse).collect())
    }
}

/// Seals the log up to a checkpoint's cursor. Returns the places where the log was damaged.
pub fn seal(
    store: &dyn Store,
    checkpoint: &Checkpoint,
    cursor: &Cursor,
) -> Result<Vec<String>, Problem> {
    let mut sealer =
        Sealer { store: store.connect(), checkpoint, hour: 0, lines: BTreeMap::new(), objects: 0 };
    let mut damaged = Vec::new();
    sealer.store.stop_at(cursor);
    loop {
        let batch = match sealer.store.read()? {
            Changes::Added { batch, .. } => batch,
            Changes::None => break,
            // Another replica has sealed this part.
            Changes::Rewound => return Ok(damaged),
        };
        for line in batch.lines {
            // Replicas' clocks differ a little, so the hour never steps back by one.
            if ![sealer.hour, sealer.hour - 1].contains(&hour_of(line.arrived_by)) {
                sealer.write_hour()?;
                sealer.hour = hour_of(line.arrived_by);
            }
            let entries = Entry::in_log(&line.bytes);
            if entries.iter().any(|entry| !matches!(entry, Entry::Intact(..))) {
                damaged.push(format!("{}:{}", batch.source, line.number));
            }
            let mut subjects =
                Vec::from_iter(entries.iter().map(|entry| Subject::of(entry.label().as_ref())));
            subjects.dedup();
            for subject in subjects {
                let chunks = sealer.lines.entry(subject).or_default();
                if chunks.last().is_none_or(|chunk| chunk.bytes >= FRAME_BYTES) {
                    chunks.push(Chunk::default());
                }
                chunks
                    .last_mut()
                    .into_iter()
                    .for_each(|chunk| chunk.add(line.location, line.bytes.len()));
            }
        }
    }
    sealer.write_hour()?;
    sealer.store.trim(cursor).map(|()| damaged)
}

struct Sealer<'a> {
    store: Box<dyn Store>,
    checkpoint: &'a Checkpoint,
    hour: i64,
    /// Only the locations are kept, since an hour of a large fleet does not fit in memory.
    lines: BTreeMap<Subject, Vec<Chunk>>,
    objects: usize,
}

/// The lines of one frame.
#[derive(Default)]
struct Chunk {
    locations: Vec<Location>,
    bytes: usize,
}

impl Chunk {
    fn add(&mut self, location: Location, bytes: usize) {
        self.locations.push(location);
        self.bytes += bytes;
    }
}

impl Sealer<'_> {
    fn write_hour(&mut self) -> Result<(), Problem> {
        let mut builder = ObjectBuilder::default();
        for (subject, chunks) in std::mem::take(&mut self.lines) {
            for Chunk { locations, .. } in chunks {
                let lines = self.store.fetch(&locations)?;
                let frame =
                    frame_of(&subject, &lines).map_err(|error| Problem::new(SEGMENTS, error))?;
                if builder.add(frame) {
                    self.write_object(&mut builder)?;
                }
            }
        }
        self.write_object(&mut builder)
    }

    fn write_object(&mut self, builder: &mut ObjectBuilder) -> Result<(), Problem> {
        let Some(object) = builder.take().map_err(|error| Problem::new(SEGMENTS, error))? else {
            return Ok(());
        };
        let hour =
            Timestamp::from_second(self.hour * 3600).unwrap_or_default().strftime("%Y%m%dT%HZ");
        let Checkpoint { number, tag, .. } = self.checkpoint;
        self.objects += 1;
        self.store.put(
            &format!("{SEGMENTS}/{number:010}.{tag}.{:06}.{hour}.jsonl.zst", self.objects),
            &object,
        )
    }
}

fn frame_of(subject: &Subject, lines: &[Vec<u8>]) -> std::io::Result<NewFrame> {
    let entries =
        lines.iter().flat_map(|line| Entry::in_log(line)).map(|entry| (entry.label(), entry));
    let mut entries =
        Vec::from_iter(entries.filter(|(label, _)| Subject::of(label.as_ref()) == *subject));
    entries.sort_by(|(one, _), (other, _)| {
        one.as_ref().map(|one| &one.kind).cmp(&other.as_ref().map(|other| &other.kind))
    });
    let newest =
        entries.iter().filter_map(|(label, _)| label.as_ref().map(Label::observed_at)).max();
    let lines = Vec::from_iter(entries.iter().map(|(_, entry)| entry.to_line()));
    NewFrame::new(subject.clone(), newest.unwrap_or_default(), &lines, LEVEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_is_not_in_another_replicas_checkpoint_of_the_same_number() {
        let at = Timestamp::UNIX_EPOCH;
        let [own, other] = ["own", "other"]
            .map(|tag| Checkpoint { tag: tag.to_owned(), ..Checkpoint::after(&[], at) });
        let next = Checkpoint::after(std::slice::from_ref(&other), at);
        let segment =
            Segment { name: String::new(), checkpoint: own.number, tag: own.tag.clone(), hour: at };
        assert_eq!([own, other, next].map(|one| segment.is_in(&one)), [true, false, true]);
    }
}
