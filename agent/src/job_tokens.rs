//! Gets tokens from the gate for the Slurm jobs on the node. A caller's job is read from its cgroup,
//! so nothing that it sends can make it another.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use poolproof_collect::Owner;
use poolproof_evidence::{NodeName, WorkloadId};
use poolproof_protocol::{
    AGENT_TOKEN, AgentRequest, Client, ClientError, JobToken, TokenAnswer, TokenRequest,
};

use crate::epilog::Wake;
use crate::session::{self, KeyFiles};

const MESSAGE_BYTES: u64 = 64 << 10;
const GATE_TIMEOUT: Duration = Duration::from_secs(5);
const WAIT_FOR_ANSWER: Duration = Duration::from_mins(1);
/// Any user can ask, and each listing reads Slurm's queue.
const LISTING_SPACING: Duration = Duration::from_secs(2);

/// Asks the node's agent for a token for the job that this process is in.
pub fn ask_for_token(socket: &Path, request: &TokenRequest) -> TokenAnswer {
    let ask = || -> io::Result<TokenAnswer> {
        let mut stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(WAIT_FOR_ANSWER))?;
        // The agent may refuse, and close the connection, before it reads.
        stream
            .write_all(&serde_json::to_vec(request)?)
            .and_then(|()| stream.shutdown(std::net::Shutdown::Write))
            .ok();
        let mut answers =
            serde_json::Deserializer::from_reader(stream.take(MESSAGE_BYTES)).into_iter();
        Ok(answers.next().ok_or(io::ErrorKind::UnexpectedEof)??)
    };
    ask().unwrap_or_else(|error| {
        TokenAnswer::Unavailable(format!(
            "no agent with --token-socket answers at {}: {error}",
            socket.display()
        ))
    })
}

pub(crate) struct TokenRelay {
    pub(crate) node: NodeName,
    pub(crate) gates: Vec<Client>,
    /// They are read for each request, since the main loop renews the certificate.
    pub(crate) key_files: KeyFiles,
    pub(crate) main_loop: Sender<Wake>,
}

/// What the connections share.
struct Server {
    relay: TokenRelay,
    /// A job has one request open at a time, so that it cannot hold up the others.
    busy: Mutex<BTreeSet<WorkloadId>>,
    last_listing: Mutex<Option<Instant>>,
}

impl TokenRelay {
    pub(crate) fn listen(self, path: &Path) -> io::Result<()> {
        let folder = path.parent().map_or(PathBuf::new(), Path::to_owned);
        fs::DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        if path.symlink_metadata().is_ok_and(|old| old.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, PermissionsExt::from_mode(0o666))?;
        let server = Arc::new(Server {
            relay: self,
            busy: Mutex::default(),
            last_listing: Mutex::default(),
        });
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| server.accept(stream))
        });
        Ok(())
    }
}

fn reply(mut stream: &UnixStream, answer: &TokenAnswer) {
    stream.set_write_timeout(Some(Duration::from_secs(1))).ok();
    serde_json::to_vec(answer).map(|bytes| stream.write_all(&bytes)).ok();
}

/// The job of the process at the other end.
fn job_of(stream: &UnixStream) -> Result<WorkloadId, String> {
    let peer = rustix::net::sockopt::socket_peercred(stream)
        .map_err(|error| format!("the caller is unknown: {error}"))?;
    let read = |name| {
        Some(
            String::from_utf8_lossy(
                &fs::read(format!("/proc/{}/{name}", peer.pid.as_raw_nonzero())).ok()?,
            )
            .into_owned(),
        )
    };
    // The caller could exit, and have another user's process get its id.
    let is_callers = || {
        let user = read("status").and_then(|status| {
            status
                .lines()
                .find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().nth(1)?.parse().ok())
        });
        user == Some(peer.uid.as_raw())
    };
    let cgroups = is_callers()
        .then(|| read("cgroup"))
        .flatten()
        .filter(|_| is_callers())
        .ok_or("the caller has gone")?;
    match Owner::from_proc(&cgroups) {
        Some(Owner::Workload(id)) => Ok(Owner::job_in_pod(&cgroups).unwrap_or(id)),
        Some(Owner::UnnumberedJob) => Err(Owner::NUMBER_THE_JOBS.to_owned()),
        _ => Err(
            "this process is in no Slurm job's cgroup; Slurm needs ProctrackType=proctrack/cgroup"
                .to_owned(),
        ),
    }
}

impl Server {
    fn accept(self: &Arc<Self>, stream: UnixStream) {
        let job = match job_of(&stream) {
            Ok(job) if self.busy.lock().insert(job.clone()) => job,
            Ok(_) => {
                return reply(
                    &stream,
                    &TokenAnswer::Unavailable("the job has another request open".to_owned()),
                );
            }
            Err(why) => return reply(&stream, &TokenAnswer::Failed(why)),
        };
        let (server, own) = (Arc::clone(self), job.clone());
        let spawned = std::thread::Builder::new().spawn(move || {
            let answer = server.answer(&stream, own.clone()).unwrap_or_else(TokenAnswer::Failed);
            server.busy.lock().remove(&own);
            reply(&stream, &answer);
        });
        if spawned.is_err() {
            self.busy.lock().remove(&job);
        }
    }

    fn answer(&self, stream: &UnixStream, job: WorkloadId) -> Result<TokenAnswer, String> {
        stream.set_read_timeout(Some(Duration::from_secs(1))).map_err(|error| error.to_string())?;
        let TokenRequest { audience } = serde_json::from_reader(stream.take(MESSAGE_BYTES))
            .map_err(|error| format!("bad request: {error}"))?;
        let signer = self.relay.key_files.read().map_err(|_| "the agent cannot read its key")?;
        let request = AgentRequest {
            token: Some(JobToken { job, audience }),
            ..session::request(&self.relay.node, &signer)
        };
        let body = session::signed(&request, &signer)?;

        let mut answer = TokenAnswer::Failed("the agent has no gate".to_owned());
        for gate in &self.relay.gates {
            let result = gate.post(AGENT_TOKEN, &body, GATE_TIMEOUT);
            if result.as_ref().is_err_and(ClientError::is_conflict) {
                self.ask_for_listing();
            }
            answer = match (answer, result.into()) {
                // The caller should wait for the replica that is only away.
                (earlier @ TokenAnswer::Unavailable(_), TokenAnswer::Failed(_)) => earlier,
                (_, latest) => latest,
            };
            // Only a gate that gives no verdict is passed over.
            if !matches!(answer, TokenAnswer::Unavailable(_) | TokenAnswer::Failed(_)) {
                break;
            }
        }
        Ok(answer)
    }

    /// A job that has just started is in no `occupancy` yet.
    fn ask_for_listing(&self) {
        let mut last = self.last_listing.lock();
        if last.is_none_or(|last| last.elapsed() > LISTING_SPACING) {
            *last = Some(Instant::now());
            self.relay.main_loop.send(Wake::NewJob).ok();
        }
    }
}
