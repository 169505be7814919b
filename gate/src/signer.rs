//! Signing and storing the evidence that the gate makes itself.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use poolproof_engine::config::{Config, Signer};
use poolproof_engine::verify::Verified;
use poolproof_evidence::envelope::SigningIdentity;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::syntax::time::later;
use poolproof_evidence::{Document, DocumentError, Evidence, Header, Kind, NodeName, PoolName};

use crate::ingestor::{IngestError, Ingestor, Sender};

use crate::snapshot::Snapshot;

/// The gate's key, which can be replaced while it runs.
pub(crate) type SharedIdentity = Arc<RwLock<Arc<SigningIdentity>>>;

/// Whether a signer's entry in the site has this key, or the CA of its certificate.
pub(crate) fn is_signer(signer: &Signer, identity: &SigningIdentity, at: Timestamp) -> bool {
    signer.keys.contains(identity.key.public_key()) || signer.trusts(&identity.chain, at)
}

pub(crate) struct GateSigner {
    identity: SharedIdentity,
    ingestor: Arc<Ingestor>,
}

/// Why the gate's own documents do not count.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SubmitError {
    /// Nothing was stored, so all of them can be submitted again.
    #[error(transparent)]
    NotStored(#[from] IngestError),
    /// The site does not accept one of them, for this reason.
    #[error("{0}")]
    Rejected(String),
}

impl GateSigner {
    pub(crate) fn new(identity: SharedIdentity, ingestor: Arc<Ingestor>) -> Self {
        Self { identity, ingestor }
    }

    pub(crate) fn identity(&self) -> Arc<SigningIdentity> {
        Arc::clone(&self.identity.read())
    }

    pub(crate) fn fingerprint(&self) -> Digest {
        self.identity().key.public_key().fingerprint()
    }

    /// Whether another key signed a document, so long ago that no replica can still be using it.
    pub(crate) fn has_replaced_key_of(&self, document: &Verified, now: Timestamp) -> bool {
        document.signing_key() != Some(self.fingerprint())
            && now.duration_since(document.observed_at()) > SignedDuration::from_mins(10)
    }

    /// Whether the site lets the gate's key sign a kind for a pool.
    pub(crate) fn may_sign(&self, config: &Config, kind: &Kind, pool: &PoolName) -> bool {
        let (identity, now) = (self.identity(), self.ingestor.clock.now());
        config.signers().any(|signer| {
            signer.kinds.contains(kind)
                && signer.pools.contains(pool)
                && is_signer(signer, &identity, now)
        })
    }

    pub(crate) fn sign(
        &self,
        config: &Config,
        (pool, node): (&PoolName, Option<&NodeName>),
        observed_at: Timestamp,
        evidence: impl Into<Evidence>,
    ) -> Result<String, DocumentError> {
        let SigningIdentity { key, chain } = &*self.identity();
        let header = Header { pool: pool.clone(), node: node.cloned(), observed_at, boot_id: None };
        Document::new(header, evidence.into(), config.kinds())?.sign(Vec::new(), key, chain)
    }

    /// Signs a document that replaces the last of its kind, even if another replica's clock was ahead.
    pub(crate) fn sign_next(
        &self,
        snapshot: &Snapshot,
        (pool, node): (&PoolName, Option<&NodeName>),
        evidence: impl Into<Evidence>,
    ) -> Result<String, String> {
        let evidence = evidence.into();
        let last = snapshot.newest(pool, node, &evidence.kind());
        let after = last.map(|last| later(last.observed_at(), SignedDuration::from_nanos(1)));
        let at = after.into_iter().fold(snapshot.now(), Ord::max);
        self.sign(snapshot.config(), (pool, node), at, evidence).map_err(|error| error.to_string())
    }

    /// Stores documents that no outside caller has caused.
    pub(crate) fn submit_own(&self, lines: &[String]) -> Result<(), String> {
        if lines.is_empty() {
            return Ok(());
        }
        self.submit(Sender::Gate, lines).map_err(|error| error.to_string())
    }

    /// Verifies and stores signed documents. `sender` says whose rate limit they count against.
    pub(crate) fn submit(&self, sender: Sender, lines: &[String]) -> Result<(), SubmitError> {
        let items: Vec<_> = lines.iter().map(String::as_str).enumerate().collect();
        let receipts = self.ingestor.submit(&items, sender)?;
        let reason = receipts.documents.into_iter().find_map(|receipt| receipt.reason);
        reason.map_or(Ok(()), |reason| Err(SubmitError::Rejected(reason)))
    }
}
