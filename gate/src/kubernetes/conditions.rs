//! The node condition that says why a node is closed. It names rules, and no tenant or workload.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use poolproof_evidence::{NodeName, Scheduler};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Cluster;
use super::api::{ApiError, objects};
use crate::placement::NodePool;
use crate::reasons::{self, DenyReason};
use crate::snapshot::Snapshot;

/// True is the bad state, as for the kubelet's own conditions.
pub(super) const TYPE: &str = "PoolproofClosed";
/// Keeps a round well within the duration of the leader's lease.
const MAX_PATCHES: usize = 100;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub(super) kind: String,
    status: String,
    reason: String,
    message: String,
    #[serde(rename = "lastTransitionTime")]
    since: Option<String>,
}

/// `None` for a node that is in no pool.
fn desired(cluster: &Cluster, snapshot: &Snapshot, node: &NodeName) -> Option<Condition> {
    let condition = |status: &str, reason: &str, message| {
        let (kind, status, reason) = (TYPE.to_owned(), status.to_owned(), reason.to_owned());
        Some(Condition { kind, status, reason, message, since: None })
    };
    let of_gate = |DenyReason { id, reason }| format!("{id}: {reason}.");
    if let Some(unsettled) = cluster.view.read().unsettled(snapshot, node) {
        return condition("True", "Unconfirmed", of_gate(unsettled.reason));
    }
    let (node_pool, now) = (NodePool::of(snapshot, node), snapshot.now());
    let pool = node_pool.pool()?;
    let class = pool.max_class;
    if let Some(reason) = node_pool.deny_reason(snapshot, class, now) {
        return condition("True", "SiteBroken", of_gate(reason));
    }
    let anyone = || snapshot.config().tenants().of_owner(Scheduler::Kubernetes, "");
    let tenant = pool.dedicated_to.clone().unwrap_or_else(anyone);
    let decision = snapshot.cached.decide_class((pool, node), class, &tenant, None, now);
    if decision.allows() {
        return condition("False", "Open", format!("Open to {class} work."));
    }
    let is_lacking = decision.denials().into_iter().all(reasons::lacks_evidence);
    let message = format!(
        "Closed to {class} work. {} See `poolproof check --cluster --node {node}`.",
        reasons::without_values(&decision)
    );
    condition("True", if is_lacking { "EvidenceMissing" } else { "RuleFailed" }, message)
}

pub(super) async fn update(cluster: &Cluster, snapshot: &Snapshot) -> Result<(), ApiError> {
    let present: BTreeMap<NodeName, Option<Condition>> = cluster
        .view
        .read()
        .nodes
        .iter()
        .map(|(name, node)| (name.clone(), node.condition.clone()))
        .collect();
    let now = format!("{:.0}", snapshot.now());
    let patches = present.into_iter().filter_map(|(node, present)| {
        let Some(mut wanted) = desired(cluster, snapshot, &node) else {
            return present.map(|_| (node, json!({ "type": TYPE, "$patch": "delete" })));
        };
        let unchanged = present.as_ref().filter(|present| present.status == wanted.status);
        wanted.since = unchanged.and_then(|present| present.since.clone()).or(Some(now.clone()));
        (present.as_ref() != Some(&wanted)).then(|| (node, json!(wanted)))
    });
    let writes =
        stream::iter(Vec::from_iter(patches.take(MAX_PATCHES))).map(async |(node, condition)| {
            let patch = Patch::Strategic(json!({ "status": { "conditions": [condition] } }));
            cluster.api.patch_status(objects::<Node>(None), node.as_str(), &patch).await.err()
        });
    let failures: Vec<_> = writes.buffer_unordered(8).collect().await;
    failures
        .into_iter()
        .flatten()
        .find(|error| !error.is(StatusCode::NOT_FOUND))
        .map_or(Ok(()), Err)
}
