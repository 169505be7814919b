//! The node's chain of records, by which a gate can tell that no round is missing.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{NodeName, Record};
use serde::{Deserialize, Serialize};

use crate::persisted::Persisted;

/// While rounds cannot be delivered, the oldest beyond this size are dropped.
const MAX_UNDELIVERED_BYTES: usize = 1 << 20;

/// After a longer step back, the earlier records were dated too far ahead for a gate to take them.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(2);
/// The end of the chain. It is saved before a round is delivered, together with that round, so that
/// a crash neither loses a record nor signs its number twice.
#[derive(Default, Serialize, Deserialize)]
struct Head {
    node: Option<NodeName>,
    stream: String,
    next: u64,
    previous: Option<Digest>,
    /// The date of the last record.
    at: Option<Timestamp>,
    undelivered: Vec<ChainedRound>,
}

/// The signed lines of one round, which end with its record.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChainedRound {
    pub(crate) sequence: u64,
    pub(crate) lines: String,
}

pub(crate) struct Chain(Persisted<Head>);

impl Chain {
    pub(crate) fn open(state: &Path, node: &NodeName) -> Self {
        let mut chain = Self(Persisted::open(state, "chain.json"));
        if chain.0.value.node.as_ref() != Some(node) {
            chain.0.value = Head { node: Some(node.clone()), ..Head::default() };
            chain.restart();
        }
        chain
    }

    /// Begins a new chain.
    pub(crate) fn restart(&mut self) {
        let head = &mut self.0.value;
        (head.stream, head.next, head.previous) = (format!("{:016x}", fastrand::u64(..)), 0, None);
    }

    /// Whether the clock has just been set back. A gate reads records in order of date, so one that
    /// is dated before the last would look like a hole.
    pub(crate) fn must_wait(&self, now: Timestamp) -> bool {
        self.0.value.at.is_some_and(|last| last >= now && last.duration_since(now) <= LONGEST_WAIT)
    }

    /// The record that comes next.
    pub(crate) fn next_record(
        &self,
        documents: Vec<Digest>,
        uptime_seconds: Option<u32>,
    ) -> Record {
        let Head { stream, next, previous, .. } = &self.0.value;
        Record {
            stream: stream.clone(),
            sequence: *next,
            previous: *previous,
            uptime_seconds,
            documents,
        }
    }

    /// Adds the signed next record, whose id is `id`. `lines` has it and the documents that it lists.
    pub(crate) fn add(&mut self, id: Digest, at: Timestamp, lines: String) -> Result<(), String> {
        let head = &mut self.0.value;
        head.undelivered.push(ChainedRound { sequence: head.next, lines });
        (head.next, head.previous, head.at) = (head.next + 1, Some(id), Some(at));
        let size =
            |rounds: &[ChainedRound]| rounds.iter().map(|round| round.lines.len()).sum::<usize>();
        while head.undelivered.len() > 1 && size(&head.undelivered) > MAX_UNDELIVERED_BYTES {
            head.undelivered.remove(0);
        }
        self.0.save()
    }

    /// Passes on each round that may not have been delivered, oldest first.
    pub(crate) fn deliver(
        &mut self,
        mut send: impl FnMut(&ChainedRound) -> Result<(), String>,
    ) -> Result<(), String> {
        if self.0.value.undelivered.is_empty() {
            return Ok(());
        }
        // A record must not leave before it is saved.
        self.0.save()?;
        while let Some(round) = self.0.value.undelivered.first() {
            send(round)?;
            self.0.value.undelivered.remove(0);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_waits_out_a_small_step_back_of_the_clock() {
        let (state, time) =
            (tempfile::tempdir().unwrap(), |second| Timestamp::from_second(second).unwrap());
        let mut chain = Chain::open(state.path(), &"gpu-1".parse().unwrap());
        chain.add(Digest::of(b"0"), time(1000), String::new()).unwrap();
        assert_eq!(
            [1001, 1000, 955, 100].map(|now| chain.must_wait(time(now))),
            [false, true, true, false]
        );
    }

    fn delivered(chain: &mut Chain) -> Vec<u64> {
        let mut sequences = Vec::new();
        chain
            .deliver(|round| {
                sequences.push(round.sequence);
                Ok(())
            })
            .unwrap();
        sequences
    }

    #[test]
    fn a_restart_goes_on_with_the_chain_and_loses_no_round() {
        let (state, node) = (tempfile::tempdir().unwrap(), "gpu-1".parse().unwrap());
        let mut chain = Chain::open(state.path(), &node);
        let stream = chain.next_record(Vec::new(), None).stream;
        chain.add(Digest::of(b"0"), Timestamp::UNIX_EPOCH, "zero\n".to_owned()).unwrap();
        assert!(chain.deliver(|_| Err("the disk is full".to_owned())).is_err());
        chain.add(Digest::of(b"1"), Timestamp::UNIX_EPOCH, "one\n".to_owned()).unwrap();

        let mut chain = Chain::open(state.path(), &node);
        assert_eq!((delivered(&mut chain), delivered(&mut chain)), (vec![0, 1], vec![]));
        let next = chain.next_record(Vec::new(), None);
        assert_eq!(
            (next.stream, next.sequence, next.previous),
            (stream, 2, Some(Digest::of(b"1")))
        );

        let renamed = Chain::open(state.path(), &"gpu-2".parse().unwrap());
        assert_eq!(renamed.next_record(Vec::new(), None).sequence, 0);
    }
}
