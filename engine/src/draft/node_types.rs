//! The part of an inventory that approves nodes by their type.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_evidence::{Devices, EnrolledNode, Inventory, NodeName, NodeStatus, NodeType};

use super::inline;

const FEWEST_MAX_NODES: usize = 16;

/// `node_types` and `max_nodes` as YAML. Signed types stay, since a type may have no node just now.
pub(super) fn drafted(
    nodes: &BTreeMap<&NodeName, &Devices>,
    signed: Option<&Inventory>,
    doubts: &mut Vec<String>,
) -> String {
    let mut types = BTreeSet::from_iter(signed.iter().flat_map(|signed| signed.node_types.clone()));
    types.extend(nodes.values().filter_map(|devices| NodeType::of(devices)));
    if types.is_empty() {
        return String::new();
    }
    let max_nodes = signed.and_then(|signed| signed.max_nodes).map(|count| count.get() as usize);
    let max_nodes = max_nodes.unwrap_or_else(|| {
        let guess = FEWEST_MAX_NODES.max(2 * nodes.len());
        doubts.push(format!("`max_nodes` is a guess, {guess}: set it to the autoscaler's maximum"));
        guess
    });
    let lines = types.iter().map(|NodeType { model, gpus }| {
        format!("  - {{ model: {}, gpus: {gpus} }}\n", inline(model))
    });
    format!("node_types:\n{}max_nodes: {max_nodes}\n", String::from_iter(lines))
}

/// Whether an entry says more than the node's type does. A node that has left needs none.
pub(super) fn needs_its_name(entry: &EnrolledNode, nodes: &BTreeMap<&NodeName, &Devices>) -> bool {
    entry.status != NodeStatus::InService
        || nodes.get(&entry.name).is_some_and(|devices| {
            entry.tpm_key.is_some()
                || entry.chips().next().is_some()
                || NodeType::of(devices).is_none()
        })
}
