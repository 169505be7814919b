//! Gives a fleet a past: it writes rounds into a store's log, or sends them to a gate.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use poolproof_database::Database;
use poolproof_evidence::envelope::{Chain, Signed, SigningIdentity, SigningKey};
use poolproof_evidence::{Document, Header, Kinds};
use poolproof_store::{FolderStore, Label, Store};
use rayon::prelude::*;

use crate::node::{Head, Node, ROUND, is_of_brief_round};
use crate::{Outcome, load};

/// Where one run leaves off, for the next.
const STATE: &str = "history.json";
const BRIEF_ROUND: SignedDuration = SignedDuration::from_mins(104);
const NODES_AT_ONCE: usize = 256;

#[derive(Args)]
pub(crate) struct History {
    /// A site that `fleet` wrote. The first run takes its nodes' files as models, and moves them aside
    site: PathBuf,
    /// How many minutes ago the first run starts
    #[arg(long, default_value = "0")]
    ago: i64,
    /// Minutes with a round every 104, of only the kinds that can show an incident
    #[arg(long, default_value = "0")]
    brief: i64,
    /// Minutes after those, with everything at the agent's own rate
    #[arg(long, default_value = "0")]
    full: i64,
    /// Sign no records, like 0.1.0's agent
    #[arg(long)]
    unchained: bool,
    /// Write to this database, in place of the site's own store
    #[arg(long)]
    database: Option<String>,
    /// Send to this gate in place of that, and time its next decision on each node
    #[arg(long)]
    gate: Option<String>,
}

fn identity(key: &Path) -> Outcome<SigningIdentity> {
    let certificate = fs::read_to_string(key.with_extension("pem")).ok();
    let chain = certificate.map(|pem| Chain::from_pem(&pem)).transpose()?.unwrap_or_default();
    Ok(SigningIdentity { key: SigningKey::from_pem(&fs::read_to_string(key)?)?, chain })
}

/// The node whose documents a file has.
fn node_in(file: &Path, keys: &Path, number: u32, head: Option<Head>) -> Outcome<Node> {
    let (text, kinds) = (fs::read_to_string(file)?, Kinds::built_in());
    let documents = text
        .lines()
        .map(|line| Ok(Document::from_envelope(&Signed::parse(line)?.into_envelope()?, &kinds)?));
    let documents = documents.collect::<Outcome<Vec<_>>>()?;
    let header = documents.first().ok_or("the node has no document")?.header().clone();
    let key = keys.join(file.with_extension("key").file_name().ok_or("the file has no name")?);
    Ok(Node {
        number,
        header,
        identity: identity(&key)?,
        models: documents.into_iter().map(Document::into_evidence).collect(),
        head,
    })
}

fn files_in(folder: &Path) -> Outcome<Vec<PathBuf>> {
    let mut files =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

fn append(store: &mut dyn Store, rounds: &[Vec<(Label, String)>], at: Timestamp) -> Outcome<usize> {
    let lines = Vec::from_iter(rounds.iter().flatten().map(|(label, line)| label.log_line(line)));
    store.append(&lines, at)?;
    Ok(rounds.iter().flatten().map(|(_, line)| line.len() + 1).sum())
}

impl History {
    pub(crate) fn run(self) -> Outcome {
        let (site, models) = (&self.site, self.site.join("models"));
        if !models.exists() {
            fs::rename(site.join("evidence/nodes"), &models)?;
        }
        let start = Timestamp::now().checked_sub(SignedDuration::from_mins(self.ago))?;
        let saved = fs::read(site.join(STATE))
            .ok()
            .map(|json| serde_json::from_slice(&json))
            .transpose()?;
        let (mut at, heads): (Timestamp, Vec<Option<Head>>) = saved.unwrap_or((start, Vec::new()));
        let first_head = (!self.unchained).then(Head::default);
        let nodes = files_in(&models)?.into_par_iter().enumerate().map(|(index, file)| {
            let node = node_in(
                &file,
                &site.join("keys"),
                index as u32 + 1,
                heads.get(index).copied().unwrap_or(first_head),
            )?;
            let boot_id = Some(format!("{:08x}-0000-4000-8000-000000000000", node.number));
            Ok(Node { header: Header { boot_id, ..node.header.clone() }, ..node })
        });
        let (mut nodes, gate_key) =
            (nodes.collect::<Outcome<Vec<_>>>()?, identity(&site.join("keys/gate.key"))?);
        let mut store: Option<Box<dyn Store>> = match (&self.gate, &self.database) {
            (Some(_), _) => None,
            (None, Some(url)) => Some(Box::new(Database::open(&url.parse()?)?)),
            (None, None) => {
                Some(Box::new(FolderStore::open(&poolproof_site::default_store(site))?))
            }
        };

        let rounds = |minutes, round: SignedDuration| {
            std::iter::repeat_n(round, (60 * minutes / round.as_secs()) as usize)
        };
        let (mut bytes, mut decisions) = (0, Vec::new());
        for round in rounds(self.brief, BRIEF_ROUND).chain(rounds(self.full, ROUND)) {
            at = at.checked_add(round)?;
            for nodes in nodes.chunks_mut(NODES_AT_ONCE) {
                let signed = nodes
                    .par_iter_mut()
                    .map(|node| node.round(at, &gate_key, round == BRIEF_ROUND));
                let signed = signed.collect::<Outcome<Vec<_>>>()?;
                if let Some(store) = &mut store {
                    bytes += append(&mut **store, &signed, at)?;
                }
                if let Some(url) = &self.gate {
                    decisions.extend(load::decide_after(
                        url,
                        nodes.iter().map(|node| node.number).zip(&signed),
                    )?);
                }
            }
        }
        if self.gate.is_some() {
            load::report("a decision after new evidence", decisions);
        } else {
            println!("  wrote {} kB a node", bytes / nodes.len().max(1) / 1000);
        }
        let heads = Vec::from_iter(nodes.iter().map(|node| node.head));
        Ok(fs::write(site.join(STATE), serde_json::to_vec(&(at, heads))?)?)
    }
}

/// Writes 26 hours of chained history into a demo's store, in which its nodes were as they are now.
/// It has a round every 50 minutes, so the site must allow evidence an hour.
pub(crate) fn of_demo(site: &Path) -> Outcome {
    let files =
        [files_in(&site.join("evidence/clinical"))?, files_in(&site.join("evidence/research"))?]
            .concat();
    let files =
        files.into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "jsonl"));
    let nodes = files.zip(1..).map(|(file, number)| {
        node_in(&file, &site.join("keys/nodes"), number, Some(Head::default()))
    });
    let (mut nodes, mut store) = (
        nodes.collect::<Outcome<Vec<_>>>()?,
        FolderStore::open(&poolproof_site::default_store(site))?,
    );
    let end = nodes.first().ok_or("the demo has no node")?.header.observed_at;
    for turn in (0..32).rev() {
        let at = end.checked_sub(SignedDuration::from_mins(50 * turn + 1))?;
        let signed = nodes.par_iter_mut().map(|node| {
            let listed = node.models.iter().filter(|model| is_of_brief_round(model));
            node.sign(listed.cloned().collect(), at, None)
        });
        append(&mut store, &signed.collect::<Outcome<Vec<_>>>()?, at)?;
    }
    Ok(())
}
