//! The routes. `openapi.json` describes them.

mod access;
mod agents;
mod check_request;
mod connections;
mod evidence;
mod hooks;
mod limits;
mod metrics;
mod operations;
mod page;
mod peer;
mod server;
mod state;
mod tls;
mod tokens;
mod verdict_context;
mod verdicts;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use poolproof_engine::config::Right;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::access::{Access, Credentials};
pub use self::check_request::CheckRequest;
pub(crate) use self::limits::Limits;
pub(crate) use self::server::serve;
pub(crate) use self::state::AppState;
pub use self::state::{ReportPage, ReportRenderer};
pub(crate) use self::tls::TlsFiles;
use crate::snapshot::Snapshot;

const JSON: &str = "application/json";

type Shared = State<Arc<AppState>>;
type HttpResult = Result<Response, HttpError>;

fn router(gate: Arc<AppState>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async |State(gate): Shared| ready(&gate).map(|_| "ready\n")))
        .route("/metrics", get(metrics))
        .route(
            "/openapi.json",
            get(async || ([(header::CONTENT_TYPE, JSON)], include_str!("openapi.json"))),
        )
        .route("/report", get(page::report))
        .route("/v1/decide", post(verdicts::decide))
        .route("/v1/verdicts", get(verdicts::all).post(verdicts::check))
        .route("/v1/pools/{pool}", get(verdicts::of_pool))
        .route("/v1/nodes/{node}", get(verdicts::of_node))
        .route("/v1/rollout", get(operations::rollout))
        .route("/v1/incidents", get(operations::incidents))
        .route("/v1/pools/{pool}/draft", get(operations::draft))
        .route(poolproof_protocol::EVIDENCE, post(evidence::post_evidence))
        .route(poolproof_protocol::ENROL, post(agents::enrol))
        .route(poolproof_protocol::AGENT_CONFIG, post(agents::agent_config))
        .route(poolproof_protocol::AGENT_TOKEN, post(tokens::for_job))
        .route(poolproof_protocol::POD_TOKEN, post(tokens::for_pod))
        .route("/.well-known/openid-configuration", get(tokens::discovery))
        .route(crate::tokens::KEY_SET, get(tokens::key_set))
        .route("/v1/kubernetes/validate", post(hooks::validate))
        .route("/v1/kubernetes/mutate", post(hooks::mutate))
        .route("/v1/kubernetes/validate/{secret}", post(hooks::validate))
        .route("/v1/kubernetes/mutate/{secret}", post(hooks::mutate))
        .route("/v1/slurm/admit", post(hooks::admit_job))
        .route("/v1/slurm/steering", post(hooks::steer_jobs))
        .fallback(async || {
            HttpError(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them".into())
        })
        .method_not_allowed_fallback(async || {
            HttpError(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method".into())
        })
        .with_state(gate)
}

/// An error response: its status and message.
struct HttpError(StatusCode, String);

impl HttpError {
    fn bad(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    fn internal(why: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, why.to_string())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let body = json!({ "error": self.1 }).to_string() + "\n";
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, [(header::CONTENT_TYPE, JSON)], challenge, body).into_response()
    }
}

fn reply(value: &impl Serialize) -> HttpResult {
    let mut body = serde_json::to_vec(value).map_err(HttpError::internal)?;
    body.push(b'\n');
    Ok(([(header::CONTENT_TYPE, header::HeaderValue::from_static(JSON))], body).into_response())
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, HttpError> {
    // serde would also fill a struct from a list, by position.
    let text = str::from_utf8(body).ok().filter(|text| text.trim_start().starts_with('{'));
    let text = text.ok_or_else(|| HttpError::bad("the body is not a JSON object"))?;
    serde_json::from_str(text).map_err(|error| HttpError::bad(format!("bad request: {error}")))
}

fn ready(gate: &AppState) -> Result<Arc<Snapshot>, HttpError> {
    gate.ready().map_err(|why| HttpError(StatusCode::SERVICE_UNAVAILABLE, why.to_owned()))
}

async fn metrics(State(gate): Shared, credentials: Credentials) -> HttpResult {
    // Before the site has loaded there are no callers to check, and the metrics reveal nothing.
    if let Some(snapshot) = gate.ingestor.snapshot() {
        Access::of(&gate, &snapshot, &credentials, Right::Metrics)?;
    }
    let shared = Arc::clone(&gate);
    let page = gate.limits.verdicts.run(move || metrics::render(&shared)).await?;
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], page.map_err(HttpError::internal)?).into_response())
}
