//! An inventory and a baseline that describe nodes as they are, for an operator to review.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use poolproof_engine::evidence::{Devices, Document, NodeName, PoolName, Registered};
use poolproof_engine::syntax::wording;

/// Two YAML statements that nobody has signed.
pub struct Draft {
    pub nodes: Vec<NodeName>,
    pub inventory: String,
    pub baseline: String,
    /// What the reviewer should look at first.
    pub doubts: Vec<String>,
}

impl Draft {
    /// Drafts from each node's `driver.devices`. Other documents are passed over.
    pub fn from_documents<'a>(
        pool: &PoolName,
        documents: impl IntoIterator<Item = &'a Document>,
    ) -> Result<Self, String> {
        let mut nodes = BTreeMap::<&NodeName, &Devices>::new();
        let mut times = Vec::new();
        for document in documents {
            let header = document.header();
            let Some((node, devices)) =
                header.node.as_ref().zip(Devices::within(document.evidence()))
            else {
                continue;
            };
            if nodes.insert(node, devices).is_some() {
                return Err(format!(
                    "two files are from the node `{node}`: name each file's node, as in \
                     gpu-01=FILE"
                ));
            }
            times.push(header.observed_at);
        }
        let observed_at = times
            .into_iter()
            .min()
            .ok_or("no file lists a node's GPUs: give the output of `nvidia-smi -q -x`")?;
        let mut homes = BTreeMap::new();
        for (node, gpu) in
            nodes.iter().flat_map(|(node, devices)| devices.gpus.iter().map(move |gpu| (node, gpu)))
        {
            if let Some(other) = homes.insert(&gpu.uuid, node) {
                return Err(format!(
                    "both `{other}` and `{node}` have {}: are the two files from one machine?",
                    gpu.uuid
                ));
            }
        }

        let versions: BTreeSet<_> = nodes
            .values()
            .filter_map(|devices| Some(devices.driver_version.as_ref()?.as_str()))
            .collect();
        let firmware: BTreeSet<_> = nodes
            .values()
            .flat_map(|devices| &devices.gpus)
            .filter_map(|gpu| gpu.vbios.as_deref())
            .collect();
        let partial = nodes.iter().filter(|(_, devices)| {
            devices.attached.is_some_and(|count| count as usize > devices.gpus.len())
        });
        let mut doubts: Vec<_> = partial
            .map(|(node, _)| {
                format!(
                    "the file of `{node}` lists only some of its GPUs: add the others to the \
                     inventory"
                )
            })
            .collect();
        if versions.len() > 1 {
            doubts.push(format!(
                "the nodes run different drivers, and the baseline approves all of them: {}",
                wording::first_of(&Vec::from_iter(&versions), 8)
            ));
        }
        Ok(Self {
            nodes: nodes.keys().copied().cloned().collect(),
            inventory: inventory(&heading("inventory", pool, observed_at), &nodes),
            baseline: baseline(&heading("baseline", pool, observed_at), &versions, &firmware),
            doubts,
        })
    }
}

/// Any value as YAML on one line. JSON is YAML, and keeps a tool's text from becoming syntax.
fn inline(value: impl serde::Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default()
}

fn heading(kind: &str, pool: &PoolName, observed_at: Timestamp) -> String {
    format!(
        "# Drafted from the nodes as they were. Signing says that this is how they should \
         be.\nkind: {kind}\npool: {}\nobserved_at: {observed_at}\n",
        inline(pool)
    )
}

fn inventory(heading: &str, nodes: &BTreeMap<&NodeName, &Devices>) -> String {
    let entries = nodes.iter().map(|(node, devices)| {
        let gpus: Vec<String> = devices
            .gpus
            .iter()
            .map(|gpu| {
                format!(
                    "      - {{ uuid: {}, model: {} }}\n",
                    inline(&gpu.uuid),
                    inline(&gpu.model)
                )
            })
            .collect();
        let gpus =
            if gpus.is_empty() { " []\n".to_owned() } else { format!("\n{}", gpus.concat()) };
        format!(
            "  - name: {}\n    status: in-service   # or spare, or out\n    gpus:{gpus}",
            inline(node)
        )
    });
    format!("{heading}nodes:\n{}", entries.collect::<String>())
}

fn baseline(heading: &str, versions: &BTreeSet<&str>, firmware: &BTreeSet<&str>) -> String {
    format!(
        "{heading}driver_versions: {}\nvbios: {}\n# nvidia-smi shows nothing below this line. \
         Names are as in /proc/driver/nvidia/params.\nparameters:\n  RmProfilingAdminOnly: 1\n# \
         Add the binaries, driver libraries and configuration that must not change:\n# files:\n#   \
         - path: /usr/bin/nvidia-container-runtime\n#     digest: sha256:...\n# A node's usual \
         outbound traffic:\n# egress_bytes_per_second: 5000000\n",
        inline(versions),
        inline(firmware),
    )
}
