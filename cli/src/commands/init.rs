use std::path::{Path, PathBuf};

use clap::Args;
use poolproof_collect::{Format, Import};
use poolproof_engine::draft::Draft;
use poolproof_evidence::syntax::hostlist;
use poolproof_evidence::{NodeName, PoolName, Tenant};
use poolproof_site::{Collection, Members, PoolDraft, Scaffold, chart};
use serde::Serialize;

use super::Outcome;
use crate::arguments::{Capture, Moment, Nodes, SiteFolder};
use crate::output::{self, Failure, Output, Tone};
use crate::{ExitStatus, inputs};

#[derive(Args)]
pub(crate) struct Init {
    /// The output of `nvidia-smi -q -x`, one file a node. A node is named after its file, or as NODE=FILE
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Draft the pools and tenants from the Kubernetes cluster that kubectl would use, and make the
    /// site a Helm chart
    #[arg(long, conflicts_with_all = ["from", "node"])]
    from_cluster: bool,
    /// Where that cluster pulls poolproof's image from
    #[arg(long, value_name = "REPOSITORY", requires = "from_cluster")]
    image: Option<String>,
    /// Set up for agents: create a CA for the nodes, and a key for the gate
    #[arg(long, conflicts_with = "from_cluster")]
    agents: bool,
    /// The pool's name
    #[arg(long, default_value = "gpus")]
    pool: PoolName,
    /// The node that the one file is from; without --from, a host list of the pool's nodes
    #[arg(long, value_name = "NODES")]
    node: Option<Nodes>,
    /// The tenant that the pool is dedicated to [default: it is shared]
    #[arg(long, value_name = "TENANT")]
    dedicated_to: Option<Tenant>,
    #[command(flatten)]
    capture: Capture,
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct InitOutput {
    created: Vec<String>,
    next: Vec<String>,
}

impl Init {
    pub(super) fn run(self) -> Outcome {
        let draft = (!self.from.is_empty()).then(|| self.draft()).transpose()?;
        let known =
            draft.as_ref().map(|draft| &draft.nodes).or(self.node.as_ref().map(|nodes| &nodes.0));
        let nodes = known.map_or("gpu-[01-04]".to_owned(), |nodes| {
            hostlist::compress(nodes.iter().map(NodeName::as_str))
        });
        let folder = &self.site.path;
        let pool = &self.pool;
        let scaffold = if self.from_cluster {
            let mut scaffold = poolproof_gate::kubernetes::draft(pool)?;
            scaffold
                .pools
                .iter_mut()
                .for_each(|pool| pool.dedicated_to.clone_from(&self.dedicated_to));
            if let Collection::Cluster(cluster) = &mut scaffold.collection {
                cluster.image.clone_from(&self.image);
                cluster.namespaces.extend(self.dedicated_to.as_ref().map(Tenant::to_string));
            }
            scaffold
        } else {
            let only = PoolDraft {
                name: pool.clone(),
                members: Members::Listed(nodes.clone()),
                dedicated_to: self.dedicated_to.clone(),
            };
            let collection = if self.agents { Collection::Agents } else { Collection::ByHand };
            Scaffold { pools: vec![only], collection }
        };
        let mut files = scaffold.files(folder)?;

        let pools = scaffold
            .pools
            .iter()
            .map(|pool| format!("the pool `{}` with {}", pool.name, pool.members));
        let mut next = vec![format!(
            "Review poolproof.toml, which has {}.",
            Vec::from_iter(pools).join(", and ")
        )];
        if let Some(draft) = draft {
            files.add(folder.join("drafts/inventory.yaml"), draft.inventory);
            files.add(folder.join("drafts/baseline.yaml"), draft.baseline);
            draft.doubts.iter().for_each(|doubt| output::note(doubt));
            next.push(format!(
                "Review drafts/, then: poolproof sign drafts/*.yaml --key keys/operator.key >> \
                 evidence/{pool}.jsonl"
            ));
            if !self.agents {
                next.push(format!(
                "For each node: poolproof import nvidia-smi FILE --pool {pool} --node NODE --key \
                 keys/collector.key >> evidence/NODE.jsonl"
            ));
            }
        }
        // Sensitive work needs a reset of each GPU on a dedicated pool, and attestation on a shared one.
        let is_dedicated = self.dedicated_to.is_some();
        if self.agents {
            let option = if is_dedicated { "--clear reset" } else { "--attest tpm" };
            next.extend([
                "Start the gate: poolproof serve --listen 0.0.0.0:8470 --tls-cert CERTIFICATE --tls-key \
                 KEY --key keys/gate.key --enrol-key keys/nodes-ca.key"
                    .to_owned(),
                format!("Make a token for each node's agent: poolproof key invite '{nodes}' --out tokens"),
                format!("On each node: poolproof agent --gate URL --invitation NODE.token {option}"),
            ]);
        } else if self.from_cluster {
            let values = chart::Values { image: self.image.clone(), attests: !is_dedicated };
            chart::add_missing(folder, &values, &mut files);
            next.extend(
                self.image.is_none().then(|| "Name poolproof's image in values.yaml.".to_owned()),
            );
            next.extend((!is_dedicated).then(|| "The pools are shared, so sensitive work needs attestation (docs/tpm.md). If one is a single tenant's, set `dedicated_to`.".to_owned()));
            next.push("helm install poolproof . -n poolproof --create-namespace --wait --set-file poolproof.keys.gate=keys/gate.key,poolproof.keys.nodesCa=keys/nodes-ca.key".to_owned());
        } else if !is_dedicated {
            next.push(
                "The pool is shared, so sensitive work needs attestation (docs/tpm.md). If it is one \
                 tenant's, set `dedicated_to`."
                    .to_owned(),
            );
        }
        if !self.from_cluster {
            next.push(
                "Under Slurm, give jobs their class in [[slurm]]. Until then, all are general."
                    .to_owned(),
            );
        }
        let option = if self.from_cluster { " --cluster" } else { "" };
        if self.agents || self.from_cluster {
            next.push(format!(
                "Once the agents run, draft the inventory and the baseline: poolproof draft{option}"
            ));
        }
        if self.from_cluster {
            next.push(
                "Sign them as that says, and then: helm upgrade poolproof . -n poolproof"
                    .to_owned(),
            );
        }
        next.push(format!("To see what else is needed: poolproof check{option}"));

        let mut created = files.create()?;
        created.extend(self.from_cluster.then(|| chart::replace_copy(folder)).transpose()?);
        let created = created
            .iter()
            .map(|path| path.strip_prefix(folder).unwrap_or(path).display().to_string());
        let started = InitOutput { created: created.collect(), next };
        self.output.show(&started, |page| {
            let visible: Vec<&str> = started
                .created
                .iter()
                .map(String::as_str)
                .filter(|path| !path.contains(".git"))
                .collect();
            page.line(&format!("Created {}.", visible.join(", "))).line("");
            let place = if folder == Path::new(".") {
                String::new()
            } else {
                format!(", in {}", folder.display())
            };
            page.styled(Tone::Strong, &format!("Next{place}:")).line("");
            for (number, step) in (1..).zip(&started.next) {
                page.line(&format!("  {number}. {step}"));
            }
        })?;
        Ok(ExitStatus::Yes)
    }

