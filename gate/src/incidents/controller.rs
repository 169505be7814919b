//! Finds incidents, by checking each node again for the sensitive work that it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use poolproof_engine::config::{IncidentCause, Pool};
use poolproof_engine::policy::Outcome;
use poolproof_engine::verdict::{AdmissionDecision, Finding};
use poolproof_evidence::{Class, NodeName};

use super::breaker::CircuitBreaker;
use super::work::{self, NodeWork, Running};
use super::{Action, Incident};
use crate::reasons;
use crate::snapshot::Snapshot;

/// Rules that fail briefly on a healthy node, until its agent has reported: after another tenant's
/// workload ends, or after the agent was down. They show no fault.
const TRANSIENT_RULES: [&str; 4] =
    ["assignment.watched", "memory.cleared", "memory.no-residue", "telemetry.continuous"];

const MAX_DETAILS: usize = 10;

pub(crate) struct IncidentController {
    open: Arc<super::OpenIncidents>,
    timers: HashMap<String, IncidentTimers>,
}

#[derive(Clone, Copy)]
struct IncidentTimers {
    since: Timestamp,
    /// When the countdown to eviction began. `None` during the grace period for late evidence.
    counting_from: Option<Timestamp>,
}

pub(crate) fn cause_of(finding: &Finding) -> IncidentCause {
    let is_breach =
        finding.outcome == Outcome::Fail && !TRANSIENT_RULES.contains(&finding.rule.as_str());
    if is_breach { IncidentCause::Breach } else { IncidentCause::Late }
}

/// Whether a rule concerns running work. `driver.patched` stops only new work.
pub(crate) fn concerns_running_work(rule: &str) -> bool {
    rule != "driver.patched"
}

pub(crate) fn denials_of_running_work(admission: &AdmissionDecision) -> Vec<&Finding> {
    admission.denials().into_iter().filter(|finding| concerns_running_work(&finding.rule)).collect()
}

impl IncidentController {
    /// `earlier` has the `since` of each incident that was open when the gate last ran.
    pub(crate) fn new(
        open: Arc<super::OpenIncidents>,
        earlier: BTreeMap<String, Timestamp>,
    ) -> Self {
        let timers = earlier
            .into_iter()
            .map(|(id, since)| (id, IncidentTimers { since, counting_from: None }));
        Self { open, timers: timers.collect() }
    }

    /// Updates the open incidents. `running` gives the workloads from the gate's watch on the scheduler, which is fresher than the evidence.
    pub(crate) fn check(&mut self, snapshot: &Snapshot, mut running: Running) {
        let now = snapshot.now();
        let (settings, mut earlier) =
            (snapshot.config().incidents(), std::mem::take(&mut self.timers));

        let mut open = Vec::new();
        for pool in snapshot.config().pools() {
            let mut breaker = None;
            for mut incident in suspected(snapshot, pool, &mut running, now) {
                let timers = earlier
                    .remove(&incident.id)
                    .unwrap_or(IncidentTimers { since: now, counting_from: None });
                let timers = self.timers.entry(incident.id.clone()).or_insert(timers);
                if incident.cause == IncidentCause::Late
                    && now.duration_since(timers.since) < settings.patience
                {
                    continue;
                }
                let counting_from = timers.counting_from.get_or_insert_with(|| {
                    tracing::error!("incident {}: {}", incident.id, incident.message());
                    now
                });
                incident.since = timers.since;
                // Never evict while the site's configuration fails to load: the pending change may turn eviction off.
                let may_evict =
                    settings.evict.contains(&incident.cause) && snapshot.broken_since.is_none();
                incident.action = if !may_evict || !pool.mode.enforces(Class::Sensitive) {
                    Action::None
                } else if breaker
                    .get_or_insert_with(|| CircuitBreaker::new(snapshot, pool, now))
                    .withholds(&incident)
                {
                    // Restart the countdown, so that the last node to recover also gets the full
                    // delay.
                    *counting_from = now;
                    Action::Withheld
                } else if now.duration_since(*counting_from) < settings.evict_after {
                    Action::Pending
                } else {
                    Action::Evict
                };
                open.push(incident);
            }
        }
        for (id, _) in earlier.iter().filter(|(_, timers)| timers.counting_from.is_some()) {
            tracing::info!("incident {id} is over");
        }
        *self.open.0.write() = Some(Arc::new(open));
    }
}

/// One incident for each node and cause, before any grace period.
fn suspected(
    snapshot: &Snapshot,
    pool: &Pool,
    running: &mut Running,
    now: Timestamp,
) -> Vec<Incident> {
    let config = snapshot.config();
    let mut found = BTreeMap::<_, Incident>::new();
    for NodeWork { node, occupants, .. } in work::in_pool(snapshot, pool, running, now) {
        for occupant in occupants {
            let Some(class) = config.sensitive_class_of(&occupant.workload) else { continue };
            let tenant = config.tenants().of(&occupant.workload);
            let admission = snapshot.cached.decide_class((pool, node), class, &tenant, None, now);
            let worst_cause = denials_of_running_work(&admission).into_iter().map(cause_of).max();
            if let Some(cause) =
                worst_cause.or(admission.errors().next().map(|_| IncidentCause::Late))
            {
                let new = || incident(snapshot, (pool, node), cause, &admission, now);
                found.entry((node, cause)).or_insert_with(new).occupants.push(occupant);
            }
        }
    }
    found.into_values().collect()
}

fn incident(
    snapshot: &Snapshot,
    (pool, node): (&Pool, &NodeName),
    cause: IncidentCause,
    admission: &AdmissionDecision,
    since: Timestamp,
) -> Incident {
    let mut findings = denials_of_running_work(admission);
    findings.retain(|finding| cause_of(finding) == cause);
    let failures =
        findings.iter().flat_map(|finding| &finding.details).map(|detail| detail.text.clone());
    let gaps = findings.iter().flat_map(|finding| &finding.needs).map(|need| &need.gap);
    let gap_details =
        gaps.filter_map(|gap| Some(format!("{}: {}", gap.kind, gap.detail.as_ref()?)));
    let details: std::collections::BTreeSet<_> = failures.chain(gap_details).collect();
    Incident {
        id: format!("{node}/{}", cause.name()),
        pool: pool.name.clone(),
        node: node.clone(),
        cause,
        since,
        mode: pool.mode.for_class(Some(Class::Sensitive)),
        rules: findings.iter().map(|finding| finding.rule.clone()).collect(),
        reason: reasons::of(snapshot, None, Some(admission)),
        details: details.into_iter().take(MAX_DETAILS).collect(),
        occupants: Vec::new(),
        action: Action::None,
    }
}
