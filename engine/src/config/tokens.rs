//! `[tokens]`: the JWTs that the gate issues to workloads that it allows.

use jiff::SignedDuration;
use poolproof_evidence::envelope::{Jwk, PublicKey};
use serde::Deserialize;

use super::reader::{ConfigReader, SpannedString};

const LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const LIFETIMES: std::ops::RangeInclusive<SignedDuration> =
    SignedDuration::from_secs(5)..=SignedDuration::from_hours(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RawTokens {
    issuer: SpannedString,
    keys: Vec<SpannedString>,
    lifetime: Option<SpannedString>,
}

/// The `[tokens]` table.
#[derive(Debug)]
#[non_exhaustive]
pub struct TokenSettings {
    /// The URL under which verifiers find the discovery document.
    pub issuer: String,
    /// The keys that the gate publishes. It signs with one of them.
    pub keys: Vec<PublicKey>,
    /// The longest life of a token.
    pub lifetime: SignedDuration,
}

impl TokenSettings {
    pub(super) fn read(
        RawTokens { issuer, keys, lifetime }: &RawTokens,
        reader: &mut ConfigReader<'_>,
    ) -> Self {
        if !is_issuer(issuer.get_ref()) {
            let hint = "write https://HOST[:PORT][/PATH], with no slash at its end; verifiers compare it exactly";
            reader.report(issuer, "this is no issuer's URL", hint);
        }
        if keys.is_empty() {
            let hint = "`poolproof key new keys/token --algorithm p256` makes one";
            reader.report(issuer, "[tokens] has no `keys`", hint);
        }
        let length = reader.length(lifetime).unwrap_or(LIFETIME);
        if let Some(place) = lifetime.as_ref().filter(|_| !LIFETIMES.contains(&length)) {
            reader.report(place, "the lifetime is from 5s to 1h", "nothing can take a token back");
        }
        let read = |pem: &str| PublicKey::from_pem(pem).and_then(|key| Jwk::of(&key).map(|_| key));
        let keys = keys.iter().filter_map(|path| reader.load(path, read)).collect();
        Self { issuer: issuer.get_ref().clone(), keys, lifetime: length }
    }
}

/// Without TLS, anyone on the way could serve other keys.
fn is_issuer(url: &str) -> bool {
    let local = url
        .strip_prefix("http://")
        .filter(|rest| matches!(rest.split([':', '/']).next(), Some("127.0.0.1" | "localhost")));
    url.strip_prefix("https://").or(local).is_some_and(|rest| {
        let is_plain = |c: char| c.is_ascii_graphic() && !"?#@".contains(c);
        !rest.is_empty()
            && !rest.starts_with('/')
            && !rest.ends_with('/')
            && rest.chars().all(is_plain)
    })
}
