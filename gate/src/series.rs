//! Pulling the inputs of the `watch` rules from Prometheus.

use std::collections::HashMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use poolproof_collect::Signal;
use poolproof_engine::config::PrometheusPull;
use poolproof_evidence::envelope::SigningIdentity;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Kind, PoolName, UnsignedDocument};
use poolproof_protocol::Client;

use crate::ingestor::Sender;
use crate::signer::GateSigner;
use crate::snapshot::Snapshot;

const TIMEOUT: Duration = Duration::from_mins(2);
const RETRY: SignedDuration = SignedDuration::from_mins(1);
/// Each pull starts this much earlier, since samples can arrive late.
const OVERLAP: SignedDuration = SignedDuration::from_mins(15);

pub(crate) struct SeriesPuller {
    prometheus: Client,
    progress: HashMap<(PoolName, Kind), Progress>,
    config: Option<Digest>,
}

#[derive(Default)]
struct Progress {
    /// The end of the last pull. The rules join consecutive documents, so the next pull starts
    /// here.
    pulled_at: Option<Timestamp>,
    due: Timestamp,
}

impl SeriesPuller {
    pub(crate) fn new(prometheus: Client) -> Self {
        Self { prometheus, progress: HashMap::new(), config: None }
    }

    /// Pulls each signal that is due. One that fails does not delay the others, and its last
    /// document eventually expires.
    pub(crate) fn pull(&mut self, signer: &GateSigner, snapshot: &Snapshot) -> Result<(), String> {
        if self.config.replace(snapshot.revision.config) != Some(snapshot.revision.config) {
            self.progress.clear();
        }
        let (config, mut faults) = (snapshot.config(), Vec::new());
        for (pull, signal) in
            config.pulls().iter().flat_map(|pull| Signal::all().map(move |signal| (pull, signal)))
        {
            let (kind, now) = (signal.kind(), snapshot.now());
            let progress = self.progress.entry((pull.pool.clone(), kind.clone())).or_default();
            if now < progress.due || pull.queries.get(&kind).is_some_and(String::is_empty) {
                continue;
            }
            let hold = config
                .pool(&pull.pool)
                .map_err(|error| error.to_string())?
                .limits
                .number("watch_hold_hours")
                .unwrap_or_default();
            let from = progress
                .pulled_at
                .unwrap_or(Timestamp::MIN)
                .max(shifted(now, -SignedDuration::from_hours(hold)));
            let pulled = fetch(&self.prometheus, pull, signal, shifted(from, -OVERLAP)..now)
                .and_then(|pulled| {
                    let SigningIdentity { key, chain } = &*signer.identity();
                    let line = pulled
                        .document
                        .sign(pulled.sources, key, chain)
                        .map_err(|error| error.to_string())?;
                    signer.submit(Sender::Gate, &[line]).map_err(|error| error.to_string())
                });
            let renewal = config.max_age(&kind).unwrap_or_default() / 3;
            progress.due = shifted(now, if pulled.is_ok() { renewal } else { RETRY.min(renewal) });
            match pulled {
                Ok(()) => progress.pulled_at = Some(now),
                Err(why) => faults.push(format!("{kind} of {}: {why}", pull.pool)),
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

fn fetch(
    prometheus: &Client,
    pull: &PrometheusPull,
    signal: Signal,
    span: std::ops::Range<Timestamp>,
) -> Result<UnsignedDocument, String> {
    let query =
        pull.queries.get(&signal.kind()).cloned().unwrap_or_else(|| signal.query(&pull.selector));
    // Prometheus gives at most 11,000 points of a series. Whole steps make each pull's points the same.
    let step = 60 * (1 + span.end.duration_since(span.start).as_mins() / 10_000);
    let (start, end) = (span.start.as_second() / step * step, span.end.as_second());
    let query = percent_encoding::utf8_percent_encode(&query, percent_encoding::NON_ALPHANUMERIC);
    let path = format!("/api/v1/query_range?start={start}&end={end}&step={step}&query={query}");
    signal.read(
        &prometheus.get_bytes(&path, TIMEOUT).map_err(|error| error.to_string())?,
        &pull.pool,
        span.end,
    )
}

fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}
