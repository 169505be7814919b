//! Turns a publisher's signature on an artifact into a release of it, in the publisher's pools.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::artifact::{ArtifactSignature, Claim, Layout, Manifest, Signature};
use poolproof_evidence::syntax::time::later;
use poolproof_evidence::syntax::wording::duration;
use poolproof_evidence::{Basis, Body, Evidence, Header, ImageSignatures, NamedDigest, Release};
use rayon::prelude::*;

use super::document::Extras;
use super::{MergeMode, Verified, Verifier, VerifyOutput};
use crate::config::Publisher;
use crate::verify::VerifyError;

impl Verifier<'_> {
    /// Verifies every bundle, envelope and model signature in one file.
    pub fn signatures(&self, name: &str, bytes: &[u8]) -> VerifyOutput {
        VerifyOutput::of_file(name, bytes, |line, item, shown| {
            self.approvals(&shown(), (name, line), &Signature::parse(item))
        })
    }

    /// Verifies every signature in a saved image. A runtime checks the layers when it pulls them.
    pub fn layout(&self, name: &str, layout: &Layout) -> VerifyOutput {
        if layout.signatures.is_empty() {
            return VerifyOutput::rejecting(
                name,
                &VerifyError::BadFormat("the saved image has no signature".to_owned()),
            );
        }
        let outputs = layout.signatures.par_iter().map(|(layer, signature)| {
            let blob = format!("{name}/blobs/sha256/{}", layer.hex());
            self.approvals(&blob, (&blob, 1), signature)
        });
        outputs.reduce(VerifyOutput::default, VerifyOutput::merge)
    }

    /// Turns a `signatures` document into a release of its image. Other documents pass unchanged.
    pub(super) fn approve_fetched(&self, document: Verified) -> Result<Verified, VerifyError> {
        let Some(fetched) = document.body::<ImageSignatures>() else { return Ok(document) };
        let layout = fetched.layout().map_err(VerifyError::BadFormat)?;
        let pool = &document.header.pool;
        let (mut until, mut errors) = (None, BTreeSet::new());
        for publisher in self.config.publishers.iter().filter(|one| one.pools.contains(pool)) {
            for (_, signature) in &layout.signatures {
                let signature = signature.as_ref().map_err(String::clone);
                match signature.and_then(|signature| self.artifact_signature(publisher, signature))
                {
                    Ok((signed, end)) if signed.subjects().any(|one| one == fetched.digest) => {
                        until = until.max(Some(end));
                    }
                    Ok(_) => _ = errors.insert("a signature is of another image".to_owned()),
                    Err(why) => {
                        _ = errors.insert(format!("for the publisher `{}`, {why}", publisher.name))
                    }
                }
            }
        }
        let Some(until) = until.map(|until| until.min(document.expires_at)) else {
            let reason = Some(Vec::from_iter(errors).join("; ")).filter(|text| !text.is_empty());
            let reason =
                reason.unwrap_or_else(|| format!("no publisher of `{pool}` has signed it"));
            return Err(VerifyError::NoPublisher(reason));
        };
        let artifacts = vec![NamedDigest { name: fetched.image.clone(), digest: fetched.digest }];
        Ok(Verified {
            kind: Release::KIND,
            basis: Basis::Declared,
            expires_at: until,
            content: Ok(Evidence::Release(Release { until, artifacts }).into()),
            extras: Some(Extras { is_fetched_signature: true, ..Extras::default() }.into()),
            ..document
        })
    }

    fn approvals(
        &self,
        shown: &str,
        source: (&str, usize),
        signature: &Result<Signature, String>,
    ) -> VerifyOutput {
        let signature = match signature {
            Ok(signature) => signature,
            Err(reason) => {
                return VerifyOutput::rejecting(shown, &VerifyError::BadFormat(reason.clone()));
            }
        };
        let mut output = VerifyOutput::default();
        let mut errors = Vec::new();
        for publisher in &self.config.publishers {
            match self.artifact_signature(publisher, signature) {
                Ok((artifact_signature, until)) => {
                    output.verified.extend(releases(publisher, &artifact_signature, until, source));
                }
                Err(why) => errors.push(format!("for the publisher `{}`, {why}", publisher.name)),
            }
        }
        match (output.verified.as_slice(), errors.as_slice()) {
            ([], []) => VerifyOutput::rejecting(
                shown,
                &VerifyError::NoPublisher("poolproof.toml lists no [[publishers]]".to_owned()),
            ),
            ([], _) => VerifyOutput::rejecting(shown, &VerifyError::NoPublisher(errors.join("; "))),
            _ => output,
        }
    }

    /// Verifies a signature for one publisher. Returns what it approves, and until when.
    fn artifact_signature(
        &self,
        publisher: &Publisher,
        signature: &Signature,
    ) -> Result<(ArtifactSignature, Timestamp), String> {
        let is_revoked = |key| self.config.revoked_keys.contains(&key);
        let verified = publisher.trust.verify(signature, None, self.at, &is_revoked);
        let artifact_signature = verified.map_err(|refusal| refusal.to_string())?;
        artifact_signature.claim.check_approves()?;
        if let Some(caller) = publisher.trust.unpinned_caller(&artifact_signature) {
            return Err(format!(
                "anyone can call its signing workflow: set `repository = \"{caller}\"` if that is \
                 the caller you trust"
            ));
        }
        if artifact_signature.claim == Claim::Model {
            Manifest::of(&artifact_signature).map_err(|refusal| refusal.to_string())?;
        }
        if artifact_signature.subjects().next().is_none() {
            return Err("it has no `sha256` subject, which is how workloads name artifacts".into());
        }
        if self.config.revoked_documents.contains(&artifact_signature.id) {
            return Err(format!("the document {} is revoked", artifact_signature.id));
        }
        let until = self
            .max_age_end(&artifact_signature)?
            .min(artifact_signature.until.unwrap_or(Timestamp::MAX));
        Ok((artifact_signature, until))
    }

    /// When the signature expires under the site's maximum age for releases.
    fn max_age_end(&self, artifact_signature: &ArtifactSignature) -> Result<Timestamp, String> {
        let max_age = self.config.max_ages.get(&Release::KIND);
        let Some(max_age) = max_age.filter(|max_age| **max_age < SignedDuration::MAX) else {
            return Ok(Timestamp::MAX);
        };
        let limit = format!("[max_age] allows a release {}", duration(*max_age));
        let signed_at = artifact_signature.signed_at;
        let signed_at = signed_at.ok_or(format!("no log proves its age, and {limit}"))?;
        match later(signed_at, *max_age) {
            end if end < self.at => Err(format!("it was signed at {signed_at}, and {limit}")),
            end => Ok(end),
        }
    }
}

fn releases(
    publisher: &Publisher,
    artifact_signature: &ArtifactSignature,
    until: Timestamp,
    (file, line): (&str, usize),
) -> impl Iterator<Item = Verified> {
    let named = |digest| NamedDigest { name: file.to_owned(), digest };
    let release = Release { until, artifacts: artifact_signature.subjects().map(named).collect() };
    let observed_at = artifact_signature.signed_at.unwrap_or(Timestamp::UNIX_EPOCH);
    publisher.pools.iter().map(move |pool| Verified {
        extras: None,
        original: None,
        key: None,
        merge_mode: MergeMode::Accumulates,
        id: artifact_signature.id,
        source: (file.to_owned(), line),
        kind: Release::KIND,
        header: Header { pool: pool.clone(), node: None, observed_at, boot_id: None },
        basis: Basis::Declared,
        expires_at: until,
        content: Ok(Evidence::Release(release.clone()).into()),
    })
}
