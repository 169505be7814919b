//! The one writer: it follows the site's folder, takes evidence in, and publishes snapshots.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use poolproof_engine::config::Mode;
use poolproof_engine::syntax::{Digest, Problem, Problems};
use poolproof_engine::verdict::{Decider, Engine};
use poolproof_engine::verify::{EvidenceSet, Novelty, Rejection, Verified, Verifier};
use poolproof_site::{Edition, Follower, Site, Store, Survey};
use rayon::prelude::*;
use serde::Serialize;

use crate::log::{self, Severity};
use crate::snapshot::Snapshot;

pub(crate) struct Keeper {
    site: PathBuf,
    /// `None` until the evidence has loaded.
    published: RwLock<Option<Arc<Snapshot>>>,
    desk: Mutex<Desk>,
}

struct Desk {
    store: Store,
    follower: Follower,
    /// The configuration's files as they were when they were last read.
    survey: Survey,
    /// The same at the last look. A file is read only once it holds still.
    glimpse: Survey,
}

/// What became of one document that was sent.
#[derive(Serialize)]
pub(crate) struct Receipt {
    pub(crate) line: usize,
    pub(crate) id: Option<Digest>,
    pub(crate) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Stored,
    /// Stored, though revoked or malformed, since it takes the place of older ones.
    Unusable,
    Known,
    Outdated,
    Rejected,
}

impl Receipt {
    /// Whether its sender has something to mend.
    pub(crate) fn is_flawed(&self) -> bool {
        matches!(self.status, Status::Rejected | Status::Unusable)
    }
}

/// Why nothing was taken in.
pub(crate) enum Unstored {
    NotLoaded,
    Disk(Problem),
}

impl Keeper {
    /// Reads the configuration, and opens the store. The evidence waits for [`Self::load`].
    pub(crate) fn open(
        site: PathBuf,
        store: Option<PathBuf>,
    ) -> Result<(Self, (Engine, Edition)), Problems> {
        let mut survey = Survey::default();
        let opened = Site::open_surveyed(&site, &mut survey)?;
        let store = Store::open(&store.unwrap_or_else(|| Store::default_folder(&site)))?;
        let follower = Follower::new(&site, store.folder());
        let desk = Mutex::new(Desk { store, follower, glimpse: survey.clone(), survey });
        Ok((Self { site, published: RwLock::default(), desk }, opened))
    }

