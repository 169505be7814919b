//! Signing and storing the evidence that the gate makes itself.

use std::sync::Arc;

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_evidence::envelope::SigningIdentity;
use poolproof_evidence::{Document, DocumentError, Evidence, Header, Kind, NodeName, PoolName};

use crate::ingestor::{IngestError, Ingestor, Sender};

pub(crate) struct GateSigner {
    pub(crate) identity: Arc<SigningIdentity>,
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
    pub(crate) fn new(identity: Arc<SigningIdentity>, ingestor: Arc<Ingestor>) -> Self {
        Self { identity, ingestor }
    }

    /// Whether the site lets the gate's key sign a kind for a pool.
    pub(crate) fn may_sign(&self, config: &Config, kind: &Kind, pool: &PoolName) -> bool {
        let SigningIdentity { key, chain } = &*self.identity;
        config.signers().any(|signer| {
            signer.kinds.contains(kind)
                && signer.pools.contains(pool)
                && (signer.keys.contains(key.public_key())
                    || signer.trusts(chain, self.ingestor.clock.now()))
        })
    }

    pub(crate) fn sign(
        &self,
        config: &Config,
        (pool, node): (&PoolName, Option<&NodeName>),
        observed_at: Timestamp,
        evidence: impl Into<Evidence>,
    ) -> Result<String, DocumentError> {
        let SigningIdentity { key, chain } = &*self.identity;
        let header = Header { pool: pool.clone(), node: node.cloned(), observed_at, boot_id: None };
        Document::new(header, evidence.into(), config.kinds())?.sign(Vec::new(), key, chain)
    }

    /// Verifies and stores signed documents. `sender` says whose rate limit they count against.
    pub(crate) fn submit(&self, sender: Sender, lines: &[String]) -> Result<(), SubmitError> {
        let items: Vec<_> = lines.iter().map(String::as_str).enumerate().collect();
        let receipts = self.ingestor.submit(&items, sender)?;
        let reason = receipts.documents.into_iter().find_map(|receipt| receipt.reason);
        reason.map_or(Ok(()), |reason| Err(SubmitError::Rejected(reason)))
    }
}
