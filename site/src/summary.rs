//! A gate's signed account of one hour, which is what an audit reads.
//!
//! An object has two lines: an envelope, and the summary whose digest that signs. Each summary
//! names the one before it, so the id of an envelope stands for all of its gate's earlier ones.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use poolproof_engine::config::IncidentCause;
use poolproof_engine::verdict::AppliedWaiver;
use poolproof_evidence::envelope::{
    Envelope, PublicKey, Signed, SigningIdentity, Statement, Subject,
};
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_evidence::{Class, Mode, NodeName, PoolName, Span, Tenant, WorkloadId};
use poolproof_store::{SUMMARIES, compress, decompress};
use serde::{Deserialize, Serialize};

const PREDICATE_TYPE: &str = "urn:poolproof:summary:v1";

/// How long after an event a summary may first report it. An agent's spool reaches no further back.
pub const REPORTING_DELAY: SignedDuration = SignedDuration::from_hours(72);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// A random name for one run of one gate.
    pub run: String,
    /// The summary's number in its run, from 0.
    pub sequence: u64,
    /// The root of the summary before it.
    pub previous: Option<Digest>,
    /// The time in which the gate was judging.
    pub span: Span,
    /// Whether the gate stopped at its end. One that is killed may have seen more.
    pub is_last: bool,
    /// The configuration at its start, and each later one.
    pub configurations: Vec<AppliedConfiguration>,
    /// The digest of each hourly checkpoint's manifest, by its name.
    pub checkpoints: BTreeMap<String, Digest>,
    pub workloads: Vec<WorkloadRun>,
    pub incidents: Vec<RecordedIncident>,
    pub unwatched: Vec<Unwatched>,
    /// The envelopes that prove its incidents.
    pub proofs: Vec<String>,
    /// The `since` of each incident that the gate has open, by its id.
    pub open: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedConfiguration {
    pub since: Timestamp,
    /// The digest of its stored copy.
    pub copy: Digest,
    /// The digests that the decision log has.
    pub config: Digest,
    pub rules: Digest,
    pub poolproof: String,
    pub modes: BTreeMap<PoolName, Mode>,
}

/// A sensitive workload on one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkloadRun {
    /// `None` for a node in no pool.
    pub pool: Option<PoolName>,
    pub node: NodeName,
    pub id: WorkloadId,
    pub owner: String,
    pub name: String,
    pub tenant: Tenant,
    pub class: Class,
    pub span: Span,
    /// False if the gate learnt of it only long after it ended.
    pub is_judged: bool,
}

/// A time in which a node did not meet a rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedIncident {
    pub pool: Option<PoolName>,
    pub node: NodeName,
    pub rule: String,
    /// `None` if a waiver lifts it.
    pub cause: Option<IncidentCause>,
    #[serde(flatten)]
    pub span: Span,
    /// Whether it went on after `to`.
    pub is_open: bool,
    pub waiver: Option<AppliedWaiver>,
    pub details: Vec<String>,
    /// The ids of the node's documents that show it.
    pub proofs: Vec<Digest>,
}

/// Equal for the records of one incident: the node, the rule, and the cause or the waiver.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct IncidentKey(NodeName, String, Option<IncidentCause>, Option<Digest>);

impl RecordedIncident {
    pub fn key(&self) -> IncidentKey {
        let waiver = self.waiver.as_ref().map(|waiver| waiver.id);
        IncidentKey(self.node.clone(), self.rule.clone(), self.cause, waiver)
    }
}

/// A time in which a node's state is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unwatched {
    pub pool: PoolName,
    pub node: NodeName,
    #[serde(flatten)]
    pub span: Span,
    pub reason: String,
}

/// What a gate publishes about each finished summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    pub root: Digest,
    pub run: String,
    pub sequence: u64,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// A summary whose signature matches the key that comes with it. That key may be anybody's.
pub struct SignedSummary {
    pub summary: Summary,
    pub envelope: Envelope,
    /// The key's fingerprint.
    pub key: Digest,
}

#[derive(Serialize, Deserialize)]
struct Predicate {
    key: String,
}

impl Summary {
    /// The name of its object.
    pub fn name(&self) -> String {
        let start = self.span.from.strftime("%Y%m%dT%H%M%SZ");
        format!("{SUMMARIES}/{start}.{}.{:06}.jsonl.zst", self.run, self.sequence)
    }

    /// When the summary with this name starts.
    pub fn start_of(name: &str) -> Option<Timestamp> {
        name.strip_prefix(SUMMARIES)?.strip_prefix('/')?.split('.').next()?.parse().ok()
    }

    /// The object to store, and its root.
    pub fn sign(
        &self,
        SigningIdentity { key, chain }: &SigningIdentity,
    ) -> Result<(Vec<u8>, Root), Problem> {
        let sign = || -> Result<_, Box<dyn std::error::Error>> {
            let mut json = serde_json::to_string(self)?;
            let subject = Subject::new("summary", Digest::of(json.as_bytes()));
            let predicate = serde_json::to_value(Predicate { key: key.public_pem() })?;
            let statement = Statement::new(vec![subject], PREDICATE_TYPE.to_owned(), predicate);
            let envelope = Envelope::sign(serde_json::to_vec(&statement)?, key, chain)?;
            json.insert_str(0, &(envelope.to_json()? + "\n"));
            json.push('\n');
            let object = compress(json.as_bytes(), 6)?;
            let Self { run, sequence, span: Span { from, to }, .. } = self;
            Ok((
                object,
                Root {
                    root: envelope.id(),
                    run: run.clone(),
                    sequence: *sequence,
                    from: *from,
                    to: *to,
                },
            ))
        };
        sign().map_err(|error| Problem::new(self.name(), error))
    }
}

impl SignedSummary {
    /// `None` if the object is damaged, or was changed after it was signed.
    pub fn read(object: &[u8]) -> Option<Self> {
        let text = String::from_utf8(decompress(object)?).ok()?;
        let (envelope, json) = text.trim_end().split_once('\n')?;
        let envelope = Signed::parse(envelope).and_then(Signed::into_envelope).ok()?;
        let statement = Statement::<Predicate>::skim(&envelope).ok()?;
        let key = PublicKey::from_pem(&statement.predicate?.key).ok()?;
        let is_signed = statement.predicate_type == PREDICATE_TYPE
            && statement.subject == [Subject::new("summary", Digest::of(json.as_bytes()))]
            && envelope.verify(&key).is_ok();
        let summary = serde_json::from_str(json).ok().filter(|_| is_signed)?;
        Some(Self { summary, envelope, key: key.fingerprint() })
    }
}
