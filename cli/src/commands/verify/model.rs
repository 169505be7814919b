use std::path::{Path, PathBuf};

use clap::Args;
use poolproof_evidence::artifact::Manifest;
use poolproof_evidence::syntax::wording::{first_of, quoted};
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_site::signed_name;

use super::bundle::read_signatures;
use super::findings::{Findings, Status};
use super::trust::TrustOptions;
use crate::commands::Outcome;
use crate::output::{Bar, Output};

#[derive(Args)]
#[command(mut_group("signer", |group| group.arg("digest")))]
pub(crate) struct VerifyModel {
    /// The model's folder, its one file, or its repository's folder in Hugging Face's cache
    #[arg(value_name = "DIR")]
    model: PathBuf,
    /// The model's signature, as `model_signing sign` writes it
    #[arg(long, value_name = "FILE", required_unless_present = "digest")]
    signature: Option<PathBuf>,
    /// In place of a signature: the digest that the files must have together
    #[arg(long, value_name = "sha256:HEX", conflicts_with_all = ["signature", "ignore", "key", "ca", "identity"])]
    digest: Option<Digest>,
    /// An unsigned file or folder to allow in the model
    #[arg(long, value_name = "PATH")]
    ignore: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    trust: TrustOptions,
}

impl VerifyModel {
    pub(super) fn run(self) -> Outcome {
        let Some(signature_file) = &self.signature else { return self.compare_digest() };
        let requirement = self.trust.read()?;
        let Ok([(place, signature)]) = <[_; 1]>::try_from(read_signatures(signature_file)?) else {
            let file = signature_file.display().to_string();
            return Err(Problem::new(file, "it holds more than a model's one signature").into());
        };
        let name = self.model.display().to_string();
        let folder =
            self.model.canonicalize().map_err(|error| Problem::new(&name, error.to_string()))?;

        let outcome = requirement.check(&signature, None);
        let outcome = outcome.and_then(|artifact_signature| {
            Ok((Manifest::of(&artifact_signature)?, artifact_signature))
        });
        let mut findings = Findings::default();
        let (mut manifest, artifact_signature) = match outcome {
            Ok(verified) => verified,
            Err(refusal) => {
                let status = findings.add(&requirement, place, Err(refusal));
                return findings.conclude(&name, status, &self.output);
            }
        };
        let status = findings.add(&requirement, place, Ok(artifact_signature));

        let own_name = name_within(&folder, signature_file);
        let ignored = self.ignore.iter().map(|path| {
            let relative = path.strip_prefix(&self.model).or(path.strip_prefix(&folder));
            signed_name(relative.unwrap_or(path))
        });
        ignored.chain(own_name.clone()).for_each(|path| manifest.ignore(path));
        let mut differences =
            poolproof_site::check_model(&self.model, &manifest, &Bar::new("hashing"))?;
        let faults = differences.faults.iter().map(|(path, fault)| format!("`{path}` {fault}"));
        findings.faults.extend(faults);
        if findings.faults.is_empty() {
            findings.artifacts.push(manifest.digest());
        }
        differences.unchecked.retain(|path| Some(path) != own_name.as_ref());
        if !differences.unchecked.is_empty() {
            let paths: Vec<_> = differences.unchecked.iter().map(|path| quoted(path)).collect();
            findings.not_checked.insert(format!("{}, which nobody signed", first_of(&paths, 10)));
        }
        findings.conclude(&name, status, &self.output)
    }

    fn compare_digest(&self) -> Outcome {
        let mut findings = Findings::default();
        match poolproof_site::model_digest(&self.model, &Bar::new("hashing"))? {
            Ok(digest) if Some(digest) == self.digest => findings.artifacts.push(digest),
            Ok(digest) => findings.faults.push(format!("its files have the digest {digest}")),
            Err(faults) => findings
                .faults
                .extend(faults.iter().map(|(path, fault)| format!("`{path}` {fault}"))),
        }
        findings.conclude(&self.model.display().to_string(), Status::Verified, &self.output)
    }
}

/// The name that a file has in the model, if it lies there.
fn name_within(folder: &Path, file: &Path) -> Option<String> {
    let parent = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
    Some(signed_name(parent.join(file.file_name()?).strip_prefix(folder).ok()?))
}
