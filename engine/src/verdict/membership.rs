//! Selects the nodes that a verdict covers. The configuration or the signed `membership` defines
//! them; the inventory can only exempt a node.

use std::collections::BTreeMap;

use poolproof_evidence::syntax::hostlist;
use poolproof_evidence::{Body, Inventory, NodeName, NodeStatus};

use crate::facts::{Gap, PoolView};
use crate::verify::Cause;

pub(super) struct Membership {
    /// Each node, and whether the decision depends on it. It does unless the inventory has the
    /// node as a spare or out of service.
    pub(super) nodes: BTreeMap<NodeName, bool>,
    /// Set if the pool's nodes cannot be determined.
    pub(super) unknown: Option<Gap>,
    whole_pool: bool,
}

/// Why a pool with a selector has no known node in service.
fn selection_gap(view: &PoolView<'_>, nodes: &BTreeMap<NodeName, bool>) -> Option<Gap> {
    let kind = poolproof_evidence::Membership::KIND;
    match view.documents.newest(&kind) {
        Err(reason) => Some(Gap::new(kind, reason)),
        Ok(_) if nodes.values().any(|judged| *judged) => None,
        Ok(_) => {
            let detail = Some("the selector has no node in service".to_owned());
            Some(Gap { kind, cause: Cause::Incomplete, expired_at: None, detail })
        }
    }
}

impl Membership {
    pub(super) fn of(view: &PoolView<'_>, only: Option<&NodeName>) -> Self {
        if let Some(node) = only {
            return Self { nodes: [(node.clone(), true)].into(), unknown: None, whole_pool: false };
        }
        let configured = &view.pool.nodes;
        let enrolled = view.enrolled().filter(|node| configured.contains(node));
        let in_service = |node| {
            view.enrolment_of(node).is_none_or(|entry| entry.status == NodeStatus::InService)
        };
        let names = match view.pool.selector {
            Some(_) => view.evidence.nodes_of(view.config, view.pool, view.at),
            None => configured.listed().chain(enrolled).collect(),
        };
        let nodes: BTreeMap<_, _> =
            names.into_iter().map(|node| (node.clone(), in_service(node))).collect();
        let unknown = match view.documents.newest(&Inventory::KIND) {
            _ if view.pool.selector.is_some() => selection_gap(view, &nodes),
            Err(reason) if configured.has_globs() => Some(Gap::new(Inventory::KIND, reason)),
            _ if nodes.values().any(|judged| *judged) => None,
            _ => Some(Gap {
                kind: Inventory::KIND,
                cause: Cause::Incomplete,
                expired_at: None,
                detail: Some("it has no node of this pool in service".to_owned()),
            }),
        };
        Self { nodes, unknown, whole_pool: true }
    }

    pub(super) fn judged(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes.iter().filter(|(_, judged)| **judged).map(|(node, _)| node)
    }

    pub(super) fn notes(&self, view: &PoolView<'_>) -> Vec<String> {
        if !self.whole_pool {
            return Vec::new();
        }
        let unconfigured = view.enrolled().filter(|node| !view.has_node(node));
        let unenrolled = view
            .evidence
            .reporting_nodes(&view.pool.name)
            .filter(|node| view.pool.selector.is_none() && !self.nodes.contains_key(node));
        let excused = self.nodes.iter().filter(|(_, judged)| !**judged).map(|(node, _)| node);
        let lists: [(&str, Vec<&NodeName>); 3] = [
            ("Not in service, and so not judged", excused.collect()),
            ("In the inventory and not in the pool's `nodes`", unconfigured.collect()),
            (
                "Sending evidence and not in the inventory, and so not eligible",
                unenrolled.collect(),
            ),
        ];
        let notes = lists.into_iter().filter(|(_, nodes)| !nodes.is_empty());
        notes
            .map(|(what, nodes)| {
                format!("{what}: {}.", hostlist::compress(nodes.into_iter().map(NodeName::as_str)))
            })
            .collect()
    }
}
