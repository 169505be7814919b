//! Building the gate from its parts, and running it.

use std::convert::Infallible;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use poolproof_engine::verdict::Engine;
use poolproof_evidence::envelope::{Algorithm, Chain, SigningIdentity, SigningKey};
use poolproof_evidence::syntax::{Digest, Problem, Problems};
use poolproof_site::ConfigRevision;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::agents::Registrar;
use crate::background::{self, Services};
use crate::clock::Clock;
use crate::decisions::DecisionLog;
use crate::http::{self, AppState, Limits, ReportRenderer, TlsFiles};
use crate::ingestor::{Ingestor, StoreAddress};
use crate::journal::Journal;
use crate::kubernetes::{
    self, Cluster, ClusterOptions, Registration, SiteConfigMap, WebhookSecret,
};
use crate::metrics::Metrics;
use crate::rotation::KeyFiles;
use crate::signer::{GateSigner, SharedIdentity};
use crate::tasks::Tasks;
use crate::tokens::TokenKey;

/// How long a gate that is stopping waits for its last audit summary to be stored.
const LAST_WRITE: Duration = Duration::from_secs(10);

/// Where a gate reads its site.
pub enum SiteSource {
    Folder(PathBuf),
    /// The name of a set of ConfigMaps in the gate's own namespace. It needs [`Options::kubernetes`].
    ConfigMap(String),
}

/// How to run a gate.
pub struct Options {
    pub site: SiteSource,
    pub store: StoreAddress,
    pub listen: SocketAddr,
    /// The certificate chain and its private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// By default, decisions go to standard output.
    pub decision_log: Option<PathBuf>,
    /// With these, it admits and steers the pods of a cluster.
    pub kubernetes: Option<ClusterOptions>,
    /// The digest of the secret that the API server adds to the webhooks' paths.
    pub webhook_secret: Option<Digest>,
    /// The key for the evidence that the gate makes itself, as far as the site allows it.
    pub signer: Option<KeyFiles>,
    /// Without one, the gate enrols no node.
    pub registrar: Option<Registrar>,
    /// Without one, the gate issues no tokens.
    pub token_key: Option<TokenKey>,
    pub services: Services,
    pub report: ReportRenderer,
    pub clock: Clock,
}

/// Runs the gate until it gets SIGTERM or SIGINT, or one of its tasks stops.
pub fn serve(options: Options) -> Result<(), Problems> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Problem::new("serve", error))?;
    let metrics = Arc::new(Metrics::new());
    let identity = options.signer.as_ref().map_or_else(temporary_identity, KeyFiles::read)?;
    let (folder, config_map) = match &options.site {
        SiteSource::Folder(folder) => (folder.clone(), None),
        SiteSource::ConfigMap(name) => {
            let config_map = runtime.block_on(SiteConfigMap::fetch(name.clone()))?;
            (config_map.folder().to_owned(), Some(config_map))
        }
    };
    // Opening a database blocks, so it cannot be done inside the runtime.
    let (ingestor, site) =
        Ingestor::open(folder, &options.store, options.clock.clone(), Arc::clone(&metrics))?;
    let result =
        runtime.block_on(run(options, Arc::new(ingestor), (site, config_map), identity, metrics));
    // Everything that was acknowledged is on disk, so no task needs to finish.
    runtime.shutdown_background();
    Ok(result?)
}

/// The configuration at the start, and the ConfigMap that it came from, if any.
type OpenedSite = ((Engine, ConfigRevision), Option<SiteConfigMap>);

