//! JSON Web Tokens that are signed with ES256, and their keys (RFC 7515, 7517 and 7518).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;

use super::{PublicKey, SigningKey};

const ALGORITHM: &str = "ES256";

/// A P-256 public key, as a key set lists it.
#[derive(Clone, Debug, Serialize)]
pub struct Jwk {
    kty: &'static str,
    crv: &'static str,
    alg: &'static str,
    r#use: &'static str,
    kid: String,
    x: String,
    y: String,
}

#[derive(Serialize)]
struct Header {
    alg: &'static str,
    typ: &'static str,
    kid: String,
}

impl Jwk {
    /// Its id is the key's fingerprint in hex.
    pub fn of(key: &PublicKey) -> Result<Self, String> {
        let point = key.p256_point().and_then(|point| point.get(1..)?.split_at_checked(32));
        let (x, y) =
            point.ok_or("it is not a P-256 key; `poolproof key new --algorithm p256` makes one")?;
        let (x, y) = (URL_SAFE_NO_PAD.encode(x), URL_SAFE_NO_PAD.encode(y));
        Ok(Self {
            kty: "EC",
            crv: "P-256",
            alg: ALGORITHM,
            r#use: "sig",
            kid: key.fingerprint().hex(),
            x,
            y,
        })
    }
}

impl SigningKey {
    /// Signs some claims. The key must be on P-256.
    pub fn sign_jwt(&self, claims: &impl Serialize) -> Result<String, String> {
        let header = Header { alg: ALGORITHM, typ: "JWT", kid: Jwk::of(self.public_key())?.kid };
        let encoded = |json: serde_json::Result<Vec<u8>>| {
            json.map(|json| URL_SAFE_NO_PAD.encode(json)).map_err(|error| error.to_string())
        };
        let signed = format!(
            "{}.{}",
            encoded(serde_json::to_vec(&header))?,
            encoded(serde_json::to_vec(claims))?
        );
        let signature = p256::ecdsa::Signature::from_der(&self.sign(signed.as_bytes())?)
            .map_err(|error| error.to_string())?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature.to_bytes())))
    }
}
