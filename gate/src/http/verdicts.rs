//! Verdicts on pools and nodes, as `poolproof check` gives them.

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use poolproof_collect::Input;
use poolproof_engine::config::Right;
use poolproof_engine::verdict::Question;
use poolproof_evidence::{NodeName, PoolName, Tenant, Workload};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::access::{Access, Credentials};
use super::verdict_context::{VerdictContext, answer};
use super::{CheckRequest, HttpError, HttpResult, Shared, parse, ready, reply};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecideBody<'a> {
    pool: Option<PoolName>,
    node: Option<NodeName>,
    class: Option<String>,
    tenant: Option<Tenant>,
    #[serde(borrow)]
    workload: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VerdictQuery {
    class: Option<String>,
    tenant: Option<Tenant>,
}

pub(super) type Parameters = Result<Query<VerdictQuery>, QueryRejection>;

pub(super) fn question_in(parameters: Parameters) -> Result<Question, HttpError> {
    let Query(VerdictQuery { class, tenant }) = parameters.map_err(HttpError::bad)?;
    Ok(Question { class, tenant, ..Question::default() })
}

pub(super) async fn decide(
    State(gate): Shared,
    credentials: Credentials,
    body: Body,
) -> HttpResult {
    Access::of(&gate, &*ready(&gate)?, &credentials, Right::Verdicts)?;
    let received = gate.limits.verdicts.receive(body).await?;
    answer(gate, credentials, move |caller| {
        let received = received;
        let DecideBody { pool, node, class, tenant, workload } = parse(&received.bytes)?;
        let workload = classified(caller, workload.map(|json| json.get().to_owned()))?;
        reply(&caller.verdict(Question { pool, node, class, tenant, workload, stage: None })?)
    })
    .await
}

pub(super) async fn check(State(gate): Shared, credentials: Credentials, body: Body) -> HttpResult {
    Access::of(&gate, &*ready(&gate)?, &credentials, Right::Verdicts)?;
    let received = gate.limits.verdicts.receive(body).await?;
    answer(gate, credentials, move |caller| {
        let received = received;
        let CheckRequest { pool, node, class, tenant, stage, workload } = parse(&received.bytes)?;
        let workload = classified(caller, workload)?;
        let question = Question { pool, node, class, tenant, workload, stage };
        let verdicts = match (&question.pool, &question.node) {
            (None, None) => caller.each_pool(&question)?,
            _ => vec![caller.verdict(question)?],
        };
        reply(&json!({ "at": caller.at, "verdicts": verdicts }))
    })
    .await
}

fn classified(
    caller: &VerdictContext<'_>,
    text: Option<String>,
) -> Result<Option<Workload>, HttpError> {
    let input = text.map(|text| Input { name: "workload".into(), bytes: text.into() });
    let submission =
        input.as_ref().map(poolproof_collect::read_workload).transpose().map_err(HttpError::bad)?;
    Ok(submission.map(|submission| caller.snapshot.config().classifier().classify(submission)))
}

pub(super) async fn of_pool(
    State(gate): Shared,
    credentials: Credentials,
    name: Result<Path<String>, PathRejection>,
    parameters: Parameters,
) -> HttpResult {
    let pool = Some(name.map_err(HttpError::bad)?.parse().map_err(HttpError::bad)?);
    let question = Question { pool, ..question_in(parameters)? };
    answer(gate, credentials, |caller| reply(&caller.verdict(question)?)).await
}

pub(super) async fn of_node(
    State(gate): Shared,
    credentials: Credentials,
    name: Result<Path<String>, PathRejection>,
    parameters: Parameters,
) -> HttpResult {
    let node = Some(name.map_err(HttpError::bad)?.parse().map_err(HttpError::bad)?);
    let question = Question { node, ..question_in(parameters)? };
    answer(gate, credentials, |caller| reply(&caller.verdict(question)?)).await
}

pub(super) async fn all(
    State(gate): Shared,
    credentials: Credentials,
    parameters: Parameters,
) -> HttpResult {
    let question = question_in(parameters)?;
    answer(gate, credentials, move |caller| {
        reply(&json!({ "at": caller.at, "verdicts": caller.each_pool(&question)? }))
    })
    .await
}
