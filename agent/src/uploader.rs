//! Uploads the spool to one gate. Each gate has its own uploader, so an outage of one delays no
//! other.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use poolproof_evidence::syntax::Digest;
use poolproof_protocol::{Client, LogThrottle, Receipts, Resend, Status};

use crate::spool::{Spool, Upload};

const TIMEOUT: Duration = Duration::from_mins(1);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Uploader(Arc<Shared>, LogThrottle);

struct Shared {
    spool: Mutex<Spool>,
    change: Condvar,
    /// Whether the gate refused part of the last upload. It changes only while the spool is locked.
    is_refused: AtomicBool,
}

impl Uploader {
    pub(crate) fn start(gate: &Client, state: &Path) -> Result<Self, String> {
        let folder = state.join(format!("spool/{:.16}", Digest::of(gate.url().as_bytes()).hex()));
        let spool = Spool::open(folder.clone())
            .map_err(|error| format!("{}: {error}", folder.display()))?;
        let shared = Arc::new(Shared {
            spool: spool.into(),
            change: Condvar::new(),
            is_refused: false.into(),
        });
        let (gate, own) = (gate.clone(), Arc::clone(&shared));
        std::thread::spawn(move || own.deliver(&gate));
        Ok(Self(shared, LogThrottle::default()))
    }

    pub(crate) fn post(&mut self, lines: &str, sequence: Option<u64>) -> Result<(), String> {
        let dropped = self
            .0
            .spool
            .lock()
            .push(lines.as_bytes(), sequence)
            .map_err(|error| error.to_string())?;
        self.0.change.notify_all();
        if dropped > 0 {
            self.1.report("the spool is full", Err("dropping its oldest evidence".to_owned()));
        }
        Ok(())
    }

    /// Waits until the spool is empty or the deadline passes. Returns whether the gate accepted
    /// everything.
    pub(crate) fn is_done_by(&self, deadline: Instant) -> bool {
        let mut spool = self.0.spool.lock();
        self.0.change.wait_while_until(&mut spool, |spool| !spool.is_empty(), deadline);
        spool.is_empty() && !self.0.is_refused.load(Ordering::Relaxed)
    }
}

impl Shared {
    fn deliver(&self, gate: &Client) -> ! {
        let (mut pause, mut outages, mut flaws) =
            (FIRST_PAUSE, LogThrottle::default(), LogThrottle::default());
        // A gate may have lost records while it was away. It can ask for them only until it has
        // much later ones, so after a failure it first gets a single record.
        let (mut filled, mut is_probing) = (None, true);
        loop {
            let mut spool = self.spool.lock();
            self.change.wait_while(&mut spool, |spool| spool.is_empty());
            let Some(Upload { lines, last: (last, last_line), has_record }) =
                spool.oldest(is_probing)
            else {
                continue;
            };
            drop(spool);
            let mut wanted = None;
            let is_refused =
                match (!lines.is_empty()).then(|| gate.send(lines, TIMEOUT)).transpose() {
                    Ok(None) => false,
                    Ok(Some(Receipts { documents, resend })) => {
                        wanted = resend;
                        if outages.reset() {
                            tracing::info!("{} takes evidence again", gate.name());
                        }
                        let flaw = documents.iter().find_map(|receipt| receipt.flaw());
                        flaws.report(
                            &format!("{} rejects evidence", gate.name()),
                            flaw.map_or(Ok(()), |why| Err(why.to_owned())),
                        );
                        // An earlier round may be one that the gate has had before.
                        let mut newest =
                            documents.iter().filter(|receipt| receipt.line >= last_line);
                        flaw.is_some() || newest.any(|receipt| receipt.status == Status::Outdated)
                    }
                    Err(why) if why.is_too_large() => {
                        tracing::error!("dropping evidence: {why}");
                        true
                    }
                    Err(error) => {
                        outages.report("keeping evidence for later", Err(error));
                        // Back off with jitter, so that a whole fleet does not reconnect at the
                        // same moment.
                        std::thread::sleep(pause.mul_f64(fastrand::f64()));
                        (pause, is_probing) = ((pause * 2).min(MAX_PAUSE), true);
                        continue;
                    }
                };
            (pause, is_probing) = (FIRST_PAUSE, is_probing && !has_record);
            let mut spool = self.spool.lock();
            self.is_refused.store(is_refused, Ordering::Relaxed);
            spool.send_from(last + 1);
            // Fill each hole once. The gate goes on asking for what the spool no longer has.
            if let Some(Resend { stream, first, end }) = wanted
                && filled.replace((stream.clone(), end)) != Some((stream, end))
                && spool.rewind_to(&(first..end))
            {
                tracing::info!("{} lacks some records, so they are sent again", gate.name());
            }
            self.change.notify_all();
        }
    }
}
