//! The only writer of the log and publisher of snapshots. `submit` handles documents that are sent,
//! and `reload` follows the site's folder.

mod events;
mod reload;
mod submit;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use poolproof_database::{Database, DatabaseUrl};
use poolproof_engine::history;
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::{Rejection, VerifyError};
use poolproof_evidence::Advisories;
use poolproof_evidence::syntax::{Problem, Problems};
use poolproof_site::stored::{Loaded, Original, Purpose, StoreReader};
use poolproof_site::{ConfigRevision, DirWatcher, FileStamps, Site};
use poolproof_store::{Changes, Cursor, FolderStore, Store};

pub(crate) use self::events::{Event, Events};
use self::reload::SiteWatch;
use self::submit::QueuedRequest;
pub(crate) use self::submit::{IngestError, Sender};
use crate::clock::Clock;
use crate::metrics::Metrics;
use crate::rate_limit::RateLimiter;
use crate::snapshot::Snapshot;

/// A batch up to this size is verified on the calling thread, so it never queues behind a large
/// one.
const SMALL_BATCH: usize = 64;

/// Where a gate's store is.
#[derive(Clone)]
pub enum StoreAddress {
    Folder(PathBuf),
    Database(Box<DatabaseUrl>),
}

pub(crate) struct Ingestor {
    site: PathBuf,
    /// `None` for a database.
    store_folder: Option<PathBuf>,
    /// A handle that only makes others, so that it is never busy.
    connector: Mutex<Box<dyn Store>>,
    pub(crate) clock: Clock,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) events: Events,
    /// Whether the last poll of the shared database failed.
    is_unreachable: AtomicBool,
    /// Whether the site's folder is a copy that cannot be kept up to date.
    is_site_unavailable: AtomicBool,
    /// `None` until the evidence has loaded.
    published: RwLock<Option<Arc<Snapshot>>>,
    /// Held while publishing a snapshot.
    writer: Mutex<WriterState>,
    waiting: Mutex<Vec<QueuedRequest>>,
    /// Lock this before `writer`.
    watch: Mutex<SiteWatch>,
}

struct WriterState {
    store: Box<dyn Store>,
    /// The shared store has lost documents, and has not been read again since.
    is_rewound: bool,
    rate_limiter: RateLimiter,
    /// Stored documents that do not verify under this configuration, and may under a later one.
    unverified: HashSet<Original>,
    /// When the first evidence arrived that no checkpoint of this gate has.
    unsaved_since: Option<Timestamp>,
}

/// Everything that a checkpoint needs, as of one moment.
pub(crate) struct Unsaved {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) cursor: Cursor,
    pub(crate) unverified: Vec<Original>,
}

impl WriterState {
    fn note_arrival(&mut self, at: Timestamp) {
        self.unsaved_since = Some(self.unsaved_since.map_or(at, |since| since.min(at)));
    }

    fn make_checkpoint_due(&mut self) {
        self.unsaved_since = Some(Timestamp::MIN);
    }
}

impl StoreAddress {
    fn open(&self) -> Result<Box<dyn Store>, Problem> {
        Ok(match self {
            Self::Folder(folder) => Box::new(FolderStore::open(folder)?),
            Self::Database(url) => Box::new(Database::open(url)?),
        })
    }

    fn folder(&self) -> Option<&Path> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }
}

impl Ingestor {
    /// Reads the configuration, and opens the store. [`Self::load`] then reads the evidence.
    pub(crate) fn open(
        site: PathBuf,
        address: &StoreAddress,
        clock: Clock,
        metrics: Arc<Metrics>,
    ) -> Result<(Self, (Engine, ConfigRevision)), Problems> {
        let mut stamps = FileStamps::default();
        let opened = Site::open_surveyed(&site, &mut stamps)?;
        let store = address.open()?;
        let (is_rewound, rate_limiter, unverified, unsaved_since) = Default::default();
        let (published, is_unreachable, is_site_unavailable, waiting, events) = Default::default();
        let ingestor = Self {
            watch: Mutex::new(SiteWatch::new(stamps, DirWatcher::new(&site, address.folder()))),
            connector: Mutex::new(store.connect()),
            writer: Mutex::new(WriterState {
                store,
                is_rewound,
                rate_limiter,
                unverified,
                unsaved_since,
            }),
            store_folder: address.folder().map(Path::to_owned),
            site,
            clock,
            metrics,
            events,
            is_unreachable,
            is_site_unavailable,
            published,
            waiting,
        };
        Ok((ingestor, opened))
    }

    /// A new handle on the store, for work that must not hold up the log.
    pub(crate) fn connect(&self) -> Box<dyn Store> {
        self.connector.lock().connect()
    }

    /// Makes each later handle come from this one.
    #[cfg(test)]
    pub(crate) fn connect_through(&self, store: Box<dyn Store>) {
        *self.connector.lock() = store;
    }

    /// Whether the shared database is reachable. `None` for a folder store.
    pub(crate) fn is_database_reachable(&self) -> Option<bool> {
        self.store_folder.is_none().then(|| !self.is_unreachable.load(Ordering::Relaxed))
    }

