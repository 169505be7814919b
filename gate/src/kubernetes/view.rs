//! The gate's in-memory copy of the cluster's namespaces, nodes and pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use poolproof_collect::kubernetes::{Labels, Pod};
use poolproof_engine::config::Config;
use poolproof_evidence::{Escape, NodeName, Occupant, WorkloadId};

use super::conditions::Condition;
use super::kueue::QueuedJob;
use super::pod::{Namespace, NodeConstraints};
use super::running::SteeredAffinity;
use crate::clock::Clock;

/// A view that lags by more than this is not used.
pub(super) const MAX_LAG: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Collection {
    Namespaces,
    Nodes,
    Pods,
}

pub(super) struct Node {
    pub(super) uid: String,
    pub(super) labels: Labels,
    pub(super) offers_gpus: bool,
    pub(super) gpus: u64,
    /// The gate's own.
    pub(super) condition: Option<Condition>,
}

/// A pod that has not ended.
#[derive(Clone, PartialEq)]
pub(super) struct PodEntry {
    pub(super) node: Option<NodeName>,
    /// `None` if it could not be read.
    pub(super) parsed: Option<ParsedPod>,
    /// Read only once it is bound.
    pub(super) affinity: Option<SteeredAffinity>,
}

#[derive(Clone, PartialEq)]
pub(super) struct ParsedPod {
    /// The pod, before it inherits its namespace's sensitivity class.
    pub(super) occupant: Occupant,
    pub(super) constraints: NodeConstraints,
    pub(super) has_scheduling_gates: bool,
}

impl ParsedPod {
    pub(super) fn new(pod: &Pod) -> Option<Self> {
        Some(Self {
            occupant: pod.occupant(&mut Vec::new()).ok()?,
            constraints: NodeConstraints::of(pod),
            has_scheduling_gates: pod.has_scheduling_gates(),
        })
    }
}

/// What has happened on a node since its occupancy was last signed.
#[derive(Default)]
pub(super) struct Change {
    /// Pods that held GPUs and are gone.
    pub(super) departed: Vec<ParsedPod>,
    pub(super) last_departure: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct View {
    clock: Clock,
    pub(super) namespaces: HashMap<String, Namespace>,
    pub(super) nodes: BTreeMap<NodeName, Node>,
    /// The uid and the labels of each node's NodeClaim.
    pub(super) claims: HashMap<NodeName, (String, Labels)>,
    /// By uid.
    pub(super) queued_jobs: HashMap<String, Arc<QueuedJob>>,
    pods: HashMap<WorkloadId, PodEntry>,
    /// The waiting pods are under `None`.
    by_node: HashMap<Option<NodeName>, BTreeSet<WorkloadId>>,
    /// When pods that had a node ended.
    ended: HashMap<WorkloadId, Instant>,
    pub(super) changes: HashMap<NodeName, Change>,
    /// When each watch was last known to be up to date.
    pub(super) synced_at: HashMap<Collection, Instant>,
}

impl View {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, ..Self::default() }
    }

    pub(crate) fn has_synced(&self) -> bool {
        self.synced_at.len() == 3
    }

    pub(crate) fn is_current(&self) -> bool {
        self.has_synced() && self.synced_at.values().all(|at| at.elapsed() < MAX_LAG)
    }

    pub(super) fn claim_of(&self, node: &NodeName) -> Option<&Labels> {
        self.claims.get(node).map(|(_, labels)| labels)
    }

    fn entries_on(&self, node: Option<&NodeName>) -> impl Iterator<Item = &PodEntry> {
        self.by_node.get(&node.cloned()).into_iter().flatten().filter_map(|id| self.pods.get(id))
    }

    pub(super) fn pods_on(&self, node: &NodeName) -> impl Iterator<Item = &ParsedPod> {
        self.entries_on(Some(node)).filter_map(|pod| pod.parsed.as_ref())
    }

    /// The keys that a node needs besides `labels`, for its pods' affinity to hold.
    pub(super) fn running_keys(&self, node: &NodeName, labels: &Labels) -> Vec<String> {
        let affinities = self.entries_on(Some(node)).filter_map(|pod| pod.affinity.as_ref());
        affinities.filter_map(|affinity| affinity.missing_from(labels)).cloned().collect()
    }

    pub(super) fn has_unparsed_pod(&self, node: &NodeName) -> bool {
        self.entries_on(Some(node)).any(|pod| pod.parsed.is_none())
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &ParsedPod> {
        self.entries_on(None)
            .filter_map(|pod| pod.parsed.as_ref())
            .filter(|pod| !pod.has_scheduling_gates)
    }

    /// Whether the view shows the pod as bound or ended, so that its reservation is no longer
    /// needed.
    pub(super) fn is_bound_or_ended(&self, id: &WorkloadId) -> bool {
        self.ended.contains_key(id) || self.pods.get(id).is_some_and(|pod| pod.node.is_some())
    }

    pub(super) fn occupant(&self, pod: &ParsedPod, config: &Config) -> Occupant {
        let mut occupant = pod.occupant.clone();
        // Until its namespace is seen, the class stays unset. The engine then assumes the pool's `max_class`.
        if let Some(namespace) = self.namespaces.get(&occupant.workload.owner) {
            occupant.workload = namespace.classify(occupant.workload, config);
            if pod.occupant.has_claims && namespace.allows_admin_claims {
                occupant.workload.escapes.insert(Escape::UnseenDeviceClaim);
            }
        }
        occupant
    }

    pub(super) fn set_namespace(&mut self, name: String, namespace: Namespace) {
        if self.namespaces.get(&name) != Some(&namespace) {
            let is_inside = |pod: &&PodEntry| {
                pod.parsed.as_ref().is_some_and(|pod| pod.occupant.workload.owner == name)
            };
            for node in self.pods.values().filter(is_inside).filter_map(|pod| pod.node.clone()) {
                // An entry, even an empty one, has the node's occupancy signed again.
                self.changes.entry(node).or_default();
            }
            self.namespaces.insert(name, namespace);
        }
    }

    pub(super) fn pod_ids(&self) -> impl Iterator<Item = &WorkloadId> {
        self.pods.keys()
    }

    pub(super) fn set_pod(&mut self, id: WorkloadId, pod: PodEntry) {
        if self.pods.get(&id) == Some(&pod) {
            return;
        }
        self.take_pod(&id);
        if let Some(node) = &pod.node {
            self.changes.entry(node.clone()).or_default();
        }
        self.by_node.entry(pod.node.clone()).or_default().insert(id.clone());
        self.pods.insert(id, pod);
    }

    pub(super) fn end_pod(&mut self, id: &WorkloadId) {
        let Some(PodEntry { node: Some(node), parsed, .. }) = self.take_pod(id) else { return };
        self.ended.insert(id.clone(), Instant::now());
        let change = self.changes.entry(node).or_default();
        if let Some(parsed) = parsed.filter(|parsed| parsed.constraints.gpus) {
            change.departed.push(parsed);
            change.last_departure = Some(self.clock.now());
        }
    }

    /// Forgets pods that ended so long ago that no reservation names them.
    pub(super) fn drop_expired(&mut self) {
        self.ended.retain(|_, at| at.elapsed() < super::reservations::RESERVATION_TTL);
        self.by_node.retain(|_, pods| !pods.is_empty());
    }

    fn take_pod(&mut self, id: &WorkloadId) -> Option<PodEntry> {
        let pod = self.pods.remove(id)?;
        self.by_node.get_mut(&pod.node)?.remove(id);
        Some(pod)
    }
}
