use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use poolproof_agent::{Attest, Delivery, Gates, Method, Schedule, Settings};
use poolproof_evidence::PoolName;
use poolproof_evidence::hardware::Nonce;
use poolproof_protocol::Client;

use super::Outcome;
use crate::arguments::{self, AgentState};
use crate::host::HostOptions;
use crate::{allocator, output};

#[derive(Args)]
#[command(group = ArgGroup::new("delivery").required(true).args(["gate", "out"]))]
pub(crate) struct Agent {
    /// The gate's URL. Repeat it for each replica, unless they share a database
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    gate: Vec<String>,
    /// The CA certificate to verify the gate with [default: the system's roots]
    #[arg(long, value_name = "PEM", conflicts_with = "out")]
    ca: Option<PathBuf>,
    /// Enrol with the bootstrap token in this file, from `poolproof key invite`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["out", "key"])]
    invitation: Option<PathBuf>,
    /// Enrol with the pod's service account token in this file. Its audience must be `poolproof`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["out", "key"])]
    pod_token: Option<PathBuf>,
    /// Get tokens for the node's Slurm jobs, which ask at this socket
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "/run/poolproof/token.sock", conflicts_with_all = ["out", "once"])]
    token_socket: Option<PathBuf>,
    /// Write each round of evidence to a file in this folder instead of sending it
    #[arg(long, value_name = "DIR", requires = "pool")]
    out: Option<PathBuf>,
    /// The node's pool, for --out
    #[arg(long, requires = "out")]
    pool: Option<PoolName>,
    /// The node's nonce from `poolproof challenge`, for --out with --attest
    #[arg(long, value_name = "HEX", requires_all = ["out", "attest"])]
    nonce: Option<Nonce>,
    /// Collect once. Exit 1 if some evidence could not be collected
    #[arg(long)]
    once: bool,
    /// The time between two samples
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = period, conflicts_with = "once")]
    period: Duration,
    /// The private key to sign with [default: one that the agent makes, and enrols]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// That key's certificate, followed by any intermediates, for a signer with a `ca`
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    /// How to clear a GPU between tenants. If several are given, the first that works is used
    #[arg(
        long,
        value_enum,
        value_name = "WAY",
        value_delimiter = ',',
        default_value = "driver-scrub"
    )]
    clear: Vec<ClearMethod>,
    /// The host's program for `--clear scrubber` [default: poolproof-scrub, from the agent's path]
    #[arg(long, value_name = "PATH")]
    scrubber: Option<String>,
    /// The hardware that attests the node
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',')]
    attest: Vec<Attester>,
    #[command(flatten)]
    state: AgentState,
    #[command(flatten)]
    host: HostOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ClearMethod {
    /// nvidia-smi --gpu-reset
    Reset,
    /// Overwrite the GPU's memory
    Scrubber,
    /// Only check that the driver scrubs freed memory, and that all of it is free
    DriverScrub,
    /// Log each use, but do not clear
    None,
}

#[derive(Clone, Copy, ValueEnum)]
enum Attester {
    /// The TPM, through tpm2-tools
    Tpm,
    /// The TPM, with the IMA log
    Ima,
    /// The GPUs, through nvattest
    Gpu,
    /// The confidential VM, through the kernel or Azure's vTPM
    Vm,
}

fn period(text: &str) -> Result<Duration, String> {
    let fits =
        |period: &Duration| (Duration::from_millis(100)..=Duration::from_secs(90)).contains(period);
    Some(arguments::duration(text)?)
        .filter(fits)
        .ok_or("write from `100ms` to `90s`: the rules allow no gap of two minutes".to_owned())
}

impl Agent {
    pub(super) fn run(self) -> Outcome {
        if !self.once {
            allocator::reduce_memory();
        }
        let methods = self.methods()?;
        let attest = self.attest.iter().map(|attester| match attester {
            Attester::Tpm => Attest::Tpm,
            Attester::Ima => Attest::Ima,
            Attester::Gpu => Attest::Gpu,
            Attester::Vm => Attest::Vm,
        });
        let settings = Settings { methods, attest: attest.collect(), ..self.host.settings()? };
        let delivery = match self.out.zip(self.pool) {
            Some(_) if !self.attest.is_empty() && self.nonce.is_none() => {
                return Err("with no gate to issue one, --attest needs --nonce".to_owned().into());
            }
            Some((folder, pool)) => Delivery::Folder { folder, pool, nonce: self.nonce },
            None => {
                let replicas =
                    self.gate.iter().map(|url| Client::new(url, self.ca.as_deref(), None));
                let replicas = replicas.collect::<Result<_, _>>()?;
                Delivery::Gates(Gates {
                    replicas,
                    invitation: self.invitation,
                    pod_token: self.pod_token,
                    token_socket: self.token_socket,
                })
            }
        };
        let (period, signer) =
            ((!self.once).then_some(self.period), self.key.map(|key| (key, self.cert)));
        let unseen = poolproof_agent::run(
            &settings,
            &Schedule { state: self.state.folder, period, signer, delivery },
        )?;
        if !unseen.is_empty() {
            output::note(
                "some evidence says that it is unseen; `poolproof doctor` tells which rules need it",
            );
        }
        Ok(unseen.is_empty().into())
    }

    fn methods(&self) -> Result<Vec<Method>, String> {
        match (self.clear.contains(&ClearMethod::Scrubber), &self.scrubber) {
            _ if self.clear.contains(&ClearMethod::None) && self.clear.len() > 1 => {
                Err("`--clear none` goes with no other way")
            }

            (false, Some(_)) => Err("--scrubber runs only with `--clear scrubber`"),
            (_, Some(path)) if !path.starts_with('/') => Err("--scrubber takes an absolute path"),
            _ => Ok(()),
        }?;
        let methods = self.clear.iter().filter_map(|way| match way {
            ClearMethod::Reset => Some(Ok(Method::Reset)),
            ClearMethod::Scrubber => {
                Some(self.scrubber.clone().map(Method::Scrubber).map_or_else(shipped_scrubber, Ok))
            }
            ClearMethod::DriverScrub => Some(Ok(Method::DriverScrub)),
            ClearMethod::None => None,
        });
        methods.collect()
    }
}

fn shipped_scrubber() -> Result<Method, String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut files = std::env::split_paths(&path).map(|folder| folder.join("poolproof-scrub"));
    files.find(|file| file.is_absolute() && file.is_file()).map(Method::ShippedScrubber).ok_or_else(|| {
        "`--clear scrubber` needs poolproof-scrub on the path, as docs/clearing.md says, or --scrubber".to_owned()
    })
}
