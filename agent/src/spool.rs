//! An on-disk queue of rounds for one gate, one file each. A round stays after the gate has
//! acknowledged it, until its room is needed, since the gate may lose it and ask again.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

/// About 40 hours of a node with eight GPUs.
const MAX_BYTES: u64 = 64 << 20;
const REQUEST_BYTES: u64 = 512 << 10;
/// Holds the number of the first round that is not acknowledged.
const UNSENT_FILE: &str = "unsent";

pub(crate) struct Spool {
    folder: PathBuf,
    /// Oldest first.
    rounds: VecDeque<Round>,
    /// The number of the first round that the gate has not acknowledged.
    unsent: u64,
    next: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Round {
    number: u64,
    /// The number of its record, if it has one.
    sequence: Option<u64>,
    size: u64,
}

/// Some rounds to send in one request.
pub(crate) struct Upload {
    pub(crate) lines: Vec<u8>,
    /// The number of the last round, and the line at which it starts.
    pub(crate) last: (u64, usize),
    pub(crate) has_record: bool,
}

impl Spool {
    pub(crate) fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let mut rounds = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let (entry, size) =
                entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?.len())))?;
            let Some(stem) = entry.to_str().and_then(|name| name.strip_suffix(".jsonl")) else {
                continue;
            };
            let (number, sequence) = stem.split_once('.').unwrap_or((stem, ""));
            rounds.extend(number.parse().map(|number| Round {
                number,
                sequence: sequence.parse().ok(),
                size,
            }));
        }
        rounds.sort_unstable();
        let next = rounds.last().map_or(0, |last| last.number + 1);
        // Without the file, everything is sent again, which does no harm.
        let unsent =
            fs::read_to_string(folder.join(UNSENT_FILE)).ok().and_then(|text| text.parse().ok());
        let mut spool = Self { folder, rounds: rounds.into(), unsent: 0, next };
        spool.send_from(unsent.filter(|unsent| *unsent <= next).unwrap_or(0));
        Ok(spool)
    }

    fn path(&self, round: Round) -> PathBuf {
        let sequence = round.sequence.map(|sequence| format!(".{sequence}")).unwrap_or_default();
        self.folder.join(format!("{:012}{sequence}.jsonl", round.number))
    }

    /// Whether the gate has acknowledged everything.
    pub(crate) fn is_empty(&self) -> bool {
        self.rounds.back().is_none_or(|last| last.number < self.unsent)
    }

    /// Adds a round, and returns how many unsent rounds were dropped to make room.
    pub(crate) fn push(&mut self, lines: &[u8], sequence: Option<u64>) -> io::Result<usize> {
        let round = Round { number: self.next, sequence, size: lines.len() as u64 };
        let (mut size, mut dropped) =
            (self.rounds.iter().chain([&round]).map(|round| round.size).sum::<u64>(), 0);
        while let Some(oldest) = self.rounds.pop_front_if(|_| size > MAX_BYTES) {
            size -= oldest.size;
            dropped += usize::from(oldest.number >= self.unsent);
            fs::remove_file(self.path(oldest)).ok();
        }
        // A round that a power cut lost would be a hole in the chain.
        let draft = self.folder.join("draft");
        let mut file = fs::File::create(&draft)?;
        file.write_all(lines).and_then(|()| file.sync_data())?;
        fs::rename(draft, self.path(round))?;
        self.rounds.push_back(round);
        self.next += 1;
        fs::File::open(&self.folder)?.sync_all().map(|()| dropped)
    }

    /// The oldest unsent rounds. They must be sent in order, since a gate folds what it gets.
    pub(crate) fn oldest(&self, stops_at_record: bool) -> Option<Upload> {
        let mut has_record = false;
        let (mut lines, mut last) = (Vec::new(), None);
        for round in self.rounds.iter().filter(|round| round.number >= self.unsent) {
            let is_full = last.is_some() && lines.len() as u64 + round.size > REQUEST_BYTES;
            if is_full || (stops_at_record && has_record) {
                break;
            }
            has_record |= round.sequence.is_some();
            last = Some((round.number, lines.len()));
            // Leave out a round that a power cut has truncated.
            lines.extend(
                fs::read(self.path(*round))
                    .into_iter()
                    .filter(|bytes| bytes.ends_with(b"\n"))
                    .flatten(),
            );
        }
        let (number, start) = last?;
        let line = 1 + lines.iter().take(start).filter(|byte| **byte == b'\n').count();
        Some(Upload { lines, last: (number, line), has_record })
    }

    /// Makes this round the next to send.
    pub(crate) fn send_from(&mut self, number: u64) {
        self.unsent = number;
        fs::write(self.folder.join(UNSENT_FILE), number.to_string()).ok();
    }

    /// Goes back to the first round that has one of these records. Returns whether there is any.
    pub(crate) fn rewind_to(&mut self, sequences: &Range<u64>) -> bool {
        let has_one =
            |round: &&Round| round.sequence.is_some_and(|sequence| sequences.contains(&sequence));
        let first = self.rounds.iter().find(has_one).map(|round| round.number.min(self.unsent));
        first.map(|number| self.send_from(number)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(spool: &mut Spool) -> Vec<u8> {
        let mut marks = Vec::new();
        while let Some(Upload { lines, last: (number, _), .. }) = spool.oldest(false) {
            marks.push(lines[0]);
            spool.send_from(number + 1);
        }
        assert!(spool.is_empty());
        marks
    }

    #[test]
    fn an_upload_can_stop_at_its_first_record() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path().to_owned()).unwrap();
        for (lines, sequence) in [("a\n", None), ("b\n", Some(0)), ("c\n", Some(1))] {
            spool.push(lines.as_bytes(), sequence).unwrap();
        }
        assert_eq!(spool.oldest(true).unwrap().lines, b"a\nb\n");
        assert_eq!(spool.oldest(false).unwrap().lines, b"a\nb\nc\n");
    }

    #[test]
    fn the_oldest_rounds_make_room_and_the_rest_can_be_sent_again_after_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Spool::open(folder.path().to_owned()).unwrap();
        let round = |mark: u8| [vec![mark; (8 << 20) - 1], vec![b'\n']].concat();
        let mut spool = open();
        let dropped: usize =
            (b'a'..=b'j').map(|mark| spool.push(&round(mark), Some(mark.into())).unwrap()).sum();
        assert_eq!((dropped, drain(&mut open())), (2, b"cdefghij".to_vec()));

        let mut spool = open();
        assert!(spool.is_empty() && !spool.rewind_to(&(0..b'c'.into())));
        assert!(spool.rewind_to(&(b'h'.into()..b'i'.into())));
        assert_eq!(drain(&mut spool), b"hij");
        assert_eq!(spool.push(&round(b'k'), None).unwrap(), 0);
    }
}
