//! The periodic tasks that start once the evidence has loaded.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use poolproof_evidence::envelope::SigningKey;
use poolproof_protocol::Client;
use poolproof_site::NodeCa;

use crate::advisories::AdvisoryRefresher;
use crate::agents::{ChallengeIssuer, Registrar};
use crate::checkpoints::Checkpointer;
use crate::incidents::work::Running;
use crate::incidents::{IncidentController, Notifier, OpenIncidents, Receiver};
use crate::ingestor::Ingestor;
use crate::journal::Journal;
use crate::kubernetes::Cluster;
use crate::rotation::{KeyFiles, KeyWatch, Resigner};
use crate::series::SeriesPuller;
use crate::signer::{GateSigner, SharedIdentity, is_signer};
use crate::snapshot::Snapshot;
use crate::tasks::{Interval, Tasks, Throttle};
use crate::tokens::TokenKey;

const SECOND: Duration = Duration::from_secs(1);

/// The services that the gate calls.
#[derive(Default)]
pub struct Services {
    /// The URL of NVIDIA's security bulletins, or of a mirror.
    pub advisories: Option<String>,
    pub prometheus: Option<Client>,
    pub alertmanagers: Vec<Client>,
    pub webhooks: Vec<Client>,
    /// Where the root of each finished audit summary is posted.
    pub root_webhooks: Vec<Client>,
}

/// Follows the site and the shared store, and frees memory and disk.
pub(crate) fn maintain_evidence(
    tasks: &mut Tasks,
    ingestor: &Arc<Ingestor>,
    identity: &SharedIdentity,
) {
    let own = Arc::clone(ingestor);
    tasks.every(SECOND / 2, "read the evidence", move || own.follow());
    if ingestor.is_database_reachable().is_some() {
        let own = Arc::clone(ingestor);
        tasks.every(SECOND / 10, "follow the database", move || own.load_from_replicas());
    }
    let (own, mut hourly) =
        (Arc::clone(ingestor), Interval::new(&ingestor.clock, SignedDuration::from_hours(1)));
    let job = ingestor.on_snapshot(move |_| {
        if hourly.is_due() {
            own.free_memory();
        }
        Ok::<_, Infallible>(())
    });
    tasks.every(SECOND, "free memory", job);

    let (mut checkpointer, mut sealer) = Checkpointer::new(ingestor, Arc::clone(identity));
    tasks.every(SECOND, "write a checkpoint", move || checkpointer.run());
    tasks.every(SECOND, "seal the log", move || sealer.run());
}

/// Takes up a new key of the gate, of the nodes' CA, or for tokens.
pub(crate) fn follow_keys(
    tasks: &mut Tasks,
    ingestor: &Arc<Ingestor>,
    (identity, files): (&SharedIdentity, Option<KeyFiles>),
    registrar: Option<Arc<Registrar>>,
    token_key: Option<Arc<TokenKey>>,
) {
    if let Some(own) = token_key {
        let mut watch = KeyWatch::new("the new key for tokens", [own.file.as_path()]);
        let job = ingestor.on_snapshot(move |snapshot| {
            let is_trusted = |key: &SigningKey| {
                snapshot.config().tokens().is_some_and(|site| site.keys.contains(key.public_key()))
            };
            watch.poll(&own.key, || TokenKey::read(&own.file), is_trusted)
        });
        tasks.every(SECOND, "follow the key for tokens", job);
    }
    if let Some(files) = files {
        let (identity, mut watch) =
            (Arc::clone(identity), KeyWatch::new("the gate's new key", files.paths()));
        let job = ingestor.on_snapshot(move |snapshot| {
            let is_trusted = |new: &_| {
                snapshot.config().signers().any(|signer| is_signer(signer, new, snapshot.now()))
            };
            watch.poll(&identity, || files.read(), is_trusted)
        });
        tasks.every(SECOND, "follow the gate's key", job);
    }
    if let Some(registrar) = registrar {
        let key = &registrar.key_file;
        let mut watch =
            KeyWatch::new("the nodes' new CA", [key.as_path(), &key.with_extension("pem")]);
        let job = ingestor.on_snapshot(move |snapshot| {
            let is_trusted = |ca: &NodeCa| {
                ca.sample().is_some_and(|chain| {
                    snapshot.config().signers().any(|signer| signer.trusts(&chain, snapshot.now()))
                })
            };
            watch.poll(&registrar.authority, || NodeCa::read(&registrar.key_file), is_trusted)
        });
        tasks.every(SECOND, "follow the nodes' CA", job);
    }
}

