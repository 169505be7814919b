//! The gate's own signature, on what it has seen for itself.

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_engine::envelope::{Chain, SigningKey};
use poolproof_engine::evidence::{Document, Evidence, Header, Kind, NodeName, PoolName};

use crate::keeper::{Sender, Unstored};
use crate::service::Gate;

pub struct Notary {
    pub key: SigningKey,
    pub chain: Chain,
}

impl Notary {
    pub(crate) fn may_sign(&self, config: &Config, kind: &Kind, pool: &PoolName) -> bool {
        let rightful =
            config.signers().filter(|it| it.kinds.contains(kind) && it.pools.contains(pool));
        rightful.into_iter().any(|signer| {
            signer.keys.contains(self.key.public_key())
                || signer.trusts(&self.chain, Timestamp::now())
        })
    }

    pub(crate) fn sign(
        &self,
        config: &Config,
        (pool, node): (&PoolName, Option<&NodeName>),
        observed_at: Timestamp,
        evidence: impl Into<Evidence>,
    ) -> Result<String, String> {
        let header = Header { pool: pool.clone(), node: node.cloned(), observed_at, boot_id: None };
        Document::new(header, evidence.into(), config.kinds())?.sign(
            Vec::new(),
            &self.key,
            &self.chain,
        )
    }
}

impl Gate {
    /// Stores what the gate has signed. The inner error says why the site does not accept some of it.
    pub(crate) fn store_own(&self, lines: &[String]) -> Result<Result<(), String>, Unstored> {
        self.store_for(Sender::Gate, lines)
    }

    /// The same, at the cost of whoever asked for it.
    pub(crate) fn store_for(
        &self,
        sender: Sender,
        lines: &[String],
    ) -> Result<Result<(), String>, Unstored> {
        let items: Vec<_> = lines.iter().map(String::as_str).enumerate().collect();
        let receipts = self.keeper.take(&items, sender).inspect_err(|unstored| {
            self.metrics.store_failures.inc_by(matches!(unstored, Unstored::Store(_)).into());
        })?;
        Ok(receipts.into_iter().find_map(|receipt| receipt.reason).map_or(Ok(()), Err))
    }
}

impl From<Unstored> for String {
    fn from(unstored: Unstored) -> Self {
        unstored.to_string()
    }
}
