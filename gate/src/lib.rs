//! The service that makes schedulers obey poolproof's verdicts.
//!
//! `ingestor` verifies and stores evidence, and publishes each new state as a `snapshot`.
//! `placement` asks a snapshot whether a workload may go onto a node, and `steering` asks which
//! nodes are open to whom. `http`, [`kubernetes`] and [`slurm`] deliver those answers.
//!
//! `agents` enrols nodes and sends them their configuration. `series` and `advisories` fetch the
//! evidence that no node sends. `incidents` checks the work that is already running. `service`
//! builds these parts, and `background` runs the periodic ones as supervised `tasks`.
//!
//! `checkpoints` saves what is in memory, so that a start is quick. `journal` writes the summaries
//! that an audit reads. `rotation` takes up new keys. `tokens` puts an allow into a JWT.

mod advisories;
mod agents;
mod background;
mod checkpoints;
mod clock;
mod decisions;
mod feasibility;
mod http;
mod incidents;
mod ingestor;
mod journal;
pub mod kubernetes;
mod metrics;
mod placement;
mod rate_limit;
mod reasons;
mod rollout;
mod rotation;
mod series;
mod service;
mod signer;
#[cfg(test)]
mod simulation;
pub mod slurm;
mod snapshot;
mod steering;
mod tasks;
mod tokens;

pub use agents::Registrar;
pub use background::Services;
pub use clock::Clock;
pub use http::{CheckRequest, ReportPage, ReportRenderer};
pub use ingestor::StoreAddress;
pub use rollout::{Refused, Rollout};
pub use rotation::KeyFiles;
pub use service::{Options, SiteSource, serve};
pub use tokens::TokenKey;
