//! Calls to the API server, with a timeout on each.
//!
//! Pods, nodes and claims are read into types that have only the fields that the gate needs, so
//! that it works with every Kubernetes version that has them.

use std::fmt::Debug;
use std::time::Duration;

use axum::http::{self, StatusCode};
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::Resource;
use kube::api::{
    DeleteParams, EvictParams, GetParams, ListParams, ObjectList, Patch, Preconditions, WatchParams,
};
use kube::client::Body;
use kube::core::Request;
use poolproof_evidence::Occupant;
use poolproof_evidence::syntax::Problem;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

const TIMEOUT: Duration = Duration::from_secs(4);
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);
const PAGE_ITEMS: u32 = 500;

#[derive(Clone)]
pub(super) struct Api(kube::Client);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("the API server answered {status}: {message}")]
    Status { status: StatusCode, message: String },
    #[error("no answer from the API server: {0}")]
    Transport(Box<kube::Error>),
    #[error("no answer from the API server in {0:?}")]
    Timeout(Duration),
    #[error("{0}")]
    Unreadable(String),
    #[error("cannot evict {pod}: {source}")]
    Eviction { pod: String, source: Box<Self> },
}

impl ApiError {
    pub(super) fn is(&self, expected: StatusCode) -> bool {
        matches!(self, Self::Status { status, .. } if *status == expected)
    }

    /// Whether the server is away or overloaded, so that a retry may succeed.
    pub(super) fn is_transient(&self) -> bool {
        self.is(StatusCode::TOO_MANY_REQUESTS)
            || !matches!(self, Self::Status { status, .. } if status.is_client_error())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status {
                status: StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY),
                message: status.message,
            },
            other => Self::Transport(Box::new(other)),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}

/// The objects of kind `K`, in one namespace or in all.
pub(super) fn objects<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

/// A time in the version of `jiff` that Kubernetes' types use.
pub(super) fn time(at: jiff::Timestamp) -> k8s_openapi::jiff::Timestamp {
    k8s_openapi::jiff::Timestamp::from_microsecond(at.as_microsecond()).unwrap_or_default()
}

async fn within<T>(
    timeout: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(timeout, call).await.map_err(|_| ApiError::Timeout(timeout))??)
}

impl Api {
    /// Connects by `KUBECONFIG`, `~/.kube/config` or the pod's service account.
    pub(super) async fn connect() -> Result<Self, Problem> {
        let problem = |error: &dyn std::error::Error| {
            Problem::new("Kubernetes", error)
                .with_hint("set KUBECONFIG, or run in a pod".to_owned())
        };
        let mut config = kube::Config::infer().await.map_err(|error| problem(&error))?;
        // The API server is waiting for the answer to a review, and retries by itself.
        config.default_retry = false;
        kube::Client::try_from(config).map(Self).map_err(|error| problem(&error))
    }

