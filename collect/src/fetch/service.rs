//! An HTTP client for one service, with retries.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use poolproof_evidence::bounds;
use ureq::Agent;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

/// The pause before each retry, unless the service gives one.
const PAUSE_SECONDS: [u64; 3] = [1, 3, 9];
const MAX_PAUSE_SECONDS: u64 = 60;

/// One of a vendor's services, or a mirror of it.
pub struct Service {
    pub(super) url: String,
    key: Option<String>,
    agent: Agent,
    /// Set once the service is unreachable, so that the remaining requests fail at once.
    outage: OnceLock<String>,
}

impl Service {
    /// `key` is NVIDIA's service key, for those who have one.
    pub fn new(url: &str, key: Option<String>) -> Self {
        #[allow(deprecated, reason = "ring is not post-quantum; what comes is public")]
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

    /// A file below the service's address, or `None` if it has none.
    pub(crate) fn get(&self, path: &str, most_bytes: u64) -> Result<Option<Vec<u8>>, String> {
        let url = format!("{}/{path}", self.url.trim_end_matches('/'));
        self.send(ureq::http::Request::get(url), &[], most_bytes)
    }

    pub(super) fn ask(
        &self,
        request: ureq::http::request::Builder,
        body: &[u8],
    ) -> Result<Vec<u8>, String> {
        self.send(request, body, bounds::REFERENCE_BYTES)?
            .ok_or_else(|| "the service does not have it".to_owned())
    }

    fn send(
        &self,
        request: ureq::http::request::Builder,
        body: &[u8],
        most_bytes: u64,
    ) -> Result<Option<Vec<u8>>, String> {
        Ok(self.respond(request, body, most_bytes)?.map(Response::into_body))
    }

    pub(super) fn respond(
        &self,
        mut request: ureq::http::request::Builder,
        body: &[u8],
        most_bytes: u64,
    ) -> Result<Option<Response<Vec<u8>>>, String> {
        if let Some(outage) = self.outage() {
            return Err(outage.to_owned());
        }
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let fail = |why: String| {
            self.outage.get_or_init(|| format!("cannot reach {}: {why}", self.url)).clone()
        };
        let request = request.body(body).map_err(|error| fail(error.to_string()))?;
        let send = || match body {
            [] => self.agent.run(request.clone().map(drop)),
            _ => self.agent.run(request.clone()),
        };
        let mut response = with_retries(send).map_err(|error| fail(error.to_string()))?;
        match response.status() {
            StatusCode::OK => {
                let body = response.body_mut().with_config().limit(most_bytes);
                let bytes = body
                    .read_to_vec()
                    .map_err(|error| format!("the answer cannot be read: {error}"))?;
                Ok(Some(response.map(|_| bytes)))
            }
            StatusCode::NOT_FOUND => Ok(None),
            status if is_busy(status) => Err(fail(format!("it keeps answering {status}"))),
            status => Err(format!("the service answered {status}")),
        }
    }
}

fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

/// Retries while the service is busy, and returns the last response.
fn with_retries<B, E>(mut send: impl FnMut() -> Result<Response<B>, E>) -> Result<Response<B>, E> {
    for usual in PAUSE_SECONDS {
        let response = send()?;
        if !is_busy(response.status()) {
            return Ok(response);
        }
        let asked = response
            .headers()
            .get("retry-after")
            .and_then(|header| header.to_str().ok()?.parse().ok());
        std::thread::sleep(Duration::from_secs(asked.unwrap_or(usual).min(MAX_PAUSE_SECONDS)));
    }
    send()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_of(statuses: &[u16]) -> u16 {
        let mut statuses = statuses.iter();
        let send = || {
            Response::builder()
                .status(*statuses.next().unwrap())
                .header("retry-after", "0")
                .body(())
        };
        with_retries(send).unwrap().status().as_u16()
    }

    #[test]
    fn only_a_busy_service_is_asked_again_and_not_for_ever() {
        assert_eq!(last_of(&[429, 503, 200]), 200);
        assert_eq!(last_of(&[404, 200]), 404);
        assert_eq!(last_of(&[503, 503, 503, 429, 200]), 429);
    }
}
