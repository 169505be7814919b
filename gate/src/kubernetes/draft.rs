//! Drafts a site's pools, tenants and system workloads from a cluster, for a person to review.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_engine::config::preset_for;
use poolproof_evidence::syntax::{Problem, hostlist};
use poolproof_evidence::{NodeName, PoolName};
use poolproof_site::{ClusterDraft, Collection, Members, PoolDraft, Scaffold};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::Api;
use super::objects::Watched;
use super::selection::POOL_LABEL;
use super::view::{Node, PodEntry};

const KARPENTER: &str = "karpenter.sh/nodepool";
/// The labels by which people and providers group nodes, and then the GPU's model.
const GROUPS: [&str; 7] = [
    POOL_LABEL,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    KARPENTER,
    "nvidia.com/gpu.product",
    "node.kubernetes.io/instance-type",
];

#[derive(Deserialize)]
struct Owned {
    metadata: Owners,
}

#[derive(Deserialize)]
struct Owners {
    #[serde(default, rename = "ownerReferences")]
    owners: Vec<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
}

/// Reads the cluster that `kubectl` would. Nodes that nothing groups go into `default_pool`.
pub fn draft(default_pool: &PoolName) -> Result<Scaffold, Problem> {
    let fault = |why: String| Problem::new("Kubernetes", why);
    let runtime = tokio::runtime::Runtime::new().map_err(|error| fault(error.to_string()))?;
    let (nodes, pods) = runtime.block_on(async {
        let api = Api::connect().await?;
        let (nodes, _) = api
            .list(Node::objects(), Node::FIELDS, Node::read)
            .await
            .map_err(|error| fault(error.to_string()))?;
        let (pods, _) = api
            .list(PodEntry::objects(), PodEntry::FIELDS, read_pod)
            .await
            .map_err(|error| fault(error.to_string()))?;
        Ok::<_, Problem>((nodes, pods))
    })?;
    let draft = scaffold(nodes, pods, default_pool);
    if draft.pools.is_empty() {
        let hint = "check `kubectl config current-context`, or name the nodes with --node";
        return Err(fault("no node offers a GPU".to_owned()).with_hint(hint.to_owned()));
    }
    Ok(draft)
}

fn scaffold(
    nodes: Vec<(NodeName, Node)>,
    pods: Vec<(PodEntry, bool)>,
    default_pool: &PoolName,
) -> Scaffold {
    let (mut draft, mut pools) =
        (ClusterDraft::default(), BTreeMap::<PoolName, Vec<NodeName>>::new());
    let mut labels = BTreeMap::<PoolName, BTreeSet<_>>::new();
    for (name, node) in nodes {
        if node.offers_gpus {
            let group = GROUPS.iter().find_map(|key| {
                let value = node.labels.get(*key)?;
                Some((value.to_lowercase().parse().ok()?, Some((*key, value.clone()))))
            });
            let (pool, label) = group.unwrap_or_else(|| (default_pool.clone(), None));
            labels.entry(pool.clone()).or_default().insert(label);
            pools.entry(pool).or_default().push(name);
        } else {
            draft.nodes_without_gpus.push(name);
        }
    }
    let gpu_nodes: BTreeSet<&NodeName> = pools.values().flatten().collect();
    for (PodEntry { node, parsed, .. }, is_daemon) in pods {
        let is_relevant =
            |wants_gpus| node.as_ref().map_or(wants_gpus, |node| gpu_nodes.contains(node));
        let Some(workload) =
            parsed.filter(|pod| is_relevant(pod.constraints.gpus)).map(|pod| pod.occupant.workload)
        else {
            continue;
        };
        if let Some(preset) = preset_for(&workload) {
            draft.presets.insert(preset);
        } else if is_daemon || workload.owner == "kube-system" {
            let account = workload.service_account.unwrap_or_default();
            let images = workload.artifacts.iter().map(|artifact| artifact.repository().to_owned());
            draft.system_workloads.entry((workload.owner, account)).or_default().extend(images);
        } else {
            draft.namespaces.insert(workload.owner);
        }
    }
    let pools = pools.iter().map(|(name, nodes)| {
        let label =
            labels.remove(name).filter(|all| all.len() == 1).and_then(|mut all| all.pop_first()?);
        let listed = || Members::Listed(hostlist::compress(nodes.iter().map(NodeName::as_str)));
        PoolDraft {
            name: name.clone(),
            members: label
                .and_then(|label| selected(label, nodes, &gpu_nodes))
                .unwrap_or_else(listed),
            dedicated_to: None,
        }
    });
    Scaffold { pools: pools.collect(), collection: Collection::Cluster(draft) }
}

