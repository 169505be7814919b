//! The routes that agents call. Each request is signed by the node's key, so they take no token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;

use super::{AppState, HttpError, HttpResult, Shared, ready, reply};
use crate::agents::{self, AgentApiError, VerifiedRequest};

impl From<AgentApiError> for HttpError {
    fn from(unserved: AgentApiError) -> Self {
        match unserved {
            AgentApiError::Malformed(why) => Self::bad(why),
            AgentApiError::Refused(why) => Self(StatusCode::FORBIDDEN, why),
            AgentApiError::Unavailable(why) => Self(StatusCode::SERVICE_UNAVAILABLE, why),
        }
    }
}

pub(super) async fn enrol(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> HttpResult {
    handle(gate, peer, body, |gate, verified| {
        let (Some(registrar), Some(signer)) = (&gate.registrar, &gate.signer) else {
            let why = "the gate was started without --enrol-key".to_owned();
            return Err(AgentApiError::Refused(why).into());
        };
        reply(&registrar.enrol(signer, &gate.ingestor, gate.cluster.as_deref(), verified)?)
    })
    .await
}

pub(super) async fn agent_config(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> HttpResult {
    handle(gate, peer, body, |gate, verified| {
        reply(&agents::agent_config(gate.registrar.as_deref(), &*ready(gate)?, verified)?)
    })
    .await
}

async fn handle(
    gate: Arc<AppState>,
    peer: IpAddr,
    body: Body,
    work: fn(&AppState, &VerifiedRequest) -> HttpResult,
) -> HttpResult {
    let (received, shared) =
        (gate.limits.agents.receive_from(peer, body).await?, Arc::clone(&gate));
    gate.limits
        .agents
        .run(move || {
            let received = received;
            work(&shared, &VerifiedRequest::read(&received.bytes, shared.ingestor.clock.now())?)
        })
        .await?
}
