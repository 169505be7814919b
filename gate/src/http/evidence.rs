//! `POST /v1/evidence`. It takes no token: each document's signature is its authority.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use poolproof_engine::envelope;
use poolproof_engine::syntax::text;
use serde_json::json;

use super::{Answer, Refusal, Shared, reply};
use crate::keeper::{Receipt, Unstored};
use crate::log::{self, Severity};

/// Each gets a receipt, so a body of crumbs must not be able to ask for millions.
const MOST_DOCUMENTS: usize = 50_000;

pub(super) async fn take(State(gate): Shared, body: Body) -> Answer {
    let (received, shared) = (gate.limits.evidence.receive(body).await?, Arc::clone(&gate));
    let work = move || {
        let received = received;
        let text = text::decode(&received.bytes);
        let items: Vec<_> = envelope::items(&text).take(MOST_DOCUMENTS + 1).collect();
        if items.len() > MOST_DOCUMENTS {
            let why = format!("the body holds more than {MOST_DOCUMENTS} documents");
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        shared.keeper.take(&items).map_err(|unstored| match unstored {
            Unstored::NotLoaded => Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "the gate has not yet loaded its evidence".into(),
            ),
            Unstored::Disk(problem) => {
                shared.metrics.store_failures.inc();
                log::event(Severity::Alert, &format!("cannot store evidence: {problem}"));
                Refusal(
                    StatusCode::INSUFFICIENT_STORAGE,
                    format!("nothing was stored: {}", problem.message),
                )
            }
        })
    };
    let receipts = gate.limits.evidence.run(work).await??;
    if receipts.is_empty() {
        return Err(Refusal::bad("the body holds no document"));
    }
    receipts.iter().for_each(|receipt| gate.metrics.count_document(receipt.status));
    let is_flawed = receipts.iter().any(Receipt::is_flawed);
    let status = if is_flawed { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    Ok((status, reply(&json!({ "documents": receipts }))?).into_response())
}
