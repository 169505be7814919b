//! Incidents: a node that runs sensitive work no longer meets the rules for it.
//!
//! The node's verdict already keeps new work away. `controller` finds the incidents, `breaker`
//! stops a pool-wide fault from evicting everything, and `notify` tells the operator. The
//! schedulers' modules notify the work's owners and evict it.

mod breaker;
mod controller;
mod notify;
pub(crate) mod work;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use poolproof_engine::config::IncidentCause;
use poolproof_evidence::{Mode, NodeName, Occupant, PoolName};
use serde::{Serialize, Serializer};

pub(crate) use self::controller::{
    IncidentController, cause_of, concerns_running_work, denials_of_running_work,
};
pub(crate) use self::notify::{Notifier, Receiver};

#[derive(Clone, Serialize)]
pub(crate) struct Incident {
    /// The same on every replica.
    pub(crate) id: String,
    pub(crate) pool: PoolName,
    pub(crate) node: NodeName,
    pub(crate) cause: IncidentCause,
    /// When a gate first saw the incident.
    pub(crate) since: Timestamp,
    pub(crate) mode: Mode,
    pub(crate) rules: Vec<String>,
    /// Safe to show to any tenant.
    pub(crate) reason: String,
    /// The processes, devices and files at fault, for the operator alone.
    pub(crate) details: Vec<String>,
    #[serde(rename = "workloads", serialize_with = "serialize_workloads")]
    pub(crate) occupants: Vec<Occupant>,
    pub(crate) action: Action,
}

/// What is being done about the work.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    None,
    /// The work will be evicted if the incident lasts.
    Pending,
    /// The work would be evicted, but too much of the pool has the same fault.
    Withheld,
    Evict,
}

fn serialize_workloads<S: Serializer>(
    occupants: &[Occupant],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(occupants.iter().map(|occupant| {
        serde_json::json!({ "id": occupant.id, "owner": occupant.workload.owner, "name": occupant.workload.name })
    }))
}

impl Incident {
    /// The message for the work's owner.
    pub(crate) fn message(&self) -> String {
        let (node, pool) = (&self.node, &self.pool);
        let what = match self.cause {
            IncidentCause::Breach => format!("Evidence shows a breach on {node} (pool {pool})"),
            IncidentCause::Late => {
                format!("The evidence of {node} (pool {pool}) is late, and shows no breach")
            }
        };
        format!("{what}. {}", self.reason)
    }
}

/// The incidents that are open. `None` before the first check.
#[derive(Default)]
pub(crate) struct OpenIncidents(RwLock<Option<Arc<Vec<Incident>>>>);

impl OpenIncidents {
    pub(crate) fn current(&self) -> Arc<Vec<Incident>> {
        self.checked().unwrap_or_default()
    }

    pub(crate) fn checked(&self) -> Option<Arc<Vec<Incident>>> {
        self.0.read().clone()
    }
}