async fn run(
    mut options: Options,
    ingestor: Arc<Ingestor>,
    site: OpenedSite,
    identity: SigningIdentity,
    metrics: Arc<Metrics>,
) -> Result<(), Problem> {
    let at_address = |error: io::Error| Problem::new(options.listen.to_string(), error);
    let webhook_secret = WebhookSecret::new(options.webhook_secret.into());
    let registration = match &options.kubernetes {
        Some(ClusterOptions { release: Some(release), tls_names, .. }) => {
            let secret = options.webhook_secret.is_none().then(|| Arc::clone(&webhook_secret));
            Some(
                Registration::start(
                    release.clone(),
                    tls_names.clone(),
                    secret,
                    options.clock.clone(),
                )
                .await?,
            )
        }
        _ => None,
    };
    let tls = options.tls.or_else(|| registration.as_ref()?.tls_files());
    let tls = tls
        .map(|(chain, key)| TlsFiles::read(chain, key, metrics.certificate_end.clone()))
        .transpose()?;
    let cluster = match options.kubernetes {
        Some(own) => Some(Arc::new(Cluster::connect(own, options.clock.clone()).await?)),
        None => None,
    };
    let sink = open_decision_log(options.decision_log.as_deref())?;
    let decisions = Arc::new(DecisionLog::new(sink, Arc::clone(&metrics)));
    let listener = bind(options.listen).await.map_err(at_address)?;
    let address = listener.local_addr().map_err(at_address)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(at_address)?;
    let identity = SharedIdentity::new(RwLock::new(Arc::new(identity)));
    let signer = options
        .signer
        .is_some()
        .then(|| GateSigner::new(Arc::clone(&identity), Arc::clone(&ingestor)));
    let roots = std::mem::take(&mut options.services.root_webhooks);
    let journal = Arc::new(Mutex::new(Journal::new(&ingestor, Arc::clone(&identity), roots)));
    let state = Arc::new(AppState {
        ingestor,
        cluster,
        signer: signer.map(Arc::new),
        registrar: options.registrar.map(Arc::new),
        token_key: options.token_key.map(Arc::new),
        incidents: Arc::default(),
        decisions: Arc::clone(&decisions),
        metrics,
        limits: Limits::new(),
        is_on_loopback: address.ip().is_loopback(),
        webhook_secret,
        report: options.report,
    });

    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{address}");
    if tls.is_none() && !state.is_on_loopback {
        tracing::warn!("without --tls-cert, tokens and verdicts cross the network unprotected");
    }
    let mut tasks = Tasks::default();
    let acceptor = tls.map(|tls| tls.watch(&mut tasks));
    tasks.every(Duration::from_millis(20), "write the decision log", move || {
        decisions.flush();
        Ok::<_, Infallible>(())
    });
    background::follow_keys(
        &mut tasks,
        &state.ingestor,
        (&identity, options.signer),
        state.registrar.clone(),
        state.token_key.clone(),
    );
    if let Some(registration) = registration {
        tasks.spawn("keep the webhooks' credentials", registration.maintain());
    }
    if let Some(cluster) = &state.cluster {
        let AppState { ingestor, signer, incidents, metrics, .. } = &*state;
        kubernetes::watch(&mut tasks, cluster);
        kubernetes::produce_evidence(&mut tasks, cluster, ingestor, signer.as_ref());
        kubernetes::lead(&mut tasks, cluster, ingestor, incidents, metrics, address.port());
    }

    let mut result = Ok(());
    let stop = async {
        tokio::select! {
            problem = supervise(tasks, &state, site, (&identity, &journal), options.services) => result = Err(problem),
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    http::serve(listener, acceptor, Arc::clone(&state), stop).await;
    state.decisions.flush();
    let last_write = tokio::task::spawn_blocking(move || journal.lock().finish());
    if let Ok(Ok(Err(problem))) = tokio::time::timeout(LAST_WRITE, last_write).await {
        tracing::error!("cannot write the audit summary: {problem}");
    }
    result
}

/// `[::]` takes both IPv4 and IPv6. On a host without IPv6 it takes IPv4 alone.
async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let any_v4 = (address.is_ipv6() && address.ip().is_unspecified())
        .then(|| SocketAddr::from(([0; 4], address.port())));
    TcpListener::bind(Vec::from_iter([address].into_iter().chain(any_v4)).as_slice()).await
}

/// A gate with no key still writes checkpoints and summaries, under a key that nobody trusts.
fn temporary_identity() -> Result<SigningIdentity, Problem> {
    let key =
        SigningKey::generate_pem(Algorithm::Ed25519).and_then(|pem| SigningKey::from_pem(&pem));
    let key = key.map_err(|why| Problem::new("serve", why))?;
    Ok(SigningIdentity { key, chain: Chain::default() })
}

/// Loads the evidence, starts the tasks that need it, and returns the first failure.
async fn supervise(
    mut tasks: Tasks,
    state: &AppState,
    (site, config_map): OpenedSite,
    (identity, journal): (&SharedIdentity, &Arc<Mutex<Journal>>),
    services: Services,
) -> Problem {
    let AppState { ingestor, cluster, signer, incidents, .. } = state;
    let (loader, own_journal) = (Arc::clone(ingestor), Arc::clone(journal));
    let load = move || {
        let open_incidents = own_journal.lock().resume()?;
        loader.load(site).map(|()| open_incidents)
    };
    let open_incidents = tokio::select! {
        problem = tasks.failure() => return problem,
        loaded = tokio::task::spawn_blocking(load) => match loaded {
            Ok(Ok(open_incidents)) => open_incidents,
            Ok(Err(problem)) => return problem,
            Err(panic) => return Problem::new("serve", panic),
        },
    };
    if let Some((config_map, cluster)) = config_map.zip(cluster.clone()) {
        tasks.spawn("follow the site", config_map.follow(cluster, Arc::clone(ingestor)));
    }
    background::maintain_evidence(&mut tasks, ingestor, identity);
    background::keep_journal(&mut tasks, ingestor, cluster.clone(), journal, incidents);
    background::produce_evidence(&mut tasks, ingestor, signer.as_ref(), &services);
    background::watch_incidents(
        &mut tasks,
        ingestor,
        cluster.clone(),
        incidents,
        open_incidents,
        services,
    );
    tasks.failure().await
}

fn open_decision_log(path: Option<&Path>) -> Result<Box<dyn Write + Send>, Problem> {
    let Some(path) = path else { return Ok(Box::new(io::stdout())) };
    // The log names every tenant's workloads, so only its owner may read it.
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    Ok(Box::new(file.map_err(|error| Problem::new(path.display().to_string(), error))?))
}
