//! The routes that issue tokens, and those by which others verify them.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use poolproof_protocol::{JobToken, TokenRequest};
use tokio::runtime::Handle;

use super::access::bearer_token;
use super::{AppState, HttpError, HttpResult, Shared, parse, ready, reply};
use crate::agents::{AgentApiError, VerifiedRequest};
use crate::snapshot::Snapshot;
use crate::tokens::{self, Discovery, Issuer, KeySet, ProvenWorkload, TokenError};

impl From<TokenError> for HttpError {
    fn from(error: TokenError) -> Self {
        let status = match error {
            TokenError::Malformed(_) => StatusCode::BAD_REQUEST,
            TokenError::Unproven(_) => StatusCode::UNAUTHORIZED,
            TokenError::Denied(_) => StatusCode::FORBIDDEN,
            TokenError::Settling(_) => StatusCode::LOCKED,
            TokenError::Disabled(_) => StatusCode::NOT_FOUND,
            TokenError::Unlisted(_) => StatusCode::CONFLICT,
            TokenError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

pub(super) async fn discovery(State(gate): Shared) -> HttpResult {
    reply(&Discovery::of(tokens::settings(&*ready(&gate)?)?))
}

pub(super) async fn key_set(State(gate): Shared) -> HttpResult {
    reply(&KeySet::of(tokens::settings(&*ready(&gate)?)?))
}

pub(super) async fn for_pod(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    issue(gate, peer, body, move |gate, snapshot, body| {
        let cluster = gate
            .cluster
            .as_ref()
            .ok_or(TokenError::Disabled("the gate was started without --kubernetes"))?;
        let TokenRequest { audience } = parse(body)?;
        let token = bearer_token(&headers).ok_or(TokenError::Unproven(
            "give the pod's bound token as a bearer token".to_owned(),
        ))?;
        Ok((Handle::current().block_on(cluster.running_pod(snapshot, token))?, audience))
    })
    .await
}

pub(super) async fn for_job(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> HttpResult {
    issue(gate, peer, body, |_, snapshot, body| {
        let verified = VerifiedRequest::read(body, snapshot.now())?;
        // Only a deny has the status 403 here.
        let signer = verified.node_signer(snapshot.config()).map_err(|error| match error {
            AgentApiError::Refused(why) => TokenError::Unproven(why).into(),
            other => HttpError::from(other),
        })?;
        let JobToken { job, audience } =
            verified.request.token.ok_or_else(|| HttpError::bad("it names no job"))?;
        Ok((tokens::running_job(snapshot, (&verified.request.node, signer.key), &job)?, audience))
    })
    .await
}

/// `prove` gives the caller's workload, and the audience that it asks for.
async fn issue(
    gate: Arc<AppState>,
    peer: IpAddr,
    body: Body,
    prove: impl FnOnce(&AppState, &Snapshot, &[u8]) -> Result<(ProvenWorkload, String), HttpError>
    + Send
    + 'static,
) -> HttpResult {
    tokens::settings(&*ready(&gate)?)?;
    let key = gate
        .token_key
        .clone()
        .ok_or(TokenError::Disabled("the gate was started without --token-key"))?;
    let (received, shared) =
        (gate.limits.tokens.receive_from(peer, body).await?, Arc::clone(&gate));
    let work = move || {
        let (gate, received) = (shared, received);
        let (asker, audience) = prove(&gate, &*ready(&gate)?, &received.bytes)?;
        // Another replica may have just acknowledged the evidence of an intruder.
        gate.ingestor
            .load_from_replicas()
            .map_err(|_| TokenError::Unavailable("the gate cannot read its database".to_owned()))?;
        let issuer = Issuer { snapshot: &*ready(&gate)?, decisions: &gate.decisions, key: &key };
        let mut response = reply(&issuer.issue(asker, &audience)?)?;
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(response)
    };
    gate.limits.tokens.run(work).await?
}
