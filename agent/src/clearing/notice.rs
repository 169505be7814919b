//! Keeps new pods off the node while a scrubber takes a GPU's memory. Kubernetes cannot lock a GPU,
//! so one round tells the gates, and the next one scrubs.

use std::time::Duration;

use jiff::Timestamp;
use poolproof_evidence::{ClearingMethod, Scheduler};

use super::methods::TIMEOUT;
use crate::settings::Method;

#[derive(Default)]
pub(crate) struct ScrubNotice {
    /// False if there is no gate to tell, or no next round.
    pub(crate) is_wanted: bool,
    is_needed: bool,
    /// The notice that this round gives, and the one that the last round gave.
    new: Option<Timestamp>,
    given: Option<Timestamp>,
}

impl ScrubNotice {
    /// The time for every replica to learn of a notice, and for pods admitted before it to show.
    pub(crate) const SPREAD: Duration = Duration::from_secs(2);

    pub(crate) fn start_round(&mut self, scheduler: Option<Scheduler>) {
        // Slurm's epilog holds the node by itself.
        self.is_needed = self.is_wanted && scheduler == Some(Scheduler::Kubernetes);
        self.given = self.new.take();
    }

    /// Gives notice if this method needs one and has none.
    pub(crate) fn must_wait(&mut self, method: &Method) -> bool {
        let now = Timestamp::now();
        let after = |time| now.checked_add(time).unwrap_or(now);
        let is_covered = self.given.is_some_and(|end| end > after(TIMEOUT));
        if self.is_needed && method.recorded_as() == ClearingMethod::Overwrite && !is_covered {
            self.new = Some(after(TIMEOUT + Duration::from_mins(2)));
        }
        self.new.is_some()
    }

    /// The end of the notice that this round has given.
    pub(crate) fn to_send(&self) -> Option<Timestamp> {
        self.new
    }
}
