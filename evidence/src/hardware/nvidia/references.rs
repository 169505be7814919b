//! NVIDIA's manifests and OCSP replies: endorsements, in RFC 9334's terms. They are signed, so they
//! can come from any source.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::containers::decode;
use super::der::SEQUENCE;
use super::device::{Device, ManifestName};
use super::manifest::Manifest;
use super::ocsp::{CertId, CertStatus, OcspRequest, Reply};
use super::trust::{RootPurpose, Roots, Signatures, links};
use crate::syntax::{Digest, json, text};

/// One unverified manifest or OCSP reply.
#[derive(Debug)]
pub struct Reference(Content);

#[derive(Debug)]
enum Content {
    Manifest(Manifest),
    Reply(Reply),
}

/// How NVIDIA's service wraps a manifest.
#[derive(Deserialize)]
struct ServiceResponse {
    rim: String,
}

impl Reference {
    /// Reads a manifest, bare or as NVIDIA's service gives it, or a reply in DER or base64.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let reply = |der: &[u8]| {
            Reply::parse(der).map(Content::Reply).map_err(|why| format!("bad OCSP reply: {why}"))
        };
        if bytes.first() == Some(&SEQUENCE) {
            return reply(bytes).map(Self);
        }
        let text = text::decode(bytes);
        match text.trim_start().chars().next() {
            Some('<' | '{') => Manifest::parse(&Self::bare_manifest(&text)?)
                .map(Content::Manifest)
                .map_err(|why| format!("bad manifest: {why}")),
            Some('M') => reply(&decode(&text, "the OCSP reply")?),
            _ => Err("it is not a manifest, an OCSP reply or a VM's collateral".to_owned()),
        }
        .map(Self)
    }

    /// A manifest's XML, unwrapped from the JSON of NVIDIA's service if necessary.
    pub fn bare_manifest(text: &str) -> Result<String, String> {
        if !text.trim_start().starts_with('{') {
            return Ok(text.to_owned());
        }
        let value = json::parse(text.as_bytes()).map_err(|error| format!("bad JSON: {error}"))?;
        Ok(text::decode(&decode(&json::typed::<ServiceResponse>(&value)?.rim, "`rim`")?)
            .to_string())
    }
}

/// A verified OCSP response about one certificate.
#[derive(Clone, Copy)]
pub struct VerifiedResponse {
    /// The certificate's status.
    pub status: CertStatus,
    /// When the response was made.
    pub made_at: Timestamp,
    /// When it expires.
    pub until: Timestamp,
}

/// A collection of manifests and OCSP replies.
#[derive(Debug, Default)]
pub struct References {
    /// By version in upper case, then by id, so that the order of files changes nothing.
    manifests: BTreeMap<String, BTreeMap<Digest, Manifest>>,
    replies: HashMap<CertId, Vec<Arc<Reply>>>,
    pub(super) seen: Signatures,
}

impl References {
    /// Adds a manifest or reply. It is verified when it is used.
    pub fn add(&mut self, reference: Reference) {
        match reference.0 {
            Content::Manifest(manifest) => {
                let editions = self.manifests.entry(manifest.version.to_ascii_uppercase());
                editions.or_default().insert(manifest.id, manifest);
            }
            Content::Reply(reply) => {
                let reply = Arc::new(reply);
                for answer in &reply.answers {
                    self.replies.entry(answer.id.clone()).or_default().push(reply.clone());
                }
            }
        }
    }

    /// Checks that a report's chain leads to a trusted root.
    pub fn check_genuine(&self, device: &Device, roots: &Roots) -> Result<(), String> {
        roots.validate_chain(&device.chain, RootPurpose::Device, &self.seen)?;
        if device.is_signed { Ok(()) } else { Err("the report's signature is wrong".to_owned()) }
    }