/// Keeps the summaries that an audit reads, and publishes their roots.
pub(crate) fn keep_journal(
    tasks: &mut Tasks,
    ingestor: &Arc<Ingestor>,
    cluster: Option<Arc<Cluster>>,
    journal: &Arc<Mutex<Journal>>,
    incidents: &Arc<OpenIncidents>,
) {
    let (own, incidents, mut throttle) =
        (Arc::clone(journal), Arc::clone(incidents), Throttle::default());
    let job = ingestor.on_snapshot(move |snapshot| {
        throttle.run(|| {
            // Without its watch the gate sees no new work, so that time must not count as judged.
            if cluster.as_ref().is_some_and(|cluster| !cluster.view.read().is_current()) {
                return Ok(());
            }
            let Some(running) = running(cluster.as_deref(), snapshot) else { return Ok(()) };
            let mut journal = own.lock();
            journal.observe(snapshot, running, incidents.checked().as_deref().map(Vec::as_slice));
            journal.write_if_due(snapshot)
        })
    });
    tasks.every(SECOND / 2, "write the audit summary", job);
}

/// The workloads that the gate's own watch shows. `None` until that has started.
fn running(cluster: Option<&Cluster>, snapshot: &Snapshot) -> Option<Running> {
    let Some(cluster) = cluster else { return Some(Running::new()) };
    let has_synced = cluster.view.read().has_synced();
    has_synced.then(|| cluster.running(snapshot.config()))
}

/// Renews challenges, and fetches security bulletins and series.
pub(crate) fn produce_evidence(
    tasks: &mut Tasks,
    ingestor: &Arc<Ingestor>,
    signer: Option<&Arc<GateSigner>>,
    services: &Services,
) {
    if let Some(url) = &services.advisories {
        let mut refresher =
            AdvisoryRefresher::new(url.clone(), Arc::clone(ingestor), signer.cloned());
        let job = ingestor.on_snapshot(move |snapshot| refresher.refresh(snapshot));
        tasks.every(SECOND, "refresh the security bulletins", job);
    }
    let Some(signer) = signer else { return };
    let (mut issuer, own) = (ChallengeIssuer::default(), Arc::clone(signer));
    let job = ingestor.on_snapshot(move |snapshot| issuer.renew(&own, snapshot));
    tasks.every(SECOND, "renew challenges", job);
    let (mut resigner, own) = (Resigner::new(&ingestor.clock), Arc::clone(signer));
    let job = ingestor.on_snapshot(move |snapshot| resigner.run(&own, snapshot));
    tasks.every(SECOND, "sign under the new key", job);
    if let Some(prometheus) = &services.prometheus {
        let (mut puller, own) = (SeriesPuller::new(prometheus.clone()), Arc::clone(signer));
        let job = ingestor.on_snapshot(move |snapshot| puller.pull(&own, snapshot));
        tasks.every(SECOND, "pull", job);
    }
}

/// Finds incidents, and reports them to each receiver.
pub(crate) fn watch_incidents(
    tasks: &mut Tasks,
    ingestor: &Arc<Ingestor>,
    cluster: Option<Arc<Cluster>>,
    incidents: &Arc<OpenIncidents>,
    earlier: BTreeMap<String, Timestamp>,
    services: Services,
) {
    let (mut controller, mut throttle) =
        (IncidentController::new(Arc::clone(incidents), earlier), Throttle::default());
    let job = ingestor.on_snapshot(move |snapshot| {
        throttle.run(|| {
            running(cluster.as_deref(), snapshot)
                .into_iter()
                .for_each(|running| controller.check(snapshot, running));
            Ok::<_, Infallible>(())
        })
    });
    tasks.every(SECOND / 4, "look for incidents", job);

    let alertmanagers = services.alertmanagers.into_iter().map(Receiver::Alertmanager);
    for receiver in alertmanagers.chain(services.webhooks.into_iter().map(Receiver::Webhook)) {
        let (mut notifier, incidents) = (Notifier::new(receiver), Arc::clone(incidents));
        let clock = ingestor.clock.clone();
        let job = move || notifier.notify(&incidents.current(), clock.now());
        tasks.every(SECOND / 10, "report incidents", job);
    }
}
