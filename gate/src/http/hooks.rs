//! The routes that schedulers call.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use poolproof_engine::config::Right;

use super::access::Access;
use super::limits::Received;
use super::{Answer, Refusal, Shared, parse, ready, reply};
use crate::kubernetes::{Admission, Cluster, Review};
use crate::service::Gate;
use crate::slurm;
use crate::snapshot::Snapshot;

/// An API server sends no token unless it is set up to, which a managed one cannot be. So a token
/// is needed only once the site lists a caller for it.
async fn review<'a>(
    gate: &'a Gate,
    headers: &HeaderMap,
    body: Body,
) -> Result<(&'a Cluster, Arc<Snapshot>, Received), Refusal> {
    let absent =
        || Refusal(StatusCode::NOT_FOUND, "the gate was started without --kubernetes".into());
    let (cluster, snapshot) = (gate.cluster.as_ref().ok_or_else(absent)?, ready(gate)?);
    if snapshot.config().gate().callers.iter().any(|it| it.may.contains(&Right::Kubernetes)) {
        Access::of(gate, &snapshot, headers, Right::Kubernetes)?;
    }
    let received = gate.limits.hooks.receive(body).await?;
    Ok((cluster, ready(gate)?, received))
}

pub(super) async fn validate(State(gate): Shared, headers: HeaderMap, body: Body) -> Answer {
    let (cluster, snapshot, received) = review(&gate, &headers, body).await?;
    let start = Instant::now();
    let (request, new_pod) = match Review::of_new_pod(&received.bytes) {
        Some((request, pod)) => (request, Some(pod)),
        None => (parse::<Review<'_>>(&received.bytes)?.request, None),
    };
    let admission = Admission { gate: &gate, cluster, snapshot: &snapshot, request: &request };
    let response = match new_pod {
        Some(pod) => admission.create(pod).await,
        None => admission.validate().await,
    };
    let response = response.map_err(Refusal::bad)?;
    gate.metrics.admission_seconds.observe(start.elapsed().as_secs_f64());
    reply(&response.to(&request))
}

pub(super) async fn mutate(State(gate): Shared, headers: HeaderMap, body: Body) -> Answer {
    let (cluster, snapshot, received) = review(&gate, &headers, body).await?;
    let Review { request } = parse(&received.bytes)?;
    let admission = Admission { gate: &gate, cluster, snapshot: &snapshot, request: &request };
    reply(&admission.mutate().await.map_err(Refusal::bad)?.to(&request))
}

pub(super) async fn admit_job(State(gate): Shared, headers: HeaderMap, body: Body) -> Answer {
    for_slurm(gate, headers, body, |gate, snapshot, bytes| {
        reply(&slurm::admit(gate, snapshot, &parse(bytes)?).map_err(Refusal::bad)?)
    })
    .await
}

pub(super) async fn steer_jobs(State(gate): Shared, headers: HeaderMap, body: Body) -> Answer {
    for_slurm(gate, headers, body, |gate, snapshot, bytes| {
        reply(&slurm::steering(snapshot, &gate.incidents.current(), &parse(bytes)?))
    })
    .await
}

async fn for_slurm(
    gate: Arc<Gate>,
    headers: HeaderMap,
    body: Body,
    work: fn(&Gate, &Snapshot, &[u8]) -> Answer,
) -> Answer {
    Access::of(&gate, &*ready(&gate)?, &headers, Right::Slurm)?;
    let (received, shared) = (gate.limits.hooks.receive(body).await?, Arc::clone(&gate));
    gate.limits.hooks.run(move || work(&shared, &*ready(&shared)?, &{ received }.bytes)).await?
}
