//! Getting from NVIDIA the manifests and OCSP replies that some reports need.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::hardware::nvidia::{
    Device, Question, Reference, References, Roots, Standing,
};
use poolproof_engine::syntax::{Digest, text};
use rayon::prelude::*;
use ureq::Agent;
use ureq::http::{Request, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

pub const MANIFEST_URL: &str = "https://rim.attestation.nvidia.com/v1/rim/";
pub const OCSP_URL: &str = "https://ocsp.ndis.nvidia.com/";
/// Each chip needs a reply of its own, so a fleet asks thousands of questions.
const CONNECTIONS: usize = 8;

/// One of NVIDIA's services, or a mirror of it.
pub struct Service {
    url: String,
    key: Option<String>,
    agent: Agent,
    /// Why it cannot be reached. Asking again for each chip would only multiply the wait.
    outage: OnceLock<String>,
}

/// One thing that was asked for.
pub struct Fetched {
    pub about: String,
    /// Its file, which has been verified, or the reason that there is none.
    pub file: Result<ReferenceFile, String>,
    /// Why a file, though it is genuine, lets no chip pass.
    pub objection: Option<&'static str>,
}

pub struct ReferenceFile {
    /// Within the folder of references.
    pub path: String,
    pub bytes: Vec<u8>,
}

impl Service {
    /// `key` is NVIDIA's service key, for those who have one.
    pub fn new(url: &str, key: Option<String>) -> Self {
        #[allow(deprecated, reason = "ring is not post-quantum; what comes is public, and signed")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(Duration::from_secs(30)))
            .http_status_as_error(false);
        Self { url: url.to_owned(), key, agent: config.build().into(), outage: OnceLock::new() }
    }

    pub fn outage(&self) -> Option<&str> {
        self.outage.get().map(String::as_str)
    }

    fn ask(
        &self,
        mut request: ureq::http::request::Builder,
        body: &[u8],
    ) -> Result<Vec<u8>, String> {
        if let Some(outage) = self.outage() {
            return Err(outage.to_owned());
        }
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let sent = match body {
            [] => request.body(()).map(|request| self.agent.run(request)),
            _ => request.body(body).map(|request| self.agent.run(request)),
        };
        let mut response = sent.map_err(ureq::Error::from).flatten().map_err(|error| {
            self.outage.get_or_init(|| format!("cannot reach {}: {error}", self.url)).clone()
        })?;
        match response.status() {
            StatusCode::OK => {
                let body = response.body_mut().with_config().limit(bounds::REFERENCE_BYTES);
                body.read_to_vec().map_err(|error| format!("the answer cannot be read: {error}"))
            }
            StatusCode::NOT_FOUND => Err("the service does not have it".to_owned()),
            status => Err(format!("the service answered {status}")),
        }
    }
}

/// Fetches what genuine `devices` need. `at_hand` gains the manifests, and any older editions in
/// it get replies for their signers too.
pub fn fetch(
    devices: &[(Device, &Roots)],
    at_hand: &mut References,
    [manifests, responder]: [&Service; 2],
    at: Timestamp,
) -> Result<Vec<Fetched>, String> {
    let named = devices.iter().flat_map(|it| it.0.manifest_names().map(move |name| (name, it)));
    let mut fetched = Vec::new();
    for (name, (device, roots)) in named.collect::<BTreeMap<_, _>>() {
        let url = format!("{}/{name}", manifests.url.trim_end_matches('/'));
        let file = manifests.ask(Request::get(url), &[]).and_then(|served| {
            let xml = Reference::bare_manifest(&text::decode(&served))?;
            let manifest = Reference::read(xml.as_bytes())?;
            at_hand.check_manifest(&manifest, device, name, roots, at)?;
            at_hand.add(manifest);
            // Editions of one name can disagree, so none replaces another.
            let path = format!("rims/{name}.{:.12}.xml", Digest::of(xml.trim().as_bytes()).hex());
            Ok(ReferenceFile { path, bytes: xml.into_bytes() })
        });
        fetched.push(Fetched { about: format!("manifest {name}"), file, objection: None });
    }

    let questions = devices.iter().flat_map(|(device, roots)| at_hand.questions(device, roots, at));
    let questions: BTreeMap<_, _> = questions.map(|it| (it.request(), it)).collect();
    let threads = rayon::ThreadPoolBuilder::new().num_threads(CONNECTIONS).build();
    threads.map_err(|error| format!("cannot start threads: {error}"))?.install(|| {
        let replies =
            questions.par_iter().map(|(it, about)| reply(responder, it, about, at_hand, at));
        fetched.par_extend(replies);
    });
    Ok(fetched)
}

fn reply(
    responder: &Service,
    request: &[u8],
    question: &Question<'_>,
    at_hand: &References,
    at: Timestamp,
) -> Fetched {
    let post = Request::post(&responder.url).header("Content-Type", "application/ocsp-request");
    let answered = responder
        .ask(post, request)
        .and_then(|bytes| Ok((at_hand.check_reply(&Reference::read(&bytes)?, question)?, bytes)));
    let objection = answered.as_ref().ok().and_then(|(answer, _)| match answer.standing {
        Standing::Good => (answer.until < at).then_some("the reply has already ended"),
        Standing::Unknown => Some("its issuer does not know it"),
        Standing::OnHold => Some("it is on hold"),
        Standing::Revoked => Some("it is revoked"),
    });
    let file = answered.map(|(answer, bytes)| {
        // The next reply takes this one's place, and must not take a revocation's.
        let folder = if answer.standing == Standing::Revoked { "ocsp/revoked" } else { "ocsp" };
        ReferenceFile { path: format!("{folder}/{:.32}.der", Digest::of(request).hex()), bytes }
    });
    Fetched { about: format!("OCSP reply on {}", question.about()), file, objection }
}
