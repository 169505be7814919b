//! Choosing the nonces of a challenge that a person issues.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use poolproof_engine::config::UnknownPool;
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::{NodeName, PoolName};

use crate::folder::Site;

/// Why no challenge can be made.
#[derive(Debug, thiserror::Error)]
pub enum ChallengeError {
    #[error(transparent)]
    UnknownPool(#[from] UnknownPool),
    #[error("the pool `{pool}` has no node `{node}`")]
    NodeNotInPool { pool: PoolName, node: NodeName },
    #[error("no inventory lists the pool's nodes: sign one, or name them with --node")]
    NoNodes,
    /// The system gave no random bytes.
    #[error("{0}")]
    Randomness(String),
}

/// A random nonce for each of `nodes`, or by default for each node of the pool.
pub fn nonces_for(
    site: &Site,
    pool: &PoolName,
    nodes: Option<Vec<NodeName>>,
    at: Timestamp,
) -> Result<BTreeMap<NodeName, Nonce>, ChallengeError> {
    let pool = site.engine().config().pool(pool)?;
    let config = site.engine().config();
    let nodes: BTreeSet<NodeName> = match nodes {
        Some(nodes) => nodes.into_iter().collect(),
        None if pool.selector.is_some() => {
            site.evidence(at).nodes_of(config, pool, at).into_iter().cloned().collect()
        }
        None if !pool.nodes.has_globs() => pool.nodes.listed().cloned().collect(),
        None => {
            let evidence = site.evidence(at);
            let enrolled = evidence.enrolled(&pool.name, at).iter().map(|node| &node.name);
            let members = enrolled.filter(|node| pool.nodes.contains(node));
            members.chain(pool.nodes.listed()).cloned().collect()
        }
    };
    if let Some(node) = nodes.iter().find(|node| !config.may_hold(pool, node)) {
        return Err(ChallengeError::NodeNotInPool { pool: pool.name.clone(), node: node.clone() });
    }
    if nodes.is_empty() {
        return Err(ChallengeError::NoNodes);
    }
    let with_nonce = |node| Ok((node, Nonce::random().map_err(ChallengeError::Randomness)?));
    nodes.into_iter().map(with_nonce).collect()
}
