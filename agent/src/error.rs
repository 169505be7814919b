use std::io;
use std::path::PathBuf;

/// Why the agent, the doctor or an epilog failed.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("{}: {source}; --state names the agent's own folder", folder.display())]
    State { folder: PathBuf, source: io::Error },
    #[error("{}: another agent is using it; --state names the agent's own folder", .0.display())]
    Locked(PathBuf),
    /// The folder of the host's files cannot be opened.
    #[error("{}: {source}", root.display())]
    Host { root: PathBuf, source: io::Error },
    /// The key, the certificate or the spool cannot be opened.
    #[error("{0}")]
    Start(String),
    /// A round could not get its configuration, or could not sign or save its evidence.
    #[error("{0}")]
    Round(String),
    #[error("cannot listen at {}: {source}", socket.display())]
    TokenSocket { socket: PathBuf, source: io::Error },
    #[error("a gate has not acknowledged the evidence, or does not count it")]
    Unacknowledged,
    #[error("the agent does not answer at {}: {source}", socket.display())]
    NotRunning { socket: PathBuf, source: io::Error },
    /// The running agent could not make the GPUs of a job that has ended safe for the next.
    #[error("{0}")]
    HandOver(String),
}
