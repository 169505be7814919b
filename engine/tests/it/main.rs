//! Tests of the engine, from signed documents to verdicts. They need no `poolproof` binary.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test's helpers fail by panicking"
)]

mod agreement;
mod cached_engine;
mod envelopes;
mod facts;
mod history;
mod promises;
mod retention;
mod selected_pools;
mod verdicts;
mod verification;
