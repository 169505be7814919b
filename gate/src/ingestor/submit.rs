//! Ingests documents: they are verified, then stored, and only then published.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_engine::history::{self, MissingRecords};
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::{EvidenceSet, InsertOutcome, Verified, Verifier, VerifyError};
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::{Body, NodeName, PoolName, Record};
use poolproof_protocol::{Receipt, Receipts, Resend, Status};
use poolproof_site::stored::Original;
use poolproof_store::{Entry, Label};
use rayon::prelude::*;

use super::{Event, Ingestor, SMALL_BATCH, WriterState};
use crate::rate_limit::{Account, RateLimiter};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    Gate,
    Other,
}

/// Why none of the documents was stored.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum IngestError {
    #[error("the gate has not yet loaded its evidence")]
    NotLoaded,
    #[error(transparent)]
    Store(Problem),
}

type Outcome = Result<Receipts, IngestError>;

/// One request's documents, queued for group commit: the next holder of the writer's lock stores
/// all queued requests with one sync.
pub(super) struct QueuedRequest {
    items: Vec<(usize, String)>,
    sender: Sender,
    /// The engine that verified them. If it has been replaced, they are verified again.
    engine: Arc<Engine>,
    verified: Vec<Result<Verified, VerifyError>>,
    answer: mpsc::Sender<Outcome>,
}

/// What is about to be stored.
struct Batch<'a> {
    set: &'a mut EvidenceSet,
    rate_limiter: &'a mut RateLimiter,
    at: Timestamp,
    lines: Vec<String>,
    charged: Vec<(Account, usize)>,
    has_closed_a_node: bool,
    config: &'a Config,
    /// The pools and nodes that have new documents.
    places: BTreeSet<(PoolName, Option<NodeName>)>,
    events: Vec<Event>,
}

impl Ingestor {
    /// Verifies and stores documents, each given with its line number, and returns their receipts.
    pub(crate) fn submit(&self, items: &[(usize, &str)], sender: Sender) -> Outcome {
        let items = Vec::from_iter(items.iter().map(|(line, item)| (*line, (*item).to_owned())));
        // Verify before taking the lock, so that invalid input delays no other sender.
        let engine = Arc::clone(self.snapshot().ok_or(IngestError::NotLoaded)?.cached.engine());
        let (verified, (answer, answered)) =
            (verify(&engine, &items, self.clock.now()), mpsc::channel());
        self.waiting.lock().push(QueuedRequest { items, sender, engine, verified, answer });
        self.store_waiting(&mut self.writer.lock());
        let result = answered.recv().unwrap_or(Err(IngestError::NotLoaded));
        if let Err(IngestError::Store(_)) = result {
            self.metrics.store_failures.inc();
        }
        result
    }

    fn store_waiting(&self, writer: &mut WriterState) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let Some(mut snapshot) =
            self.snapshot().filter(|_| !waiting.is_empty()).map(Arc::unwrap_or_clone)
        else {
            return;
        };
        let (current, at) = (Arc::clone(snapshot.cached.engine()), self.clock.now());
        let (set, rate_limiter) = (&mut snapshot.cached.evidence, &mut writer.rate_limiter);
        let mut batch = Batch {
            set,
            rate_limiter,
            at,
            lines: Vec::new(),
            charged: Vec::new(),
            has_closed_a_node: false,
            config: current.config(),
            places: BTreeSet::new(),
            events: Vec::new(),
        };
        let mut answers = Vec::new();
        for QueuedRequest { items, sender, engine, verified, answer } in waiting {
            let verified = if Arc::ptr_eq(&engine, &current) {
                verified
            } else {
                verify(&current, &items, at)
            };
            let mut outcomes = Vec::from_iter(items.into_iter().zip(verified));
            // A record goes after the documents that it lists, so that no reader sees it alone.
            let order =
                |document: &Verified| (document.observed_at(), *document.kind() == Record::KIND);
            outcomes.sort_by_key(|(_, outcome)| outcome.as_ref().ok().map(order));
            let mut documents = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok());
            let chained = documents.rfind(|document| *document.kind() == Record::KIND);
            let chained = chained.and_then(Verified::history_name).cloned();
            let mut receipts = Vec::from_iter(
                outcomes
                    .into_iter()
                    .map(|(item, outcome)| batch.add_document(item, outcome, sender)),
            );
            receipts.sort_by_key(|receipt| receipt.line);
            let missing = chained
                .and_then(|node| history::missing_records(batch.config, batch.set, &node, at));
            let resend = missing.map(|MissingRecords { stream, sequences }| Resend {
                stream,
                first: sequences.start,
                end: sequences.end,
            });
            answers.push((answer, Receipts { documents: receipts, resend }));
        }
        for (pool, node) in &batch.places {
            history::compact(batch.config, batch.set, pool, node.as_ref(), at);
        }
        let Batch { lines, charged, has_closed_a_node, events, .. } = batch;
        let mut stored = Ok(());
        if !lines.is_empty() {
            stored = writer.store.append(&lines, at).map_err(IngestError::Store);
            match stored {
                Ok(()) => {
                    writer.note_arrival(at);
                    self.publish(snapshot);
                    self.events.extend(events);
                }
                Err(_) => charged
                    .iter()
                    .for_each(|(account, bytes)| writer.rate_limiter.refund(account, *bytes)),
            }
        } else if has_closed_a_node {
            self.publish(snapshot);
        }
        for (answer, receipts) in answers {
            answer.send(stored.clone().map(|()| receipts)).ok();
        }
    }
}

