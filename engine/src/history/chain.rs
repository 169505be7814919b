//! Finds the lapses in a node's history: times with no sample, and records that are lost.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::syntax::time::earlier;
use poolproof_evidence::{
    Body, ChainHead, History, Lapse, LapseCause, Processes, Record, Reports, Span,
};

use super::fold::Fold;
use crate::verify::Verified;

/// Beyond this many lapses of one cause, the oldest two are joined, with the time between them.
const MAX_LAPSES: usize = 32;
const MAX_GPUS: usize = 64;
/// How long a hole in a chain stays open for the agent to send its records again.
const RESEND_TIME: SignedDuration = SignedDuration::from_mins(10);

/// Records that a node should send again, with the documents that they list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingRecords {
    /// The chain's name.
    pub stream: String,
    /// The records' numbers.
    pub sequences: Range<u64>,
}

/// A hole that the agent may still fill.
pub(super) struct OpenHole {
    /// The date of the last record before it.
    pub(super) after: Timestamp,
    pub(super) missing: MissingRecords,
}

pub(super) fn fold<'a>(
    fold: &Fold<'a>,
    state: &mut History,
    records: impl Iterator<Item = &'a Verified>,
    samples: impl Iterator<Item = &'a Verified>,
) {
    for document in records {
        document
            .past_body()
            .into_iter()
            .for_each(|record| add_record(fold, state, document, record));
    }
    for document in samples {
        document.past_body().into_iter().for_each(|seen| add_sample(fold, state, document, seen));
    }
}

fn add_record(fold: &Fold<'_>, state: &mut History, document: &Verified, record: &Record) {
    let (time, head) = (document.observed_at(), state.chain.take());
    let since_head =
        Span { from: head.as_ref().map_or(time, |head| head.records.span.to), to: time };
    if missing_before(head.as_ref(), record).is_some() {
        note_lapse(state, Lapse { span: since_head, cause: LapseCause::Lost });
    } else if let Some(head) = head.as_ref().filter(|head| head.stream != record.stream) {
        let enrolled = Span { from: since_head.from, to: earlier(time, -CLOCK_SKEW) };
        let has_enrolled = state.enrolments.iter().any(|at| enrolled.contains(*at));
        if !has_enrolled && !has_rebooted(&head.records, document) {
            note_lapse(state, Lapse { span: since_head, cause: LapseCause::NewChain });
        }
    }
    if !has_documents(fold, document, record) {
        note_lapse(state, Lapse { span: Span::at(time), cause: LapseCause::Lost });
    }
    let records =
        add_report(fold, state, head.map(|head| head.records), document, LapseCause::Unchained);
    state.chain = Some(head_at(records, document, record));
}

fn head_at(records: Reports, document: &Verified, record: &Record) -> ChainHead {
    ChainHead {
        records,
        stream: record.stream.clone(),
        sequence: record.sequence,
        id: document.id(),
    }
}

/// The numbers of the records that should come between `head` and `record`. The range is empty for
/// a fork, which nothing can mend.
fn missing_before(head: Option<&ChainHead>, record: &Record) -> Option<Range<u64>> {
    let head = head.filter(|head| head.stream == record.stream);
    let next = head.map_or(0, |head| head.sequence.saturating_add(1));
    let follows = record.sequence == next && record.previous == head.map(|head| head.id);
    (!follows).then_some(next..record.sequence)
}

fn has_documents(fold: &Fold<'_>, document: &Verified, record: &Record) -> bool {
    let of_round = Record::LISTS.map(|kind| {
        let all = fold.documents.history(&kind);
        let start = all.partition_point(|other| other.observed_at() < document.observed_at());
        all.iter().skip(start).take_while(|other| other.observed_at() == document.observed_at())
    });
    let present = of_round.into_iter().flatten().filter(|other| !other.is_damaged());
    let present = Vec::from_iter(present.map(|other| other.id()));
    record.documents.iter().all(|id| present.contains(id))
}

fn add_sample(fold: &Fold<'_>, state: &mut History, document: &Verified, seen: &Processes) {
    let (time, before) = (document.observed_at(), state.sampled.take());
    let last = before.as_ref().map(|reports| reports.span.to);
    state.sampled = Some(add_report(fold, state, before, document, LapseCause::Unsampled));
    for gpu in seen.gpus.iter().take(MAX_GPUS) {
        match state.gpus.get_mut(&gpu.uuid) {
            Some(span) if Some(span.to) == last => span.to = time,
            _ => drop(state.gpus.insert(gpu.uuid.clone(), Span::at(time))),
        }
    }
    while state.gpus.len() > MAX_GPUS {
        let oldest = state.gpus.iter().min_by_key(|(_, span)| span.to).map(|(gpu, _)| gpu.clone());
        oldest.map(|gpu| state.gpus.remove(&gpu));
    }
}

