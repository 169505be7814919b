//! Fixtures for tests: a scratch folder with a shell, and the demo's site with documents to change.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test's helpers fail by panicking"
)]

pub mod chain;
pub mod daemon;
pub mod fleet;
pub mod postgres;
pub mod scenarios;
pub mod shell;
pub mod vms;
