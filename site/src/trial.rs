//! Runs the built-in rules on one sample of a host, in a temporary site, for `poolproof doctor`.

use jiff::Timestamp;
use poolproof_engine::draft::Draft;
use poolproof_engine::verdict::{Finding, Question};
use poolproof_evidence::envelope::Chain;
use poolproof_evidence::syntax::{Digest, Problem, SourceFile};
use poolproof_evidence::{
    Document, DocumentError, Evidence, Header, NodeName, PoolName, UnsignedDocument,
};

use crate::{CONFIG_FILE, Collection, Members, PoolDraft, Scaffold, Site};

/// A single sample cannot fill a longer window.
const LIMITS: &str = "\n[limits]\ntelemetry_window_minutes = 1\n";

/// The findings for sensitive work on a dedicated pool whose inventory and baseline are the node as it is.
pub fn trial_findings(
    node: &NodeName,
    observations: Vec<(Timestamp, Evidence)>,
) -> Result<Vec<Finding>, Problem> {
    findings(node, observations).map_err(|error| Problem::new("doctor", error))
}

fn findings(
    node: &NodeName,
    observations: Vec<(Timestamp, Evidence)>,
) -> Result<Vec<Finding>, Box<dyn std::error::Error>> {
    let scratch =
        tempfile::tempdir().map_err(|error| format!("cannot make a scratch folder: {error}"))?;
    let (folder, pool) = (scratch.path(), "gpus".parse::<PoolName>()?);
    let only = PoolDraft {
        name: pool.clone(),
        members: Members::Listed(node.to_string()),
        dedicated_to: Some("owner".parse()?),
    };
    Scaffold { pools: vec![only], collection: Collection::ByHand }.files(folder)?.create()?;
    let config = poolproof_files::read_source(&folder.join(CONFIG_FILE), u64::from(u32::MAX))?;
    poolproof_files::write_whole(&folder.join(CONFIG_FILE), (config.text + LIMITS).as_bytes())?;
    let site = Site::open(folder)?;
    let kinds = site.engine().config().kinds();

    let mut seen = Vec::new();
    for (at, evidence) in observations {
        let header =
            Header { pool: pool.clone(), node: Some(node.clone()), observed_at: at, boot_id: None };
        seen.push(Document::new(header, evidence, kinds)?);
    }
    let mut stated = Vec::new();
    // Without any GPU there is nothing to draft, and the findings report that.
    if let Ok(draft) = Draft::from_documents(
        &pool,
        seen.iter().map(|document| (document.header(), document.evidence())),
    ) {
        for text in [draft.inventory, draft.baseline] {
            let written = UnsignedDocument::read_all(
                &SourceFile::new("draft", &text),
                Digest::of(text.as_bytes()),
                None,
                Timestamp::now(),
                kinds,
            )?;
            stated.extend(written.into_iter().map(|unsigned| unsigned.document));
        }
    }
    for (signer, documents) in [("collector", seen), ("operator", stated)] {
        let key = poolproof_files::read_signing_key(&folder.join(format!("keys/{signer}.key")))?;
        let lines = documents
            .iter()
            .map(|document| Ok(document.sign(Vec::new(), &key, &Chain::default())? + "\n"));
        let lines = lines.collect::<Result<String, DocumentError>>()?;
        poolproof_files::write_whole(
            &folder.join(format!("evidence/{signer}.jsonl")),
            lines.as_bytes(),
        )?;
    }

    let now = Timestamp::now();
    let report = site.engine().decide(&site.evidence(now), &Question::default(), now)?;
    Ok(report.verdicts.into_iter().flat_map(|verdict| verdict.findings).collect())
}
