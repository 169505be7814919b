//! A new site.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use poolproof_evidence::envelope::Algorithm;
use poolproof_evidence::syntax::{Problem, hostlist};
use poolproof_evidence::{NodeName, PoolName, Tenant, repository_of};
use poolproof_files::{KeyPair, NewFiles};

use crate::{CONFIG_FILE, NodeCa};

/// What a new site is like.
pub struct Scaffold {
    pub pools: Vec<PoolDraft>,
    pub collection: Collection,
}

/// Who gathers the nodes' evidence.
pub enum Collection {
    ByHand,
    Agents,
    /// Agents, with a gate that watches Kubernetes.
    Cluster(ClusterDraft),
}

pub struct PoolDraft {
    pub name: PoolName,
    pub members: Members,
    pub dedicated_to: Option<Tenant>,
}

/// How a pool says which nodes it has.
pub enum Members {
    /// A host list.
    Listed(String),
    /// A label's key and value, and a glob that the nodes' names must match too.
    Selected { label: (String, String), names: Option<String> },
}

impl std::fmt::Display for Members {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Listed(nodes) => write!(to, "the nodes {nodes}"),
            Self::Selected { label: (key, value), .. } => {
                write!(to, "the nodes labelled {key}={value}")
            }
        }
    }
}

/// What a Kubernetes cluster shows, besides its pools.
#[derive(Default)]
pub struct ClusterDraft {
    pub nodes_without_gpus: Vec<NodeName>,
    /// The namespaces that run on GPU nodes, or wait for a GPU.
    pub namespaces: BTreeSet<String>,
    /// The presets that cover pods on GPU nodes.
    pub presets: BTreeSet<&'static str>,
    /// poolproof's own image, if it is known.
    pub image: Option<String>,
    /// The images of the other DaemonSets and static pods there, by namespace and service account.
    pub system_workloads: BTreeMap<(String, String), BTreeSet<String>>,
}

impl Scaffold {
    /// The files of a site with the signers `operator` and `collector`, and for agents, `gate` and `nodes`.
    pub fn files(&self, folder: &Path) -> Result<NewFiles, Problem> {
        let pools = list(self.pools.iter().map(|pool| pool.name.as_str()));
        let mut config: String =
            self.pools.iter().map(|pool| pool.table(&self.collection)).collect();
        let agents = |of_nodes, of_gate| {
            format!(
                include_str!("scaffold-agents.toml"),
                pools = pools,
                of_nodes = of_nodes,
                of_gate = of_gate
            )
        };
        let collectors = match self.collection {
            Collection::ByHand => format!(include_str!("scaffold-by-hand.toml"), pools = pools),
            Collection::Agents => agents(" \"occupancy\",", ""),
            Collection::Cluster(_) => agents("", " \"occupancy\","),
        };
        let mut presets =
            BTreeSet::from(["gpu-operator", "kube-system", "nvidia-host", "poolproof"]);
        let mut classes = include_str!("scaffold-slurm.toml");
        if let Collection::Cluster(cluster) = &self.collection {
            presets.extend(&cluster.presets);
            classes = "";
        }
        config += &format!(
            include_str!("scaffold.toml"),
            pools = pools,
            collectors = collectors,
            classes = classes,
            presets = list(presets)
        );

        if let Collection::Cluster(cluster) = &self.collection {
            config += &cluster.tables();
        }

        let (mut files, keys) = (NewFiles::default(), folder.join("keys"));
        files.add(folder.join(CONFIG_FILE), config);
        for signer in ["operator", "collector"] {
            KeyPair::generate(&keys.join(signer), Algorithm::Ed25519, &mut files)?;
        }
        if !matches!(self.collection, Collection::ByHand) {
            KeyPair::generate(&keys.join("gate"), Algorithm::Ed25519, &mut files)?;
            NodeCa::generate(&keys.join("nodes-ca"), &mut files)?;
        }
        ignore_secrets(folder, &mut files);
        ignore_secrets(&keys, &mut files);
        if !folder.join("evidence/.gitkeep").exists() {
            files.add(folder.join("evidence/.gitkeep"), "");
        }
        Ok(files)
    }
}

/// Keeps the keys and tokens in and below a folder out of git, unless it has its own `.gitignore`.
pub fn ignore_secrets(folder: &Path, files: &mut NewFiles) {
    let path = folder.join(".gitignore");
    if !path.exists() {
        files.add(path, "*.key\n*.token\n");
    }
}

impl PoolDraft {
    fn table(&self, collection: &Collection) -> String {
        let chain = match collection {
            Collection::ByHand => {
                "require_chain = false   # imported files cannot show that none was deleted"
            }
            _ => {
                "require_chain = true   # each agent must show that none of its history is missing"
            }
        };
        let owner = match &self.dedicated_to {
            Some(tenant) => format!("dedicated_to = {}", quoted(tenant.as_str())),
            None => "# dedicated_to = \"my-team\"   # left out, the pool is shared".to_owned(),
        };
        let nodes = match (&self.members, collection) {
            (Members::Listed(nodes), Collection::Cluster(_)) => format!(
                "nodes = [{}]   # for nodes that come and go, see docs/autoscaling.md",
                quoted(nodes)
            ),
            (Members::Listed(nodes), _) => format!("nodes = [{}]", quoted(nodes)),
            (Members::Selected { label: (key, value), names }, _) => {
                let names = names.as_ref().map(|glob| format!("\nnodes = [{}]   # a kubelet can write that label, but cannot choose its name", quoted(glob)));
                format!(
                    "selector = {{ {} = {} }}{}",
                    quoted(key),
                    quoted(value),
                    names.unwrap_or_default()
                )
            }
        };
        let name = key(self.name.as_str());
        format!(
            include_str!("scaffold-pool.toml"),
            name = name,
            nodes = nodes,
            owner = owner,
            chain = chain
        )
    }
}

impl ClusterDraft {
    fn tables(&self) -> String {
        let names = self.nodes_without_gpus.iter().map(NodeName::as_str);
        let nodes = Some(hostlist::compress(names)).filter(|nodes| !nodes.is_empty());
        let mut text =
            format!(include_str!("scaffold-cluster.toml"), nodes = list(nodes.as_deref()));
        for namespace in &self.namespaces {
            text +=
                &format!("\n[tenants.{}]\nnamespaces = [{}]\n", key(namespace), quoted(namespace));
        }
        // The chart would add these, but `check` and `pack` read the folder.
        if let Some(image) = &self.image {
            text += &format!(
                include_str!("scaffold-own-pods.toml"),
                image = quoted(repository_of(image))
            );
        }
        // A tenant's own DaemonSet must not become trusted because nobody read the draft.
        for ((namespace, account), images) in &self.system_workloads {
            text += &format!(
                "\n# No preset covers this on the GPU nodes. If it is the site's own, uncomment it.\n\
                 # [[system.workloads]]\n# namespace = {}\n# service_accounts = [{}]\n# images = [{}]\n",
                quoted(namespace),
                quoted(account),
                list(images.iter().map(String::as_str)),
            );
        }
        text
    }
}

/// On one line, whatever it holds.
fn quoted(text: &str) -> String {
    toml::Value::from(text.replace(char::is_control, " ")).to_string()
}

fn key(name: &str) -> String {
    if name.contains('.') { quoted(name) } else { name.to_owned() }
}

fn list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    items.into_iter().map(quoted).collect::<Vec<_>>().join(", ")
}