fn has_rebooted(before: &Reports, document: &Verified) -> bool {
    before.boot_id.as_ref().zip(document.header().boot_id.as_ref()).is_some_and(|(a, b)| a != b)
}

/// Extends a series of reports, and notes a pause that is longer than their maximum age. A reboot
/// explains the pause up to the time at which the node came up.
fn add_report(
    fold: &Fold<'_>,
    state: &mut History,
    before: Option<Reports>,
    document: &Verified,
    cause: LapseCause,
) -> Reports {
    let (time, boot_id) = (document.observed_at(), document.header().boot_id.clone());
    let Some(before) = before else { return Reports { span: Span::at(time), boot_id } };
    let longest = fold.config.max_age(&Processes::KIND).unwrap_or_default();
    let mut pause = Span { from: before.span.to, to: time };
    if pause.length() > longest && has_rebooted(&before, document) {
        let up = booted_at(fold, document).unwrap_or(time).max(pause.from);
        note_lapse(state, Lapse { span: Span { to: up, ..pause }, cause: LapseCause::Reboot });
        pause.from = up;
    }
    if pause.length() > longest {
        note_lapse(state, Lapse { span: pause, cause });
    }
    Reports { span: Span { to: time, ..before.span }, boot_id }
}

/// When the node booted, by the record of the same round as `document`.
fn booted_at(fold: &Fold<'_>, document: &Verified) -> Option<Timestamp> {
    let records = fold.documents.history(&Record::KIND);
    let place = records.partition_point(|record| record.observed_at() < document.observed_at());
    let record =
        records.get(place).filter(|record| record.observed_at() == document.observed_at())?;
    let uptime = record.past_body::<Record>()?.uptime_seconds?;
    Some(earlier(record.observed_at(), SignedDuration::from_secs(uptime.into())))
}

/// The damaged documents that may have shown an incident.
fn damaged<'a>(fold: &Fold<'a>) -> impl Iterator<Item = &'a Verified> {
    let kinds = Record::LISTS.into_iter().chain([Record::KIND]);
    let all = Vec::from_iter(kinds.map(|kind| fold.documents.history(&kind))).into_iter().flatten();
    all.map(|document| &**document).filter(|document| document.is_damaged())
}

pub(super) fn note_damage(fold: &Fold<'_>, state: &mut History, until: Timestamp) {
    for time in damaged(fold).map(Verified::observed_at).filter(|time| *time <= until) {
        note_lapse(state, Lapse { span: Span::at(time), cause: LapseCause::Damaged });
    }
}

pub(super) fn note_lapse(state: &mut History, lapse: Lapse) {
    let is_alike = |other: &Lapse| other.cause == lapse.cause;
    let covers = |other: &Lapse| is_alike(other) && other.span.joined(lapse.span) == other.span;
    if state.lapses.iter().any(covers) {
        return;
    }
    state.lapses.push(lapse);
    state.lapses.sort();
    if state.lapses.iter().filter(|other| is_alike(other)).count() > MAX_LAPSES {
        let oldest = state.lapses.iter().position(is_alike).map(|place| state.lapses.remove(place));
        if let Some((oldest, next)) =
            oldest.zip(state.lapses.iter_mut().find(|other| is_alike(other)))
        {
            next.span = next.span.joined(oldest.span);
        }
        state.lapses.sort();
    }
}

/// The first hole after what `state` includes that the agent may still fill.
pub(super) fn open_hole(fold: &Fold<'_>, state: &History) -> Option<OpenHole> {
    let records = fold.documents.history(&Record::KIND);
    let recent = earlier(records.last()?.observed_at(), RESEND_TIME);
    let mut head = state.chain.clone();
    for document in records.iter().filter(|record| Some(record.observed_at()) > state.samples_until)
    {
        let Some(record) = document.past_body::<Record>() else { continue };
        let own = record.sequence..record.sequence.saturating_add(1);
        let sequences = missing_before(head.as_ref(), record)
            .or_else(|| (!has_documents(fold, document, record)).then_some(own));
        if let Some(sequences) = sequences.filter(|_| document.observed_at() > recent) {
            let after = head.map_or(Timestamp::MIN, |head| head.records.span.to);
            return Some(OpenHole {
                after,
                missing: MissingRecords { stream: record.stream.clone(), sequences },
            });
        }
        let records = Reports { span: Span::at(document.observed_at()), boot_id: None };
        head = Some(head_at(records, document, record));
    }
    None
}
