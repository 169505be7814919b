//! Reading a site's `evidence/`, `artifacts/` and `references/` folders.

use std::path::Path;

use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::config::Config;
use poolproof_engine::hardware::nvidia::{Reference, References};
use poolproof_engine::verify::{EvidenceSet, Intake, Rejection, Verifier};

use crate::{files, image, walk};

pub const REFERENCES_FOLDER: &str = "references";

pub(crate) fn read(site: &Path, config: &Config, at: Timestamp) -> EvidenceSet {
    let verifier = Verifier::new(config, at);
    let evidence = walk::each_entry(
        &site.join("evidence"),
        site,
        |_| false,
        |name, path| Ok(verifier.file(name, &bytes_of(path, bounds::EVIDENCE_FILE_BYTES)?)),
    );
    let artifacts =
        walk::each_entry(&site.join("artifacts"), site, image::is_layout, |name, path| {
            Ok(if path.is_dir() {
                verifier.layout(name, &image::read_layout(path)?)
            } else {
                verifier.signatures(name, &bytes_of(path, bounds::ENVELOPE_BYTES)?)
            })
        });
    let intakes = [evidence, artifacts].into_iter().flat_map(|(intakes, rejected)| {
        intakes.into_iter().chain([Intake { rejected, ..Intake::default() }])
    });
    let intake = intakes.fold(Intake::default(), Intake::merge);

    let mut references = References::default();
    let rejected = read_references(&site.join(REFERENCES_FOLDER), site, &mut references);
    EvidenceSet::from(intake).with_references(references, rejected)
}

/// Adds a folder's manifests and OCSP replies, and gives its other files, named from `site`.
pub fn read_references(folder: &Path, site: &Path, references: &mut References) -> Vec<Rejection> {
    let read = |_: &str, path: &Path| Reference::read(&bytes_of(path, bounds::REFERENCE_BYTES)?);
    let (found, rejected) = walk::each_entry(folder, site, |_| false, read);
    found.into_iter().for_each(|reference| references.add(reference));
    rejected
}

fn bytes_of(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    files::read_limited(path, limit).map_err(|problem| problem.message)
}
