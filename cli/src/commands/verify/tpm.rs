use clap::Subcommand;

use crate::commands::Outcome;

#[derive(Subcommand)]
pub(crate) enum Verify {}

impl Verify {
    pub(super) fn run(self) -> Outcome {
        match self {}
    }
}
