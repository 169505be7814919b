//! Keeps one node's evidence current.
//!
//! `probes` and `scheduler` look at the `host`, and a `collector` runs them in rounds. `clearing`
//! follows each GPU from one tenant to the next. `outbox` signs what is worth sending, a `courier`
//! takes it from its `spool` to each gate, and `liaison` gets the certificate and the briefing.
//! `daemon` ties these together, and hears Slurm's `epilog`.

mod clearing;
mod collector;
mod courier;
mod daemon;
pub mod epilog;
mod host;
mod liaison;
mod memory;
mod outbox;
mod probes;
mod scheduler;
mod settings;
mod sighting;
mod spool;
mod survey;

pub use clearing::check_log;
pub use daemon::run;
pub use settings::{Attest, Delivery, Gates, Method, Schedule, Settings};
pub use sighting::Sighting;
pub use survey::{Survey, survey};
