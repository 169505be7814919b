//! Signatures and their containers: keys, certificate chains, DSSE, in-toto and Sigstore bundles.
//!
//! Nothing here knows who may say what. That is the job of [`crate::verify`].

mod bundle;
mod chain;
mod dsse;
mod public_key;
mod signed;
mod signing_key;
mod statement;

pub use bundle::{ArtifactDigests, Bundle, Target};
pub(crate) use chain::Certified;
pub use chain::{Authority, Chain};
pub use dsse::Envelope;
pub use public_key::{PublicKey, Refusal};
pub use signed::{Signed, split};
pub use signing_key::{Algorithm, SigningKey};
pub use statement::{Statement, Subject};
