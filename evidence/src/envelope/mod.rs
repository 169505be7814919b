//! Signatures and their containers: keys, certificate chains, DSSE, in-toto and Sigstore bundles.
//!
//! This module checks cryptography only. The engine decides who may sign what.

mod bundle;
mod chain;
mod code_signing;
mod digests;
mod dsse;
mod jwt;
mod names;
mod public_key;
mod signed;
mod signing_key;
mod statement;

pub use bundle::Bundle;
pub(crate) use bundle::{Content, Material, OLDER_MEDIA_TYPE};
pub use chain::{CertificateAuthority, Chain};
pub use chain::{ValidatedLeaf, certificates_in};
pub use digests::{ArtifactDigests, Hash};
pub use dsse::Envelope;
pub(crate) use dsse::decode_base64;
pub use jwt::Jwk;
pub use names::Names;
pub(crate) use public_key::p256_signed_digest;
pub use public_key::{PublicKey, SignatureError};
pub use signed::{Signed, items, split};
pub use signing_key::{Algorithm, SigningIdentity, SigningKey};
pub use statement::{Statement, Subject};
