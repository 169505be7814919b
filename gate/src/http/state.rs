//! What the request handlers share.

use std::sync::Arc;

use jiff::Timestamp;
use poolproof_engine::verdict::{Engine, Verdict};
use poolproof_engine::verify::EvidenceSet;

use super::limits::Limits;
use crate::agents::Registrar;
use crate::decisions::DecisionLog;
use crate::incidents::OpenIncidents;
use crate::ingestor::Ingestor;
use crate::kubernetes::{Cluster, WebhookSecret};
use crate::metrics::Metrics;
use crate::signer::GateSigner;
use crate::snapshot::Snapshot;
use crate::tokens::TokenKey;

pub(crate) struct AppState {
    pub(crate) ingestor: Arc<Ingestor>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) signer: Option<Arc<GateSigner>>,
    pub(crate) registrar: Option<Arc<Registrar>>,
    pub(crate) token_key: Option<Arc<TokenKey>>,
    pub(crate) incidents: Arc<OpenIncidents>,
    pub(crate) decisions: Arc<DecisionLog>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) limits: Limits,
    pub(crate) is_on_loopback: bool,
    pub(crate) webhook_secret: WebhookSecret,
    pub(crate) report: ReportRenderer,
}

/// Renders `GET /report`. The caller supplies it, so that the gate needs no reporting code.
pub struct ReportRenderer {
    pub html: fn(ReportPage<'_>) -> String,
    /// The `Content-Security-Policy` of that page.
    pub content_policy: &'static str,
}

/// What one request for the report may see.
pub struct ReportPage<'a> {
    pub engine: &'a Engine,
    pub evidence: &'a EvidenceSet,
    pub verdicts: Vec<Verdict>,
    pub at: Timestamp,
    /// False for a tenant, since the series can show other tenants' activity.
    pub shows_series: bool,
}

impl AppState {
    /// The state to answer from, or what the gate is still waiting for.
    pub(super) fn ready(&self) -> Result<Arc<Snapshot>, &'static str> {
        if self.cluster.as_ref().is_some_and(|cluster| !cluster.view.read().has_synced()) {
            return Err("the gate has not yet read the cluster");
        }
        self.ingestor.snapshot().ok_or("the gate has not yet loaded its evidence")
    }
}
