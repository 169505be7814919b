//! The key that signs tokens, and the documents by which others verify them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use poolproof_engine::config::TokenSettings;
use poolproof_evidence::envelope::{Jwk, SigningKey};
use poolproof_evidence::syntax::Problem;
use serde::Serialize;

pub(crate) const KEY_SET: &str = "/.well-known/jwks.json";

/// The private key, which can be replaced while the gate runs.
pub struct TokenKey {
    pub(crate) file: PathBuf,
    pub(crate) key: RwLock<Arc<SigningKey>>,
}

impl TokenKey {
    pub fn open(file: PathBuf) -> Result<Self, Problem> {
        Ok(Self { key: Arc::new(Self::read(&file)?).into(), file })
    }

    pub(crate) fn read(file: &Path) -> Result<SigningKey, Problem> {
        let key = poolproof_files::read_signing_key(file)?;
        Jwk::of(key.public_key())
            .map_err(|why| Problem::new(poolproof_files::name_of(file), why))?;
        Ok(key)
    }

    /// An error unless the site publishes it, since nobody could verify its tokens.
    pub(super) fn current(&self, settings: &TokenSettings) -> Result<Arc<SigningKey>, String> {
        let key = Some(Arc::clone(&self.key.read()))
            .filter(|key| settings.keys.contains(key.public_key()));
        key.ok_or_else(|| {
            "the gate's --token-key is revoked, or is not among the `keys` of [tokens]".to_owned()
        })
    }
}

#[derive(Serialize)]
pub(crate) struct KeySet {
    keys: Vec<Jwk>,
}

impl KeySet {
    pub(crate) fn of(settings: &TokenSettings) -> Self {
        Self { keys: settings.keys.iter().flat_map(Jwk::of).collect() }
    }
}

/// The part of OpenID Connect's discovery document that federation uses. Nobody logs in here.
#[derive(Serialize)]
pub(crate) struct Discovery<'a> {
    issuer: &'a str,
    jwks_uri: String,
    response_types_supported: [&'static str; 1],
    subject_types_supported: [&'static str; 1],
    id_token_signing_alg_values_supported: [&'static str; 1],
    claims_supported: [&'static str; 5],
}

impl<'a> Discovery<'a> {
    pub(crate) fn of(TokenSettings { issuer, .. }: &'a TokenSettings) -> Self {
        Self {
            issuer,
            jwks_uri: format!("{issuer}{KEY_SET}"),
            response_types_supported: ["id_token"],
            subject_types_supported: ["public"],
            id_token_signing_alg_values_supported: ["ES256"],
            claims_supported: ["iss", "sub", "aud", "iat", "exp"],
        }
    }
}
