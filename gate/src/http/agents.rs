//! The routes that agents call. Each request is signed by the node's key, so they take no token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;

use super::{Answer, Refusal, Shared, ready, reply};
use crate::agents::{self, Heard, Unserved};
use crate::service::Gate;

impl From<Unserved> for Refusal {
    fn from(unserved: Unserved) -> Self {
        match unserved {
            Unserved::Malformed(why) => Self::bad(why),
            Unserved::Refused(why) => Self(StatusCode::FORBIDDEN, why),
            Unserved::Unable(why) => Self(StatusCode::SERVICE_UNAVAILABLE, why),
        }
    }
}

pub(super) async fn enrol(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> Answer {
    hear(gate, peer, body, |gate, heard| reply(&agents::enrol(gate, heard)?)).await
}

pub(super) async fn brief(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> Answer {
    hear(gate, peer, body, |gate, heard| reply(&agents::brief(gate, &*ready(gate)?, heard)?)).await
}

async fn hear(
    gate: Arc<Gate>,
    peer: IpAddr,
    body: Body,
    work: fn(&Gate, &Heard) -> Answer,
) -> Answer {
    let (received, shared) =
        (gate.limits.agents.receive_from(peer, body).await?, Arc::clone(&gate));
    gate.limits
        .agents
        .run(move || {
            let received = received;
            work(&shared, &Heard::read(&received.bytes)?)
        })
        .await?
}
