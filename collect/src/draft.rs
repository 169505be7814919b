//! An inventory and a baseline that describe nodes as they are, for an operator to review.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use poolproof_engine::evidence::{Devices, Evidence, Header, NodeName, PoolName, Registered};
use poolproof_engine::hardware::tpm::PcrValues;
use poolproof_engine::syntax::{Digest, wording};
use poolproof_engine::verify::EvidenceSet;
use serde::{Deserialize, Serialize};

/// Two YAML statements that nobody has signed.
#[derive(Serialize, Deserialize)]
pub struct Draft {
    pub nodes: Vec<NodeName>,
    pub inventory: String,
    pub baseline: String,
    /// What the reviewer should look at first.
    pub doubts: Vec<String>,
}

impl Draft {
    /// Drafts from the last that each node of a pool has sent.
    pub fn from_evidence(evidence: &EvidenceSet, pool: &PoolName) -> Result<Self, String> {
        let last = evidence.of_pool(pool).filter_map(|it| {
            Some(((it.header().node.as_ref()?, it.kind()), (it.header(), it.evidence()?)))
        });
        let last: BTreeMap<_, _> = last.collect();
        if !last.values().any(|(_, evidence)| Devices::within(evidence).is_some()) {
            return Err(format!(
                "no node of `{pool}` has shown its GPUs; `poolproof doctor` on one says why"
            ));
        }
        Self::from_documents(pool, last.into_values())
    }

    /// Drafts from each node's `driver.devices`, and from any digests, quotes and traffic.
    pub fn from_documents<'a>(
        pool: &PoolName,
        documents: impl IntoIterator<Item = (&'a Header, &'a Evidence)>,
    ) -> Result<Self, String> {
        let mut nodes = BTreeMap::<&NodeName, &Devices>::new();
        let (mut times, mut hosts) = (Vec::new(), Hosts::default());
        for (header, evidence) in documents {
            header.node.iter().for_each(|node| hosts.add(node, evidence));
            let Some((node, devices)) = header.node.as_ref().zip(Devices::within(evidence)) else {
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
        doubts.extend(hosts.doubts());
        Ok(Self {
            nodes: nodes.keys().copied().cloned().collect(),
            inventory: inventory(&heading("inventory", pool, observed_at), &nodes, &hosts),
            baseline: baseline(&heading("baseline", pool, observed_at), &versions, &firmware)
                + &hosts.settings(),
            doubts,
        })
    }
}

/// What the nodes show of their hosts.
#[derive(Default)]
struct Hosts<'a> {
    files: BTreeSet<(&'a str, Digest)>,
    /// Each as YAML.
    boots: BTreeSet<String>,
    quoting_keys: BTreeMap<&'a NodeName, Digest>,
    certified: BTreeSet<&'a NodeName>,
    traffic: Option<u64>,
}

impl<'a> Hosts<'a> {
    fn add(&mut self, node: &'a NodeName, evidence: &'a Evidence) {
        match evidence {
            Evidence::Artifacts(it) => {
                self.files.extend(it.files.iter().map(|it| (it.path.as_str(), it.digest)))
            }
            Evidence::Traffic(it) => self.traffic = self.traffic.max(Some(it.bytes_per_second)),
            Evidence::Identity(it) => {
                self.certified.extend(it.tpm.iter().filter(|it| it.certified).map(|_| node))
            }
            Evidence::TpmAttestation(it) => {
                let Some(quote) = it.appraise().attested else { return };
                let mut boot = PcrValues::default();
                for (pcr, value) in
                    quote.pcrs.iter().filter(|(it, _)| !it.is_ima() && !it.is_resettable())
                {
                    boot.insert(pcr, value).ok();
                }
                self.boots.insert(inline(boot));
                self.quoting_keys.insert(node, quote.key);
            }
            _ => {}
        }
    }

    fn unproved_key(&self, node: &NodeName) -> Option<&Digest> {
        self.quoting_keys.get(node).filter(|_| !self.certified.contains(node))
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let paths: BTreeSet<_> = self.files.iter().map(|(path, _)| path).collect();
        let doubts = [
            (
                paths.len() < self.files.len(),
                "the nodes' files differ, and the baseline approves every form",
            ),
            (
                self.boots.len() > 1,
                "the nodes booted differently, and the baseline approves every boot",
            ),
            (
                self.quoting_keys.keys().any(|node| self.unproved_key(node).is_some()),
                "no maker vouches for some TPMs: signing a `tpm_key` is your word that it is in one",
            ),
        ];
        doubts.into_iter().filter(|(is_so, _)| *is_so).map(|(_, doubt)| doubt.to_owned())
    }

    /// The end of a baseline.
    fn settings(&self) -> String {
        let mut text =
            "# The binaries, driver libraries and configuration that must not change:\n".to_owned();
        text += if self.files.is_empty() {
            "# files:\n#   - path: /usr/bin/nvidia-container-runtime\n#     digest: sha256:...\n"
        } else {
            "files:\n"
        };
        text.extend(
            self.files
                .iter()
                .map(|(path, it)| format!("  - path: {}\n    digest: {it}\n", inline(path))),
        );
        if !self.boots.is_empty() {
            text += "pcrs:\n";
            text.extend(self.boots.iter().map(|boot| format!("  - {boot}\n")));
        }
        text + "# A node's usual outbound traffic:\n"
            + &match self.traffic {
                Some(rate) => format!("egress_bytes_per_second: {}\n", rate.max(1)),
                None => "# egress_bytes_per_second: 5000000\n".to_owned(),
            }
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

fn inventory(heading: &str, nodes: &BTreeMap<&NodeName, &Devices>, hosts: &Hosts<'_>) -> String {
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
        let tpm =
            hosts.unproved_key(node).map(|key| format!("    tpm_key: {key}\n")).unwrap_or_default();
        format!(
            "  - name: {}\n    status: in-service   # or spare, or out\n{tpm}    gpus:{gpus}",
            inline(node)
        )
    });
    format!("{heading}nodes:\n{}", entries.collect::<String>())
}

fn baseline(heading: &str, versions: &BTreeSet<&str>, firmware: &BTreeSet<&str>) -> String {
    format!(
        "{heading}driver_versions: {}\nvbios: {}\n# Names are as in /proc/driver/nvidia/params.\n\
         parameters:\n  RmProfilingAdminOnly: 1\n",
        inline(versions),
        inline(firmware),
    )
}
