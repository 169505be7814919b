//! `[[registries]]`: the only hosts that the gate asks about images.

use poolproof_evidence::envelope::certificates_in;
use serde::Deserialize;

use super::reader::{ConfigReader, SpannedString};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RawRegistry {
    host: SpannedString,
    #[serde(default)]
    other_hosts: Vec<String>,
    ca: Option<SpannedString>,
    #[serde(default)]
    plain_http: bool,
}

/// One entry of `[[registries]]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Registry {
    /// Its host, with any port, as images name it.
    pub host: String,
    /// Globs for the hosts that it may send the gate to, for tokens and for layers.
    pub other_hosts: Vec<String>,
    /// The certificates to verify it with, in DER. If there are none, the system's roots are used.
    pub roots: Vec<Vec<u8>>,
    /// Whether it is asked without TLS.
    pub plain_http: bool,
}

pub(super) fn read(raw: &[RawRegistry], reader: &mut ConfigReader<'_>) -> Vec<Registry> {
    let mut registries = Vec::<Registry>::new();
    for RawRegistry { host: place, other_hosts, ca, plain_http } in raw {
        let host = place.get_ref().to_ascii_lowercase();
        let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || "-.:[]".contains(c));
        if host.is_empty() || !is_host {
            let hint = "write it as an image's name begins, as in registry.example.com:5000";
            reader.report(place, format!("`{place}` is not a host"), hint);
        } else if registries.iter().any(|other| other.host == host) {
            reader.report(place, format!("`{place}` is listed twice"), "remove one entry");
        }
        let roots = ca.as_ref().and_then(|path| reader.load(path, certificates_in));
        registries.push(Registry {
            host,
            other_hosts: other_hosts.clone(),
            roots: roots.unwrap_or_default(),
            plain_http: *plain_http,
        });
    }
    registries
}
