//! Turns the output of the tools that operators already run into evidence.

pub mod advisories;

pub mod fetch;
mod format;
mod gpu;
mod import;
mod imported;
mod input;
mod lines;
mod masking;
mod merge;
mod placement;
mod pool;
mod prometheus;
mod reader;
pub mod registry;
mod scheduler;
mod stream;
#[cfg(test)]
mod testing;
pub mod tpm;

use poolproof_evidence::Submission;
use poolproof_evidence::syntax::{Problem, text};

pub use format::Format;
pub use gpu::Owner;
pub use import::Import;
pub use imported::Imported;
pub use input::Input;
pub use masking::mask_names;
pub use pool::{Selection, SeriesOptions, Signal, Unit};
pub use scheduler::{kubernetes, slurm};
pub use stream::Stream;

/// Reads a pod, a controller's template, a Slurm job or poolproof's own description of a workload.
pub fn read_workload(input: &Input) -> Result<Submission, Problem> {
    scheduler::read_submission(&text::decode(&input.bytes))
        .map_err(|error| error.in_file(&input.name))
}
