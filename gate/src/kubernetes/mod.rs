//! Admission in Kubernetes.
//!
//! `watch` keeps a `view` of the cluster. `admission` checks each way in which a pod can get onto a
//! node. `reservations` keeps two replicas from giving away the same place, and `hand_over` keeps
//! a pod off a GPU that another tenant has just released. `affinity` and `labels` steer the
//! scheduler, `running` keeps that from ending pods, and `events` tells a pod's owner why it waits.
//! `occupancy` signs what runs where, `identity` checks which node an agent is on, `response` acts
//! on incidents, `sessions` guards `kubectl exec`, and `site` reads the site from a ConfigMap.

mod admission;
mod affinity;
mod api;
mod draft;
mod events;
mod hand_over;
mod identity;
mod labels;
mod leader;
mod objects;
mod occupancy;
mod pod;
mod reservations;
mod response;
mod review;
mod running;
mod sessions;
mod site;
mod view;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use poolproof_engine::config::Config;
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::{NodeName, Occupant};
use tokio::runtime::Handle;

pub(crate) use self::admission::Admission;
use self::api::{Api, ApiError};
pub use self::draft::draft;
use self::events::EventRecorder;
pub(crate) use self::identity::PodTokenError;
use self::labels::Labeller;
use self::leader::LeaderElection;
use self::occupancy::OccupancyReporter;
use self::reservations::Reservations;
use self::response::Responder;
pub(crate) use self::review::Review;
pub(crate) use self::site::SiteConfigMap;
use self::view::View;
pub(crate) use self::watch::watch;
use crate::clock::Clock;
use crate::incidents::OpenIncidents;
use crate::ingestor::Ingestor;
use crate::metrics::Metrics;
use crate::signer::GateSigner;
use crate::tasks::Tasks;

/// The connection to a cluster, and what the gate knows of it.
pub(crate) struct Cluster {
    api: Api,
    pub(crate) view: RwLock<View>,
    reservations: Reservations,
    /// Held for writing while a change of the site is applied.
    site_change: tokio::sync::RwLock<()>,
    clock: Clock,
}

impl Cluster {
    pub(crate) async fn connect(clock: Clock) -> Result<Self, Problem> {
        let (api, view) = (Api::connect().await?, RwLock::new(View::new(clock.clone())));
        Ok(Self { api, view, reservations: Reservations::new(), site_change: ().into(), clock })
    }

    /// Waits until a change of the site that the gate has seen is in force. The wait is short, since
    /// a database that hangs can hold up the change.
    pub(crate) async fn await_site(&self) {
        tokio::time::timeout(Duration::from_secs(2), self.site_change.read()).await.ok();
    }

    /// What runs on each node.
    pub(crate) fn running(&self, config: &Config) -> BTreeMap<NodeName, Vec<Occupant>> {
        let view = self.view.read();
        let on = |node| view.pods_on(node).map(|pod| view.occupant(pod, config)).collect();
        view.nodes.keys().map(|node| (node.clone(), on(node))).collect()
    }
}

/// Starts the task that signs each node's `occupancy`.
pub(crate) fn report_occupancy(
    tasks: &mut Tasks,
    cluster: &Arc<Cluster>,
    ingestor: &Arc<Ingestor>,
    signer: Option<Arc<GateSigner>>,
) {
    let (cluster, mut reporter) = (Arc::clone(cluster), OccupancyReporter::default());
    let job =
        ingestor.on_snapshot(move |snapshot| reporter.sign(signer.as_deref(), &cluster, snapshot));
    tasks.every(Duration::from_millis(250), "record occupancy", job);
}

/// Starts the task that writes labels, events and evictions while this replica is the leader.
/// `port` tells this replica from others on the same host.
pub(crate) fn lead(
    tasks: &mut Tasks,
    cluster: &Arc<Cluster>,
    ingestor: &Arc<Ingestor>,
    incidents: &Arc<OpenIncidents>,
    metrics: &Metrics,
    port: u16,
) {
    let (cluster, ingestor, incidents) =
        (Arc::clone(cluster), Arc::clone(ingestor), Arc::clone(incidents));
    let (runtime, mut election) = (Handle::current(), LeaderElection::new(port));
    let (mut labeller, mut recorder) = (Labeller::default(), EventRecorder::default());
    let mut responder = Responder::new(metrics.evictions.clone());
    tasks.every(Duration::from_secs(1), "steer", move || {
        let Some(snapshot) = ingestor.snapshot() else { return Ok(()) };
        runtime.block_on(async {
            let is_current = cluster.view.read().is_current();
            if !is_current || !election.hold(&cluster.api, snapshot.now()).await? {
                return Ok::<_, ApiError>(());
            }
            let labelled = labeller.update(&cluster, &snapshot).await;
            let responded = responder.respond_to(&cluster, &incidents.current()).await;
            recorder.explain_waits(&cluster, &snapshot).await.and(labelled).and(responded)
        })
    });
}