/// `None` unless something that a kubelet cannot write would confirm each member.
fn selected(
    (key, value): (&str, String),
    nodes: &[NodeName],
    all: &BTreeSet<&NodeName>,
) -> Option<Members> {
    let names = match key {
        POOL_LABEL | KARPENTER => None,
        // GKE and AKS put a node's group into its name.
        _ => {
            let (start, _) = nodes.first()?.as_str().rsplit_once(&format!("-{value}-"))?;
            let prefix = format!("{start}-{value}-");
            // The pattern for `h100` would also match the nodes of `h100-spot`.
            all.iter()
                .all(|node| node.as_str().starts_with(&prefix) == nodes.contains(node))
                .then_some(())?;
            Some(prefix + "*")
        }
    };
    Some(Members::Selected { label: (key.to_owned(), value), names })
}

/// Also says whether it belongs to a DaemonSet, or is a static pod.
fn read_pod(json: &RawValue) -> Result<(PodEntry, bool), String> {
    let Owned { metadata } = serde_json::from_str(json.get()).map_err(|error| error.to_string())?;
    Ok((
        PodEntry::read(json)?.1,
        metadata.owners.iter().any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str())),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(namespace: &str, owner_kind: &str, image: &str) -> (PodEntry, bool) {
        let pod = json!({
            "metadata": {
                "name": "pod", "namespace": namespace, "uid": "0b5e7c1a-1111-4222-8333-444455556666",
                "ownerReferences": [{ "apiVersion": "v1", "kind": owner_kind, "name": "owner", "uid": "1" }],
            },
            "spec": {
                "nodeName": "gpu-1", "serviceAccountName": "nvidia-driver",
                "containers": [{ "name": "main", "image": image }],
            },
            "status": { "phase": "Running" },
        });
        read_pod(&serde_json::value::to_raw_value(&pod).unwrap()).unwrap()
    }

    #[test]
    fn a_selector_is_drafted_only_where_a_kubelet_cannot_choose_its_pool() {
        let names = |key, nodes: &[&str]| {
            let nodes = Vec::from_iter(nodes.iter().map(|name| name.parse().unwrap()));
            let own = Vec::from_iter(
                nodes.iter().filter(|node: &&NodeName| !node.as_str().contains("spot")).cloned(),
            );
            selected((key, "h100".to_owned()), &own, &nodes.iter().collect()).map(|members| {
                match members {
                    Members::Selected { names, .. } => names,
                    Members::Listed(_) => unreachable!(),
                }
            })
        };
        assert_eq!(names(KARPENTER, &["ip-10-0-0-1"]), Some(None));
        let gke = ["gke-prod-h100-1f2e3d4c-x9z1", "gke-prod-h100-77aa88bb-k2m4"];
        assert_eq!(
            names("cloud.google.com/gke-nodepool", &gke),
            Some(Some("gke-prod-h100-*".into()))
        );
        assert_eq!(
            names("cloud.google.com/gke-nodepool", &[gke[0], "gke-prod-h100-spot-0a1b2c3d-p7q8"]),
            None
        );
        assert_eq!(names("eks.amazonaws.com/nodegroup", &["ip-10-0-0-1"]), None);
    }

    #[test]
    fn static_pods_and_stock_agents_are_not_tenants() {
        let node = json!({
            "metadata": { "name": "gpu-1" },
            "status": { "capacity": { "nvidia.com/gpu": "8" }, "allocatable": { "nvidia.com/gpu": "8" } },
        });
        let node = Node::read(&serde_json::value::to_raw_value(&node).unwrap()).unwrap();
        let pods = vec![
            pod("proxy", "Node", "registry.example.com/kube-proxy:1"),
            pod("nvidia-gpu-operator", "DaemonSet", "nvcr.io/nvidia/driver:580"),
            pod("vision", "ReplicaSet", "registry.example.com/trainer:1"),
        ];
        let site = scaffold(vec![node], pods, &"gpus".parse().unwrap());
        let Collection::Cluster(draft) = site.collection else { unreachable!() };
        assert_eq!(Vec::from_iter(&draft.namespaces), ["vision"]);
        assert_eq!(Vec::from_iter(draft.system_workloads.keys().map(|key| &key.0)), ["proxy"]);
        assert_eq!(Vec::from_iter(draft.presets), ["gpu-operator-openshift"]);
    }
}
