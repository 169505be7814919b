//! Recovers from a clock that was ahead and has been set back.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::syntax::time::earlier;
use poolproof_evidence::{Body, History, Processes};

use crate::verify::{EvidenceSet, Verified};

/// A document this recent shows that its signer's clock agrees with ours.
const FRESH: SignedDuration = SignedDuration::from_mins(5);
/// A document that is ahead by less may be right, and our clock wrong.
const FAR_AHEAD: SignedDuration = SignedDuration::from_hours(24);

/// Call it before adding a document that has just arrived. If that is fresh, it drops those of its
/// kind that are dated far ahead, which would become current on their date. It also lets a history
/// that was folded into the future go on from the present.
pub fn follow_clock_back(evidence: &mut EvidenceSet, arrival: &Verified, now: Timestamp) {
    let (header, kind) = (arrival.header(), arrival.kind());
    if arrival.evidence().is_none()
        || arrival.accumulates()
        || header.observed_at < earlier(now, FRESH)
    {
        return;
    }
    let ahead = evidence.about(&header.pool, header.node.as_ref(), now).future(kind).iter();
    let ahead = ahead.filter(|document| document.observed_at().duration_since(now) > FAR_AHEAD);
    let misdated = Vec::from_iter(ahead.map(|document| document.id()));
    evidence.discard(&header.pool, header.node.as_ref(), &misdated);

    let Some((node, (_, state))) =
        header.node.as_ref().and_then(|node| Some((node, evidence.folded(node)?)))
    else {
        return;
    };
    let is_ahead = state.samples_until.is_some_and(|until| until.duration_since(now) > CLOCK_SKEW);
    let must_rewind = is_ahead && *kind == Processes::KIND;
    if must_rewind || !misdated.is_empty() {
        let mut state = state.clone();
        if must_rewind {
            rewind(&mut state, earlier(header.observed_at, SignedDuration::from_nanos(1)));
        }
        evidence.histories_mut().compact(node, &state, &BTreeSet::from_iter(misdated));
    }
}

/// Moves later times back to `present`. Breaches and uses keep their dates, since it may be the
/// present that is wrong.
fn rewind(state: &mut History, present: Timestamp) {
    state.samples_until = Some(present);
    state.suspects.clear();
    let reports =
        state.sampled.iter_mut().chain(state.chain.as_mut().map(|head| &mut head.records));
    let spans = reports.map(|reports| &mut reports.span).chain(state.gpus.values_mut());
    let spans = spans
        .chain(&mut state.occupancy)
        .chain(state.lapses.iter_mut().map(|lapse| &mut lapse.span));
    let ends =
        spans.flat_map(|span| [&mut span.from, &mut span.to]).chain(state.resets.values_mut());
    for time in ends {
        *time = present.min(*time);
    }
}
