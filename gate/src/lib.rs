//! Makes schedulers obey poolproof's verdicts.
//!
//! `keeper` holds a site and its evidence, and publishes each state of them as a `snapshot`.
//! `placement` asks that whether a workload may go onto a node, and `steering` which nodes are open
//! to whom. `http`, [`kubernetes`] and [`slurm`] put those answers where they are needed.

mod client;
mod http;
mod keeper;
pub mod kubernetes;
mod log;
mod metrics;
mod outlook;
mod placement;
mod reasons;
mod rollout;
mod service;
pub mod slurm;
mod snapshot;
mod steering;

pub use client::Client;
pub use rollout::{Refused, Rollout};
pub use service::{Options, serve};

/// The one set of ciphers, for the gate and for those who call it.
fn ciphers() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring is not post-quantum, and needs no OpenSSL or CMake")]
    rustls::crypto::ring::default_provider().into()
}
