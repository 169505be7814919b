//! Keeps a pod off a GPU that another tenant has just released. The scheduler reassigns it at once,
//! while the evidence still shows the old pod and so asks for no clearing.

use futures_util::future::try_join_all;
use poolproof_collect::kubernetes::Pod;
use poolproof_engine::config::Pool;
use poolproof_evidence::{Clearing, NodeName, Occupant};

use super::Cluster;
use super::api::{ApiError, objects};
use crate::reasons::DenyReason;
use crate::snapshot::Snapshot;

/// Denies a pod GPUs while the agent scrubs some of the node's. It would find their memory full.
pub(super) fn scrubbing(
    snapshot: &Snapshot,
    (pool, node): (&Pool, &NodeName),
    pod: &Occupant,
) -> Option<DenyReason> {
    let until =
        snapshot.evidence().last_seen::<Clearing>(&pool.name, Some(node))?.scrubbing_until?;
    let reason = "a GPU of the node is being cleared; this passes by itself";
    (pod.may_hold_gpus() && until > snapshot.now())
        .then(|| DenyReason::new("gate.hand-over", reason))
}

impl Cluster {
    /// Fails if another tenant's GPU pod that the evidence shows no longer exists on the API
    /// server.
    pub(super) async fn check_hand_over(
        &self,
        snapshot: &Snapshot,
        (pool, node): (&Pool, &NodeName),
        pod: &Occupant,
    ) -> Result<(), DenyReason> {
        if !pod.may_hold_gpus() || self.view.read().is_bound_or_ended(&pod.id) {
            return Ok(());
        }
        let (config, evidence) = (snapshot.config(), snapshot.evidence());
        let tenant = config.tenants().of(&pod.workload);
        let shown = evidence
            .occupancy(&pool.name, node, snapshot.now())
            .into_iter()
            .flat_map(|occupancy| &occupancy.occupants);
        let others = shown.filter(|occupant| {
            occupant.may_hold_gpus()
                && !config.is_system(&occupant.workload)
                && config.tenants().of(&occupant.workload) != tenant
        });
        let stays = Vec::from_iter(others.map(|other| self.is_still_there(other)));
        let stays =
            try_join_all(stays).await.map_err(|error| DenyReason::error(error.to_string()))?;
        if stays.contains(&false) {
            let reason =
                "another tenant has just left a GPU, which is cleared first; this passes by itself";
            return Err(DenyReason::new("gate.hand-over", reason));
        }
        Ok(())
    }

    async fn is_still_there(
        &self,
        Occupant { id, workload, .. }: &Occupant,
    ) -> Result<bool, ApiError> {
        let pods = objects::<k8s_openapi::api::core::v1::Pod>(Some(&workload.owner));
        let found = self.api.get::<Pod>(pods, &workload.name).await?;
        Ok(found.is_some_and(|pod| pod.metadata.uid == id.as_str() && pod.node().is_some()))
    }
}
