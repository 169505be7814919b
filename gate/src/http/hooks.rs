//! The routes that schedulers call.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use poolproof_engine::config::Right;
use poolproof_evidence::syntax::Digest;

use super::access::{Access, Credentials, forbidden};
use super::limits::Received;
use super::{AppState, HttpError, HttpResult, Shared, parse, ready, reply};
use crate::kubernetes::{Admission, Cluster, Review};
use crate::slurm;
use crate::snapshot::Snapshot;

type Secret = Option<Path<String>>;

/// Checks that the caller is the API server. A managed one cannot send a token, so it is recognised
/// by a secret in the webhook's path. Reviews reveal tenants' pods and make reservations.
fn admit_api_server(
    gate: &AppState,
    snapshot: &Snapshot,
    (credentials, secret): (&Credentials, Secret),
) -> Result<(), HttpError> {
    // Compare digests, so that timing reveals nothing about the secret.
    let given = secret.map(|Path(secret)| Digest::of(secret.as_bytes()));
    let takes_tokens = snapshot
        .config()
        .gate()
        .callers
        .iter()
        .any(|caller| caller.may.contains(&Right::Kubernetes));
    let own = *gate.webhook_secret.read();
    match own {
        _ if takes_tokens => Access::of(gate, snapshot, credentials, Right::Kubernetes).map(drop),
        Some(secret) if given == Some(secret) => Ok(()),
        None if credentials.is_local_operator(gate) => Ok(()),
        _ => Err(forbidden(
            "only the API server may call this: its path must end with the gate's --webhook-secret"
                .to_owned(),
        )),
    }
}

async fn review<'a>(
    gate: &'a AppState,
    caller: (&Credentials, Secret),
    body: Body,
) -> Result<(&'a Cluster, Arc<Snapshot>, Received), HttpError> {
    let absent =
        || HttpError(StatusCode::NOT_FOUND, "the gate was started without --kubernetes".into());
    let (cluster, snapshot) = (gate.cluster.as_ref().ok_or_else(absent)?, ready(gate)?);
    admit_api_server(gate, &snapshot, caller)?;
    let received = gate.limits.hooks.receive(body).await?;
    cluster.await_site().await;
    Ok((cluster, ready(gate)?, received))
}

pub(super) async fn validate(
    State(gate): Shared,
    secret: Secret,
    credentials: Credentials,
    body: Body,
) -> HttpResult {
    let (cluster, snapshot, received) = review(&gate, (&credentials, secret), body).await?;
    let start = Instant::now();
    let (request, new_pod) = match Review::of_new_pod(&received.bytes) {
        Some((request, pod)) => (request, Some(pod)),
        None => (parse::<Review<'_>>(&received.bytes)?.request, None),
    };
    let admission =
        Admission { decisions: &gate.decisions, cluster, snapshot: &snapshot, request: &request };
    let response = match new_pod {
        Some(pod) => admission.create(pod).await,
        None => Box::pin(admission.validate()).await,
    };
    let response = response.map_err(HttpError::bad)?;
    gate.metrics.admission_seconds.observe(start.elapsed().as_secs_f64());
    reply(&response.to(&request))
}

pub(super) async fn mutate(
    State(gate): Shared,
    secret: Secret,
    credentials: Credentials,
    body: Body,
) -> HttpResult {
    let (cluster, snapshot, received) = review(&gate, (&credentials, secret), body).await?;
    let Review { request } = parse(&received.bytes)?;
    let admission =
        Admission { decisions: &gate.decisions, cluster, snapshot: &snapshot, request: &request };
    reply(&admission.mutate().await.map_err(HttpError::bad)?.to(&request))
}

pub(super) async fn admit_job(
    State(gate): Shared,
    credentials: Credentials,
    body: Body,
) -> HttpResult {
    for_slurm(gate, credentials, body, |gate, snapshot, bytes| {
        reply(&slurm::admit(&gate.decisions, snapshot, &parse(bytes)?).map_err(HttpError::bad)?)
    })
    .await
}

pub(super) async fn steer_jobs(
    State(gate): Shared,
    credentials: Credentials,
    body: Body,
) -> HttpResult {
    for_slurm(gate, credentials, body, |gate, snapshot, bytes| {
        reply(&slurm::steering(snapshot, &gate.incidents.current(), &parse(bytes)?))
    })
    .await
}

async fn for_slurm(
    gate: Arc<AppState>,
    credentials: Credentials,
    body: Body,
    work: fn(&AppState, &Snapshot, &[u8]) -> HttpResult,
) -> HttpResult {
    Access::of(&gate, &*ready(&gate)?, &credentials, Right::Slurm)?;
    let (received, shared) = (gate.limits.hooks.receive(body).await?, Arc::clone(&gate));
    gate.limits.hooks.run(move || work(&shared, &*ready(&shared)?, &{ received }.bytes)).await?
}
