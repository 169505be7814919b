//! Decides whether a GPU pool may host a workload, from signed evidence and Cedar rules.
//!
//! The engine has no clock, files or network: time and bytes are arguments. Its modules follow
//! the flow, and each imports only from those before it:
//!
//! [`config`] → [`verify`] → [`history`] → [`facts`] → [`policy`] → [`verdict`]
//!
//! The types of documents come from `poolproof-evidence`, which is re-exported as [`evidence`].
//!
//! # Example
//!
//! A site trusts one key for its pool's inventory. That is all the evidence, so sensitive work is denied.
//!
//! ```
//! use poolproof_engine::config::Config;
//! use poolproof_engine::envelope::{Algorithm, Chain, SigningKey};
//! use poolproof_engine::evidence::Document;
//! use poolproof_engine::policy::Sources;
//! use poolproof_engine::syntax::SourceFile;
//! use poolproof_engine::verdict::{Engine, Question};
//! use poolproof_engine::verify::{EvidenceSet, Verifier};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let key = SigningKey::from_pem(&SigningKey::generate_pem(Algorithm::Ed25519)?)?;
//! let site = SourceFile::new("poolproof.toml", r#"
//!     pools.gpus = { nodes = ["gpu-01"] }
//!     signers = [{ name = "operator", keys = ["operator.pub"], kinds = ["inventory"], pools = ["gpus"] }]
//! "#);
//! let own_rules = Sources::default();
//! let declared = own_rules.declarations()?;
//! let config = Config::parse(&site, declared.kinds, declared.limits, &|_path| Ok(key.public_pem()))?;
//! let engine = Engine::new(config, &own_rules)?;
//!
//! // Evidence is usually signed elsewhere, and read from files.
//! let (now, kinds) = (jiff::Timestamp::now(), engine.config().kinds());
//! let nodes = serde_json::json!([{ "name": "gpu-01", "status": "in-service", "gpus": [{ "uuid": "GPU-0" }] }]);
//! let fields = serde_json::json!({ "pool": "gpus", "observed_at": now, "nodes": nodes });
//! let line = Document::from_predicate(kinds.named("inventory")?, fields, kinds)?.sign(vec![], &key, &Chain::default())?;
//!
//! let evidence = EvidenceSet::from(Verifier::new(engine.config(), now).file("inventory.json", line.as_bytes()));
//! let report = engine.decide(&evidence, &Question::default(), now)?;
//! assert!(report.rejected.is_empty() && !report.allows());
//! for finding in report.verdicts[0].findings.iter().filter(|finding| finding.denies()) {
//!     println!("{}: {}", finding.rule, finding.remedy);
//! }
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

pub mod config;
mod detect;
pub mod draft;
pub mod facts;
pub mod history;
pub mod node_types;
pub mod policy;
pub mod verdict;
pub mod verify;

pub use poolproof_evidence as evidence;
pub use poolproof_evidence::{envelope, syntax};
