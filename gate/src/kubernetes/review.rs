//! `AdmissionReview`, as far as the gate reads and writes it.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use poolproof_collect::kubernetes::Pod;
use poolproof_evidence::Mode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::placement::Placement;

/// The API server cuts all warnings short once they have 4,096 characters together.
const MAX_WARNING: usize = 1500;

#[derive(Deserialize)]
pub(crate) struct Review<'a, O = &'a RawValue> {
    #[serde(borrow)]
    pub(crate) request: Request<'a, O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request<'a, O = &'a RawValue> {
    pub(super) uid: Cow<'a, str>,
    pub(super) kind: Kind,
    pub(super) operation: Operation,
    #[serde(default)]
    pub(super) namespace: String,
    #[serde(default, borrow)]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) user_info: User<'a>,
    #[serde(default)]
    pub(super) dry_run: bool,
    pub(super) object: Option<O>,
    #[serde(borrow)]
    pub(super) old_object: Option<&'a RawValue>,
}

impl<'a> Review<'a> {
    /// Parses the review of a new pod in a single pass, since that is the commonest request.
    pub(crate) fn of_new_pod(body: &'a [u8]) -> Option<(Request<'a>, Pod)> {
        let review: Review<'a, Pod> = serde_json::from_str(str::from_utf8(body).ok()?).ok()?;
        let Request {
            uid,
            kind,
            operation,
            namespace,
            name,
            user_info,
            dry_run,
            object,
            old_object,
        } = review.request;
        let pod = object.filter(|_| kind.kind == "Pod" && operation == Operation::Create)?;
        Some((
            Request {
                uid,
                kind,
                operation,
                namespace,
                name,
                user_info,
                dry_run,
                object: None,
                old_object,
            },
            pod,
        ))
    }
}

#[derive(Deserialize)]
pub(super) struct Kind {
    pub(super) kind: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Deserialize)]
pub(super) struct User<'a> {
    #[serde(default)]
    pub(super) username: String,
    #[serde(default, borrow)]
    pub(super) groups: Vec<Cow<'a, str>>,
}

pub(super) fn object<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Result<T, String> {
    let json = json.map(RawValue::get).filter(|json| json.starts_with('{'));
    serde_json::from_str(json.ok_or("the review holds no object")?)
        .map_err(|error| format!("the object cannot be read: {error}"))
}

pub(crate) enum Response {
    Allow,
    Warn(String),
    Deny(String),
    Patch(Vec<Value>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: WireResponse<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct WireResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    message: String,
}

impl Response {
    pub(super) fn of(placement: &Placement<'_>) -> Self {
        Self::in_mode(placement.mode, placement.message())
    }

    /// The answer for a refusal's message, which only an enforcing mode acts on.
    pub(super) fn in_mode(mode: Mode, refusal: Option<String>) -> Self {
        match refusal {
            None => Self::Allow,
            Some(message) if mode == Mode::Enforce => Self::Deny(message),
            Some(message) => Self::Warn(message),
        }
    }

    pub(crate) fn to<'a>(self, request: &'a Request<'_>) -> impl Serialize + 'a {
        let allowed = WireResponse { uid: &request.uid, allowed: true, ..WireResponse::default() };
        let response = match self {
            Self::Allow => allowed,
            Self::Warn(text) => {
                // A warning with a control character is dropped.
                let text = text.chars().filter(|c| !c.is_control()).take(MAX_WARNING);
                WireResponse { warnings: vec![text.collect()], ..allowed }
            }
            Self::Deny(message) => WireResponse {
                allowed: false,
                status: Some(Status { code: 403, message }),
                ..allowed
            },
            Self::Patch(steps) => {
                let patch = Some(STANDARD.encode(Value::from(steps).to_string()));
                WireResponse { patch_type: Some("JSONPatch"), patch, ..allowed }
            }
        };
        Reply { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }
    }
}
