//! Reading the objects that are watched, and putting them into the view.

use std::collections::BTreeMap;
use std::hash::Hash;

use k8s_openapi::api::core::v1 as core;
use kube::core::Request;
use poolproof_collect::kubernetes::{LIVE_PODS, Metadata, Pod, is_gpu};
use poolproof_evidence::{NodeName, WorkloadId};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::objects;
use super::conditions::{self, Condition};
use super::pod::Namespace;
use super::running::SteeredAffinity;
use super::view::{Collection, Node, ParsedPod, PodEntry, View};

/// An object that the view holds.
pub(super) trait Watched: Sized + Send + 'static {
    /// `None` for a custom resource. The cluster may lack it, and admission does not wait for it.
    const COLLECTION: Option<Collection> = None;
    /// A field selector for the objects that matter.
    const FIELDS: Option<&str> = None;

    type Key: Clone + Eq + Hash + Send;

    fn read(json: &RawValue) -> Result<(Self::Key, Self), String>;
    fn keys(view: &View) -> Vec<Self::Key>;
    fn set(self, key: Self::Key, view: &mut View);
    fn remove(key: &Self::Key, view: &mut View);

    fn objects() -> Request;
}

#[derive(Deserialize)]
pub(super) struct Object {
    pub(super) metadata: Metadata,
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(json.get()).map_err(|error| format!("an object cannot be read: {error}"))
}

impl Watched for Namespace {
    const COLLECTION: Option<Collection> = Some(Collection::Namespaces);
    type Key = String;

    fn objects() -> Request {
        objects::<core::Namespace>(None)
    }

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
    const COLLECTION: Option<Collection> = Some(Collection::Nodes);
    type Key = NodeName;

    fn objects() -> Request {
        objects::<core::Node>(None)
    }

    fn read(json: &RawValue) -> Result<(NodeName, Self), String> {
        #[derive(Deserialize)]
        struct NodeFields {
            metadata: Metadata,
            #[serde(default)]
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            capacity: BTreeMap<String, String>,
            conditions: Vec<Condition>,
        }
        let NodeFields { metadata: Metadata { name, uid, labels, .. }, status } = parse(json)?;
        // With DRA a node has no GPU resource, only the labels of feature discovery.
        let offers_gpus = status.capacity.iter().any(|(name, count)| is_gpu(name) && count != "0")
            || labels.get("nvidia.com/gpu.present").is_some_and(|present| present == "true");
        let counts = status.capacity.iter().filter(|(name, _)| is_gpu(name));
        let gpus = counts.filter_map(|(_, count)| count.parse::<u32>().ok()).map(u64::from).sum();
        let condition = status.conditions.into_iter().find(|one| one.kind == conditions::TYPE);
        Ok((name.parse()?, Self { uid, labels, offers_gpus, gpus, condition }))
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

impl Watched for PodEntry {
    const COLLECTION: Option<Collection> = Some(Collection::Pods);
    const FIELDS: Option<&str> = Some(LIVE_PODS);
    type Key = WorkloadId;

    fn objects() -> Request {
        objects::<core::Pod>(None)
    }

    fn read(json: &RawValue) -> Result<(WorkloadId, Self), String> {
        #[derive(Deserialize)]
        struct PodFields {
            metadata: Metadata,
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            #[serde(default, rename = "nodeName")]
            node: String,
        }
        let PodFields { metadata, spec } = parse(json)?;
        // One unreadable pod must not stop the watch.
        let parsed = parse::<Pod>(json).ok().as_ref().and_then(ParsedPod::new);
        let node = spec.node.parse().ok();
        let affinity = node.as_ref().and_then(|_| SteeredAffinity::of(json));
        Ok((metadata.uid.parse()?, Self { node, parsed, affinity }))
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
