//! Issues a short-lived JWT to a running workload that the rules allow, so that a secrets manager
//! or a cloud releases its keys only then.

mod claims;
mod job;
mod keys;

use std::collections::BTreeSet;

use jiff::SignedDuration;
use poolproof_engine::config::TokenSettings;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::syntax::time::later;
use poolproof_evidence::{Mode, NodeName, Occupant};
use poolproof_protocol::IssuedToken;

use self::claims::{Claims, claimed_class};
pub(crate) use self::job::running_job;
pub use self::keys::TokenKey;
pub(crate) use self::keys::{Discovery, KEY_SET, KeySet};
use crate::decisions::DecisionLog;
use crate::placement::Placement;
use crate::reasons::DenyReason;
use crate::snapshot::Snapshot;

/// A token with less time than this could end before it is used.
const SHORTEST: SignedDuration = SignedDuration::from_secs(3);
/// What denies while a neighbour's GPU is being cleared, or while the node joins its pool.
const SETTLING: [&str; 3] = ["memory.cleared", "memory.no-residue", "gate.unconfirmed-node"];
const MAX_AUDIENCE_BYTES: usize = 512;

/// Why no token is issued.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("{0}")]
    Malformed(String),
    /// The caller has not proved which workload it is.
    #[error("{0}")]
    Unproven(String),
    #[error("{0}")]
    Denied(String),
    /// A deny that a healthy node also gets for a moment.
    #[error("{0}")]
    Settling(String),
    /// The gate is not set up for it.
    #[error("{0}")]
    Disabled(&'static str),
    /// The node's `occupancy` does not show the workload yet.
    #[error("{0}")]
    Unlisted(String),
    /// A later request may succeed.
    #[error("{0}")]
    Unavailable(String),
}

/// A workload whose scheduler says that it runs on a node.
pub(crate) struct ProvenWorkload {
    pub(crate) node: NodeName,
    pub(crate) occupant: Occupant,
    /// The others on the node, which its evidence may not show yet.
    pub(crate) neighbours: Vec<Occupant>,
    pub(crate) deny_reason: Option<DenyReason>,
}

pub(crate) fn settings(snapshot: &Snapshot) -> Result<&TokenSettings, TokenError> {
    snapshot.config().tokens().ok_or(TokenError::Disabled("the site has no [tokens] table"))
}

pub(crate) struct Issuer<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) decisions: &'a DecisionLog,
    pub(crate) key: &'a TokenKey,
}

impl Issuer<'_> {
    pub(crate) fn issue(
        &self,
        asker: ProvenWorkload,
        audience: &str,
    ) -> Result<IssuedToken, TokenError> {
        let (snapshot, settings) = (self.snapshot, settings(self.snapshot)?);
        if audience.trim().is_empty() || audience.len() > MAX_AUDIENCE_BYTES {
            return Err(TokenError::Malformed(format!(
                "the audience must have 1 to {MAX_AUDIENCE_BYTES} bytes"
            )));
        }
        let key = self.key.current(settings).map_err(TokenError::Unavailable)?;

        let ProvenWorkload { node, occupant, neighbours, deny_reason } = asker;
        let workload = &occupant.workload;
        let placement = match deny_reason.or_else(|| ineligible(snapshot, &node, &occupant)) {
            Some(reason) => Placement::denied(snapshot, workload, Some(&node), reason),
            None => Placement::new(snapshot, workload, &node, &neighbours),
        };
        let placement = Placement { mode: Mode::Enforce, ..placement };
        if placement.allows() && !is_listed(snapshot, &node, &occupant) {
            return Err(TokenError::Unlisted(format!(
                "no current `occupancy` of {node} shows the workload as it is now"
            )));
        }
        let by = occupant.label();
        let entry = placement.entry("token", &by, false);
        self.decisions.record(&entry);
        let Some((decision, pool)) =
            placement.admission.as_ref().zip(placement.pool).filter(|_| placement.allows())
        else {
            let (denied_by, reasons) =
                (placement.denied_by(), placement.message().unwrap_or_default());
            let is_settling =
                !denied_by.is_empty() && denied_by.iter().all(|id| SETTLING.contains(id));
            return Err(if is_settling {
                TokenError::Settling(reasons)
            } else {
                TokenError::Denied(reasons)
            });
        };

        let end = decision
            .valid_until()
            .into_iter()
            .fold(later(placement.at, settings.lifetime), Ord::min);
        if end.duration_since(placement.at) < SHORTEST {
            return Err(TokenError::Unavailable(
                "the evidence behind the verdict is about to expire".to_owned(),
            ));
        }
        let sign = || {
            let verdict =
                Digest::of(&serde_json::to_vec(&entry).map_err(|error| error.to_string())?);
            let claims = Claims::new(
                &placement,
                (pool, &node),
                decision,
                verdict,
                (&settings.issuer, audience),
                end,
            )?;
            key.sign_jwt(&claims)
        };
        let expires_in = (end.as_second() - placement.at.as_second()).unsigned_abs();
        Ok(IssuedToken { token: sign().map_err(TokenError::Unavailable)?, expires_in })
    }
}

/// The node's rules check what runs by its `occupancy`. After a change to a pod's class and image,
/// the old container still runs, and only an `occupancy` with that change denies it.
fn is_listed(snapshot: &Snapshot, node: &NodeName, live: &Occupant) -> bool {
    let class = |one: &Occupant| claimed_class(snapshot, &one.workload);
    let pins = |one: &Occupant| {
        BTreeSet::from_iter(one.workload.artifacts.iter().filter_map(|artifact| artifact.digest))
    };
    let occupancy = snapshot
        .pool_of(node)
        .and_then(|pool| snapshot.evidence().occupancy(&pool.name, node, snapshot.now()));
    let mut listed = occupancy.iter().flat_map(|all| &all.occupants);
    listed.any(|one| one.id == live.id && class(one) >= class(live) && pins(one) == pins(live))
}

/// Admission lets these through without a verdict, so there is none for a token to state.
fn ineligible(snapshot: &Snapshot, node: &NodeName, occupant: &Occupant) -> Option<DenyReason> {
    if snapshot.config().is_system(&occupant.workload) {
        Some(DenyReason::new(
            "gate.system-workload",
            "a system workload is exempt from the rules, and gets no token",
        ))
    } else if snapshot.pool_of(node).is_none() {
        Some(DenyReason::new(
            "gate.ungoverned-node",
            "it is in no pool, so nothing about it is proved",
        ))
    } else {
        None
    }
}
