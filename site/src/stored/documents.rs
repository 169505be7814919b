//! Verifies stored documents, and folds them into evidence.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use poolproof_engine::config::Config;
use poolproof_engine::history;
use poolproof_engine::verify::{EvidenceSet, Rejection, Verified, Verifier, VerifyError};
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Body, Header, History, Kind, NodeName, PoolName, Processes};
use poolproof_store::frames::{self, Frame, Subject};
use poolproof_store::{Batch, Entry, Label};
use rayon::prelude::*;

use super::{Loaded, Original, Purpose};

/// More rejections than this are not listed.
const MAX_REJECTIONS: usize = 1000;
/// A document with no longer a life is sent again soon, so it is not kept if it does not verify.
const SHORT_LIFE: SignedDuration = SignedDuration::from_hours(1);

/// Reads stores under one configuration, as of one time.
pub struct StoreReader<'a> {
    pub(super) config: &'a Config,
    pub(super) at: Timestamp,
    pub(super) purpose: Purpose<'a>,
    verifier: Verifier<'a>,
}

/// What became of one entry.
#[derive(Default)]
struct Outcome {
    document: Option<Verified>,
    rejection: Option<Rejection>,
    unverified: Option<Original>,
    /// It is a history that no signer vouches for, and that must not be used without one.
    is_refused_history: bool,
}

impl<'a> StoreReader<'a> {
    pub fn new(config: &'a Config, at: Timestamp, purpose: Purpose<'a>) -> Self {
        Self { config, at, purpose, verifier: Verifier::new(config, at).trusting_dates() }
    }

    /// Adds some lines of the log.
    pub fn add_batch(&self, batch: &Batch, evidence: &mut EvidenceSet, loaded: &mut Loaded) {
        let documents = self.verify_batch(batch, loaded);
        let arrivals = batch.lines.iter().map(|line| line.arrived_by);
        loaded.first_arrival = loaded.first_arrival.or(arrivals.clone().min());
        self.add(documents, arrivals.max().unwrap_or(self.at), evidence);
    }

    /// Verifies some lines of the log.
    pub fn verify_batch(&self, batch: &Batch, loaded: &mut Loaded) -> Vec<Verified> {
        let outcomes = batch.lines.par_iter().flat_map_iter(|line| {
            let entries = Entry::in_log(&line.bytes).into_iter();
            entries.map(|entry| self.verify(&batch.source, line.number, &entry))
        });
        gather(outcomes.collect(), loaded)
    }

    /// Verifies lines that were stored before, as under a new configuration.
    pub fn verify_again(&self, lines: &[String], loaded: &mut Loaded) -> Vec<Verified> {
        let outcomes =
            lines.par_iter().map(|line| self.verify("the store", 0, &Entry::from_line(line)));
        gather(outcomes.collect(), loaded)
    }

    /// Adds a checkpoint's part or a segment. Returns false if it has a history that cannot be used.
    pub(super) fn add_object(
        &self,
        source: &str,
        object: &[u8],
        arrived_by: Timestamp,
        evidence: &mut EvidenceSet,
        loaded: &mut Loaded,
    ) -> bool {
        let (mut frames, has_index) = frames::read(object);
        if !has_index {
            loaded.note_damage(source);
        }
        frames.retain(|frame| match &frame.subject {
            Subject::Node(pool, _) | Subject::Pool(pool, _) => self.wants_pool(pool),
            Subject::Unknown => true,
        });
        let mut is_usable = true;
        // A few frames at a time, so that little is in memory before it is folded.
        for frames in frames.chunks(4 * rayon::current_num_threads()) {
            let outcomes: Vec<Outcome> =
                frames.par_iter().flat_map(|frame| self.verify_frame(source, frame)).collect();
            is_usable &= outcomes.iter().all(|outcome| !outcome.is_refused_history);
            self.add(gather(outcomes, loaded), arrived_by, evidence);
        }
        is_usable
    }

    fn verify_frame(&self, source: &str, frame: &Frame<'_>) -> Vec<Outcome> {
        let entries = frame.entries().unwrap_or_else(|| vec![Entry::Damaged(stand_in_for(frame))]);
        entries.par_iter().map(|entry| self.verify(source, 0, entry)).collect()
    }

    fn wants_pool(&self, pool: &PoolName) -> bool {
        !matches!(self.purpose, Purpose::Pack(own) if own != pool)
    }

    fn is_too_late(&self, time: Timestamp) -> bool {
        self.purpose != Purpose::Gate && time.duration_since(self.at) > CLOCK_SKEW
    }

