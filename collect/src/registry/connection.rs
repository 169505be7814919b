//! HTTP calls to one repository of a registry: its login, its redirects, and the hosts allowed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use poolproof_evidence::syntax::Digest;
use serde::Deserialize;
use ureq::http::{Method, Request, Response, StatusCode, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};
use wildmatch::WildMatch;

use super::Credentials;

const MAX_RESPONSE_BYTES: u64 = 4 << 20;
const MAX_REDIRECTS: usize = 4;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// How to reach one registry.
pub struct Endpoint {
    pub host: String,
    /// Globs for the hosts that it may send us to. No other host is contacted.
    pub other_hosts: Vec<String>,
    /// In DER. If there are none, the system's roots are used.
    pub roots: Vec<Vec<u8>>,
    pub plain_http: bool,
    pub credentials: Credentials,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("the registry does not answer: {0}")]
    Unavailable(String),
    #[error("the registry answered {0}; the gate may need a pull secret for it")]
    Refused(StatusCode),
    #[error("the registry sends the gate to {0}, which is not in its `other_hosts`")]
    UnlistedHost(String),
    #[error("the registry's answer cannot be used: {0}")]
    BadAnswer(&'static str),
}

pub(super) struct Connection<'a> {
    endpoint: &'a Endpoint,
    repository: &'a str,
    agent: Agent,
    deadline: Instant,
    authorization: Option<String>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

fn unavailable(error: impl ToString) -> RegistryError {
    RegistryError::Unavailable(error.to_string())
}

fn header_of<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// The body of a 200, or `None` for a 404.
fn body_of(mut response: Response<Body>) -> Result<Option<Vec<u8>>, RegistryError> {
    match response.status() {
        StatusCode::OK => {
            let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES);
            body.read_to_vec().map(Some).map_err(unavailable)
        }
        StatusCode::NOT_FOUND => Ok(None),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            Err(unavailable(status))
        }
        status => Err(RegistryError::Refused(status)),
    }
}

/// A parameter of a `WWW-Authenticate` header, which registries always quote.
fn parameter<'h>(challenge: &'h str, name: &str) -> Option<&'h str> {
    challenge.split_once(&format!("{name}=\""))?.1.split('"').next()
}

impl<'a> Connection<'a> {
    /// `timeout` is for all of its calls together.
    pub(super) fn new(endpoint: &'a Endpoint, repository: &'a str, timeout: Duration) -> Self {
        let roots = match endpoint.roots.as_slice() {
            [] => RootCerts::PlatformVerifier,
            roots => roots.iter().map(|der| Certificate::from_der(der).to_owned()).into(),
        };
        #[allow(deprecated, reason = "ring is not post-quantum, but needs no OpenSSL or CMake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0);
        let (agent, deadline) = (config.build().into(), Instant::now() + timeout);
        Self { endpoint, repository, agent, deadline, authorization: None }
    }

    /// Something below the repository, such as `manifests/latest`.
    pub(super) fn get(&mut self, path: &str) -> Result<Option<Vec<u8>>, RegistryError> {
        let response = self.call(Method::GET, path)?;
        // Registries without the referrers API refuse it in several ways.
        let lacks_api =
            path.starts_with("referrers/") && matches!(response.status().as_u16(), 400 | 405 | 406);
        if lacks_api { Ok(None) } else { body_of(response) }
    }

    /// A manifest's digest, if the registry states it without sending the manifest.
    pub(super) fn digest_header(&mut self, path: &str) -> Result<Option<Digest>, RegistryError> {
        let response = self.call(Method::HEAD, path)?;
        let stated = header_of(&response, "docker-content-digest")
            .filter(|_| response.status() == StatusCode::OK);
        Ok(stated.and_then(|digest| digest.parse().ok()))
    }

    /// Docker Hub's API is not on the host that its images name.
    fn origin(&self) -> String {
        let Endpoint { host, plain_http, .. } = self.endpoint;
        let host = if host == "docker.io" { "registry-1.docker.io" } else { host };
        format!("{}://{host}", if *plain_http { "http" } else { "https" })
    }

