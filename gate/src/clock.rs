//! The gate's only source of the date and time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A step of more than this is doubted.
const JUMP: SignedDuration = SignedDuration::from_hours(1);
/// A step that lasts this long is believed.
const DOUBT: Duration = Duration::from_mins(1);

/// The clock by which evidence ages. Timeouts and pauses use the monotonic clock instead.
#[derive(Clone)]
pub struct Clock {
    read: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    believed: Arc<Mutex<Believed>>,
}

/// The last reading that was believed.
struct Believed {
    time: Timestamp,
    at: Instant,
    doubted_since: Option<Instant>,
}

impl Clock {
    /// A clock that calls `now` for each reading.
    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        let believed = Believed { time: now(), at: Instant::now(), doubted_since: None };
        Self { read: Arc::new(now), believed: Arc::new(Mutex::new(believed)) }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.read)()
    }

    /// The time, unless the clock has just jumped. The gate then signs, deletes and evicts nothing.
    /// It still decides by [`Self::now`], since the jump may be right.
    pub(crate) fn steady(&self) -> Option<Timestamp> {
        let (now, mut believed) = (self.now(), self.believed.lock());
        let expected = believed.time.checked_add(believed.at.elapsed()).unwrap_or(now);
        if now.duration_since(expected).abs() > JUMP
            && believed.doubted_since.get_or_insert_with(Instant::now).elapsed() < DOUBT
        {
            return None;
        }
        *believed = Believed { time: now, at: Instant::now(), doubted_since: None };
        Some(now)
    }
}

/// The system's clock.
impl Default for Clock {
    #[allow(clippy::disallowed_methods, reason = "this is the one place that reads it")]
    fn default() -> Self {
        Self::new(Timestamp::now)
    }
}
