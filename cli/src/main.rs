//! The `poolproof` command.

use std::process::ExitCode;

/// The system's allocator took a tenth of the time of each admission.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    poolproof::run()
}