    fn call(&mut self, method: Method, path: &str) -> Result<Response<Body>, RegistryError> {
        let url = format!("{}/v2/{}/{path}", self.origin(), self.repository);
        let response = self.follow(&method, &url, self.authorization.as_deref())?;
        let challenge = header_of(&response, "www-authenticate");
        let Some(challenge) = challenge.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
        else {
            return Ok(response);
        };
        self.authorization = self.log_in(challenge)?;
        self.follow(&method, &url, self.authorization.as_deref())
    }

    fn log_in(&self, challenge: &str) -> Result<Option<String>, RegistryError> {
        let login = self.endpoint.credentials.header_for(&self.endpoint.host, self.repository);
        if !challenge.to_ascii_lowercase().starts_with("bearer") {
            return Ok(login);
        }
        let realm = parameter(challenge, "realm")
            .ok_or(RegistryError::BadAnswer("it names no token service"))?;
        let service = parameter(challenge, "service").unwrap_or_default();
        let service =
            percent_encoding::utf8_percent_encode(service, percent_encoding::NON_ALPHANUMERIC);
        let separator = if realm.contains('?') { '&' } else { '?' };
        let url = format!(
            "{realm}{separator}service={service}&scope=repository:{}:pull",
            self.repository
        );
        let answer =
            body_of(self.follow(&Method::GET, &url, login.as_deref())?)?.unwrap_or_default();
        let token = serde_json::from_slice::<Token>(&answer)
            .ok()
            .and_then(|all| all.token.or(all.access_token));
        Ok(Some(format!("Bearer {}", token.ok_or(RegistryError::BadAnswer("it has no token"))?)))
    }

    /// Follows redirects. Only the first host gets `authorization`.
    fn follow(
        &self,
        method: &Method,
        url: &str,
        authorization: Option<&str>,
    ) -> Result<Response<Body>, RegistryError> {
        let (first, mut url) = (self.checked_origin(url)?, url.to_owned());
        for _ in 0..MAX_REDIRECTS {
            let origin = self.checked_origin(&url)?;
            let mut request =
                Request::builder().method(method).uri(&url).header(header::ACCEPT, MANIFEST_TYPES);
            if let Some(authorization) = authorization.filter(|_| origin == first) {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            let request = request
                .body(())
                .map_err(|_| RegistryError::BadAnswer("its token or the login is not text"))?;
            let left = self
                .deadline
                .saturating_duration_since(Instant::now())
                .max(Duration::from_millis(1));
            let request = self.agent.configure_request(request).timeout_global(Some(left)).build();
            let response = self.agent.run(request).map_err(unavailable)?;
            match header_of(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(path) if path.starts_with('/') => url = format!("{origin}{path}"),
                Some(other) => url = other.to_owned(),
                None => return Ok(response),
            }
        }
        Err(RegistryError::BadAnswer("it redirects too often"))
    }

    /// The scheme and host of a URL, if the site allows them.
    fn checked_origin(&self, url: &str) -> Result<String, RegistryError> {
        let uri = url.parse::<Uri>().ok();
        let parts = uri.as_ref().and_then(|uri| uri.scheme_str().zip(uri.authority()));
        let (scheme, host) = parts.ok_or(RegistryError::BadAnswer("it gives an invalid URL"))?;
        let (origin, host) =
            (format!("{scheme}://{host}").to_ascii_lowercase(), host.as_str().to_ascii_lowercase());
        let is_listed = !host.contains('@')
            && self.endpoint.other_hosts.iter().any(|glob| WildMatch::new(glob).matches(&host));
        let is_allowed = origin == self.origin()
            || (is_listed && (scheme == "https" || self.endpoint.plain_http));
        if is_allowed { Ok(origin) } else { Err(RegistryError::UnlistedHost(origin)) }
    }
}
