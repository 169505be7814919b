//! Listing and watching. A watch is renewed every few seconds, since a quiet one cannot be told
//! from a dead one, and occupancy must not be signed from a dead one.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{Method, StatusCode};
use http_body_util::BodyExt;
use poolproof_collect::kubernetes::{Metadata, Pod, is_gpu};
use poolproof_engine::evidence::{NodeName, WorkloadId};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::subject::Namespace;
use super::view::{Collection, Known, Node, Seen, View};
use crate::log::Complaints;
use crate::service::Gate;

const SPELL: Duration = Duration::from_secs(15);

/// An object that the view holds.
pub(super) trait Watched: Sized + Send + 'static {
    const COLLECTION: Collection;
    const PATH: &str;
    type Key: Clone + Eq + Hash + Send;

    fn read(json: &RawValue) -> Result<(Self::Key, Self), String>;
    fn keys(view: &View) -> Vec<Self::Key>;
    fn set(self, key: Self::Key, view: &mut View);
    fn remove(key: &Self::Key, view: &mut View);
}

#[derive(Deserialize)]
pub(super) struct Object {
    pub(super) metadata: Metadata,
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(json.get()).map_err(|error| format!("an object cannot be read: {error}"))
}

impl Watched for Namespace {
    const COLLECTION: Collection = Collection::Namespaces;
    const PATH: &str = "/api/v1/namespaces?";
    type Key = String;

    fn read(json: &RawValue) -> Result<(String, Self), String> {
        parse(json).map(|Object { metadata }| (metadata.name.clone(), Self::new(&metadata)))
    }

    fn keys(view: &View) -> Vec<String> {
        view.namespaces.keys().cloned().collect()
    }

    fn set(self, name: String, view: &mut View) {
        view.set_namespace(name, self);
    }

    fn remove(name: &String, view: &mut View) {
        view.namespaces.remove(name);
    }
}

impl Watched for Node {
    const COLLECTION: Collection = Collection::Nodes;
    const PATH: &str = "/api/v1/nodes?";
    type Key = NodeName;

    fn read(json: &RawValue) -> Result<(NodeName, Self), String> {
        #[derive(Deserialize)]
        struct Written {
            metadata: Metadata,
            #[serde(default)]
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            capacity: BTreeMap<String, String>,
        }
        let Written { metadata: Metadata { name, uid, labels, .. }, status } = parse(json)?;
        // With DRA a node offers no resource, and only discovery's labels tell.
        let offers_gpus = status.capacity.iter().any(|(name, count)| is_gpu(name) && count != "0")
            || labels.get("nvidia.com/gpu.present").is_some_and(|present| present == "true");
        Ok((name.parse()?, Self { uid, labels, offers_gpus }))
    }

    fn keys(view: &View) -> Vec<NodeName> {
        view.nodes.keys().cloned().collect()
    }

    fn set(self, name: NodeName, view: &mut View) {
        view.nodes.insert(name, self);
    }

    fn remove(name: &NodeName, view: &mut View) {
        view.nodes.remove(name);
    }
}

impl Watched for Seen {
    const COLLECTION: Collection = Collection::Pods;
    const PATH: &str =
        "/api/v1/pods?fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed";
    type Key = WorkloadId;

    fn read(json: &RawValue) -> Result<(WorkloadId, Self), String> {
        #[derive(Deserialize)]
        struct Placed {
            metadata: Metadata,
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            #[serde(default, rename = "nodeName")]
            node: String,
        }
        let Placed { metadata, spec } = parse(json)?;
        // One tenant's odd pod must not blind the gate to the rest.
        let known = parse::<Pod>(json).ok().as_ref().and_then(Known::new);
        Ok((metadata.uid.parse()?, Self { node: spec.node.parse().ok(), known }))
    }

    fn keys(view: &View) -> Vec<WorkloadId> {
        view.pod_ids().cloned().collect()
    }

    fn set(self, id: WorkloadId, view: &mut View) {
        view.set_pod(id, self);
    }

    fn remove(id: &WorkloadId, view: &mut View) {
        view.end_pod(id);
    }
}

pub(super) fn start(gate: &Arc<Gate>) {
    tokio::spawn(keep::<Namespace>(Arc::clone(gate)));
    tokio::spawn(keep::<Node>(Arc::clone(gate)));
    tokio::spawn(keep::<Seen>(Arc::clone(gate)));
}

async fn keep<T: Watched>(gate: Arc<Gate>) {
    let Some(cluster) = &gate.cluster else { return };
    let (mut complaints, mut version, mut failures) = (Complaints::default(), None, 0);
    loop {
        let start = Instant::now();
        let outcome = match &mut version {
            None => list::<T>(cluster).await.map(|listed| version = Some(listed)),
            Some(_) => {
                let watched =
                    timeout(SPELL + Duration::from_secs(10), watch::<T>(cluster, &mut version))
                        .await;
                watched.unwrap_or_else(|_| Err("the watch has stalled".to_owned()))
            }
        };
        let is_complete = outcome.is_ok() && version.is_some();
        if is_complete {
            let mut view = cluster.view.write();
            view.complete_at.insert(T::COLLECTION, start);
            view.tidy();
        }
        complaints.hear("cannot follow the cluster", outcome);
        // An API server that is overloaded is asked less and less often.
        failures = if is_complete { 0 } else { 4.min(failures + 1) };
        sleep(Duration::from_millis(if is_complete { 10 } else { 500 << failures })).await;
    }
}

async fn list<T: Watched>(cluster: &Cluster) -> Result<String, String> {
    let (objects, version) = cluster.api.list(T::PATH, T::read).await?;
    let listed: HashSet<T::Key> = objects.iter().map(|(key, _)| key.clone()).collect();
    let view = &mut *cluster.view.write();
    T::keys(view).iter().filter(|key| !listed.contains(key)).for_each(|key| T::remove(key, view));
    objects.into_iter().for_each(|(key, object)| object.set(key, view));
    Ok(version)
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: EventKind,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Follows a collection for a spell. `version` is cleared when it must be listed again.
async fn watch<T: Watched>(cluster: &Cluster, version: &mut Option<String>) -> Result<(), String> {
    let path = format!(
        "{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
        T::PATH,
        SPELL.as_secs(),
        version.as_deref().unwrap_or_default()
    );
    let opened = cluster.api.open(Method::GET, &path, Vec::new()).await;
    let mut body = opened.inspect_err(|failed| {
        // After a restore the version may be one that the server has not reached, which times out.
        if failed.is(StatusCode::GONE) || failed.is(StatusCode::GATEWAY_TIMEOUT) {
            *version = None;
        }
    })?;
    let mut pending = Vec::new();
    while let Some(frame) = body.frame().await {
        pending.extend_from_slice(
            &frame.map_err(|it| it.to_string())?.into_data().unwrap_or_default(),
        );
        let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let rest = pending.split_off(whole);
        for event in
            serde_json::Deserializer::from_slice(&std::mem::replace(&mut pending, rest)).into_iter()
        {
            *version = None;
            let Event { kind, object } = event.map_err(|it| it.to_string())?;
            match kind {
                EventKind::Error => return Ok(()),
                EventKind::Bookmark => {}
                EventKind::Deleted => T::remove(&T::read(object)?.0, &mut cluster.view.write()),
                EventKind::Added | EventKind::Modified => {
                    let (key, object) = T::read(object)?;
                    object.set(key, &mut cluster.view.write());
                }
            }
            *version = Some(parse::<Object>(object)?.metadata.resource_version);
        }
    }
    Ok(())
}
