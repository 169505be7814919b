//! The gate's background tasks. A gate that had stopped following its site would miss a
//! revocation, so the whole gate stops if one of them does.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Problem;
use poolproof_protocol::LogThrottle;
use tokio::task::{Id, JoinSet};

use crate::clock::Clock;

/// Tasks that should run for ever. Each is named by what it does, as in `follow the database`.
#[derive(Default)]
pub(crate) struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    pub(crate) fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.names.insert(self.running.spawn(task).id(), name);
    }

    /// Runs a blocking job now and after each pause, on a thread of its own. Its errors are logged
    /// as `cannot NAME`.
    pub(crate) fn every<E: Display>(
        &mut self,
        pause: Duration,
        name: &'static str,
        mut job: impl FnMut() -> Result<(), E> + Send + 'static,
    ) {
        let task = self.running.spawn_blocking(move || {
            let (mut throttle, failure) = (LogThrottle::default(), format!("cannot {name}"));
            loop {
                throttle.report(&failure, job());
                std::thread::sleep(pause);
            }
        });
        self.names.insert(task.id(), name);
    }

    /// Waits until some task returns or panics.
    pub(crate) async fn failure(&mut self) -> Problem {
        let id = match self.running.join_next_with_id().await {
            Some(Ok((id, ()))) => id,
            Some(Err(panic)) => panic.id(),
            None => return std::future::pending().await,
        };
        let name = self.names.get(&id).unwrap_or(&"run");
        Problem::new("serve", format!("the task to {name} has stopped"))
    }
}

/// Limits the share of time that a job over the whole fleet takes.
#[derive(Default)]
pub(crate) struct Throttle {
    paused_until: Option<Instant>,
}

impl Throttle {
    /// Runs the job, unless it is too soon. It then pauses twenty times as long, or ten seconds.
    pub(crate) fn run<E>(&mut self, job: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let start = Instant::now();
        if self.paused_until.is_some_and(|end| start < end) {
            return Ok(());
        }
        let result = job();
        self.paused_until =
            Some(Instant::now() + (start.elapsed() * 20).min(Duration::from_secs(10)));
        result
    }
}

/// A period on the gate's clock, for jobs that must keep pace with the ageing of evidence.
pub(crate) struct Interval {
    clock: Clock,
    period: SignedDuration,
    last: Timestamp,
}

impl Interval {
    pub(crate) fn new(clock: &Clock, period: SignedDuration) -> Self {
        Self { clock: clock.clone(), period, last: Timestamp::MIN }
    }

    /// True at first, and then once each time that the clock has moved a period either way.
    pub(crate) fn is_due(&mut self) -> bool {
        let now = self.clock.now();
        let is_due = now.duration_since(self.last).abs() >= self.period;
        if is_due {
            self.last = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_is_named_and_one_that_fails_goes_on() {
        let (mut tasks, mut runs) = (Tasks::default(), 0);
        tasks.spawn("wait", std::future::pending());
        tasks.every(Duration::ZERO, "count", move || {
            runs += 1;
            assert!(runs < 3, "the third run panics");
            Err("an ordinary failure")
        });
        assert_eq!(tasks.failure().await.message, "the task to count has stopped");
    }

    #[test]
    fn an_interval_follows_the_injected_clock_even_backwards() {
        let second = Arc::new(Mutex::new(0));
        let reading = Arc::clone(&second);
        let clock = Clock::new(move || Timestamp::from_second(*reading.lock()).unwrap());
        let mut interval = Interval::new(&clock, SignedDuration::from_secs(10));
        let due = [100, 109, 110, 111, 50].map(|now| {
            *second.lock() = now;
            interval.is_due()
        });
        assert_eq!(due, [true, false, true, false, true]);
    }
}
