//! The `GpuPool` objects, which show each pool's state to `kubectl`. They name no tenant.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::Request;
use poolproof_collect::kubernetes::Metadata;
use poolproof_engine::verdict::{Question, Verdict};
use poolproof_evidence::PoolName;
use poolproof_evidence::syntax::Digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::ApiError;
use super::objects::parse;
use super::{Cluster, events};
use crate::snapshot::Snapshot;

const API_VERSION: &str = "gate.poolproof/v1";
const KIND: &str = "GpuPool";

#[derive(Deserialize)]
struct GpuPool {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    class: String,
    mode: String,
    posture: String,
    nodes: usize,
    open_nodes: usize,
    /// The rules that deny the pool or any of its nodes.
    denied_by: BTreeSet<String>,
    expires_next: String,
    expires_at: String,
    warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct PoolPublisher {
    warned_at: HashMap<(String, String), Instant>,
}

fn gpu_pools() -> Request {
    Request::new(format!("/apis/{API_VERSION}/gpupools"))
}

/// A pool's name may have capitals and `_`, and an object's may not.
fn object_name(pool: &PoolName) -> String {
    let plain = pool.as_str().to_ascii_lowercase().replace(['_', '.'], "-");
    if plain == pool.as_str() && !plain.starts_with('-') && !plain.ends_with('-') {
        return plain;
    }
    format!("{}-{:.8}", plain.trim_matches('-'), Digest::of(pool.as_str().as_bytes()).hex())
}

fn status_of(snapshot: &Snapshot, verdict: &Verdict) -> Option<Status> {
    let (pool, now) = (snapshot.config().pool(&verdict.pool).ok()?, snapshot.now());
    let expiries = snapshot.engine().expiries(snapshot.evidence(), pool, now);
    let denials = verdict.findings.iter().filter(|finding| finding.denies());
    Some(Status {
        class: verdict.class.to_string(),
        mode: pool.mode.to_string(),
        posture: verdict.posture.to_string(),
        nodes: verdict.judged_nodes.len(),
        open_nodes: verdict.eligible_nodes.len(),
        denied_by: denials.map(|finding| finding.rule.clone()).collect(),
        expires_next: expiries.first().map(|expiry| expiry.what.clone()).unwrap_or_default(),
        expires_at: expiries.first().map(|expiry| format!("{:.0}", expiry.at)).unwrap_or_default(),
        warnings: expiries
            .iter()
            .filter(|expiry| expiry.warn_from <= now)
            .map(|expiry| expiry.advice())
            .collect(),
    })
}

impl PoolPublisher {
    pub(super) async fn update(
        &mut self,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<(), ApiError> {
        let (api, now) = (&cluster.api, snapshot.now());
        let (present, _) = api.list(gpu_pools(), None, |json| parse::<GpuPool>(json)).await?;
        let mut present =
            BTreeMap::from_iter(present.into_iter().map(|pool| (pool.metadata.name.clone(), pool)));
        self.warned_at.retain(|_, at| at.elapsed() < events::REMINDER);
        let verdicts = snapshot
            .decide(&Question::default(), now)
            .map(|report| report.verdicts)
            .unwrap_or_default();
        for verdict in &verdicts {
            let Some(status) = status_of(snapshot, verdict) else { continue };
            let name = object_name(&verdict.pool);
            let old = present.remove(&name);
            if old.as_ref().is_none_or(|old| old.status != status) {
                let version = old.as_ref().map(|old| &old.metadata.resource_version);
                let metadata = json!({ "name": name, "resourceVersion": version });
                let object = json!({ "apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "status": status });
                api.swap(gpu_pools(), &object).await?;
            }
            let Some(old) = old else { continue };
            for warning in status.warnings {
                if self.warned_at.contains_key(&(name.clone(), warning.clone())) {
                    continue;
                }
                let object = ObjectReference {
                    api_version: Some(API_VERSION.to_owned()),
                    kind: Some(KIND.to_owned()),
                    name: Some(name.clone()),
                    uid: Some(old.metadata.uid.clone()),
                    ..Default::default()
                };
                events::publish_about(api, object, "ExpiresSoon", &warning, now).await?;
                self.warned_at.insert((name.clone(), warning), Instant::now());
            }
        }
        for name in present.keys() {
            api.delete(gpu_pools(), name).await?;
        }
        Ok(())
    }
}
