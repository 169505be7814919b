//! The page that Prometheus scrapes.

use std::fmt;

use poolproof_engine::config::IncidentCause;
use poolproof_engine::verdict::Question;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::AppState;
use crate::incidents::Action;

/// The metrics as of now, in the OpenMetrics format.
pub(super) fn render(gate: &AppState) -> Result<String, fmt::Error> {
    let (now, metrics, snapshot) =
        (gate.ingestor.clock.now(), &gate.metrics, gate.ingestor.snapshot());
    let mut all = Registry::with_prefix("poolproof");
    all.register("decisions", "Answers given", metrics.decisions.clone());
    all.register("documents", "Documents that were sent", metrics.documents.clone());
    all.register(
        "store_failures",
        "Writes to the store that failed",
        metrics.store_failures.clone(),
    );
    all.register(
        "store_damage",
        "Damaged places that were found in the store",
        metrics.store_damage.clone(),
    );
    all.register(
        "admission_duration_seconds",
        "Time to answer a webhook",
        metrics.admission_seconds.clone(),
    );
    all.register(
        "log_lost",
        "Decisions that were not logged",
        ConstCounter::new(gate.decisions.lost()),
    );

    let flag = |is_so: bool| ConstGauge::new(i64::from(is_so));
    all.register("ready", "Whether the gate answers", flag(gate.ready().is_ok()));
    let is_broken = snapshot.as_ref().is_some_and(|snapshot| snapshot.broken_since.is_some());
    all.register(
        "site_broken",
        "Whether the last change to the site failed to load",
        flag(is_broken),
    );
    if let Some(cluster) = &gate.cluster {
        let is_current = cluster.view.read().is_current();
        all.register(
            "cluster_current",
            "Whether the watches on Kubernetes are up",
            flag(is_current),
        );
    }

    if let Some(is_current) = gate.ingestor.is_database_reachable() {
        all.register("database_current", "Whether the shared store answers", flag(is_current));
    }

    let [open, withheld]: [Family<[(&str, String); 2], Gauge>; 2] = Default::default();
    let incidents = gate.incidents.current();
    for pool in snapshot.iter().flat_map(|snapshot| snapshot.config().pools()) {
        for cause in [IncidentCause::Breach, IncidentCause::Late] {
            let labels = [("pool", pool.name.to_string()), ("cause", cause.name().to_owned())];
            let own = incidents
                .iter()
                .filter(|incident| incident.pool == pool.name && incident.cause == cause);
            open.get_or_create(&labels).set(own.clone().count() as i64);
            withheld
                .get_or_create(&labels)
                .set(own.filter(|incident| incident.action == Action::Withheld).count() as i64);
        }
    }
    all.register("incidents", "Nodes that have lost their posture under sensitive work", open);
    all.register(
        "withheld_evictions",
        "Incidents that the breaker keeps from ending work",
        withheld,
    );
    all.register("evictions", "Pods that were evicted", metrics.evictions.clone());

    let [ends, warnings]: [Family<[(&str, String); 2], Gauge>; 2] = Default::default();
    for (snapshot, pool) in snapshot
        .iter()
        .flat_map(|snapshot| snapshot.config().pools().map(move |pool| (snapshot, pool)))
    {
        for expiry in snapshot.engine().expiries(snapshot.evidence(), pool, now) {
            let labels = [("pool", pool.name.to_string()), ("what", expiry.what)];
            ends.get_or_create(&labels).set(expiry.at.as_second());
            warnings.get_or_create(&labels).set((expiry.warn_from <= now).into());
        }
    }
    all.register(
        "expiry_timestamp_seconds",
        "When a pool's first statement, waiver or certificate of each sort ends",
        ends,
    );
    all.register("expires_soon", "Whether it is time to renew it", warnings);
    if metrics.certificate_end.get() > 0 {
        all.register(
            "tls_expiry_timestamp_seconds",
            "When the gate's TLS certificate ends",
            metrics.certificate_end.clone(),
        );
    }

    let [eligible, judged]: [Family<[(&str, String); 1], Gauge>; 2] = Default::default();
    let report = snapshot.and_then(|snapshot| snapshot.decide(&Question::default(), now).ok());
    for verdict in report.iter().flat_map(|report| &report.verdicts) {
        let pool = [("pool", verdict.pool.to_string())];
        eligible.get_or_create(&pool).set(verdict.eligible_nodes.len() as i64);
        judged.get_or_create(&pool).set(verdict.judged_nodes.len() as i64);
    }
    all.register("eligible_nodes", "Nodes that may host their pool's max_class", eligible);
    all.register("judged_nodes", "Nodes in service", judged);

    let mut page = String::new();
    text::encode(&mut page, &all)?;
    Ok(page)
}
