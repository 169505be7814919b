//! Opening a site: its configuration and its own rules.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::config::Config;
use poolproof_engine::policy::{Declarations, Sources};
use poolproof_engine::syntax::{Problems, SourceFile};
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::EvidenceSet;

use crate::{Location, evidence, files};

pub const CONFIG_FILE: &str = "poolproof.toml";

/// A site's files, read and not yet understood.
pub struct SiteFiles {
    folder: PathBuf,
    pub config: SourceFile,
    pub sources: Sources,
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
            sources: Location::Site(folder.to_owned()).read()?,
        })
    }

    /// Checks the configuration, and reads the keys that it names.
    pub fn parse_config(&self, declarations: Declarations) -> Result<Config, Problems> {
        let key_files = |name: &str| {
            let file = files::read_source(&self.folder.join(name), bounds::POLICY_FILE_BYTES);
            file.map(|file| file.text).map_err(|problem| problem.message)
        };
        Config::parse(&self.config, declarations.kinds, declarations.limits, &key_files)
    }

    pub fn open(&self) -> Result<Site, Problems> {
        let config = self.parse_config(self.sources.declarations()?)?;
        Ok(Site { folder: self.folder.clone(), engine: Engine::new(config, &self.sources)? })
    }

    /// The site as it would be with other rules.
    pub fn with_sources(&self, sources: Sources) -> Self {
        Self { folder: self.folder.clone(), config: self.config.clone(), sources }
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

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Verifies everything under `evidence/` and `artifacts/`, as of `at`.
    pub fn evidence(&self, at: Timestamp) -> EvidenceSet {
        self.evidence_of(&self.folder, at)
    }

    /// Like [`Self::evidence`], for the evidence of another site's folder.
    pub fn evidence_of(&self, site: &Path, at: Timestamp) -> EvidenceSet {
        evidence::read(site, self.engine.config(), at)
    }
}
