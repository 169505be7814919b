//! Logging the failures of a call that is retried for ever.

use std::fmt::Display;
use std::time::{Duration, Instant};

const REPEAT_AFTER: Duration = Duration::from_mins(1);

/// Logs a new error at once, and the same error again at most once a minute.
#[derive(Default)]
pub struct LogThrottle {
    last: Option<(String, Instant)>,
}

impl LogThrottle {
    /// Logs an error as `what: error`. A success logs nothing.
    pub fn report(&mut self, what: &str, result: Result<(), impl Display>) {
        let Err(error) = result else { return };
        let error = error.to_string();
        let is_repeat =
            |(last, at): &(String, Instant)| *last == error && at.elapsed() < REPEAT_AFTER;
        if !self.last.as_ref().is_some_and(is_repeat) {
            tracing::error!("{what}: {error}");
            self.last = Some((error, Instant::now()));
        }
    }

    /// Forgets the last error, and returns whether there was one.
    pub fn reset(&mut self) -> bool {
        self.last.take().is_some()
    }
}
