use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use poolproof_gate::slurm::Hooks;

use super::Outcome;
use crate::Answer;
use crate::arguments::Credentials;
use crate::output::{self, Failure};

#[derive(Subcommand)]
pub(crate) enum Slurm {
    /// Decide on a job that is about to start, as PrologSlurmctld. Only exit code 0 lets it
    Prolog {
        /// The job's number
        job: u32,
        #[command(flatten)]
        options: Options,
    },
    /// Write the table that job_submit.lua reads, and keep waiting jobs off closed nodes
    Steer {
        /// Do so again and again, with this pause [default: once]
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
        every: Option<u64>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Args)]
pub(crate) struct Options {
    /// The gate
    #[arg(
        long,
        value_name = "URL",
        env = "POOLPROOF_GATE",
        hide_env_values = true,
        default_value = "http://127.0.0.1:8470"
    )]
    gate: String,
    #[command(flatten)]
    credentials: Credentials,
    /// The folder for the table
    #[arg(
        long,
        value_name = "DIR",
        env = "POOLPROOF_STATE",
        hide_env_values = true,
        default_value = "/var/lib/poolproof-slurm"
    )]
    state: PathBuf,
}

impl Options {
    fn hooks(self) -> Result<Hooks, Failure> {
        Ok(Hooks { gate: self.credentials.client(&self.gate)?, state: self.state })
    }
}

impl Slurm {
    pub(super) fn run(self) -> Outcome {
        match self {
            Self::Prolog { job, options } => {
                let start = options.hooks()?.prolog(job)?;
                start.message.iter().for_each(|message| output::note(message));
                Ok(if start.is_admitted { Answer::Yes } else { Answer::No })
            }
            Self::Steer { every: Some(pause), options } => {
                options.hooks()?.keep_steering(Duration::from_secs(pause))
            }
            Self::Steer { every: None, options } => {
                options.hooks()?.steer()?;
                Ok(Answer::Yes)
            }
        }
    }
}