    pub(crate) fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.published.read().clone()
    }

    fn publish(&self, snapshot: Snapshot) {
        // The old one is dropped after the lock, since that may free a whole set of evidence.
        let old = self.published.write().replace(Arc::new(snapshot));
        drop(old);
    }

    pub(crate) fn load(&self, opened: (Engine, Edition)) -> Result<(), Problem> {
        self.verify_all(&mut self.desk.lock(), opened)
    }

    fn verify_all(
        &self,
        desk: &mut Desk,
        (engine, edition): (Engine, Edition),
    ) -> Result<(), Problem> {
        let (now, mut set) = (Timestamp::now(), EvidenceSet::default());
        let mut follower = Follower::new(&self.site, desk.store.folder());
        let mut rejected = follower.catch_up(engine.config(), &mut set, now).unwrap_or_default();
        desk.store.read(&Verifier::new(engine.config(), now), |intake, written_by| {
            rejected.extend(intake.rejected);
            set.extend(intake.verified);
            forget_spent(&engine, &mut set, written_by.min(now));
        })?;
        if let Some(earlier) = self.snapshot() {
            set.hold_to(&earlier.decider.evidence);
        }
        report(&rejected);
        let config = engine.config();
        if config.gate().mode != Mode::Enforce
            && config.pools().all(|pool| pool.mode == Mode::Enforce)
        {
            log::event(
                Severity::Warning,
                "every pool enforces and [gate] does not, so sensitive work can run on nodes in no pool",
            );
        }
        desk.follower = follower;
        let decider = Decider::new(Arc::new(engine), set);
        self.publish(Snapshot { decider, edition, broken_since: None });
        let Edition { rules, config } = edition;
        log::event(
            Severity::Info,
            &format!("loaded the configuration {config} and the rules {rules}"),
        );
        Ok(())
    }

    /// Takes in whatever has changed in the site's folder.
    pub(crate) fn follow(&self) {
        let desk = &mut *self.desk.lock();
        let Some(mut snapshot) = self.snapshot().map(Arc::unwrap_or_clone) else { return };
        let earlier = std::mem::replace(&mut desk.glimpse, desk.survey.again());
        let has_changed = desk.glimpse != desk.survey;
        // What would not load may have been a passing fault of the disk.
        if (has_changed || snapshot.broken_since.is_some()) && desk.glimpse == earlier {
            let opened = Site::open_surveyed(&self.site, &mut desk.survey);
            let loaded = opened.and_then(|opened| Ok(self.verify_all(desk, opened)?));
            let Err(Problems(problems)) = loaded else { return };
            if has_changed {
                problems.iter().for_each(|it| {
                    log::event(Severity::Alert, &format!("the site is broken: {it}"))
                });
            }
            snapshot.broken_since.get_or_insert_with(Timestamp::now);
            self.publish(snapshot.clone());
        }
        let engine = Arc::clone(snapshot.decider.engine());
        let set = &mut snapshot.decider.evidence;
        if let Some(rejected) = desk.follower.catch_up(engine.config(), set, Timestamp::now()) {
            report(&rejected);
            self.publish(snapshot);
        }
    }

    /// Verifies documents, each with its line, stores those that are new, and only then lets them count.
    pub(crate) fn take(&self, items: &[(usize, &str)]) -> Result<Vec<Receipt>, Unstored> {
        let verify = |engine: &Engine| -> Vec<Result<Verified, String>> {
            let verifier = Verifier::new(engine.config(), Timestamp::now());
            items
                .par_iter()
                .map(|(line, item)| verifier.document((String::new(), *line), item))
                .collect()
        };
        // This is done before the lock is taken, so that junk holds up nobody else's documents.
        let engine = Arc::clone(self.snapshot().ok_or(Unstored::NotLoaded)?.decider.engine());
        let mut outcomes = verify(&engine);

        let mut desk = self.desk.lock();
        let mut snapshot = Arc::unwrap_or_clone(self.snapshot().ok_or(Unstored::NotLoaded)?);
        if !Arc::ptr_eq(&engine, snapshot.decider.engine()) {
            outcomes = verify(snapshot.decider.engine());
        }
        let mut outcomes: Vec<_> = items.iter().zip(outcomes).collect();
        outcomes.sort_by_key(|(_, outcome)| outcome.as_ref().ok().map(Verified::observed_at));
        let (now, mut receipts, mut new) = (Timestamp::now(), Vec::new(), Vec::new());
        for ((line, item), outcome) in outcomes {
            let id = outcome.as_ref().ok().map(Verified::id);
            let (status, reason) = match outcome {
                Ok(document) => admit(&mut snapshot.decider.evidence, document, now),
                Err(reason) => (Status::Rejected, Some(reason)),
            };
            new.extend(matches!(status, Status::Stored | Status::Unusable).then_some(*item));
            receipts.push(Receipt { line: *line, id, status, reason });
        }
        if !new.is_empty() {
            desk.store.append(&new, now).map_err(Unstored::Disk)?;
            self.publish(snapshot);
        }
        receipts.sort_by_key(|receipt| receipt.line);
        Ok(receipts)
    }

    /// Frees the memory of documents that no verdict will read again.
    pub(crate) fn forget(&self) {
        let _desk = self.desk.lock();
        let Some(mut snapshot) = self.snapshot().map(Arc::unwrap_or_clone) else { return };
        let engine = Arc::clone(snapshot.decider.engine());
        forget_spent(&engine, &mut snapshot.decider.evidence, Timestamp::now());
        self.publish(snapshot);
    }

    /// Frees the disk of documents that no verdict of the retention period rested on.
    pub(crate) fn prune(&self) {
        let Some(snapshot) = self.snapshot().filter(|it| it.broken_since.is_none()) else { return };
        let (folder, now) = (self.desk.lock().store.folder().to_owned(), Timestamp::now());
        let since = now.checked_sub(snapshot.config().gate().retention).unwrap_or(Timestamp::MIN);
        match Store::prune(&folder, &self.site, snapshot.decider.engine(), since) {
            Ok(0) => {}
            Ok(count) => log::event(Severity::Info, &format!("pruned {count} documents")),
            Err(problem) => log::event(Severity::Alert, &format!("cannot prune: {problem}")),
        }
    }
}

fn admit(set: &mut EvidenceSet, document: Verified, at: Timestamp) -> (Status, Option<String>) {
    match set.novelty(&document, at) {
        Novelty::Known => (Status::Known, None),
        Novelty::Outdated => (Status::Outdated, None),
        Novelty::New => {
            let fault = document.fault().map(str::to_owned);
            set.add(document);
            (if fault.is_some() { Status::Unusable } else { Status::Stored }, fault)
        }
    }
}

fn forget_spent(engine: &Engine, set: &mut EvidenceSet, since: Timestamp) {
    let spent = engine.spent(set, since);
    set.forget(&|document| spent.contains(&document.id()));
}

fn report(rejected: &[Rejection]) {
    const SHOWN: usize = 20;
    for Rejection { source, reason } in rejected.iter().take(SHOWN) {
        log::event(Severity::Warning, &format!("rejected {source}: {reason}"));
    }
    if let Some(more) = rejected.len().checked_sub(SHOWN).filter(|more| *more > 0) {
        log::event(
            Severity::Warning,
            &format!("rejected {more} more; `poolproof check` lists them"),
        );
    }
}
