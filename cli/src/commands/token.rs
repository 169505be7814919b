use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use poolproof_engine::verdict::Decision;
use poolproof_protocol::{Client, IssuedToken, LogThrottle, POD_TOKEN, TokenAnswer, TokenRequest};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use crate::output::{Failure, Output, Tone};
use crate::{ExitStatus, allocator, arguments};

const GATE_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct Token {
    /// The service that the token is for, as its role names it
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    audience: String,
    /// Write the token to this file, and remove that on a deny [default: print it]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep running, and replace the file at half of each token's life
    #[arg(long, requires = "out")]
    keep_fresh: bool,
    /// The file's permissions. Use 640 for a container with another user
    #[arg(long, value_name = "OCTAL", default_value = "600", value_parser = mode, requires = "out")]
    file_mode: u32,
    /// For how long to wait for a first verdict, or for a neighbour's GPU to be cleared
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = arguments::duration)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
    /// The gate's URL
    #[arg(long, value_name = "URL", requires = "pod_token", help_heading = "In a pod")]
    gate: Option<String>,
    /// The CA certificate to verify the gate with [default: the system's roots]
    #[arg(long, value_name = "PEM", requires = "gate", help_heading = "In a pod")]
    ca: Option<PathBuf>,
    /// A file with the pod's service account token. Its audience must be `poolproof`
    #[arg(long, value_name = "FILE", requires = "gate", help_heading = "In a pod")]
    pod_token: Option<PathBuf>,
    /// The agent's --token-socket
    #[arg(
        long,
        value_name = "PATH",
        default_value = "/run/poolproof/token.sock",
        conflicts_with = "gate",
        help_heading = "In a Slurm job"
    )]
    socket: PathBuf,
}

#[derive(Serialize)]
struct TokenOutput {
    decision: Decision,
    /// Left out if it is in a file.
    token: Option<String>,
    expires_in: Option<u64>,
    reasons: Option<String>,
}

fn mode(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= 0o666)
        .ok_or("write it as in 600 or 640")
}

impl Token {
    pub(super) fn run(self) -> Outcome {
        if self.keep_fresh {
            allocator::reduce_memory();
            exit_on_sigterm(self.out.clone())?;
        }
        let outcome = self.fetch();
        if !matches!(outcome, Ok(ExitStatus::Yes)) {
            self.remove_file()?;
        }
        outcome
    }

    fn fetch(&self) -> Outcome {
        let (mut expiry, mut throttle) = (None, LogThrottle::default());
        // From the start, and then from when the next token is due.
        let mut waiting_since = Instant::now();
        loop {
            let (asked, has_waited) = (Instant::now(), waiting_since.elapsed() >= self.timeout);
            let pause = match self.ask()? {
                TokenAnswer::Issued(issued) => {
                    let life = Duration::from_secs(issued.expires_in.min(3600));
                    self.deliver(issued, expiry.is_none())?;
                    if !self.keep_fresh {
                        return Ok(ExitStatus::Yes);
                    }
                    (expiry, waiting_since) = (Some(asked + life), asked + life / 2);
                    (life / 2).max(RETRY_PAUSE)
                }
                TokenAnswer::Denied(reasons) => return self.show_denial(reasons),
                TokenAnswer::Settling(reasons) if has_waited => return self.show_denial(reasons),
                TokenAnswer::Unavailable(why) if expiry.is_none() && has_waited => {
                    return Err(why.into());
                }
                // Once there has been a token, the setup is right and the fault may pass.
                TokenAnswer::Failed(why) if expiry.is_none() => return Err(why.into()),
                TokenAnswer::Settling(why)
                | TokenAnswer::Unavailable(why)
                | TokenAnswer::Failed(why) => {
                    if expiry.is_some_and(|expiry| expiry < Instant::now()) {
                        self.remove_file()?;
                    }
                    throttle
                        .report("no token yet", if self.keep_fresh { Err(why) } else { Ok(()) });
                    RETRY_PAUSE
                }
            };
            std::thread::sleep(pause);
        }
    }

    fn ask(&self) -> Result<TokenAnswer, Failure> {
        let request = TokenRequest { audience: self.audience.clone() };
        let Some(url) = &self.gate else {
            return Ok(poolproof_agent::ask_for_token(&self.socket, &request));
        };
        // The kubelet replaces the pod's token, so it is read for each request.
        let gate = Client::new(url, self.ca.as_deref(), self.pod_token.as_deref())?;
        Ok(gate.post(POD_TOKEN, &request, GATE_TIMEOUT).into())
    }

    fn deliver(
        &self,
        IssuedToken { token, expires_in }: IssuedToken,
        is_first: bool,
    ) -> Result<(), Failure> {
        if let Some(path) = &self.out {
            poolproof_files::write_secret(path, token.as_bytes(), self.file_mode)?;
        }
        let token = Some(token).filter(|_| self.out.is_none());
        let result = TokenOutput {
            decision: Decision::Allow,
            token,
            expires_in: Some(expires_in),
            reasons: None,
        };
        if !is_first {
            return Ok(());
        }
        self.output.show(&result, |page| {
            match &self.out {
                Some(path) => {
                    page.line(&format!("wrote a token for {expires_in} s to {}", path.display()))
                }
                None => page.line(result.token.as_deref().unwrap_or_default()),
            };
        })
    }

    /// Without --out, a script takes standard output for the token, so the reasons stay off it.
    fn show_denial(&self, reasons: String) -> Outcome {
        let mut page = crate::output::Page::default();
        page.styled(Tone::Bad, "no token: ").line(&reasons);
        page.print_stderr();
        let result = TokenOutput {
            decision: Decision::Deny,
            token: None,
            expires_in: None,
            reasons: Some(reasons),
        };
        self.output.show(&result, |_| {})?;
        Ok(ExitStatus::No)
    }

    fn remove_file(&self) -> Result<(), Failure> {
        self.out.as_deref().map_or(Ok(()), remove)
    }
}

fn remove(path: &Path) -> Result<(), Failure> {
    if !path.is_file() {
        return Ok(());
    }
    Ok(std::fs::remove_file(path).map_err(|error| poolproof_files::problem(path, &error))?)
}

/// A container's first process ignores the signal unless it handles it, and would hold up its pod's end.
fn exit_on_sigterm(file: Option<PathBuf>) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .map_err(|error| error.to_string())?;
    let mut terminate = runtime
        .block_on(async { signal(SignalKind::terminate()) })
        .map_err(|error| error.to_string())?;
    std::thread::spawn(move || {
        runtime.block_on(terminate.recv());
        file.as_deref().map(remove);
        std::process::exit(0)
    });
    Ok(())
}
