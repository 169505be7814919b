//! Asking the API server whose a token is.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::core::v1::Node;
use poolproof_evidence::NodeName;
use poolproof_protocol::AUDIENCE;

use super::Cluster;
use super::api::{ApiError, objects};
use super::objects::Object;

const CLAIM_PREFIX: &str = "authentication.kubernetes.io/";

/// What the API server says of a token that is bound to a pod.
pub(super) struct BoundToken {
    pub(super) namespace: String,
    account: String,
    pub(super) pod: String,
    pub(super) pod_uid: String,
    pub(super) node: NodeName,
    node_uid: String,
}

impl BoundToken {
    fn of(user: &UserInfo) -> Option<Self> {
        let (namespace, account) =
            user.username.as_ref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        let claim =
            |name| match user.extra.as_ref()?.get(&format!("{CLAIM_PREFIX}{name}"))?.as_slice() {
                [only] => Some(only.clone()),
                _ => None,
            };
        Some(Self {
            namespace: namespace.to_owned(),
            account: account.to_owned(),
            pod: claim("pod-name")?,
            pod_uid: claim("pod-uid")?,
            node: claim("node-name")?.parse().ok()?,
            node_uid: claim("node-uid")?,
        })
    }
}

/// Why a token does not prove that its sender is on a node.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PodTokenError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("Kubernetes does not know the token, for the audience `{AUDIENCE}`")]
    Unauthenticated,
    #[error("the token is not of the service account {0}")]
    OtherAccount(String),
    #[error("the token is of a pod on `{0}`")]
    OtherNode(String),
    #[error("the token is of an earlier node of this name")]
    EarlierNode,
    #[error("the token is not bound to a pod that has a node")]
    NoNode,
}

impl Cluster {
    /// The user whose token this is. `None` if it is not valid, or not for the audience.
    pub(super) async fn authenticate(
        &self,
        token: &str,
        audience: Option<&str>,
    ) -> Result<Option<UserInfo>, ApiError> {
        let spec = TokenReviewSpec {
            token: Some(token.to_owned()),
            audiences: audience.map(|one| vec![one.to_owned()]),
        };
        let review = self.api.review_token(&TokenReview { spec, ..Default::default() }).await?;
        let status = review.status.unwrap_or_default();
        let is_for_us =
            audience.is_none_or(|ours| status.audiences.iter().flatten().any(|one| one == ours));
        Ok(status.user.filter(|_| status.authenticated == Some(true) && is_for_us))
    }

    /// Checks that a token is of a pod on `node` that runs as `account`, written `NAMESPACE/NAME`.
    /// Returns the uid of the Node object.
    pub(crate) async fn verify_pod_token(
        &self,
        token: &str,
        account: &str,
        node: &NodeName,
    ) -> Result<String, PodTokenError> {
        let bound = self.review_bound_token(token).await?;
        if account.split_once('/') != Some((&bound.namespace, &bound.account)) {
            Err(PodTokenError::OtherAccount(account.to_owned()))
        } else if bound.node != *node {
            Err(PodTokenError::OtherNode(bound.node.to_string()))
        } else {
            Ok(bound.node_uid)
        }
    }

    pub(super) async fn review_bound_token(
        &self,
        token: &str,
    ) -> Result<BoundToken, PodTokenError> {
        let user = self
            .authenticate(token, Some(AUDIENCE))
            .await?
            .ok_or(PodTokenError::Unauthenticated)?;
        let bound = BoundToken::of(&user).ok_or(PodTokenError::NoNode)?;
        // A review does not compare the uid with the Node that exists now.
        let live = self.api.get::<Object>(objects::<Node>(None), bound.node.as_str()).await?;
        if live.is_some_and(|live| live.metadata.uid == bound.node_uid) {
            Ok(bound)
        } else {
            Err(PodTokenError::EarlierNode)
        }
    }

    /// The uid of a node's Node object, as the watch has it.
    pub(crate) fn node_uid(&self, node: &NodeName) -> Option<String> {
        Some(self.view.read().nodes.get(node)?.uid.clone())
    }
}
