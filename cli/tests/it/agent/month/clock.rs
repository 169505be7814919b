//! A fast clock for the gate, the agents and the commands. libfaketime reads its offset from a file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use poolproof_testkit::shell::Shell;

/// An agent with a period of three seconds then reports as often as by default.
const SPEED: u32 = 10;
const TICK: Duration = Duration::from_millis(100);
/// The gate reads its clock four times a second, and doubts a step of an hour.
const STEP: Duration = Duration::from_mins(18);

pub(super) struct FastClock {
    file: PathBuf,
    offsets: Arc<Mutex<Offsets>>,
}

#[derive(Default)]
struct Offsets {
    current: Duration,
    wanted: Duration,
}

fn tick(offsets: &Weak<Mutex<Offsets>>, file: &Path) -> Option<()> {
    let offsets = offsets.upgrade()?;
    let Offsets { current, wanted } = &mut *offsets.lock().ok()?;
    *current += wanted.saturating_sub(*current).clamp(TICK * (SPEED - 1), STEP);
    let next = file.with_extension("next");
    std::fs::write(&next, format!("+{:.3}\n", current.as_secs_f64())).ok()?;
    std::fs::rename(next, file).ok()
}

impl FastClock {
    pub(super) fn start(shell: &Shell) -> Self {
        shell.write("clock", "+0\n");
        let clock = Self { file: shell.path("clock"), offsets: Arc::default() };
        let (offsets, file) = (Arc::downgrade(&clock.offsets), clock.file.clone());
        std::thread::spawn(move || {
            while tick(&offsets, &file).is_some() {
                sleep(TICK);
            }
        });
        clock
    }

    /// Runs the command that follows on this clock.
    pub(super) fn env(&self) -> String {
        format!(
            "env LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) FAKETIME_TIMESTAMP_FILE={} \
             FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1",
            self.file.display()
        )
    }

    pub(super) fn offset(&self) -> Duration {
        self.offsets.lock().unwrap().current
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp::now() + self.offset()
    }

    /// Hurries on. No node may be up, since it could not report that fast.
    pub(super) fn skip_to(&self, offset: Duration) {
        self.offsets.lock().unwrap().wanted = offset;
        while self.offset() < offset {
            sleep(TICK);
        }
    }
}
