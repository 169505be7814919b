//! Karpenter's record of each node that it has made. A kubelet cannot write it.

use poolproof_collect::kubernetes::Labels;
use poolproof_evidence::NodeName;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::objects::{Watched, parse};
use super::view::View;

pub(super) struct NodeClaim {
    /// `None` until its node has registered, and once it is being deleted.
    pub(super) node: Option<NodeName>,
    pub(super) labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    labels: Labels,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    node_name: String,
}

impl Watched for NodeClaim {
    type Key = String;

    fn objects() -> kube::core::Request {
        kube::core::Request::new("/apis/karpenter.sh/v1/nodeclaims")
    }

    fn read(json: &RawValue) -> Result<(String, Self), String> {
        let Fields { metadata, status } = parse(json)?;
        let node = status.node_name.parse().ok().filter(|_| metadata.deletion_timestamp.is_none());
        Ok((metadata.uid, Self { node, labels: metadata.labels }))
    }

    fn keys(view: &View) -> Vec<String> {
        view.claims.values().map(|(uid, _)| uid.clone()).collect()
    }

    fn set(self, uid: String, view: &mut View) {
        Self::remove(&uid, view);
        view.claims.extend(self.node.map(|node| (node, (uid, self.labels))));
    }

    fn remove(uid: &String, view: &mut View) {
        view.claims.retain(|_, (own, _)| own != uid);
    }
}
