//! Saves what the gate has in memory, so that a start reads only that and a few minutes of the log.
//! Once an hour it also seals the log, and deletes what is past its retention.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use poolproof_engine::verify::{Rejection, VerifyError};
use poolproof_evidence::envelope::SigningIdentity;
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::{Document, Header, History, NodeName};
use poolproof_site::stored::Original;
use poolproof_store::checkpoint::Checkpoint;
use poolproof_store::frames::{NewFrame, Subject};
use poolproof_store::{CHECKPOINTS, Cursor, Store, retention, segment};

use crate::ingestor::{Event, Ingestor, Unsaved};
use crate::signer::SharedIdentity;
use crate::snapshot::Snapshot;

const PERIOD: SignedDuration = SignedDuration::from_mins(2);
/// How long to wait before trying again.
const RETRY: SignedDuration = SignedDuration::from_secs(30);
const RECENT_LEVEL: i32 = 3;
/// Only hourly checkpoints are kept, so only they are worth compressing well.
const HOURLY_LEVEL: i32 = 9;

/// The newest hourly checkpoint whose log is not sealed yet.
type Unsealed = Arc<Mutex<Option<(Checkpoint, Cursor)>>>;

pub(crate) struct Checkpointer {
    ingestor: Arc<Ingestor>,
    identity: SharedIdentity,
    store: Box<dyn Store>,
    unsealed: Unsealed,
    tried_at: Option<Timestamp>,
}

/// It runs apart from the checkpoints, since an hour of a large fleet takes minutes.
pub(crate) struct Sealer {
    ingestor: Arc<Ingestor>,
    unsealed: Unsealed,
    tried_at: Option<Timestamp>,
}

fn is_within(time: Timestamp, now: Timestamp, period: SignedDuration) -> bool {
    now.duration_since(time).abs() < period
}

impl Checkpointer {
    pub(crate) fn new(ingestor: &Arc<Ingestor>, identity: SharedIdentity) -> (Self, Sealer) {
        let (unsealed, store) = (Unsealed::default(), ingestor.connect());
        let sealer = Sealer {
            ingestor: Arc::clone(ingestor),
            unsealed: Arc::clone(&unsealed),
            tried_at: None,
        };
        (Self { ingestor: Arc::clone(ingestor), identity, store, unsealed, tried_at: None }, sealer)
    }

    /// Writes a checkpoint, if one is due.
    pub(crate) fn run(&mut self) -> Result<(), Problem> {
        let Some((now, since)) = self.ingestor.clock.steady().zip(self.ingestor.unsaved_since())
        else {
            return Ok(());
        };
        let is_recent = now.duration_since(since) < PERIOD
            && since.duration_since(now) < SignedDuration::from_hours(1);
        if is_recent || self.tried_at.is_some_and(|at| is_within(at, now, RETRY)) {
            return Ok(());
        }
        let written = self.write(since, now);
        if written.is_err() {
            self.tried_at = Some(now);
            self.ingestor.mark_unsaved(since);
            self.ingestor.metrics.store_failures.inc();
        }
        written
    }

    fn write(&mut self, since: Timestamp, now: Timestamp) -> Result<(), Problem> {
        // In this order, the new checkpoint has all that the earlier ones have.
        let earlier = Checkpoint::list(&mut *self.store)?;
        self.ingestor.load_from_replicas()?;
        let is_shared = self.store.is_shared() && since != Timestamp::MIN;
        if is_shared
            && earlier.last().is_some_and(|last| last.at > since && is_within(last.at, now, PERIOD))
        {
            // Another replica has just written one.
            self.tried_at = Some(now);
            return Ok(());
        }
        let Some(Unsaved { snapshot, cursor, unverified }) = self.ingestor.take_unsaved() else {
            return Ok(());
        };
        let checkpoint = Checkpoint::after(&earlier, now);
        let level = if checkpoint.is_hourly { HOURLY_LEVEL } else { RECENT_LEVEL };
        let identity = Arc::clone(&self.identity.read());
        let frames = frames(&snapshot, &identity, &unverified, level);
        let written = checkpoint.write(&mut *self.store, cursor.clone(), frames);
        // Prune after a failure too, since that may make room.
        let pruned = retention::prune(&mut *self.store, snapshot.config().gate().retention, now);
        let digest = written?;
        if checkpoint.is_hourly {
            tracing::info!("wrote the checkpoint {}", checkpoint.number);
            self.ingestor
                .events
                .extend([Event::Checkpoint { manifest: checkpoint.manifest_name(), digest }]);
            *self.unsealed.lock() = Some((checkpoint, cursor));
        }
        pruned.map(drop)
    }
}

