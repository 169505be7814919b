//! Runs a tool with a timeout. `nvidia-smi` can hang on a faulty GPU.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use poolproof_evidence::bounds::ENVELOPE_BYTES;
use poolproof_evidence::syntax::wording::quoted;
use rustix::process::{Pid, Signal, kill_process_group};

/// The exit code of `chroot` when the program does not exist.
const NOT_FOUND: i32 = 127;
/// Prefixes of environment variables that would hide part of a tool's output.
const FILTERS: [&str; 4] = ["CUDA_VISIBLE_DEVICES", "SQUEUE_", "SCONTROL_", "SLURM_TIME_FORMAT"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0} is not installed, or not on the path")]
    Absent(String),
    #[error("{0}")]
    Failed(String),
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.to_string()
    }
}

/// One run of a program.
pub(crate) struct Invocation {
    pub(crate) words: Vec<String>,
    pub(crate) variables: Vec<(&'static str, String)>,
    pub(crate) input: Option<File>,
    pub(crate) timeout: Duration,
}

impl Invocation {
    pub(crate) fn new(command: &[&str], timeout: Duration) -> Self {
        let words = command.iter().map(|word| (*word).to_owned()).collect();
        Self { words, variables: Vec::new(), input: None, timeout }
    }
}

#[derive(Default)]
pub(super) struct Runner {
    /// Programs that were killed and have not exited. One that is stuck in the driver never exits,
    /// and starting it again would only pile up processes.
    killed: Mutex<Vec<(String, Child)>>,
}

impl Runner {
    pub(super) fn run(
        &self,
        root: &Path,
        Invocation { words, variables, input, timeout }: Invocation,
    ) -> Result<Vec<u8>, Failure> {
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let (program, arguments) = words.split_first().unwrap_or((&"", &[]));
        let failed = |why: String| Failure::Failed(format!("`{}` {why}", words.join(" ")));
        let killed = || self.killed.lock();
        killed().retain_mut(|(_, child)| matches!(child.try_wait(), Ok(None)));
        if killed().iter().any(|(name, _)| name == program) {
            return Err(Failure::Failed(format!(
                "an earlier {program} hangs, and cannot be killed"
            )));
        }

        let is_enclosed = root != Path::new("/");
        let mut command = Command::new(if is_enclosed { "chroot" } else { program });
        if is_enclosed {
            command.arg(root).arg(program);
        }
        for (name, _) in std::env::vars_os() {
            if FILTERS.iter().any(|filter| name.to_string_lossy().starts_with(filter)) {
                command.env_remove(name);
            }
        }
        command.args(arguments).env("LC_ALL", "C").envs(variables);
        command.stdin(input.map_or(Stdio::null(), Stdio::from));
        // Files, since a pipe stays open for as long as any stuck process has it.
        let files = tempfile::tempfile().and_then(|out| {
            let err = tempfile::tempfile()?;
            command.stdout(out.try_clone()?).stderr(err.try_clone()?);
            Ok((out, err))
        });
        let (out, err) =
            files.map_err(|error| failed(format!("has no file to write to: {error}")))?;
        let mut child = match command.current_dir("/").process_group(0).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_enclosed => {
                return Err(Failure::Absent((*program).to_owned()));
            }
            spawned => spawned.map_err(|error| failed(format!("cannot start: {error}")))?,
        };

        let is_output_too_large = || {
            [&out, &err]
                .iter()
                .any(|file| file.metadata().is_ok_and(|metadata| metadata.len() > ENVELOPE_BYTES))
        };
        let Some(status) = wait(&mut child, timeout, is_output_too_large) else {
            kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
            wait(&mut child, Duration::from_millis(200), || false);
            killed().push(((*program).to_owned(), child));
            return Err(failed(if is_output_too_large() {
                "prints without end".to_owned()
            } else {
                format!("gave no answer in {timeout:?}")
            }));
        };
        let printed = contents(&out).map_err(|error| failed(format!("cannot be read: {error}")))?;
        let stderr = contents(&err).unwrap_or_default();
        match status.code() {
            Some(0) if !is_output_too_large() => Ok(printed),
            Some(NOT_FOUND) if is_enclosed && stderr.starts_with(b"chroot") => {
                Err(Failure::Absent((*program).to_owned()))
            }
            _ => {
                let said =
                    String::from_utf8_lossy(if stderr.is_empty() { &printed } else { &stderr });
                let said = said.lines().map(str::trim).find(|line| !line.is_empty());
                let said = said.map(|line| format!(": {}", quoted(line))).unwrap_or_default();
                Err(failed(format!("ended with {status}{said}")))
            }
        }
    }
}

fn wait(child: &mut Child, timeout: Duration, gives_up: impl Fn() -> bool) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(None) if start.elapsed() < timeout && !gives_up() => {}
            ended => return ended.ok().flatten(),
        }
        std::thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}

fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(ENVELOPE_BYTES) as usize + 1);
    file.rewind()?;
    file.take(ENVELOPE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
