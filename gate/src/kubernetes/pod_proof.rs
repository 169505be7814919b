//! Finds the running pod that a service account's token is bound to.

use k8s_openapi::api::core::v1 as core;
use poolproof_collect::kubernetes::Pod;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::objects;
use super::identity::{BoundToken, PodTokenError};
use super::objects::parse;
use super::pod_review::PodReview;
use super::{Cluster, reservations};
use crate::snapshot::Snapshot;
use crate::tokens::{ProvenWorkload, TokenError};

#[derive(Deserialize)]
struct Lifecycle {
    metadata: Deletion,
}

#[derive(Deserialize)]
struct Deletion {
    #[serde(rename = "deletionTimestamp")]
    at: Option<String>,
}

impl From<PodTokenError> for TokenError {
    fn from(error: PodTokenError) -> Self {
        match error {
            PodTokenError::Api(error) => Self::Unavailable(error.to_string()),
            refusal => Self::Unproven(refusal.to_string()),
        }
    }
}

impl Cluster {
    /// Reads the pod from the API server, since the watch may not have its latest change.
    pub(crate) async fn running_pod(
        &self,
        snapshot: &Snapshot,
        token: &str,
    ) -> Result<ProvenWorkload, TokenError> {
        let _turn = self.token_reviews.acquire().await;
        let BoundToken { namespace, pod: name, pod_uid, node, .. } =
            self.review_bound_token(token).await?;
        let json =
            self.api.get::<Box<RawValue>>(objects::<core::Pod>(Some(&namespace)), &name).await;
        let ended =
            || TokenError::Unproven("the token's pod has ended, or is being deleted".to_owned());
        let json = json.map_err(PodTokenError::from)?.ok_or_else(ended)?;
        let read = || Ok::<_, String>((parse::<Pod>(&json)?, parse::<Lifecycle>(&json)?.metadata));
        let (pod, deletion) = read().map_err(TokenError::Unproven)?;
        if pod.metadata.uid != pod_uid || pod.node() != Some(node.as_str()) || deletion.at.is_some()
        {
            return Err(ended());
        } else if pod.is_mirror() {
            return Err(TokenError::Unproven(
                "a static pod is only its own node's word".to_owned(),
            ));
        }

        let review = PodReview::of(self, snapshot, &pod, (&namespace, &pod_uid)).await;
        let PodReview { occupant, deny_reason } = review.map_err(TokenError::Unavailable)?;
        let view = self.view.read();
        let neighbours = reservations::others(&view, snapshot.config(), &node, &occupant)
            .map_err(TokenError::Unavailable)?;
        let deny_reason = deny_reason.or_else(|| Some(view.unsettled(snapshot, &node)?.reason));
        Ok(ProvenWorkload { node, occupant, neighbours, deny_reason })
    }
}
