//! The operator's routes. They cover all tenants, so a caller that is limited to some is refused.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use poolproof_engine::draft::Draft;
use poolproof_engine::verdict::Question;
use poolproof_evidence::PoolName;
use serde_json::json;

use super::access::{Credentials, forbidden};
use super::verdict_context::{VerdictContext, answer};
use super::{AppState, HttpError, HttpResult, Shared, reply};
use crate::rollout::Rollout;
use crate::snapshot::Snapshot;

async fn for_operator(
    gate: Arc<AppState>,
    credentials: Credentials,
    work: impl FnOnce(&AppState, &Snapshot) -> HttpResult + Send + 'static,
) -> HttpResult {
    answer(gate, credentials, |VerdictContext { gate, snapshot, access, .. }| {
        if access.is_limited() {
            return Err(forbidden("the report covers the whole site".to_owned()));
        }
        work(gate, snapshot)
    })
    .await
}

pub(super) async fn rollout(State(gate): Shared, credentials: Credentials) -> HttpResult {
    for_operator(gate, credentials, |gate, snapshot| {
        let running = gate.cluster.as_ref().map(|cluster| cluster.running(snapshot.config()));
        reply(&Rollout::new(snapshot, running.unwrap_or_default()))
    })
    .await
}

pub(super) async fn incidents(State(gate): Shared, credentials: Credentials) -> HttpResult {
    for_operator(gate, credentials, |gate, _| {
        reply(&json!({ "incidents": gate.incidents.current() }))
    })
    .await
}

pub(super) async fn draft(
    State(gate): Shared,
    credentials: Credentials,
    pool: Result<Path<PoolName>, PathRejection>,
) -> HttpResult {
    for_operator(gate, credentials, |_, snapshot| {
        let Path(pool) = pool.map_err(|rejection| HttpError::bad(rejection.body_text()))?;
        let not_found =
            |error: &dyn std::error::Error| HttpError(StatusCode::NOT_FOUND, error.to_string());
        let pool = snapshot.config().pool(&pool).map_err(|error| not_found(&error))?;
        let (config, evidence, now) = (snapshot.config(), snapshot.evidence(), snapshot.now());
        let mut draft =
            Draft::from_evidence(config, evidence, pool, now).map_err(|error| not_found(&error))?;
        let question = Question { pool: Some(pool.name.clone()), ..Question::default() };
        for verdict in snapshot.decide(&question, now).map_err(HttpError::bad)?.verdicts {
            draft.add_templates(config, evidence, &verdict);
        }
        reply(&draft)
    })
    .await
}