    /// Checks that a reference is an authentic, unexpired manifest, and the one that `device` needs
    /// under `name`.
    pub fn check_manifest(
        &self,
        reference: &Reference,
        device: &Device,
        name: &str,
        roots: &Roots,
        at: Timestamp,
    ) -> Result<(), String> {
        let Content::Manifest(manifest) = &reference.0 else {
            return Err("it is not a manifest".to_owned());
        };
        let wanted = device.wanted.iter().find(|wanted| wanted.name == name);
        if !wanted.is_some_and(|wanted| manifest_applies(manifest, device, wanted)) {
            return Err("it is for another product or version".to_owned());
        }
        manifest.authenticate(roots, &self.seen)?;
        manifest.chain.iter().try_for_each(|certificate| certificate.in_force(at))
    }

    /// Verifies a reference as the reply to a request. One that is older than a known reply counts
    /// only if it revokes.
    pub fn check_reply(
        &self,
        reference: &Reference,
        question: &OcspRequest<'_>,
    ) -> Result<VerifiedResponse, String> {
        let Content::Reply(reply) = &reference.0 else {
            return Err("it is not an OCSP reply".to_owned());
        };
        let answer = self.attested_by(reply, question).max_by_key(|answer| answer.status);
        let answer = answer.ok_or("it is about another certificate, or its signature is wrong")?;
        let mut known = self.answers(question).into_iter().flatten();
        if answer.status != CertStatus::Revoked
            && known.any(|response| response.made_at > answer.made_at)
        {
            return Err("it is older than the one that is stored".to_owned());
        }
        Ok(answer)
    }

    /// The OCSP requests needed for a report's chain, and for the available manifests that it could
    /// match.
    pub fn questions<'a>(
        &'a self,
        device: &'a Device,
        roots: &Roots,
        at: Timestamp,
    ) -> Vec<OcspRequest<'a>> {
        let editions = device.wanted.iter().flat_map(|wanted| self.manifests_for(device, wanted));
        let usable = editions.filter(|manifest| {
            manifest.authenticate(roots, &self.seen).is_ok()
                && manifest.chain.iter().all(|certificate| certificate.end >= at)
        });
        let signers = usable.flat_map(|manifest| links(&manifest.chain).map(OcspRequest::new));
        device_questions(device).chain(signers).collect()
    }

    pub(super) fn manifests_for<'a>(
        &'a self,
        device: &Device,
        wanted: &ManifestName,
    ) -> impl Iterator<Item = &'a Manifest> {
        let editions = self.manifests.get(&wanted.version.to_ascii_uppercase()).into_iter();
        editions
            .flat_map(BTreeMap::values)
            .filter(|manifest| manifest_applies(manifest, device, wanted))
    }

    /// Every verified response to a request. `None` if no reply is about that certificate.
    pub(super) fn answers(&self, question: &OcspRequest<'_>) -> Option<Vec<VerifiedResponse>> {
        let replies = self.replies.get(&question.id)?;
        Some(replies.iter().flat_map(|reply| self.attested_by(reply, question)).collect())
    }

    fn attested_by(
        &self,
        reply: &Reply,
        question: &OcspRequest<'_>,
    ) -> impl Iterator<Item = VerifiedResponse> {
        reply.answers.iter().filter(|answer| answer.id == question.id).filter_map(|answer| {
            let until = reply.valid_until(answer, question.issuer, &self.seen)?;
            Some(VerifiedResponse { status: answer.status, made_at: answer.made_at, until })
        })
    }
}

fn manifest_applies(manifest: &Manifest, device: &Device, wanted: &ManifestName) -> bool {
    manifest.version.eq_ignore_ascii_case(&wanted.version) && device.is_a(&manifest.product)
}

/// The chip issues its own leaf, so NVIDIA's responder covers only the certificates above it.
pub(super) fn device_questions(device: &Device) -> impl Iterator<Item = OcspRequest<'_>> {
    links(&device.chain).skip(1).map(OcspRequest::new)
}
