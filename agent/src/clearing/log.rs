//! The clearing log: a hash chain in JSON Lines.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use jiff::Timestamp;
use poolproof_evidence::bounds::ENVELOPE_BYTES;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Clearing, ClearingMethod, ClearingRecord, EndedUse, GpuSlot, LogHead};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Entry {
    number: u64,
    previous: Option<Digest>,
    #[serde(flatten)]
    event: Event,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Event {
    Used(Box<EndedUse>),
    Cleared(ClearingRecord),
    /// A clearing failed, or was not safe to try.
    Failed {
        #[serde(flatten)]
        slot: GpuSlot,
        at: Timestamp,
        method: ClearingMethod,
        reason: String,
    },
}

/// The namespace or account, and whatever else decides a workload's tenant and class.
type User = Option<(String, Option<String>, Option<String>)>;

pub(super) struct Log {
    file: File,
    length: u64,
    head: Option<LogHead>,
    uses: BTreeMap<(GpuSlot, User), EndedUse>,
    /// For each device, the latest reset or overwrite, and the latest clearing of any other method.
    records: BTreeMap<(GpuSlot, bool), ClearingRecord>,
}

/// Verifies a log's hash chain, and returns its head. `earlier` is a head that evidence has named,
/// which the chain must contain.
pub fn check_log(log: impl Read, earlier: Option<Digest>) -> Result<LogHead, LogError> {
    let (mut head, mut has_passed) = (None, earlier.is_none());
    walk(BufReader::new(log), |at, _| {
        has_passed |= Some(at.digest) == earlier;
        head = Some(at);
    })
    .map_err(LogError::Damaged)?;
    match head {
        Some(head) if has_passed => Ok(head),
        Some(_) => Err(LogError::Rewritten),
        None => Err(LogError::Empty),
    }
}

/// Why a clearing log cannot be trusted.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// An entry cannot be read, or does not follow the one before. The text says which.
    #[error("{0}")]
    Damaged(String),
    #[error("no entry has that digest: the log was rewritten, or cut short")]
    Rewritten,
    #[error("it has no entry")]
    Empty,
}

/// Passes each entry to `take`, and returns the length of the complete lines. An unfinished last
/// line is ignored.
fn walk(mut reader: impl BufRead, mut take: impl FnMut(LogHead, Event)) -> Result<u64, String> {
    let (mut line, mut length, mut last) = (Vec::new(), 0, None::<LogHead>);
    loop {
        line.clear();
        // A larger entry could never be sent to a gate.
        let mut bounded = reader.by_ref().take(ENVELOPE_BYTES + 1);
        bounded.read_until(b'\n', &mut line).map_err(|error| error.to_string())?;
        let entries = last.map_or(0, |last| last.entries) + 1;
        let Some(text) = line.strip_suffix(b"\n") else {
            return match bounded.limit() {
                0 => Err(format!("line {entries} is longer than {} MiB", ENVELOPE_BYTES >> 20)),
                _ => Ok(length),
            };
        };
        let entry: Entry =
            serde_json::from_slice(text).map_err(|_| format!("line {entries} is no entry"))?;
        if (entry.number, entry.previous) != (entries, last.map(|last| last.digest)) {
            return Err(format!("line {entries} does not follow from the one before"));
        }
        take(*last.insert(LogHead { entries, digest: Digest::of(text) }), entry.event);
        length += line.len() as u64;
    }
}

fn slot_of(record: &ClearingRecord) -> GpuSlot {
    GpuSlot { gpu: record.gpu.clone(), gpu_instance: record.gpu_instance }
}

impl Log {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let unusable = |error: std::io::Error| format!("{}: {error}", path.display());
        let file =
            OpenOptions::new().read(true).append(true).create(true).open(path).map_err(unusable)?;
        let reader = BufReader::new(file.try_clone().map_err(unusable)?);
        let mut log =
            Self { file, length: 0, head: None, uses: BTreeMap::new(), records: BTreeMap::new() };
        log.length = walk(reader, |head, event| log.apply_event(head, event)).map_err(|why| {
            format!("{}: {why}; move it aside, and every GPU is cleared anew", path.display())
        })?;
        log.file.set_len(log.length).map_err(unusable)?;
        Ok(log)
    }

    /// Appends an entry and syncs it to disk.
    pub(super) fn append(&mut self, event: Event) -> Result<(), String> {
        let number = self.head.map_or(0, |head| head.entries) + 1;
        let entry = Entry { number, previous: self.head.map(|head| head.digest), event };
        let line = serde_json::to_string(&entry).map_err(|error| error.to_string())?;
        let written = (self.file.set_len(self.length))
            .and_then(|()| self.file.write_all(format!("{line}\n").as_bytes()))
            .and_then(|()| self.file.sync_data());
        written.map_err(|error| format!("cannot write the clearing log: {error}"))?;
        self.length += line.len() as u64 + 1;
        self.apply_event(
            LogHead { entries: number, digest: Digest::of(line.as_bytes()) },
            entry.event,
        );
        Ok(())
    }

    fn apply_event(&mut self, head: LogHead, event: Event) {
        self.head = Some(head);
        match event {
            Event::Used(used) => {
                let slot = GpuSlot { gpu: used.gpu.clone(), gpu_instance: used.gpu_instance };
                // The log's order wins over timestamps: a clearing logged before a use cannot have
                // followed it.
                self.records.retain(|(other, _), record| {
                    !other.overlaps(&slot) || record.at < used.ended_at
                });
                let user = used.workload.as_ref().map(|workload| {
                    (
                        workload.owner.clone(),
                        workload.service_account.clone(),
                        workload.class.clone(),
                    )
                });
                self.uses.insert((slot, user), *used);
            }
            Event::Cleared(record) => {
                drop(self.records.insert((slot_of(&record), record.method.is_thorough()), record))
            }
            Event::Failed { .. } => {}
        }
    }

    pub(super) fn last_use(&self, slot: &GpuSlot) -> Option<Timestamp> {
        self.uses
            .iter()
            .filter(|((other, _), _)| other.overlaps(slot))
            .map(|(_, used)| used.ended_at)
            .max()
    }

    pub(super) fn last_record(
        &self,
        slot: &GpuSlot,
        must_be_thorough: bool,
    ) -> Option<&ClearingRecord> {
        let records = self.records.iter();
        let fitting = records.filter(|((other, is_thorough), _)| {
            other.covers(slot) && *is_thorough >= must_be_thorough
        });
        fitting.map(|(_, record)| record).max_by_key(|record| record.at)
    }

    /// The `clearing` document for this log. Uses that were followed by a clearing are merged into
    /// one anonymous use, so that the document does not grow with every tenant.
    pub(super) fn summary(&self, is_dedicated: bool) -> Clearing {
        let (mut uses, mut cleared) = (Vec::new(), BTreeMap::new());
        for ((slot, _), used) in &self.uses {
            if self.last_record(slot, is_dedicated).is_some_and(|record| record.at >= used.ended_at)
            {
                let last = cleared.entry(slot).or_insert(used.ended_at);
                *last = used.ended_at.max(*last);
            } else {
                uses.push(used.clone());
            }
        }
        uses.extend(cleared.into_iter().map(|(slot, at)| super::ended_use(slot, None, at)));
        Clearing {
            uses,
            records: self.records.values().cloned().collect(),
            log: self.head,
            scrubbing_until: None,
        }
    }
}
