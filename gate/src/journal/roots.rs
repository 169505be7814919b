//! Publishes the root of each finished summary, to places that the gate cannot rewrite.

use std::collections::VecDeque;
use std::time::Duration;

use poolproof_evidence::syntax::Problem;
use poolproof_protocol::Client;
use poolproof_site::summary::Root;

const TIMEOUT: Duration = Duration::from_secs(5);
/// A month's worth. A later root stands for the earlier ones of its run.
const MAX_UNSENT: usize = 744;

/// Each webhook, with the roots that it has not taken yet.
pub(super) struct RootPublisher(Vec<(Client, VecDeque<Root>)>);

impl RootPublisher {
    pub(super) fn new(webhooks: Vec<Client>) -> Self {
        Self(webhooks.into_iter().map(|webhook| (webhook, VecDeque::new())).collect())
    }

    pub(super) fn add(&mut self, finished: &Root) {
        let Root { root, run, sequence, from, to } = finished;
        tracing::info!(%root, run, sequence, %from, %to, "finished an audit summary");
        for (_, unsent) in &mut self.0 {
            unsent.push_back(finished.clone());
            unsent.drain(..unsent.len().saturating_sub(MAX_UNSENT));
        }
    }

    /// Sends what is unsent. A webhook that fails does not delay the others.
    pub(super) fn send(&mut self) -> Result<(), Problem> {
        let results = self.0.iter_mut().map(|(webhook, unsent)| {
            while let Some(root) = unsent.front() {
                let body = serde_json::json!(root).to_string() + "\n";
                webhook
                    .post_bytes("", body.into_bytes(), TIMEOUT)
                    .map_err(|error| Problem::new("its root", error))?;
                unsent.pop_front();
            }
            Ok(())
        });
        Vec::from_iter(results).into_iter().collect()
    }
}
