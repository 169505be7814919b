//! A pack: one pool's evidence, configuration and rules in a ZIP archive, with a signed verdict.
//!
//! `gather` builds one from `documents`, `names` removes other tenants' names, and `seal` signs it.
//! `replay` re-evaluates it with its own configuration, and `trust` with the keys that the buyer
//! trusts and the buyer's own `requirements`.

mod archive;
mod documents;
mod gather;
mod names;
mod replay;
mod requirements;
mod seal;
mod trust;

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_engine::policy::Sources;
use poolproof_engine::verdict::{Engine, Question, Verdict};
use poolproof_engine::verify::EvidenceSet;
use poolproof_evidence::PoolName;
use poolproof_evidence::syntax::{Problem, Problems, SourceFile};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::gather::Gathered;
pub use self::names::{Disclose, Disclosure};
pub use self::replay::Replay;
pub use self::requirements::Requirements;
pub use self::seal::Pack;
pub use self::trust::{BuyerInputs, Key, Trust};
use poolproof_files as files;
use poolproof_store::FolderStore;

use crate::evidence::ARTIFACTS_FOLDER;
use crate::settings::EVIDENCE_FOLDER;
use crate::{CONFIG_FILE, REFERENCES_FOLDER};

/// Files by their paths in the archive.
type Files = BTreeMap<String, Vec<u8>>;

const RULES: &str = "policies/rules/";
const LIMITS: &str = "policies/limits/";
const KINDS: &str = "policies/kinds/";
/// A copy for people to read. Verdicts are always made with the reader's own built-in rules.
const BUILT_IN: &str = "built-in/";

const PERIOD: &str = "period.json";

/// A snapshot of a site, reduced to one pool.
pub struct Contents {
    pub pool: PoolName,
    pub at: Timestamp,
    files: Files,
}

impl Contents {
    fn source(&self, path: &str) -> Option<SourceFile> {
        Some(SourceFile::new(path, String::from_utf8_lossy(self.files.get(path)?)))
    }

    fn sources(&self) -> Sources {
        let under = |folder: &str| {
            self.files
                .keys()
                .filter(|path| path.starts_with(folder))
                .filter_map(|path| self.source(path))
                .collect()
        };
        Sources {
            rules: under(RULES),
            limits: under(LIMITS),
            kinds: under(KINDS),
            ..Sources::default()
        }
    }

    fn config(&self) -> Result<SourceFile, Problem> {
        self.source(CONFIG_FILE).ok_or_else(|| Problem::new(CONFIG_FILE, "the pack has none"))
    }

    /// No path in `config` leads outside the pack.
    fn load(
        &self,
        config: &SourceFile,
        sources: &Sources,
    ) -> Result<(Engine, EvidenceSet), Problems> {
        let declared = sources.declarations()?;
        let key_files = |path: &str| {
            self.source(path)
                .map(|file| file.text)
                .ok_or_else(|| "it is not in the pack".to_owned())
        };
        let engine = Engine::new(
            Config::parse(config, declared.kinds, declared.limits, &key_files)?,
            sources,
        )?;
        let folder =
            tempfile::tempdir().map_err(|error| files::problem(&std::env::temp_dir(), &error))?;
        // A store's files need no signature to count, so a pack's are not read.
        let is_of_store = |path: &str| {
            path.starts_with(EVIDENCE_FOLDER) && path.split('/').any(FolderStore::owns)
        };
        let is_signed = |path: &str| {
            path.split_once('/').is_some_and(|(top, _)| {
                [EVIDENCE_FOLDER, ARTIFACTS_FOLDER, REFERENCES_FOLDER].contains(&top)
            })
        };
        for (name, bytes) in
            self.files.iter().filter(|(name, _)| is_signed(name) && !is_of_store(name))
        {
            let path = folder.path().join(name);
            let written = path
                .parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| std::fs::write(&path, bytes));
            written.map_err(|error| files::problem(&path, &error))?;
        }
        let evidence = crate::read_evidence(folder.path(), engine.config(), self.at);
        Ok((engine, evidence))
    }

    /// Adds the audit of a period.
    pub fn set_period(&mut self, period: &impl Serialize) -> Result<(), Problem> {
        let bytes =
            serde_json::to_vec_pretty(period).map_err(|error| Problem::new(PERIOD, error))?;
        self.files.insert(PERIOD.to_owned(), bytes);
        Ok(())
    }

    /// The audit of a period, if the pack has one.
    pub fn period<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        let read = self.files.get(PERIOD).map(|bytes| serde_json::from_slice(bytes));
        read.transpose().map_err(|error| Problem::new(PERIOD, error))
    }

    /// The verdict by the pack's own configuration and rules.
    pub fn verdict(&self, class: Option<String>) -> Result<Verdict, Problems> {
        let (engine, evidence) = self.load(&self.config()?, &self.sources())?;
        let question = Question { pool: Some(self.pool.clone()), class, ..Question::default() };
        let report = engine.decide(&evidence, &question, self.at);
        let verdict = report.map_err(|error| Problem::new(CONFIG_FILE, error))?.verdicts.pop();
        Ok(verdict.ok_or_else(|| Problem::new(CONFIG_FILE, "it gives no verdict"))?)
    }
}
