//! Checking one piece of proof, with no site.

mod gpu;
mod signatures;
mod tpm;

use clap::Subcommand;

use super::Outcome;

#[derive(Subcommand)]
pub(crate) enum Verify {
    #[command(flatten)]
    Signatures(signatures::Verify),
    #[command(flatten)]
    Gpu(gpu::Verify),
    #[command(flatten)]
    Tpm(tpm::Verify),
}

impl Verify {
    pub(super) fn run(self) -> Outcome {
        match self {
            Self::Signatures(command) => command.run(),
            Self::Gpu(command) => command.run(),
            Self::Tpm(command) => command.run(),
        }
    }
}
