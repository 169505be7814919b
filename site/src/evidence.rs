//! Reading a site's `evidence/` folder: any depth, any file names.

use std::path::Path;

use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::config::Config;
use poolproof_engine::verify::{EvidenceSet, Intake, Rejection, Verifier};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::files;

/// A file that cannot be read is rejected like any other junk, so that it cannot lock a pool.
pub(crate) fn read(site: &Path, config: &Config, at: Timestamp) -> EvidenceSet {
    let folder = site.join("evidence");
    if folder.symlink_metadata().is_err() {
        return EvidenceSet::default();
    }
    let walk = WalkDir::new(&folder).follow_links(true).into_iter();
    let entries: Vec<_> = walk
        .filter_entry(|entry| {
            ![".git", ".gitkeep", ".gitignore"].iter().any(|name| entry.file_name() == *name)
        })
        .collect();

    let verifier = Verifier::new(config, at);
    // Names start at the site, so that a verdict is the same wherever the folder lies.
    let name = |path: &Path| files::name_of(path.strip_prefix(site).unwrap_or(path));
    let rejected = |path: &Path, reason: &str| Intake {
        verified: Vec::new(),
        rejected: vec![Rejection { source: name(path), reason: reason.to_owned() }],
    };
    let intakes = entries.par_iter().map(|entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => Intake::default(),
        Ok(entry) if entry.file_type().is_file() => {
            match files::read_limited(entry.path(), bounds::EVIDENCE_FILE_BYTES) {
                Ok(bytes) => verifier.file(&name(entry.path()), &bytes),
                Err(problem) => rejected(entry.path(), &problem.message),
            }
        }
        // Reading a pipe or a device might never end.
        Ok(entry) => rejected(entry.path(), "it is not a regular file"),
        Err(error) => {
            let path = error.path().unwrap_or(&folder);
            let reason = error.io_error().map(|cause| files::problem(path, cause).message);
            rejected(path, reason.as_deref().unwrap_or("it is a link that leads in a circle"))
        }
    });
    intakes.reduce(Intake::default, Intake::merge).into()
}
