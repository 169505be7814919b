//! Keeps a running pod's affinity true after its node has closed.
//!
//! A kubelet that restarts ends each pod whose affinity its node no longer meets. So a pod's
//! affinity also accepts a label that is its own. The gate sets that label only on the node that
//! the pod is bound to, in the same patch that closes the node.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Affinity, NodeSelectorRequirement};
use poolproof_collect::kubernetes::Labels;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::labels::{PREFIX, slug};

const OWN_PREFIX: &str = "poolproof.node-restriction.kubernetes.io/running.";

/// Cluster Autoscaler puts this on its model of a node, and on no real one.
pub(super) const TEMPLATE_NODE: &str = "cluster-autoscaler.kubernetes.io/template-node";

/// The key of a new pod's own label. `review` is the uid of its admission request.
pub(super) fn own_key(review: &str) -> String {
    format!("{OWN_PREFIX}{}", slug(review))
}

/// What a pod's required affinity asks of the gate's labels.
#[derive(Clone, PartialEq)]
pub(super) struct SteeredAffinity {
    own_key: String,
    /// The terms that do not name `own_key`. A node must meet one of them whole.
    terms: BTreeSet<Vec<Requirement>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Requirement {
    fn is_met(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }
}

impl SteeredAffinity {
    /// `None` if the gate did not steer the pod.
    pub(super) fn of(pod: &RawValue) -> Option<Self> {
        #[derive(Deserialize)]
        struct Pod {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            affinity: Affinity,
        }
        let json = Some(pod.get()).filter(|json| json.contains(OWN_PREFIX))?;
        let of_nodes = serde_json::from_str::<Pod>(json).ok()?.spec.affinity.node_affinity?;
        let required = of_nodes.required_during_scheduling_ignored_during_execution?;
        let (mut own_key, mut terms) = (None, BTreeSet::new());
        for term in required.node_selector_terms {
            if term.match_expressions.iter().flatten().any(|one| one.key == TEMPLATE_NODE) {
                continue;
            }
            let ours = term.match_expressions.into_iter().flatten().filter_map(
                |NodeSelectorRequirement { key, operator, values }| {
                    let values = values.unwrap_or_default();
                    key.starts_with(PREFIX).then_some(Requirement { key, operator, values })
                },
            );
            let ours = Vec::from_iter(ours);
            match ours.iter().find(|requirement| requirement.key.starts_with(OWN_PREFIX)) {
                Some(own) => own_key = Some(own.key.clone()),
                // A pod's own empty term matches no node, and the gate leaves it empty.
                None if ours.is_empty() => {}
                None => _ = terms.insert(ours),
            }
        }
        Some(Self { own_key: own_key?, terms })
    }

    /// The key that a node with these labels needs besides, if any.
    pub(super) fn missing_from(&self, labels: &Labels) -> Option<&String> {
        let is_met = |term: &Vec<Requirement>| term.iter().all(|one| one.is_met(labels));
        (!self.terms.iter().any(is_met)).then_some(&self.own_key)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_its_own_label_only_where_no_other_term_holds() {
        let [own, anyone, pool] =
            ["sensitive.a", "sensitive", "pool"].map(|name| format!("{PREFIX}{name}"));
        let zone = json!({ "key": "zone", "operator": "Exists" });
        let terms = json!([
            {},
            { "matchExpressions": [zone, { "key": own, "operator": "In", "values": ["open"] }] },
            { "matchExpressions": [
                { "key": own, "operator": "DoesNotExist" },
                { "key": anyone, "operator": "In", "values": ["open"] },
                { "key": pool, "operator": "NotIn", "values": ["small"] },
            ] },
            { "matchExpressions": [zone, { "key": own_key("1"), "operator": "Exists" }] },
        ]);
        let required = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } });
        let pod = json!({ "spec": { "affinity": { "nodeAffinity": required } } });
        let affinity =
            SteeredAffinity::of(&serde_json::value::to_raw_value(&pod).unwrap()).unwrap();
        let needs = |labels: &[(&String, &str)]| {
            let labels = labels.iter().map(|(key, value)| ((*key).clone(), (*value).to_owned()));
            affinity.missing_from(&labels.collect()) == Some(&own_key("1"))
        };
        assert!(own_key("1").starts_with(PREFIX));
        assert!(!needs(&[(&anyone, "open")]) && !needs(&[(&own, "open"), (&anyone, "closed")]));
        assert!(needs(&[]) && needs(&[(&own, "closed"), (&anyone, "open")]));
        assert!(needs(&[(&anyone, "open"), (&pool, "small")]));
    }
}
