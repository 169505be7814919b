//! The tokens that the gate issues on an allow, and the keys that Vault releases for them.

pub(crate) mod command;
mod jobs;
mod pods;
mod vault;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use poolproof_testkit::shell::{Shell, page};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::Value;

use crate::manual::commands;

/// Runs the manual's first block.
fn turn_on(shell: &Shell, issuer: &str) {
    let [first, _, _, _, _] = commands(&page("key-release.md"));
    shell.run(&format!("GATE={issuer}\n{first}")).exits(0);
}

/// The claims of a token, if a key of the set has signed it.
fn verified(token: &str, key_set: &Value) -> Option<Value> {
    let decode = |text: &str| URL_SAFE_NO_PAD.decode(text).unwrap();
    let (signed, signature) = token.rsplit_once('.').unwrap();
    let [header, claims] = <[&str; 2]>::from(signed.split_once('.').unwrap())
        .map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap());
    assert_eq!(header["alg"], "ES256");
    let key = key_set["keys"].as_array().unwrap().iter().find(|key| key["kid"] == header["kid"])?;
    let [x, y] = ["x", "y"].map(|name| decode(key[name].as_str().unwrap()));
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, [vec![4], x, y].concat());
    key.verify(signed.as_bytes(), &decode(signature)).ok().map(|()| claims)
}
