//! Writes a signed summary of each hour, for audits.
//!
//! `observer` gathers what goes into one. The summary of the current hour is written again each
//! minute, and whenever an incident begins or ends.

mod observer;
mod roots;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::syntax::time::hour_of;
use poolproof_evidence::{Body, Processes, Span};
use poolproof_protocol::Client;
use poolproof_site::SiteCopy;
use poolproof_site::summary::{
    AppliedConfiguration, RecordedIncident, Root, SignedSummary, Summary,
};
use poolproof_store::{SUMMARIES, Store, retention};

use self::observer::Observer;
use self::roots::RootPublisher;
use crate::incidents::Incident;
use crate::incidents::work::Running;
use crate::ingestor::{Event, Ingestor};
use crate::signer::SharedIdentity;
use crate::snapshot::Snapshot;

const WRITE_PERIOD: SignedDuration = SignedDuration::from_mins(1);
/// After a write, the next waits this many times as long as it took.
const PAUSE_FACTOR: u32 = 30;
/// Finished summaries beyond these are dropped while the store fails. Their time is not covered.
const MAX_UNWRITTEN: usize = 48;
/// This much of the latest finished summaries stays in memory, in case the store loses them.
const KEPT_BYTES: usize = 32 << 20;

pub(crate) struct Journal {
    ingestor: Arc<Ingestor>,
    identity: SharedIdentity,
    store: Box<dyn Store>,
    roots: RootPublisher,
    observer: Observer,
    /// The summary of this hour, without what `observer` has. `None` before the first look.
    current: Option<Summary>,
    /// What the last summary in the store says, until the first look.
    earlier: Earlier,
    /// Finished summaries, by name, that are not in the store yet.
    unwritten: VecDeque<(String, Vec<u8>, Root)>,
    /// The latest of those that are, newest first.
    written: VecDeque<(String, Vec<u8>)>,
    /// The configurations that the current summary names, and whether each is in the store.
    copies: Vec<(Arc<SiteCopy>, bool)>,
    has_news: bool,
    written_at: Timestamp,
    paused_until: Option<Instant>,
}

#[derive(Default)]
struct Earlier {
    /// Where it ends, if this gate's key signed it.
    until: Option<Timestamp>,
    is_last: bool,
    open: BTreeMap<String, Timestamp>,
    incidents: Vec<RecordedIncident>,
}

impl Journal {
    pub(crate) fn new(
        ingestor: &Arc<Ingestor>,
        identity: SharedIdentity,
        roots: Vec<Client>,
    ) -> Self {
        let (observer, current, earlier, unwritten, written, copies, has_news, paused_until) =
            Default::default();
        Self {
            ingestor: Arc::clone(ingestor),
            identity,
            store: ingestor.connect(),
            roots: RootPublisher::new(roots),
            observer,
            current,
            earlier,
            unwritten,
            written,
            copies,
            has_news,
            written_at: Timestamp::MIN,
            paused_until,
        }
    }

    /// Reads where the last gate left off. Returns the `since` of each incident that was open.
    pub(crate) fn resume(&mut self) -> Result<BTreeMap<String, Timestamp>, Problem> {
        let (now, mut names) = (self.ingestor.clock.now(), self.store.list(SUMMARIES)?);
        names.retain(|name| Summary::start_of(name).is_some_and(|start| start <= now));
        // Each replica has a summary of the last hour, and the one that began last may not end last.
        let mut last: Option<SignedSummary> = None;
        for name in names.iter().rev().take(4) {
            let read = self.store.get(name)?.as_deref().and_then(SignedSummary::read);
            last = last.into_iter().chain(read).max_by_key(|signed| signed.summary.span.to);
        }
        if let Some(SignedSummary { summary, key, .. }) = last {
            let is_own = key == self.identity.read().key.public_key().fingerprint();
            self.earlier = Earlier {
                until: is_own.then_some(summary.span.to),
                is_last: summary.is_last,
                open: summary.open,
                incidents: summary.incidents,
            };
        }
        Ok(self.earlier.open.clone())
    }

    /// Records the state of the site. `incidents` is `None` before the gate's first check for them.
    pub(crate) fn observe(
        &mut self,
        snapshot: &Snapshot,
        running: Running,
        incidents: Option<&[Incident]>,
    ) {
        let now = snapshot.now();
        // Evidence stays valid this long, so a shorter pause leaves nothing unjudged.
        let longest_pause = snapshot.config().max_age(&Processes::KIND).unwrap_or_default();
        let follows =
            |last: &Timestamp| (-CLOCK_SKEW..=longest_pause).contains(&now.duration_since(*last));
        let mut summary = match self.current.take() {
            Some(summary)
                if follows(&summary.span.to) && hour_of(summary.span.to) >= hour_of(now) =>
            {
                summary
            }
            Some(summary) => {
                let from = Some(summary.span.to).filter(follows);
                let next = self.close(summary, from.unwrap_or(now));
                if from.is_none() {
                    self.observer.interrupt();
                }
                next
            }
            None => {
                let Earlier { until, is_last, open, incidents } = std::mem::take(&mut self.earlier);
                let until = until.filter(follows);
                self.observer.go_on_with(incidents.into_iter().filter(|_| until.is_some()));
                first_summary(until.filter(|_| is_last).map_or(now, |until| until.min(now)), open)
            }
        };
        summary.span.to = now.max(summary.span.to);

        let mut seen = Vec::new();
        for event in self.ingestor.events.take() {
            match event {
                Event::Work { node, at, occupant } => seen.push((node, at, *occupant)),
                Event::Checkpoint { manifest, digest } => {
                    summary.checkpoints.insert(manifest, digest);
                }
                Event::Configured { at, revision, modes } => {
                    summary.configurations.push(AppliedConfiguration {
                        since: at,
                        copy: revision.copy.id(),
                        config: revision.config,
                        rules: revision.rules,
                        poolproof: env!("CARGO_PKG_VERSION").to_owned(),
                        modes,
                    });
                    self.copies.push((revision.copy, false));
                    self.has_news = true;
                }
            }
        }
        self.has_news |= self.observer.look(snapshot, running, seen, summary.span);
        if let Some(incidents) = incidents {
            let open = BTreeMap::from_iter(
                incidents.iter().map(|incident| (incident.id.clone(), incident.since)),
            );
            self.has_news |= std::mem::replace(&mut summary.open, open) != summary.open;
        }
        self.current = Some(summary);
    }

