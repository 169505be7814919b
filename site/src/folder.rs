//! Opening a site: its configuration and its own rules.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::config::{Config, LimitSpecs};
use poolproof_engine::evidence::Kinds;
use poolproof_engine::syntax::{Problem, Problems, SourceFile};
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::EvidenceSet;
use walkdir::WalkDir;

use crate::{evidence, files};

pub const CONFIG_FILE: &str = "poolproof.toml";

/// A site whose configuration and rules have loaded.
pub struct Site {
    folder: PathBuf,
    engine: Engine,
}

impl Site {
    pub fn open(folder: &Path) -> Result<Self, Problems> {
        let path = folder.join(CONFIG_FILE);
        let file = files::read_source(&path, bounds::CONFIG_BYTES).map_err(|problem| {
            problem.with_hint((!path.exists()).then(|| {
                "name the site with --site, or start one with `poolproof init`".to_owned()
            }))
        })?;
        let policies = Policies::read(&folder.join("policies"))?;
        let limits = policies.limits.iter().try_fold(LimitSpecs::built_in()?, LimitSpecs::with)?;
        let key_files = |name: &str| {
            files::read_source(&folder.join(name), bounds::POLICY_FILE_BYTES)
                .map(|file| file.text)
                .map_err(|problem| problem.message)
        };
        let config = Config::parse(&file, Kinds::built_in(), limits, &key_files)?;
        Ok(Self { folder: folder.to_owned(), engine: Engine::new(config, &policies.rules)? })
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Verifies everything under `evidence/`, as of `at`.
    pub fn evidence(&self, at: Timestamp) -> EvidenceSet {
        evidence::read(&self.folder, self.engine.config(), at)
    }
}

/// The files of a site's `policies/` folder.
#[derive(Default)]
struct Policies {
    rules: Vec<SourceFile>,
    limits: Vec<SourceFile>,
}

impl Policies {
    fn read(folder: &Path) -> Result<Self, Problems> {
        let mut policies = Self::default();
        if folder.symlink_metadata().is_err() {
            return Ok(policies);
        }
        let mut problems = Vec::new();
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        // Editors keep hidden files here, and so does Kubernetes when the folder is a ConfigMap.
        for entry in walk.filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        }) {
            let added = match entry {
                Ok(entry) if entry.file_type().is_dir() => Ok(()),
                Ok(entry) => policies.add(entry.path()),
                Err(error) => Err(Problem::new(
                    files::name_of(error.path().unwrap_or(folder)),
                    error.to_string(),
                )),
            };
            problems.extend(added.err());
        }
        Problems::or_value(problems, policies)
    }

    fn add(&mut self, path: &Path) -> Result<(), Problem> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let read = || files::read_source(path, bounds::POLICY_FILE_BYTES);
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "cedar" => self.rules.push(read()?),
            _ if name == "limits.toml" => self.limits.push(read()?),
            "yaml" | "yml" | "md" | "cedarschema" => {}
            _ if name.ends_with('~') => {}
            // A rule in a misnamed file would never be enforced, and nobody would know.
            _ => {
                let hint =
                    "rules end in .cedar, cases in .yaml and notes in .md; move anything else out"
                        .to_owned();
                return Err(Problem::new(
                    files::name_of(path),
                    "it is in `policies/`, and would not be read",
                )
                .with_hint(hint));
            }
        }
        Ok(())
    }
}
