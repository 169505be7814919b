//! Starting the gate, keeping its chores going, and stopping it.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use poolproof_engine::syntax::{Problem, Problems};
use poolproof_engine::verdict::Engine;
use poolproof_site::Edition;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::http::{self, Identity, Limits};
use crate::keeper::Keeper;
use crate::kubernetes::{self, Cluster};
use crate::log::{self, DecisionLog, Entry, Severity};
use crate::metrics::Metrics;
use crate::snapshot::Snapshot;

pub struct Options {
    pub site: PathBuf,
    /// Left out: `evidence/gate` in the site.
    pub store: Option<PathBuf>,
    pub listen: SocketAddr,
    /// The certificate chain and its private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Left out: standard output.
    pub decision_log: Option<PathBuf>,
    pub kubernetes: Option<kubernetes::Options>,
}

/// What every request can reach.
pub(crate) struct Gate {
    pub(crate) keeper: Keeper,
    pub(crate) cluster: Option<Cluster>,
    pub(crate) log: DecisionLog,
    pub(crate) metrics: Metrics,
    pub(crate) limits: Limits,
    pub(crate) is_on_loopback: bool,
}

impl Gate {
    /// The state to answer from, or what the gate is still waiting for.
    pub(crate) fn ready(&self) -> Result<Arc<Snapshot>, &'static str> {
        if self.cluster.as_ref().is_some_and(|cluster| !cluster.view.read().is_listed()) {
            return Err("the gate has not yet read the cluster");
        }
        self.keeper.snapshot().ok_or("the gate has not yet loaded its evidence")
    }

    pub(crate) fn record(&self, entry: &Entry<'_>) {
        self.metrics.count_decision(entry);
        self.log.record(entry);
    }
}

/// Runs the gate until it is told to stop.
pub fn serve(options: Options) -> Result<(), Problems> {
    let runtime =
        tokio::runtime::Runtime::new().map_err(|it| Problem::new("serve", it.to_string()))?;
    let outcome = runtime.block_on(run(options));
    // What was acknowledged is on the disk, so no task needs to finish.
    runtime.shutdown_background();
    outcome
}

async fn run(options: Options) -> Result<(), Problems> {
    let at_address = |error: io::Error| Problem::new(options.listen.to_string(), error.to_string());
    let identity = options.tls.map(|(chain, key)| Identity::read(chain, key)).transpose()?;
    let cluster = match options.kubernetes {
        Some(options) => Some(Cluster::connect(options).await?),
        None => None,
    };
    let log = DecisionLog::new(match &options.decision_log {
        None => Box::new(io::stdout()) as Box<dyn Write + Send>,
        Some(path) => {
            let file = OpenOptions::new().append(true).create(true).open(path);
            Box::new(file.map_err(|it| Problem::new(path.display().to_string(), it.to_string()))?)
        }
    });
    let (keeper, opened) = Keeper::open(options.site, options.store)?;
    let listener = TcpListener::bind(options.listen).await.map_err(at_address)?;
    let address = listener.local_addr().map_err(at_address)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(at_address)?;

    let is_on_loopback = address.ip().is_loopback();
    let (metrics, limits) = (Metrics::new(), Limits::new());
    let gate = Arc::new(Gate { keeper, cluster, log, metrics, limits, is_on_loopback });
    let scheme = if identity.is_some() { "https" } else { "http" };
    log::event(Severity::Info, &format!("listening on {scheme}://{address}"));
    if identity.is_none() && !is_on_loopback {
        log::event(
            Severity::Warning,
            "without --tls-cert, tokens and verdicts cross the network unprotected",
        );
    }
    every(Duration::from_millis(20), &gate, |gate| gate.log.flush());
    kubernetes::start(&gate, address.port());

    let mut outcome = Ok(());
    let stop = async {
        tokio::select! {
            Err(problem) = load(&gate, opened) => outcome = Err(problem.into()),
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    http::serve(listener, identity, Arc::clone(&gate), stop).await;
    gate.log.flush();
    outcome
}

async fn load(gate: &Arc<Gate>, opened: (Engine, Edition)) -> Result<(), Problem> {
    let loading = Arc::clone(gate);
    let loaded = tokio::task::spawn_blocking(move || loading.keeper.load(opened)).await;
    loaded.map_err(|error| Problem::new("serve", error.to_string()))??;
    every(Duration::from_millis(500), gate, |gate| gate.keeper.follow());
    every(Duration::from_mins(10), gate, |gate| gate.keeper.forget());
    every(Duration::from_hours(12), gate, |gate| gate.keeper.prune());
    Ok(())
}

/// Does a chore now, and again after each pause.
pub(crate) fn every(
    pause: Duration,
    gate: &Arc<Gate>,
    mut chore: impl FnMut(&Gate) + Send + 'static,
) {
    /// A gate that had stopped following its site would miss a revocation.
    struct Vital;
    impl Drop for Vital {
        fn drop(&mut self) {
            std::process::exit(2);
        }
    }
    let gate = Arc::clone(gate);
    thread::spawn(move || {
        let _vital = Vital;
        loop {
            chore(&gate);
            thread::sleep(pause);
        }
    });
}
