//! Opening a site: its configuration and its own rules.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_engine::policy::{Declarations, Sources};
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::EvidenceSet;
use poolproof_evidence::bounds;
use poolproof_evidence::syntax::{Problem, Problems, SourceFile};
use poolproof_files as files;

use crate::{CONFIG_FILE, ConfigRevision, DirWatcher, FileStamps, Location, evidence, stored};

/// A site's files, read but not yet parsed.
pub struct SiteFiles {
    pub(crate) folder: PathBuf,
    pub config: SourceFile,
    pub sources: Sources,
    /// The state of each key file just before it was read.
    key_stamps: RefCell<FileStamps>,
    /// The text of each key file, by its path in the configuration.
    key_texts: RefCell<BTreeMap<String, String>>,
}

impl SiteFiles {
    pub fn read(folder: &Path) -> Result<Self, Problems> {
        let path = folder.join(CONFIG_FILE);
        let config = files::read_source(&path, bounds::CONFIG_BYTES).map_err(|problem| {
            problem.with_hint((!path.exists()).then(|| {
                "name the site with --site, or start one with `poolproof init`".to_owned()
            }))
        })?;
        Ok(Self {
            folder: folder.to_owned(),
            config,
            key_stamps: RefCell::default(),
            key_texts: RefCell::default(),
            sources: Location::Site(folder.to_owned()).read()?,
        })
    }

    /// Checks the configuration, and reads the keys that it names.
    pub fn parse_config(&self, declarations: Declarations) -> Result<Config, Problems> {
        let key_files = |name: &str| {
            let path = self.folder.join(name);
            self.key_stamps.borrow_mut().add(path.clone());
            let file = files::read_source(&path, bounds::POLICY_FILE_BYTES);
            let text = file.map_err(|problem| problem.message)?.text;
            self.key_texts.borrow_mut().insert(name.to_owned(), text.clone());
            Ok(text)
        };
        Config::parse(&self.config, declarations.kinds, declarations.limits, &key_files)
    }

    pub fn open(&self) -> Result<Site, Problems> {
        let config = self.parse_config(self.sources.declarations()?)?;
        Ok(Site { folder: self.folder.clone(), engine: Engine::new(config, &self.sources)? })
    }

    /// The site as it would be with other rules.
    pub fn with_sources(&self, sources: Sources) -> Self {
        Self {
            folder: self.folder.clone(),
            config: self.config.clone(),
            sources,
            key_stamps: RefCell::default(),
            key_texts: RefCell::default(),
        }
    }
}

/// A site whose configuration and rules have loaded.
pub struct Site {
    folder: PathBuf,
    engine: Engine,
}

impl Site {
    pub fn open(folder: &Path) -> Result<Self, Problems> {
        SiteFiles::read(folder)?.open()
    }

    /// Opens a site that will be watched. Even on failure, `stamps` records each file's state from before it was read, so that later changes are detected.
    pub fn open_surveyed(
        folder: &Path,
        stamps: &mut FileStamps,
    ) -> Result<(Engine, ConfigRevision), Problems> {
        *stamps = FileStamps::of([CONFIG_FILE, "policies"].map(|name| folder.join(name)));
        let files = SiteFiles::read(folder)?;
        let site = files.open();
        stamps.merge(files.key_stamps.take());
        let engine = site?.engine;
        Ok((engine, ConfigRevision::new(&files.config, &files.sources, files.key_texts.take())?))
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Verifies everything under `evidence/` and `artifacts/`, as of `at`.
    pub fn evidence(&self, at: Timestamp) -> EvidenceSet {
        self.evidence_of(&self.folder, at)
    }

    /// Like [`Self::evidence`], for the evidence of another site's folder.
    pub fn evidence_of(&self, other_folder: &Path, at: Timestamp) -> EvidenceSet {
        let mut evidence = evidence::read_evidence(other_folder, self.engine.config(), at);
        evidence.remove_dated_after(at, Timestamp::now());
        evidence
    }

    /// The evidence that people have put into the folder, excluding the gate's store.
    pub fn evidence_outside_store(&self, at: Timestamp) -> Result<EvidenceSet, Problem> {
        let (mut set, store) = (EvidenceSet::default(), stored::default_store(&self.folder));
        let update = DirWatcher::new(&self.folder, Some(&store)).poll(self.engine.config(), at)?;
        update.map(|update| update.apply(&mut set));
        Ok(set)
    }
}
