//! Deletes what is past its retention period.
//!
//! A clock can jump, so its word is never enough. Something is deleted only if the store also has
//! later data from as many different hours as the period has.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::syntax::time::hour_of;

use crate::checkpoint::Checkpoint;
use crate::segment::Segment;
use crate::{CHECKPOINTS, Store};

/// The latest of `dates` that is past the retention period, by the clock and by the other dates.
pub fn last_expired(
    dates: impl IntoIterator<Item = Timestamp>,
    period: SignedDuration,
    now: Timestamp,
) -> Option<Timestamp> {
    let mut dates = Vec::from_iter(dates.into_iter().filter(|date| *date <= now));
    dates.sort_by(|a, b| b.cmp(a));
    dates.dedup_by_key(|date| hour_of(*date));
    let mut older =
        dates.into_iter().skip(usize::try_from(period.as_hours()).unwrap_or(usize::MAX));
    older.find(|date| now.duration_since(*date) >= period)
}

/// Keeps the two newest checkpoints, and the hourly ones and the segments that a verdict of any
/// time in the period needs. Returns how many objects it deleted.
pub fn prune(
    store: &mut dyn Store,
    period: SignedDuration,
    now: Timestamp,
) -> Result<usize, Problem> {
    let all = Checkpoint::list(store)?;
    let [.., second_newest, _] = all.as_slice() else { return Ok(0) };
    let hourly = || all.iter().filter(|checkpoint| checkpoint.is_hourly);
    let expired = last_expired(hourly().map(|checkpoint| checkpoint.at), period, now);
    // A checkpoint that was made while the clock was behind must not take earlier ones with it.
    let is_old = |checkpoint: &&Checkpoint| Some(checkpoint.at) <= expired || checkpoint.at > now;
    let first = hourly().take_while(is_old).filter(|checkpoint| checkpoint.at <= now).last();
    let oldest = first.map(|checkpoint| checkpoint.min(second_newest));
    let first = oldest.map_or(0, |checkpoint| checkpoint.number);

    let kept = BTreeSet::from_iter(hourly().filter(|checkpoint| checkpoint.number >= first));
    let is_kept = |checkpoint: Checkpoint| {
        checkpoint.number >= second_newest.number || kept.contains(&checkpoint)
    };
    // In reverse order, a manifest goes before its parts.
    let mut obsolete = store.list(CHECKPOINTS)?;
    obsolete
        .retain(|name| Checkpoint::of_object(name).is_some_and(|checkpoint| !is_kept(checkpoint)));
    obsolete.reverse();
    let segments = Segment::list(store)?
        .into_iter()
        .filter(|segment| oldest.is_some_and(|oldest| segment.is_in(oldest)));
    obsolete.extend(segments.map(|segment| segment.name));
    obsolete.iter().try_for_each(|name| store.delete(name)).map(|()| obsolete.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_expires_on_the_word_of_the_clock_alone() {
        let hour = |hours: i64| Timestamp::from_second(hours * 3600).unwrap();
        let day = SignedDuration::from_hours(24);
        let expired = |hours: &[i64], now| {
            last_expired(hours.iter().map(|hours| hour(*hours)), day, hour(now))
        };
        let two_days = Vec::from_iter(0..48);
        assert_eq!(expired(&two_days, 47), Some(hour(23)));
        assert_eq!(expired(&two_days, 47 + 720), Some(hour(23)));
        assert_eq!(expired(&[&two_days[..], &[767, 767]].concat(), 767), Some(hour(24)));
        assert_eq!(expired(&two_days[..24], 9999), None);
        assert_eq!(expired(&two_days, 10), None);
    }
}
