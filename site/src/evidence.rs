//! Reading a site's `evidence/`, `artifacts/` and `references/` folders.

use std::path::Path;

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_engine::verify::{EvidenceSet, Rejection, Verifier, VerifyError, VerifyOutput};
use poolproof_evidence::bounds;
use poolproof_evidence::hardware::{Reference, References};
use poolproof_files as files;

use poolproof_store::Store;

use crate::settings::EVIDENCE_FOLDER;
use crate::stored::{self, Purpose, StoreReader};
use crate::{image, walk};

pub const REFERENCES_FOLDER: &str = "references";

pub(crate) const ARTIFACTS_FOLDER: &str = "artifacts";

/// Verifies everything under a site's `evidence/` and `artifacts/`, as of `at`.
pub fn read_evidence(site: &Path, config: &Config, at: Timestamp) -> EvidenceSet {
    read_for(site, config, at, Purpose::Verdict)
}

pub(crate) fn read_for(
    site: &Path,
    config: &Config,
    at: Timestamp,
    purpose: Purpose<'_>,
) -> EvidenceSet {
    let verifier = Verifier::new(config, at);
    let evidence = joined(walk::each_entry(
        &site.join(EVIDENCE_FOLDER),
        site,
        |_| false,
        |name, path| Ok(verifier.file(name, &bytes_of(path, bounds::EVIDENCE_FILE_BYTES)?)),
    ));
    let mut references = References::default();
    let rejected = read_references(&site.join(REFERENCES_FOLDER), site, &mut references);
    let mut evidence = EvidenceSet::from(evidence.merge(read_artifacts(site, &verifier)))
        .with_references(references, rejected);
    let reader = StoreReader::new(config, at, purpose);
    for (_, store) in stored::stores_in(site) {
        let rejected = match reader.load(&store, &mut evidence) {
            Ok((loaded, _)) => loaded.rejected,
            Err(problem) => {
                vec![Rejection::new(&store.name(), &VerifyError::Unreadable(problem.message))]
            }
        };
        evidence.add_rejections(rejected);
    }
    evidence
}

pub(crate) fn read_artifacts(site: &Path, verifier: &Verifier<'_>) -> VerifyOutput {
    joined(walk::each_entry(&site.join(ARTIFACTS_FOLDER), site, image::is_layout, |name, path| {
        Ok(if path.is_dir() {
            verifier.layout(name, &image::read_layout(path).map_err(VerifyError::BadFormat)?)
        } else {
            verifier.signatures(name, &bytes_of(path, bounds::ENVELOPE_BYTES)?)
        })
    }))
}

fn joined((outputs, rejected): (Vec<VerifyOutput>, Vec<Rejection>)) -> VerifyOutput {
    outputs
        .into_iter()
        .fold(VerifyOutput { rejected, ..VerifyOutput::default() }, VerifyOutput::merge)
}

/// Adds a folder's references, and returns the other files as rejections.
pub fn read_references(folder: &Path, site: &Path, references: &mut References) -> Vec<Rejection> {
    let read = |_: &str, path: &Path| {
        Reference::read(&bytes_of(path, bounds::REFERENCE_BYTES)?).map_err(VerifyError::BadFormat)
    };
    let (found, rejected) = walk::each_entry(folder, site, |_| false, read);
    found.into_iter().for_each(|reference| references.add(reference));
    rejected
}

fn bytes_of(path: &Path, limit: u64) -> Result<Vec<u8>, VerifyError> {
    files::read_limited(path, limit).map_err(|problem| VerifyError::Unreadable(problem.message))
}
