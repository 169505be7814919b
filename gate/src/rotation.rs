//! Takes up a new gate key or nodes' CA when its files change, and moves long-lived evidence to the
//! new key, so that the site can later drop the old one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::SignedDuration;
use parking_lot::RwLock;
use poolproof_evidence::envelope::SigningIdentity;
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_evidence::{Body, EnrolledHardware, Identity};
use poolproof_site::FileStamps;

use crate::clock::Clock;
use crate::signer::GateSigner;
use crate::snapshot::Snapshot;
use crate::tasks::Interval;

/// The files of the gate's key.
#[derive(Clone)]
pub struct KeyFiles {
    pub key: PathBuf,
    /// Its certificate, for a signer with a `ca`.
    pub certificate: Option<PathBuf>,
}

impl KeyFiles {
    pub(crate) fn read(&self) -> Result<SigningIdentity, Problem> {
        poolproof_files::read_identity(&self.key, self.certificate.as_deref())
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        [&*self.key].into_iter().chain(self.certificate.as_deref())
    }
}

/// Follows the files of one key.
pub(crate) struct KeyWatch {
    name: &'static str,
    paths: Vec<PathBuf>,
    /// The files as they were when their key was last taken up.
    applied: FileStamps,
}

impl KeyWatch {
    pub(crate) fn new<'a>(name: &'static str, paths: impl IntoIterator<Item = &'a Path>) -> Self {
        Self {
            name,
            paths: paths.into_iter().map(Path::to_owned).collect(),
            applied: FileStamps::default(),
        }
    }

    /// Replaces a key whose files have changed, but only once the site trusts the new one.
    pub(crate) fn poll<T>(
        &mut self,
        current: &RwLock<Arc<T>>,
        read: impl FnOnce() -> Result<T, Problem>,
        is_trusted: impl Fn(&T) -> bool,
    ) -> Result<(), String> {
        let stamps = FileStamps::of(self.paths.clone());
        if stamps == self.applied {
            return Ok(());
        }
        let new = read().map_err(|problem| problem.to_string())?;
        if !is_trusted(&new) && is_trusted(&current.read()) {
            return Err(format!(
                "the site does not trust {} yet, so the old one stays in use",
                self.name
            ));
        }
        *current.write() = Arc::new(new);
        if std::mem::replace(&mut self.applied, stamps) != FileStamps::default() {
            tracing::info!("loaded {}", self.name);
        }
        Ok(())
    }
}

/// Signs each node's `identity` and `enrolment` again if an earlier key signed it.
pub(crate) struct Resigner {
    /// Another replica may have gone on with the old key for a while.
    hourly: Interval,
    key: Option<Digest>,
}

impl Resigner {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { hourly: Interval::new(clock, SignedDuration::from_hours(1)), key: None }
    }

    pub(crate) fn run(&mut self, signer: &GateSigner, snapshot: &Snapshot) -> Result<(), String> {
        let (config, key) = (snapshot.config(), signer.fingerprint());
        if !self.hourly.is_due() && self.key == Some(key) {
            return Ok(());
        }
        let mut lines = Vec::new();
        for pool in
            config.pools().filter(|pool| signer.may_sign(config, &Identity::KIND, &pool.name))
        {
            for node in snapshot.nodes_of(pool) {
                let last = [Identity::KIND, EnrolledHardware::KIND]
                    .map(|kind| snapshot.newest(&pool.name, Some(node), &kind));
                for document in last
                    .into_iter()
                    .flatten()
                    .filter(|document| document.signing_key() != Some(key))
                {
                    // Its date says when the node enrolled, so it moves by as little as it can.
                    let at = document.observed_at().checked_add(SignedDuration::from_nanos(1));
                    let Some((body, at)) = document.evidence().zip(at.ok()) else { continue };
                    lines.push(
                        signer
                            .sign(config, (&pool.name, Some(node)), at, body.clone())
                            .map_err(|error| error.to_string())?,
                    );
                }
            }
        }
        signer.submit_own(&lines).map(|()| self.key = Some(key))
    }
}