    fn draft(&self) -> Result<Draft, Failure> {
        let mut documents = Vec::new();
        let mut used_timezone = false;
        for argument in &self.from {
            let (node, path) = self.node_and_path(argument)?;
            let import = Import {
                format: Format::AUTO,
                pool: self.pool.clone(),
                nodes: vec![node],
                observed_at: self.capture.observed_at.map(Moment::resolve),
                timezone: self.capture.timezone(),
                boot_id: None,
            };
            let imported = import.read(&[inputs::read_input(path)?])?;
            used_timezone |= imported.used_timezone;
            documents.extend(imported.documents.into_iter().map(|sourced| sourced.document));
        }
        if used_timezone {
            self.capture.mention_assumed_zone();
        }
        Ok(Draft::from_documents(
            &self.pool,
            documents.iter().map(|document| (document.header(), document.evidence())),
        )?)
    }

    fn node_and_path<'a>(&self, argument: &'a Path) -> Result<(NodeName, &'a Path), String> {
        match (self.node.as_ref().map(|nodes| nodes.0.as_slice()), inputs::named_file(argument)) {
            (None, (Some(node), file)) => Ok((node, file)),
            (None, (None, file)) => {
                let stem = file.file_stem().unwrap_or_default().to_string_lossy();
                let hint =
                    |why| format!("{why}; name the file's node, as in gpu-01={}", file.display());
                Ok((stem.parse().map_err(hint)?, file))
            }
            (Some([node]), (None, file)) if self.from.len() == 1 => Ok((node.clone(), file)),
            (Some(_), _) => Err("--node names the node of one file: for several, write each as \
                                 NODE=FILE"
                .to_owned()),
        }
    }
}
