//! The gate's counters, for Prometheus.

use poolproof_evidence::Mode;
use poolproof_protocol::Status;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// Label values are static, so that a caller cannot create new series.
type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    pub(crate) decisions: Family<Labels<3>, Counter>,
    pub(crate) documents: Family<Labels<1>, Counter>,
    pub(crate) store_failures: Counter,
    pub(crate) store_damage: Counter,
    pub(crate) evictions: Counter,
    pub(crate) admission_seconds: Histogram,
    /// When the TLS certificate ends, in Unix time. 0 without one.
    pub(crate) certificate_end: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (decisions, documents, store_failures, store_damage, evictions) = Default::default();
        let admission_seconds = Histogram::new(exponential_buckets(0.0001, 4.0, 9));
        Self {
            decisions,
            documents,
            store_failures,
            store_damage,
            evictions,
            admission_seconds,
            certificate_end: Gauge::default(),
        }
    }

    pub(crate) fn count_decision(
        &self,
        via: &'static str,
        decision: poolproof_engine::verdict::Decision,
        mode: Option<Mode>,
    ) {
        let (decision, mode) = (decision.name(), mode.map_or("none", Mode::name));
        self.decisions.get_or_create(&[("via", via), ("decision", decision), ("mode", mode)]).inc();
    }

    pub(crate) fn count_document(&self, status: Status) {
        let status = match status {
            Status::Stored => "stored",
            Status::Unusable => "unusable",
            Status::Known => "known",
            Status::Outdated => "outdated",
            Status::Rejected => "rejected",
            Status::Throttled => "throttled",
        };
        self.documents.get_or_create(&[("status", status)]).inc();
    }
}