    pub(crate) fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.published.read().clone()
    }

    /// A periodic job that gets the latest snapshot. It does not run while the clock is in doubt.
    pub(crate) fn on_snapshot<E, F: FnMut(&Snapshot) -> Result<(), E>>(
        self: &Arc<Self>,
        mut job: F,
    ) -> impl FnMut() -> Result<(), E> + use<E, F> {
        let own = Arc::clone(self);
        move || {
            own.clock
                .steady()
                .and_then(|_| own.snapshot())
                .map_or(Ok(()), |snapshot| job(&snapshot))
        }
    }

    fn publish(&self, snapshot: Snapshot) {
        // Drop the old snapshot outside the lock, since that may free a whole set of evidence.
        let old = self.published.write().replace(Arc::new(snapshot));
        drop(old);
    }

    /// Publishes a change, if `change` says that it has made one.
    fn update(&self, change: impl FnOnce(&mut Snapshot, &mut WriterState) -> bool) {
        let mut writer = self.writer.lock();
        if let Some(mut snapshot) = self.snapshot().map(Arc::unwrap_or_clone)
            && change(&mut snapshot, &mut writer)
        {
            self.publish(snapshot);
        }
    }

    /// Adds bulletins that this gate has fetched itself.
    pub(crate) fn add_advisories(&self, fetched: &Advisories) {
        self.update(|snapshot, _| {
            snapshot.cached.evidence.add_fetched_advisories(fetched);
            true
        });
    }

    /// Loads the documents that other replicas have stored.
    pub(crate) fn load_from_replicas(&self) -> Result<(), Problem> {
        while self.store_folder.is_none() && self.load_replica_page()? {}
        Ok(())
    }

    /// Loads one page, and returns whether more may follow. The lock is released between pages.
    fn load_replica_page(&self) -> Result<bool, Problem> {
        let mut writer = self.writer.lock();
        let Some(snapshot) = self.snapshot() else { return Ok(false) };
        let changes = writer.store.read();
        self.is_unreachable.store(changes.is_err(), Ordering::Relaxed);
        match changes? {
            Changes::None => Ok(false),
            Changes::Rewound => {
                writer.is_rewound = true;
                Err(Problem::new("PostgreSQL", "it has lost documents, so it is read again"))
            }
            Changes::Added { batch, is_full } if batch.lines.is_empty() => Ok(is_full),
            Changes::Added { batch, is_full } => {
                let (engine, now) = (Arc::clone(snapshot.cached.engine()), self.clock.now());
                let (reader, mut loaded) =
                    (StoreReader::new(engine.config(), now, Purpose::Gate), Loaded::default());
                let documents = reader.verify_batch(&batch, &mut loaded);
                let mut snapshot = Arc::unwrap_or_clone(snapshot);
                for document in &documents {
                    self.events.extend(Event::work_in(engine.config(), document));
                    history::follow_clock_back(&mut snapshot.cached.evidence, document, now);
                }
                reader.add(documents, now, &mut snapshot.cached.evidence);
                self.publish(snapshot);
                writer.note_arrival(now);
                self.note_loaded(&mut writer, loaded);
                parking_lot::MutexGuard::unlock_fair(writer);
                Ok(is_full)
            }
        }
    }

    /// Frees what no arrival has freed: the rest of the nodes that have left, and idle rate limits.
    pub(crate) fn free_memory(&self) {
        self.update(|snapshot, writer| {
            let (engine, now) = (Arc::clone(snapshot.cached.engine()), self.clock.now());
            writer.rate_limiter.drop_expired(now);
            history::compact_all(engine.config(), &mut snapshot.cached.evidence, now);
            true
        });
    }

    /// When the first evidence arrived that no checkpoint of this gate has.
    pub(crate) fn unsaved_since(&self) -> Option<Timestamp> {
        self.writer.lock().unsaved_since
    }

    /// The state for a checkpoint, which from now on counts as saved. `None` while the gate has not
    /// read all of its store.
    pub(crate) fn take_unsaved(&self) -> Option<Unsaved> {
        let mut writer = self.writer.lock();
        let snapshot = self.snapshot().filter(|_| !writer.is_rewound)?;
        writer.unsaved_since = None;
        Some(Unsaved {
            snapshot,
            cursor: writer.store.cursor(),
            unverified: writer.unverified.iter().cloned().collect(),
        })
    }

    /// Undoes [`Self::take_unsaved`] after a failure.
    pub(crate) fn mark_unsaved(&self, since: Timestamp) {
        self.writer.lock().note_arrival(since);
    }

    fn note_loaded(&self, writer: &mut WriterState, loaded: Loaded) {
        writer.unverified.extend(loaded.unverified);
        loaded.first_arrival.into_iter().for_each(|at| writer.note_arrival(at));
        self.log_rejections(&loaded.rejected);
    }

    pub(crate) fn log_rejections(&self, rejected: &[Rejection]) {
        const SHOWN: usize = 20;
        for Rejection { source, reason, code } in rejected.iter().take(SHOWN) {
            tracing::warn!(code, "rejected {source}: {reason}");
        }
        if let Some(more) = rejected.len().checked_sub(SHOWN).filter(|more| *more > 0) {
            tracing::warn!("rejected {more} more; `poolproof check` lists them");
        }
        let damaged =
            rejected.iter().filter(|rejection| rejection.code == VerifyError::Damaged.code());
        self.metrics.store_damage.inc_by(damaged.count() as u64);
    }
}