    /// `None` if there is no such object.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        objects: Request,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        match within(TIMEOUT, self.0.request(objects.get(name, &GetParams::default())?)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, ApiError> {
        within(TIMEOUT, self.0.request(request)).await
    }

    /// Returns the answer's status and body, whatever they are.
    pub(super) async fn exchange(
        &self,
        request: http::Request<Vec<u8>>,
        timeout: Duration,
    ) -> Result<(StatusCode, Vec<u8>), ApiError> {
        within(timeout, async {
            let response = self.0.send(request.map(Body::from)).await?;
            Ok((response.status(), response.into_body().collect_bytes().await?.into()))
        })
        .await
    }

    /// The gate's own namespace.
    pub(super) fn namespace(&self) -> &str {
        self.0.default_namespace()
    }

    /// The objects of kind `K` in the gate's own namespace.
    pub(super) fn own<K: Resource<DynamicType = ()>>(&self) -> Request {
        objects::<K>(Some(self.namespace()))
    }

    pub(super) async fn lease(&self, name: &str) -> Result<Option<Lease>, ApiError> {
        self.get(self.own::<Lease>(), name).await
    }

    /// Writes an object if it is still at its `resourceVersion`, or without one, if it does not
    /// exist. Returns whether it did.
    pub(super) async fn swap(&self, objects: Request, object: &Value) -> Result<bool, ApiError> {
        let field = |path| object.pointer(path).and_then(Value::as_str);
        let (params, body) = (Default::default(), object.to_string().into_bytes());
        let request = match (field("/metadata/name"), field("/metadata/resourceVersion")) {
            (Some(name), Some(_)) => objects.replace(name, &params, body),
            _ => objects.create(&params, body),
        };
        match self.call::<IgnoredAny>(request?).await {
            Err(error) if error.is(StatusCode::CONFLICT) => Ok(false),
            written => written.map(|_| true),
        }
    }

    pub(super) async fn swap_lease(&self, lease: &Lease) -> Result<bool, ApiError> {
        self.swap(self.own::<Lease>(), &json!(lease)).await
    }

    pub(super) async fn patch(
        &self,
        objects: Request,
        name: &str,
        patch: &Patch<Value>,
    ) -> Result<(), ApiError> {
        self.call::<IgnoredAny>(objects.patch(name, &Default::default(), patch)?).await.map(drop)
    }

    pub(super) async fn patch_status(
        &self,
        objects: Request,
        name: &str,
        patch: &Patch<Value>,
    ) -> Result<(), ApiError> {
        let request = objects.patch_subresource("status", name, &Default::default(), patch)?;
        self.call::<IgnoredAny>(request).await.map(drop)
    }

    pub(super) async fn delete(&self, objects: Request, name: &str) -> Result<(), ApiError> {
        self.call::<IgnoredAny>(objects.delete(name, &Default::default())?).await.map(drop)
    }

    pub(super) async fn create_event(
        &self,
        namespace: &str,
        event: &Event,
    ) -> Result<(), ApiError> {
        let events = kube::Api::namespaced(self.0.clone(), namespace);
        within(TIMEOUT, events.create(&Default::default(), event)).await.map(drop)
    }

    pub(super) async fn review_token(&self, review: &TokenReview) -> Result<TokenReview, ApiError> {
        within(TIMEOUT, kube::Api::all(self.0.clone()).create(&Default::default(), review)).await
    }

    /// Sets a node's labels. A null removes one.
    pub(super) async fn label_node(
        &self,
        node: &str,
        labels: Map<String, Value>,
    ) -> Result<(), ApiError> {
        let patch = Patch::Merge(json!({ "metadata": { "labels": labels } }));
        self.patch(objects::<Node>(None), node, &patch).await
    }

    /// Evicts a pod. Returns false if it is gone, or another pod now has its name.
    pub(super) async fn evict(&self, pod: &Occupant) -> Result<bool, ApiError> {
        let (namespace, name) = (&pod.workload.owner, &pod.workload.name);
        let preconditions =
            Some(Preconditions { uid: Some(pod.id.to_string()), resource_version: None });
        let delete_options = Some(DeleteParams { preconditions, ..Default::default() });
        let params = EvictParams { delete_options, ..Default::default() };
        let request = objects::<Pod>(Some(namespace)).evict(name, &params)?;
        match within(TIMEOUT, self.0.request::<IgnoredAny>(request)).await {
            Ok(_) => Ok(true),
            Err(error) if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::CONFLICT) => {
                Ok(false)
            }
            Err(error) => {
                Err(ApiError::Eviction { pod: format!("{namespace}/{name}"), source: error.into() })
            }
        }
    }

    /// Lists the objects that `fields` selects, and returns the list's version too.
    pub(super) async fn list<T>(
        &self,
        objects: Request,
        fields: Option<&str>,
        read: impl Fn(&RawValue) -> Result<T, String>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let params = ListParams { field_selector: fields.map(str::to_owned), ..Default::default() };
        self.list_by(objects, params, read).await
    }

    /// Like [`Self::list`], with any parameters.
    pub(super) async fn list_by<T>(
        &self,
        objects: Request,
        params: ListParams,
        read: impl Fn(&RawValue) -> Result<T, String>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let (mut params, mut all) = (params.limit(PAGE_ITEMS), Vec::new());
        loop {
            let page: ObjectList<Box<RawValue>> =
                within(PAGE_TIMEOUT, self.0.request(objects.list(&params)?)).await?;
            for item in &page.items {
                all.push(read(item).map_err(ApiError::Unreadable)?);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok((all, page.metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    /// Opens a watch. Its body is read by the caller, since kube's stream of events ends in the same
    /// way whether the watch completed or was cut off.
    pub(super) async fn watch(
        &self,
        objects: Request,
        params: &WatchParams,
        version: &str,
    ) -> Result<Body, ApiError> {
        let response = self.0.send(objects.watch(params, version)?.map(Body::from)).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let body = response.into_body().collect_bytes().await.unwrap_or_default();
        let reason = serde_json::from_slice::<kube::core::Status>(&body).unwrap_or_default();
        Err(ApiError::Status { status, message: reason.message })
    }
}