impl Sealer {
    pub(crate) fn run(&mut self) -> Result<(), Problem> {
        let now = self.ingestor.clock.now();
        let unsealed = self.unsealed.lock().clone();
        let is_due = !self.tried_at.is_some_and(|at| is_within(at, now, RETRY));
        let Some((checkpoint, cursor)) = unsealed.filter(|_| is_due) else { return Ok(()) };
        let sealed = segment::seal(&*self.ingestor.connect(), &checkpoint, &cursor);
        let damaged = sealed.inspect_err(|_| self.tried_at = Some(now))?;
        self.unsealed.lock().take_if(|(waiting, _)| *waiting == checkpoint);
        let damaged = damaged.iter().map(|place| Rejection::new(place, &VerifyError::Damaged));
        self.ingestor.log_rejections(&Vec::from_iter(damaged));
        tracing::info!("sealed the log up to the checkpoint {}", checkpoint.number);
        Ok(())
    }
}

/// A frame for each kind of document about a pool, and one for each node.
fn frames<'a>(
    snapshot: &'a Snapshot,
    identity: &'a SigningIdentity,
    unverified: &[Original],
    level: i32,
) -> impl Iterator<Item = Result<NewFrame, Problem>> {
    let mut of_pools = snapshot.evidence().stored(None);
    of_pools.sort_by(|one, other| one.header().pool.cmp(&other.header().pool));
    let alike = of_pools
        .chunk_by(|one, next| one.header().pool == next.header().pool && one.kind() == next.kind());
    let of_pools = Vec::from_iter(alike.filter_map(|documents| {
        let last = documents.last()?;
        let lines =
            Vec::from_iter(documents.iter().filter_map(|document| Original::line_of(document)));
        Some(frame(
            Subject::Pool(last.header().pool.clone(), last.kind().to_string()),
            last.observed_at(),
            &lines,
            level,
        ))
    }));
    let unverified = Vec::from_iter(unverified.iter().filter_map(Original::line));
    let unverified = (!unverified.is_empty())
        .then(|| frame(Subject::Unknown, Timestamp::UNIX_EPOCH, &unverified, level));
    let of_nodes = snapshot
        .evidence()
        .nodes()
        .into_iter()
        .filter_map(move |node| node_frame(snapshot, identity, node, level).transpose());
    of_pools.into_iter().chain(unverified).chain(of_nodes)
}

/// The node's history, signed, and the documents that the gate still reads.
fn node_frame(
    snapshot: &Snapshot,
    identity: &SigningIdentity,
    node: &NodeName,
    level: i32,
) -> Result<Option<NewFrame>, Problem> {
    let (config, evidence) = (snapshot.config(), snapshot.evidence());
    let (documents, folded) = (evidence.stored(Some(node)), evidence.folded(node));
    let last_pool =
        || folded.map(|(pool, _)| pool).or(documents.last().map(|last| &last.header().pool));
    let Some(pool) = snapshot.pool_of(node).map(|pool| &pool.name).or_else(last_pool) else {
        return Ok(None);
    };
    let mut lines = Vec::new();
    if let Some((_, history)) = folded.filter(|(_, history)| **history != History::default()) {
        let header = Header {
            pool: pool.clone(),
            node: Some(node.clone()),
            observed_at: history.latest(),
            boot_id: None,
        };
        let document = Document::new(header, history.clone().into(), config.kinds());
        let line =
            document.and_then(|document| document.sign(Vec::new(), &identity.key, &identity.chain));
        lines.push(line.map_err(|error| Problem::new(CHECKPOINTS, error))?);
    }
    lines.extend(documents.iter().filter_map(|document| Original::line_of(document)));
    let newest = documents.iter().map(|document| document.observed_at()).max().unwrap_or_default();
    (!lines.is_empty())
        .then(|| frame(Subject::Node(pool.clone(), node.clone()), newest, &lines, level))
        .transpose()
}

fn frame(
    subject: Subject,
    newest: Timestamp,
    lines: &[String],
    level: i32,
) -> Result<NewFrame, Problem> {
    NewFrame::new(subject, newest, lines, level).map_err(|error| Problem::new(CHECKPOINTS, error))
}