    /// Signs a finished summary, and returns the next, which starts at `from`.
    fn close(&mut self, summary: Summary, from: Timestamp) -> Summary {
        let signed = self.observer.fill(summary.clone()).sign(&self.identity.read());
        let signed = signed
            .inspect_err(|problem| tracing::error!("cannot sign the audit summary: {problem}"))
            .ok();
        let previous = signed.as_ref().map(|(_, root)| root.root);
        self.unwritten.extend(signed.map(|(object, root)| (summary.name(), object, root)));
        if self.unwritten.len() > MAX_UNWRITTEN {
            self.unwritten.pop_front();
        }
        self.observer.start_next(summary.span.to);
        // Store the configuration again each hour, in case it was lost or damaged.
        self.copies.last_mut().into_iter().for_each(|(_, is_stored)| *is_stored = false);
        self.has_news = true;
        Summary {
            sequence: summary.sequence + 1,
            previous,
            span: Span::at(from),
            configurations: Vec::from_iter(summary.configurations.last().cloned()),
            checkpoints: BTreeMap::new(),
            ..summary
        }
    }

    pub(crate) fn write_if_due(&mut self, snapshot: &Snapshot) -> Result<(), Problem> {
        let (start, now) = (Instant::now(), snapshot.now());
        let is_due = self.has_news || now.duration_since(self.written_at).abs() >= WRITE_PERIOD;
        if !is_due
            || (self.unwritten.is_empty() && self.paused_until.is_some_and(|end| start < end))
        {
            return Ok(());
        }
        let must_prune = !self.unwritten.is_empty();
        let written = self.write();
        (self.has_news, self.written_at) = (written.is_err(), now);
        self.paused_until = Some(
            Instant::now() + (start.elapsed() * PAUSE_FACTOR).min(WRITE_PERIOD.unsigned_abs()),
        );
        written?;
        if must_prune {
            self.prune(snapshot.config().gate().audit_retention, now)?;
        }
        self.roots.send()
    }

    /// Writes the summary of a gate that is stopping, and publishes its root.
    pub(crate) fn finish(&mut self) -> Result<(), Problem> {
        if let Some(summary) = self.current.take() {
            let end = summary.span.to;
            self.close(Summary { is_last: true, ..summary }, end);
        }
        self.write().and_then(|()| self.roots.send())
    }

    fn write(&mut self) -> Result<(), Problem> {
        for (copy, is_stored) in self.copies.iter_mut().filter(|(_, is_stored)| !is_stored) {
            *is_stored = copy.put(&mut *self.store).map(|_| true)?;
        }
        self.copies.drain(..self.copies.len().saturating_sub(1));
        if !self.unwritten.is_empty() {
            self.write_lost()?;
        }
        while let Some((name, object, root)) = self.unwritten.front() {
            self.store.put(name, object)?;
            self.roots.add(root);
            self.written.push_front((name.clone(), object.clone()));
            self.unwritten.pop_front();
        }
        let mut bytes = 0;
        self.written.retain(|(_, object)| {
            bytes += object.len();
            bytes <= KEPT_BYTES
        });
        let Some(summary) = self.current.clone() else { return Ok(()) };
        let summary = self.observer.fill(summary);
        self.store.put(&summary.name(), &summary.sign(&self.identity.read())?.0)
    }

    /// Writes the latest summaries again if the store has lost them, as in a restore.
    fn write_lost(&mut self) -> Result<(), Problem> {
        let mut lost = Vec::new();
        for summary @ (name, object) in &self.written {
            if self.store.get(name)?.as_ref() == Some(object) {
                break;
            }
            lost.push(summary);
        }
        lost.into_iter().rev().try_for_each(|(name, object)| self.store.put(name, object))
    }

    fn prune(&mut self, period: SignedDuration, now: Timestamp) -> Result<(), Problem> {
        let names = self.store.list(SUMMARIES)?;
        let expired = retention::last_expired(
            names.iter().filter_map(|name| Summary::start_of(name)),
            period,
            now,
        );
        let is_expired = |name: &&String| {
            Summary::start_of(name).zip(expired).is_some_and(|(start, last)| start < last)
        };
        names.iter().filter(is_expired).try_for_each(|name| self.store.delete(name))
    }
}

fn first_summary(from: Timestamp, open: BTreeMap<String, Timestamp>) -> Summary {
    let (configurations, checkpoints, workloads, incidents, unwatched, proofs) = Default::default();
    Summary {
        run: format!("{:016x}", fastrand::u64(..)),
        sequence: 0,
        previous: None,
        span: Span::at(from),
        is_last: false,
        configurations,
        checkpoints,
        workloads,
        incidents,
        unwatched,
        proofs,
        open,
    }
}