    /// `line` is 0 for an entry that is not in the log.
    fn verify(&self, file: &str, line: usize, entry: &Entry) -> Outcome {
        let rejection = |error: &VerifyError| {
            Some(Rejection::new(
                &if line == 0 { file.to_owned() } else { format!("{file}:{line}") },
                error,
            ))
        };
        // Pointing at a document takes memory, and an object's name says little.
        let source = || (if line == 0 { String::new() } else { file.to_owned() }, line);
        let mut outcome = match entry {
            Entry::Intact(_, Some(label))
                if self.is_too_late(label.observed_at())
                    || !self.wants_pool(&label.header.pool) =>
            {
                return Outcome::default();
            }
            Entry::Damaged(label) => Outcome {
                document: label.clone().and_then(|Label { id, kind, header }| {
                    self.verifier.damaged(source(), id, &kind, header)
                }),
                rejection: rejection(&VerifyError::Damaged),
                ..Outcome::default()
            },
            Entry::Intact(envelope, _) | Entry::Repaired(envelope) => {
                match self.verifier.document(source(), envelope) {
                    Ok(document) => {
                        // A checkpoint keeps the past of a node that has left, and that is no fault.
                        let fault =
                            document.fault().filter(|_| line > 0 || !document.is_past_only());
                        let damage =
                            matches!(entry, Entry::Repaired(_)).then_some(&VerifyError::Damaged);
                        Outcome {
                            rejection: fault.or(damage).and_then(rejection),
                            document: Some(document),
                            ..Outcome::default()
                        }
                    }
                    Err(error) => {
                        return self.unverified(entry, envelope, rejection(&error), line == 0);
                    }
                }
            }
        };
        let document = outcome.document.take();
        let document = document.filter(|document| {
            *document.kind() == History::KIND || !self.is_too_late(document.observed_at())
        });
        outcome.document = document.map(|document| match self.purpose {
            Purpose::Verdict => document,
            Purpose::Gate | Purpose::Pack(_) => Original::attach(entry, document),
        });
        outcome
    }

    fn unverified(
        &self,
        entry: &Entry,
        envelope: &str,
        rejection: Option<Rejection>,
        is_in_object: bool,
    ) -> Outcome {
        let kind = entry.label().map(|label| Kind::own(&label.kind));
        if kind == Some(History::KIND) && is_in_object {
            let document = self.verifier.unsigned_history(Default::default(), envelope);
            return Outcome {
                is_refused_history: document.is_none(),
                document,
                ..Outcome::default()
            };
        }
        let is_long_lived = kind
            .is_some_and(|kind| self.config.max_age(&kind).is_none_or(|life| life > SHORT_LIFE));
        let unverified =
            (is_long_lived && self.purpose == Purpose::Gate).then(|| Original::new(entry));
        Outcome { rejection, unverified: unverified.flatten(), ..Outcome::default() }
    }

    /// Adds verified documents, and compacts each pool and node that they are about.
    pub fn add(&self, documents: Vec<Verified>, arrived_by: Timestamp, evidence: &mut EvidenceSet) {
        // Later documents from the site's files must wait for the stored ones before them. A gate
        // goes by the time of arrival even if its clock is now behind that.
        let now = if self.purpose == Purpose::Gate { arrived_by } else { arrived_by.min(self.at) };
        let mut places = BTreeMap::<(PoolName, Option<NodeName>), Timestamp>::new();
        for document in &documents {
            let place = places
                .entry((document.header().pool.clone(), document.history_name().cloned()))
                .or_insert(now);
            if *document.kind() == History::KIND {
                *place = document.observed_at().max(*place);
            }
        }
        evidence.extend(documents);
        for ((pool, node), now) in places {
            match self.purpose {
                Purpose::Pack(_) => {
                    history::drop_superseded(self.config, evidence, &pool, node.as_ref(), now)
                }
                Purpose::Gate | Purpose::Verdict => {
                    history::compact(self.config, evidence, &pool, node.as_ref(), now)
                }
            }
        }
    }
}

/// A label for whatever a damaged frame held.
fn stand_in_for(frame: &Frame<'_>) -> Option<Label> {
    let (pool, node, kind) = match frame.subject.clone() {
        Subject::Node(pool, node) => (pool, Some(node), Processes::KIND.to_string()),
        Subject::Pool(pool, kind) => (pool, None, kind),
        Subject::Unknown => return None,
    };
    Some(Label {
        id: Digest::of(&[]),
        kind,
        header: Header { pool, node, observed_at: frame.newest, boot_id: None },
    })
}

fn gather(outcomes: Vec<Outcome>, loaded: &mut Loaded) -> Vec<Verified> {
    let mut documents = Vec::new();
    for Outcome { document, rejection, unverified, .. } in outcomes {
        // Many of an object's documents can have the same fault.
        let is_new = |rejection: &Rejection| loaded.rejected.last() != Some(rejection);
        let rejection = rejection
            .filter(|rejection| loaded.rejected.len() < MAX_REJECTIONS && is_new(rejection));
        loaded.rejected.extend(rejection);
        loaded.unverified.extend(unverified);
        documents.extend(document);
    }
    loaded.documents += documents.len();
    documents
}
