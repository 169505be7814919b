//! A new site.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use poolproof_engine::envelope::Algorithm;
use poolproof_engine::evidence::{NodeName, PoolName, Tenant};
use poolproof_engine::syntax::{Problem, hostlist};

use crate::{CONFIG_FILE, KeyPair, NewFiles};

/// What a new site is like.
pub struct Scaffold {
    pub pools: Vec<PoolDraft>,
    pub cluster: Option<ClusterDraft>,
}

pub struct PoolDraft {
    pub name: PoolName,
    /// A host list.
    pub nodes: String,
    pub dedicated_to: Option<Tenant>,
}

/// What a Kubernetes cluster shows, besides its pools.
#[derive(Default)]
pub struct ClusterDraft {
    pub nodes_without_gpus: Vec<NodeName>,
    /// The namespaces that run on GPU nodes, or wait for a GPU.
    pub namespaces: BTreeSet<String>,
    /// The images of the DaemonSets on GPU nodes, by namespace and service account.
    pub machinery: BTreeMap<(String, String), BTreeSet<String>>,
}

impl Scaffold {
    /// The files of a site with the signers `operator`, `collector` and, for a cluster, `gate`.
    pub fn files(&self, folder: &Path) -> Result<NewFiles, Problem> {
        let pools = list(self.pools.iter().map(|pool| pool.name.as_str()));
        let mut config: String = self.pools.iter().map(PoolDraft::table).collect();
        let occupancy = if self.cluster.is_some() { "" } else { " \"occupancy\"," };
        config += &format!(include_str!("scaffold.toml"), pools = pools, occupancy = occupancy);
        config.extend(self.cluster.iter().map(|cluster| cluster.tables(&pools)));
        let mut files = NewFiles::default();
        files.add(folder.join(CONFIG_FILE), config);
        for signer in
            ["operator", "collector"].into_iter().chain(self.cluster.as_ref().map(|_| "gate"))
        {
            KeyPair::generate(&folder.join("keys").join(signer), Algorithm::Ed25519, &mut files)?;
        }
        for (name, text) in [("keys/.gitignore", "*.key\n*.token\n"), ("evidence/.gitkeep", "")] {
            if !folder.join(name).exists() {
                files.add(folder.join(name), text.to_owned());
            }
        }
        Ok(files)
    }
}

impl PoolDraft {
    fn table(&self) -> String {
        let owner = match &self.dedicated_to {
            Some(tenant) => format!("dedicated_to = {}", quoted(tenant.as_str())),
            None => "# dedicated_to = \"my-team\"   # left out, the pool is shared".to_owned(),
        };
        let (name, nodes) = (key(self.name.as_str()), quoted(&self.nodes));
        format!(include_str!("scaffold-pool.toml"), name = name, nodes = nodes, owner = owner)
    }
}

impl ClusterDraft {
    fn tables(&self, pools: &str) -> String {
        let names = self.nodes_without_gpus.iter().map(NodeName::as_str);
        let nodes = Some(hostlist::compress(names)).filter(|nodes| !nodes.is_empty());
        let mut text = format!(
            include_str!("scaffold-cluster.toml"),
            pools = pools,
            nodes = list(nodes.as_deref())
        );
        for namespace in &self.namespaces {
            text +=
                &format!("\n[tenants.{}]\nnamespaces = [{}]\n", key(namespace), quoted(namespace));
        }
        // A tenant's own DaemonSet must not become trusted because nobody read the draft.
        for ((namespace, account), images) in &self.machinery {
            text += &format!(
                "\n# A DaemonSet on the GPU nodes. If it is the site's own and no preset covers it, uncomment this.\n\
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
