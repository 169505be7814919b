//! Serves the nodes' agents: enrolment, configuration and challenges.

mod challenges;
mod config;
mod credential;
mod enrolment;

use jiff::Timestamp;
use poolproof_engine::config::{Config, Pool};
use poolproof_engine::verify::{NodeSigner, Verifier};
use poolproof_evidence::NodeName;
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::envelope::{Envelope, PublicKey, Signed};
use poolproof_evidence::syntax::Digest;
use poolproof_protocol::AgentRequest;

pub(crate) use self::challenges::ChallengeIssuer;
pub(crate) use self::config::agent_config;
pub use self::enrolment::Registrar;

use crate::snapshot::Snapshot;

/// The pool of a node that asks to be served.
fn pool_of<'a>(snapshot: &'a Snapshot, node: &NodeName) -> Result<&'a Pool, AgentApiError> {
    snapshot.pool_of(node).ok_or_else(|| {
        let hint =
            snapshot.config().possible_pool(node).map(|_| " yet; `kubectl describe node` says why");
        AgentApiError::Refused(format!("no pool has the node `{node}`{}", hint.unwrap_or_default()))
    })
}

/// Why an agent's request fails.
pub(crate) enum AgentApiError {
    Malformed(String),
    Refused(String),
    /// The fault is the gate's, or the site's.
    Unavailable(String),
}

/// A fresh request whose signature matches the key in it. Whether that key is the node's is not yet
/// checked.
pub(crate) struct VerifiedRequest {
    pub(crate) request: AgentRequest,
    envelope: Envelope,
    key: Digest,
    at: Timestamp,
}

impl VerifiedRequest {
    pub(crate) fn read(body: &[u8], at: Timestamp) -> Result<Self, AgentApiError> {
        let read = || {
            let envelope = Signed::parse(&String::from_utf8_lossy(body))?.into_envelope()?;
            let request: AgentRequest = serde_json::from_slice(envelope.payload())
                .map_err(|error| format!("it is not an agent's request: {error}"))?;
            let key = PublicKey::from_pem(&request.key)?;
            envelope.verify(&key).map_err(|refusal| refusal.to_string())?;
            if request.at.duration_since(at).abs() > CLOCK_SKEW {
                return Err(format!(
                    "the node's clock says {:.0}, and the gate's {at:.0}",
                    request.at
                ));
            }
            Ok(Self { request, envelope, key: key.fingerprint(), at })
        };
        read().map_err(AgentApiError::Malformed)
    }

    /// Checks that the key is the node's.
    pub(crate) fn node_signer<'a>(
        &self,
        config: &'a Config,
    ) -> Result<NodeSigner<'a>, AgentApiError> {
        let signer = Verifier::new(config, self.at).node_signer(&self.envelope, &self.request.node);
        let signer = signer.map_err(|error| AgentApiError::Refused(error.to_string()))?;
        if signer.key != self.key {
            return Err(AgentApiError::Refused("it names a key that is not the node's".into()));
        }
        Ok(signer)
    }
}
