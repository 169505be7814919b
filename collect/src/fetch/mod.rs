//! Fetches from NVIDIA the manifests and OCSP replies that some reports need. `vm` does the same
//! for AMD and Intel.

mod service;
mod vm;

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_evidence::hardware::nvidia::{
    CertStatus, Device, OcspRequest, Reference, References, Roots,
};
use poolproof_evidence::syntax::{Digest, text};
use rayon::prelude::*;
use ureq::http::Request;

pub use self::service::Service;
pub use self::vm::{AMD_URL, INTEL_ROOT_CRL_URL, INTEL_URL, Vendors};

pub const MANIFEST_URL: &str = "https://rim.attestation.nvidia.com/v1/rim/";
pub const OCSP_URL: &str = "https://ocsp.ndis.nvidia.com/";
/// Each chip needs its own reply, so a fleet makes thousands of requests.
const CONNECTIONS: usize = 8;

/// Why a fetch from NVIDIA gave nothing.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// A request failed. The text names the URL.
    #[error("{0}")]
    Request(String),
    #[error("{url} has no {path}")]
    MissingIndex { url: String, path: String },
    #[error("{url}/{path}: {reason}")]
    BadIndex { url: String, path: String, reason: String },
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

/// The result of one request.
pub struct Fetched {
    pub about: String,
    /// The verified file, or why there is none.
    pub file: Result<ReferenceFile, String>,
    /// Why an authentic file still fails its chip, as with a revocation.
    pub objection: Option<&'static str>,
}

pub struct ReferenceFile {
    /// Relative to the references folder.
    pub path: String,
    pub bytes: Vec<u8>,
}

/// Fetches what the authentic `devices` need, and adds the manifests to `known`. OCSP replies are
/// also fetched for the signers of older editions in `known`.
pub fn fetch(
    devices: &[(Device, &Roots)],
    known: &mut References,
    [manifests, responder]: [&Service; 2],
    at: Timestamp,
) -> Result<Vec<Fetched>, FetchError> {
    let named =
        devices.iter().flat_map(|device| device.0.manifest_names().map(move |name| (name, device)));
    let mut fetched = Vec::new();
    for (name, (device, roots)) in named.collect::<BTreeMap<_, _>>() {
        let url = format!("{}/{name}", manifests.url.trim_end_matches('/'));
        let file = manifests.ask(Request::get(url), &[]).and_then(|served| {
            let xml = Reference::bare_manifest(&text::decode(&served))?;
            let manifest = Reference::read(xml.as_bytes())?;
            known.check_manifest(&manifest, device, name, roots, at)?;
            known.add(manifest);
            // Put the digest in the file name: editions of one manifest can differ, and none
            // replaces another.
            let path = format!("rims/{name}.{:.12}.xml", Digest::of(xml.trim().as_bytes()).hex());
            Ok(ReferenceFile { path, bytes: xml.into_bytes() })
        });
        fetched.push(Fetched { about: format!("manifest {name}"), file, objection: None });
    }

    let questions = devices.iter().flat_map(|(device, roots)| known.questions(device, roots, at));
    let questions: BTreeMap<_, _> = questions.map(|request| (request.request(), request)).collect();
    let threads = rayon::ThreadPoolBuilder::new().num_threads(CONNECTIONS).build();
    threads?.install(|| {
        let replies = questions
            .par_iter()
            .map(|(request, about)| reply(responder, request, about, known, at));
        fetched.par_extend(replies);
    });
    Ok(fetched)
}

fn reply(
    responder: &Service,
    request: &[u8],
    question: &OcspRequest<'_>,
    known: &References,
    at: Timestamp,
) -> Fetched {
    let post = Request::post(&responder.url).header("Content-Type", "application/ocsp-request");
    let answered = responder
        .ask(post, request)
        .and_then(|bytes| Ok((known.check_reply(&Reference::read(&bytes)?, question)?, bytes)));
    let objection = answered.as_ref().ok().and_then(|(answer, _)| match answer.status {
        CertStatus::Good => (answer.until < at).then_some("the reply has already ended"),
        CertStatus::Unknown => Some("its issuer does not know it"),
        CertStatus::OnHold => Some("it is on hold"),
        CertStatus::Revoked => Some("it is revoked"),
    });
    let file = answered.map(|(answer, bytes)| {
        // Keep revocations in their own folder, so that a later reply does not overwrite them.
        let folder = if answer.status == CertStatus::Revoked { "ocsp/revoked" } else { "ocsp" };
        ReferenceFile { path: format!("{folder}/{:.32}.der", Digest::of(request).hex()), bytes }
    });
    Fetched { about: format!("OCSP reply on {}", question.about()), file, objection }
}
