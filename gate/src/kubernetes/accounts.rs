//! The chart's service accounts for people and for Prometheus. Their tokens stand in for a
//! `[[callers]]` entry, so that Kubernetes' own access control says who may ask.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use poolproof_engine::config::{Caller, Right};
use poolproof_evidence::syntax::Digest;
use poolproof_protocol::AUDIENCE;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::Cluster;

pub(super) const VIEWER: &str = "viewer";
/// Each account's ending, its right, and the audience that its tokens must have. Prometheus reads
/// its token from a Secret, and such a token cannot have one.
const ACCOUNTS: [(&str, Right, Option<&str>); 2] =
    [(VIEWER, Right::Verdicts, Some(AUDIENCE)), ("metrics", Right::Metrics, None)];
/// For how long a token is not reviewed again.
const REVIEW_TTL: Duration = Duration::from_mins(1);

pub(super) struct Accounts {
    release: String,
    reviewed: Mutex<HashMap<Digest, Instant>>,
    /// Made-up tokens must not flood the API server.
    reviews: Semaphore,
}

impl Accounts {
    pub(super) fn new(release: String) -> Self {
        Self { release, reviewed: Mutex::default(), reviews: Semaphore::new(2) }
    }
}

/// Whose token it claims to be.
fn claimed_user(token: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Claims {
        sub: String,
    }
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Some(serde_json::from_slice::<Claims>(&claims).ok()?.sub)
}

impl Cluster {
    /// The caller, if this is a valid token of one of the accounts.
    pub(crate) async fn account_of(&self, token: &str) -> Option<Arc<Caller>> {
        let (Accounts { release, reviewed, reviews }, user) =
            (self.accounts.as_ref()?, claimed_user(token)?);
        let ending = user
            .strip_prefix(&format!("system:serviceaccount:{}:{release}-", self.api.namespace()))?;
        let (_, right, audience) = ACCOUNTS.into_iter().find(|(known, ..)| *known == ending)?;
        let digest = Digest::of(token.as_bytes());
        reviewed.lock().retain(|_, at| at.elapsed() < REVIEW_TTL);
        if !reviewed.lock().contains_key(&digest) {
            let _permit = reviews.acquire().await.ok()?;
            let found = self.authenticate(token, audience).await.ok()??;
            found.username.filter(|name| *name == user)?;
            reviewed.lock().insert(digest, Instant::now());
        }
        Some(Arc::new(Caller {
            name: user,
            token: digest,
            may: [right].into(),
            tenant: None,
            pools: None,
        }))
    }
}
