//! Decides whether a GPU pool may host a workload, from signed evidence and Cedar rules.
//!
//! The engine has no clock, files or network: time and bytes are arguments. Its modules follow
//! the flow, and each imports only from those before it:
//!
//! [`envelope`] → [`artifact`] → [`hardware`] → [`evidence`] → [`config`] → [`verify`] → [`facts`]
//! → [`policy`] → [`verdict`]

pub mod artifact;
pub mod bounds;
pub mod config;
mod detect;
pub mod envelope;
pub mod evidence;
pub mod facts;
pub mod hardware;
pub mod policy;
pub mod syntax;
pub mod verdict;
pub mod verify;
