//! Reading a site's `evidence/` and `artifacts/` folders: any depth, any file names.

use std::path::Path;

use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::config::Config;
use poolproof_engine::verify::{EvidenceSet, Intake, Verifier};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::{files, image};

pub(crate) fn read(site: &Path, config: &Config, at: Timestamp) -> EvidenceSet {
    let verifier = Verifier::new(config, at);
    let evidence = gather(
        site,
        "evidence",
        |_| false,
        |name, path| Ok(verifier.file(name, &bytes_of(path, bounds::EVIDENCE_FILE_BYTES)?)),
    );
    let artifacts = gather(site, "artifacts", image::is_layout, |name, path| {
        Ok(if path.is_dir() {
            verifier.layout(name, &image::read_layout(path)?)
        } else {
            verifier.signatures(name, &bytes_of(path, bounds::ENVELOPE_BYTES)?)
        })
    });
    evidence.merge(artifacts).into()
}

fn bytes_of(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    files::read_limited(path, limit).map_err(|problem| problem.message)
}

/// Verifies each file under a folder, and each folder that `is_whole`, in place of its files.
///
/// What cannot be read is rejected like any other junk, so that it cannot lock a pool.
fn gather(
    site: &Path,
    folder: &str,
    is_whole: fn(&Path) -> bool,
    verify: impl Fn(&str, &Path) -> Result<Intake, String> + Sync,
) -> Intake {
    let folder = site.join(folder);
    if folder.symlink_metadata().is_err() {
        return Intake::default();
    }
    let mut walk = WalkDir::new(&folder).follow_links(true).into_iter().filter_entry(|entry| {
        ![".git", ".gitkeep", ".gitignore"].iter().any(|name| entry.file_name() == *name)
    });
    let mut entries = Vec::new();
    while let Some(entry) = walk.next() {
        match &entry {
            Ok(found) if !found.file_type().is_dir() => {}
            Ok(found) if is_whole(found.path()) => walk.skip_current_dir(),
            Ok(_) => continue,
            Err(_) => {}
        }
        entries.push(entry);
    }

    // Names start at the site, so that a verdict is the same wherever the folder lies.
    let name = |path: &Path| files::name_of(path.strip_prefix(site).unwrap_or(path));
    let rejected = |path: &Path, reason: &str| Intake::rejecting(&name(path), reason);
    let intakes = entries.par_iter().map(|entry| match entry {
        Ok(entry) if entry.file_type().is_file() || entry.file_type().is_dir() => {
            let path = entry.path();
            verify(&name(path), path).unwrap_or_else(|reason| rejected(path, &reason))
        }
        // Reading a pipe or a device might never end.
        Ok(entry) => rejected(entry.path(), "it is not a regular file"),
        Err(error) => {
            let path = error.path().unwrap_or(&folder);
            let reason = error.io_error().map(|cause| files::problem(path, cause).message);
            rejected(path, reason.as_deref().unwrap_or("it is a link that leads in a circle"))
        }
    });
    intakes.reduce(Intake::default, Intake::merge)
}
