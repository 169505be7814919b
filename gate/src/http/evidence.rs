//! `POST /v1/evidence`. It needs no token, since each document is signed.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use poolproof_evidence::envelope;
use poolproof_evidence::syntax::text;
use poolproof_protocol::Status;

use super::{HttpError, HttpResult, Shared, reply};
use crate::ingestor::{IngestError, Sender};

/// Each document gets a receipt, so tiny documents must not be able to cause a huge response.
const MAX_DOCUMENTS: usize = 50_000;

pub(super) async fn post_evidence(
    State(gate): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> HttpResult {
    let (received, shared) =
        (gate.limits.evidence.receive_from(peer, body).await?, Arc::clone(&gate));
    let work = move || {
        let received = received;
        let text = text::decode(&received.bytes);
        let items: Vec<_> = envelope::items(&text).take(MAX_DOCUMENTS + 1).collect();
        if items.len() > MAX_DOCUMENTS {
            let why = format!("the body holds more than {MAX_DOCUMENTS} documents");
            return Err(HttpError(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        shared.ingestor.submit(&items, Sender::Other).map_err(|error| {
            let IngestError::Store(problem) = error else {
                return HttpError(StatusCode::SERVICE_UNAVAILABLE, error.to_string());
            };

            tracing::error!("cannot store evidence: {problem}");
            // A database's error may name hosts and users, and this route is open to anybody.
            let why = match shared.ingestor.is_database_reachable() {
                Some(_) => "the database did not confirm it: send it again".to_owned(),
                None => format!("nothing was stored: {}", problem.message),
            };
            HttpError(StatusCode::INSUFFICIENT_STORAGE, why)
        })
    };
    let answer = gate.limits.evidence.run(work).await??;
    let receipts = &answer.documents;
    if receipts.is_empty() {
        return Err(HttpError::bad("the body holds no document"));
    }
    receipts.iter().for_each(|receipt| gate.metrics.count_document(receipt.status));
    let status = if receipts.iter().any(|receipt| receipt.status == Status::Throttled) {
        StatusCode::TOO_MANY_REQUESTS
    } else if receipts.iter().any(|receipt| receipt.flaw().is_some()) {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    };
    Ok((status, reply(&answer)?).into_response())
}
