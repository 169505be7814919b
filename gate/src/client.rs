//! Calling a gate.

use std::path::Path;
use std::time::Duration;

use poolproof_engine::bounds::POLICY_FILE_BYTES;
use poolproof_engine::syntax::Problem;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::Agent;
use ureq::http::{Method, Request};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use crate::Rollout;

const ANSWER_BYTES: u64 = 256 << 20;

pub struct Client {
    url: String,
    token: Option<String>,
    agent: Agent,
}

pub(crate) enum Unanswered {
    /// The gate is away, or not ready.
    Away(String),
    Refused(String),
}

impl From<Unanswered> for String {
    fn from((Unanswered::Away(why) | Unanswered::Refused(why)): Unanswered) -> Self {
        why
    }
}

#[derive(Deserialize)]
struct Complaint {
    error: String,
}

impl Client {
    /// Without `authority`, the system's roots are trusted.
    pub fn new(url: &str, authority: Option<&Path>, token: Option<&Path>) -> Result<Self, Problem> {
        let read = |path| poolproof_site::read_source(path, POLICY_FILE_BYTES);
        let roots = match authority.map(read).transpose()? {
            None => RootCerts::PlatformVerifier,
            Some(file) => {
                let items = ureq::tls::parse_pem(file.text.as_bytes()).flatten();
                let roots: Vec<_> = items
                    .filter_map(
                        |item| if let PemItem::Certificate(it) = item { Some(it) } else { None },
                    )
                    .collect();
                if roots.is_empty() {
                    return Err(Problem::new(&file.name, "it has no certificate in PEM"));
                }
                roots.into()
            }
        };
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crate::ciphers());
        let config = Agent::config_builder().tls_config(tls.root_certs(roots).build());
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            token: token.map(read).transpose()?.map(|file| file.text.trim().to_owned()),
            agent: config.http_status_as_error(false).max_redirects(0).proxy(None).build().into(),
        })
    }

    pub fn rollout(&self) -> Result<Rollout, String> {
        Ok(self.call(Method::GET, "/v1/rollout", Vec::new(), Duration::from_mins(2))?)
    }

    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        patience: Duration,
    ) -> Result<T, Unanswered> {
        let body = serde_json::to_vec(body).map_err(|it| Unanswered::Refused(it.to_string()))?;
        self.call(Method::POST, path, body, patience)
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        patience: Duration,
    ) -> Result<T, Unanswered> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.header("content-type", "application/json").body(body);
        let request = request.map_err(|it| Unanswered::Refused(format!("{}: {it}", self.url)))?;
        let request = self.agent.configure_request(request).timeout_global(Some(patience)).build();
        let away =
            |error| Unanswered::Away(format!("cannot reach the gate at {}: {error}", self.url));
        let mut response = self.agent.run(request).map_err(away)?;
        let body =
            response.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec().map_err(away)?;
        let status = response.status();
        if status.is_success() {
            let unreadable =
                |error| Unanswered::Refused(format!("{} is no gate: {error}", self.url));
            return serde_json::from_slice(&body).map_err(unreadable);
        }
        let why = serde_json::from_slice(&body).map(|it: Complaint| it.error).unwrap_or_default();
        let why = format!("the gate answered {status}: {why}");
        Err(if status.is_server_error() { Unanswered::Away(why) } else { Unanswered::Refused(why) })
    }
}
