//! The conclusion of an appraisal in which some steps may not have been asked for.

use poolproof_evidence::hardware::Status;
use serde::{Serialize, Serializer};

use crate::output::{Page, Tone};

#[derive(Serialize)]
pub(super) struct Checked<T> {
    /// The worst result of the steps that were asked for.
    #[serde(serialize_with = "as_conclusion")]
    result: Status,
    /// Whether every step was taken and passed.
    complete: bool,
    #[serde(flatten)]
    pub(super) appraisal: T,
}

/// Reports success as `verified`, like the other `verify` commands.
fn as_conclusion<S: Serializer>(status: &Status, to: S) -> Result<S::Ok, S::Error> {
    if *status == Status::Ok { to.serialize_str("verified") } else { status.serialize(to) }
}

impl<T> Checked<T> {
    pub(super) fn new(worst: Status, appraisal: T) -> Self {
        let result = if worst == Status::NotChecked { Status::Ok } else { worst };
        Self { result, complete: worst == Status::Ok, appraisal }
    }

    pub(super) fn is_verified(&self) -> bool {
        self.result == Status::Ok
    }

    pub(super) fn write_conclusion(&self, page: &mut Page) {
        match self.result {
            Status::Ok if self.complete => page.styled(Tone::Good, "verified"),
            Status::Ok => page.styled(Tone::Warn, "verified in part").text(": see `not checked`"),
            status => page.styled(Tone::Bad, "not verified").text(&format!(": {status}")),
        }
        .line("");
    }
}