fn verify(
    engine: &Engine,
    items: &[(usize, String)],
    at: Timestamp,
) -> Vec<Result<Verified, VerifyError>> {
    let verifier = Verifier::new(engine.config(), at);
    let one = |(line, item): &(usize, String)| {
        let document = verifier.document((String::new(), *line), item)?;
        // A node's new pool needs what it signed before it knew of the move. Nothing else is new.
        let has_moved = document
            .header()
            .node
            .as_ref()
            .and_then(|node| engine.config().possible_pool(node))
            .is_some_and(|pool| pool.name != document.header().pool);
        match document.fault() {
            Some(fault)
                if document.is_past_only()
                    && (!has_moved || document.is_revoked_by(engine.config())) =>
            {
                Err(fault.clone())
            }
            // It is never stored, so it gets no original.
            _ if document.is_dated_ahead() => Ok(document),
            _ => Ok(Original::attach(&Entry::Intact(item.clone(), None), document)),
        }
    };
    if items.len() <= SMALL_BATCH {
        items.iter().map(one).collect()
    } else {
        items.par_iter().map(one).collect()
    }
}

impl Batch<'_> {
    fn add_document(
        &mut self,
        (line, item): (usize, String),
        outcome: Result<Verified, VerifyError>,
        sender: Sender,
    ) -> Receipt {
        let id = outcome.as_ref().ok().map(Verified::id);
        outcome.iter().for_each(|document| history::follow_clock_back(self.set, document, self.at));
        let (status, error) =
            match outcome.map(|document| (self.set.insert_outcome(&document, self.at), document)) {
                Err(error) => (Status::Rejected, Some(error)),
                // It closes its node in memory only. If stored, it would count as fresh once its
                // date arrived.
                Ok((_, document)) if document.is_dated_ahead() => {
                    let fault = document.fault().cloned();
                    if self.charge(&document, item.len()) {
                        self.set.add(document);
                        self.has_closed_a_node = true;
                    }
                    (Status::Rejected, fault)
                }

                Ok((InsertOutcome::Known, _)) => (Status::Known, None),
                Ok((InsertOutcome::Outdated, _)) => (Status::Outdated, None),
                Ok((InsertOutcome::New, document))
                    if sender == Sender::Other && !self.charge(&document, item.len()) =>
                {
                    let reason =
                        format!("the node sends too much `{}`: try again later", document.kind());
                    return Receipt {
                        line,
                        id,
                        status: Status::Throttled,
                        reason: Some(reason),
                        code: None,
                    };
                }
                Ok((InsertOutcome::New, document)) => {
                    let fault = document.fault().cloned();
                    let (kind, header) = (document.kind().to_string(), document.header().clone());
                    self.places.insert((header.pool.clone(), document.history_name().cloned()));
                    self.events.extend(Event::work_in(self.config, &document));
                    self.lines.push(Label { id: document.id(), kind, header }.log_line(&item));
                    self.set.add(document);
                    (if fault.is_some() { Status::Unusable } else { Status::Stored }, fault)
                }
            };
        let code = error.as_ref().map(|error| error.code().to_owned());
        Receipt { line, id, status, reason: error.map(|error| error.to_string()), code }
    }

    /// Charges the document to its node's rate limit, and returns whether that allows it.
    fn charge(&mut self, document: &Verified, bytes: usize) -> bool {
        let Some(node) = &document.header().node else { return true };
        let account = (node.clone(), document.kind().clone());
        let can = self.rate_limiter.spend(&account, bytes, self.at);
        if can {
            self.charged.push((account, bytes));
        }
        can
    }
}
