//! What a pod inherits from its namespace, and what it requires of a node.

use poolproof_collect::kubernetes::{Labels, Metadata, Pod};
use poolproof_engine::config::Config;
use poolproof_evidence::{NodeName, Submission, Workload};

use super::view::{Node, View};
use crate::placement::NodePool;
use crate::snapshot::Snapshot;

/// The API server lets a claim have admin access only in a namespace with this label.
const ADMIN_ACCESS: [&str; 2] =
    ["resource.kubernetes.io/admin-access", "resource.k8s.io/admin-access"];

#[derive(Clone, Default, PartialEq)]
pub(super) struct Namespace {
    class: Option<String>,
    /// Why its class cannot be read, if it states one in the wrong way.
    pub(super) flaws: Vec<String>,
    pub(super) allows_admin_claims: bool,
}

impl Namespace {
    pub(super) fn new(metadata: &Metadata) -> Self {
        let (labels, mut flaws) = (&metadata.labels, Vec::new());
        Self {
            class: metadata.class_recording_errors(&mut flaws),
            flaws: flaws.iter().map(|flaw| format!("on its namespace, {flaw}")).collect(),
            allows_admin_claims: ADMIN_ACCESS.iter().any(|label| labels.contains_key(*label)),
        }
    }

    /// Gives a workload the higher of its own class and this one. An unknown class stays, to be
    /// refused.
    pub(super) fn classify(&self, workload: Workload, config: &Config) -> Workload {
        let submission =
            Submission { inherited: Vec::from_iter(self.class.clone()), ..workload.into() };
        config.classifier().classify_for_admission(submission)
    }
}

/// The parts of a pod's spec that rule out nodes, whatever the gate decides.
#[derive(Clone, PartialEq)]
pub(super) struct NodeConstraints {
    pub(super) gpus: bool,
    pub(super) labels: Labels,
}

impl NodeConstraints {
    pub(super) fn of(pod: &Pod) -> Self {
        Self { gpus: pod.wants_gpus(), labels: pod.node_selector().clone() }
    }
}

impl View {
    /// The nodes that meet a pod's own constraints.
    pub(super) fn candidates(
        &self,
        snapshot: &Snapshot,
        constraints: &NodeConstraints,
    ) -> Vec<NodeName> {
        let fits = |(name, node): &(&NodeName, &Node)| {
            constraints.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
                && (!constraints.gpus
                    || node.offers_gpus
                    || NodePool::of(snapshot, name).pool().is_some())
        };
        self.nodes.iter().filter(fits).map(|(name, _)| name.clone()).collect()
    }
}
