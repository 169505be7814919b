//! Renewing the nonces that nodes attest under.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use poolproof_engine::config::Pool;
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::{Body, Challenge, DocumentError, PoolName};
use std::hash::{BuildHasher, RandomState};

use crate::ingestor::Sender;
use crate::signer::GateSigner;
use crate::snapshot::Snapshot;

/// How many challenges are valid at the same time.
const OVERLAP: i64 = 3;

/// Derives nonces from the gate's key and the time. Replicas therefore issue the same challenge,
/// and one answer satisfies all of them.
#[derive(Default)]
pub(crate) struct ChallengeIssuer {
    /// For each pool, the period of the last challenge and a hash of the nodes in it.
    issued: HashMap<PoolName, (i64, u64)>,
    hasher: RandomState,
    config: Option<poolproof_evidence::syntax::Digest>,
}

impl ChallengeIssuer {
    pub(crate) fn renew(&mut self, signer: &GateSigner, snapshot: &Snapshot) -> Result<(), String> {
        let (config, now) = (snapshot.config(), snapshot.now());
        if self.config.replace(snapshot.revision.config) != Some(snapshot.revision.config) {
            self.issued.clear();
        }
        let step =
            (config.max_age(&Challenge::KIND).unwrap_or_default().as_secs() / OVERLAP).max(1);
        let period = now.as_second() / step;
        for pool in
            config.pools().filter(|pool| signer.may_sign(config, &Challenge::KIND, &pool.name))
        {
            let nodes = snapshot.nodes_of(pool);
            if nodes.is_empty() {
                continue;
            }
            let state = (period, self.hasher.hash_one(nodes));
            let first = match self.issued.get(&pool.name) {
                Some(last) if *last == state => continue,
                Some((_, nodes)) if *nodes == state.1 => period,
                // Also issue the earlier challenges that are still valid, which another replica may
                // have handed out.
                _ => period - OVERLAP + 1,
            };
            let starts =
                (first..=period).filter_map(|period| Timestamp::from_second(period * step).ok());
            let lines = starts.map(|start| challenge(signer, snapshot, pool, start));
            signer
                .submit(
                    Sender::Gate,
                    &lines.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?,
                )
                .map_err(|error| error.to_string())?;
            self.issued.insert(pool.name.clone(), state);
        }
        Ok(())
    }
}

fn challenge(
    signer: &GateSigner,
    snapshot: &Snapshot,
    pool: &Pool,
    start: Timestamp,
) -> Result<String, DocumentError> {
    let identity = signer.identity();
    let nonce = |node| Nonce(identity.key.derive(&format!("nonce {} {node} {start}", pool.name)));
    let nodes = snapshot.nodes_of(pool).into_iter();
    let nonces: BTreeMap<_, _> = nodes.map(|node| (node.clone(), nonce(node))).collect();
    signer.sign(snapshot.config(), (&pool.name, None), start, Challenge { nonces })
}
