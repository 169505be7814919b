//! An immutable state of a site and its evidence. Each request is answered from a single snapshot.

use jiff::Timestamp;
use poolproof_engine::config::Config;
use poolproof_engine::verdict::{CachedEngine, DecideError, Decision, Posture, Question, Report};
use poolproof_evidence::{Class, Mode};
use poolproof_site::ConfigRevision;

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) cached: CachedEngine,
    pub(crate) revision: ConfigRevision,
    /// Since when the site's files have failed to load. The snapshot then has the last good
    /// configuration.
    pub(crate) broken_since: Option<Timestamp>,
    pub(crate) clock: crate::clock::Clock,
}

impl Snapshot {
    /// The current time, which is later than the making of the snapshot.
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(crate) fn engine(&self) -> &poolproof_engine::verdict::Engine {
        self.cached.engine()
    }

    pub(crate) fn evidence(&self) -> &poolproof_engine::verify::EvidenceSet {
        &self.cached.evidence
    }

    pub(crate) fn config(&self) -> &Config {
        self.cached.engine().config()
    }

    /// The strictest mode of any pool, for a decision that is not about one node.
    pub(crate) fn strictest_mode(&self, class: Option<Class>) -> Mode {
        let modes = self.config().pools().map(|pool| pool.mode).chain([self.config().gate().mode]);
        modes.map(|mode| mode.for_class(class)).max().unwrap_or_default()
    }

    /// Why a class is denied because the site has been broken for longer than the grace period.
    pub(crate) fn stale_config_reason(&self, class: Class, at: Timestamp) -> Option<String> {
        let since = self.broken_since.filter(|_| class >= Class::Sensitive)?;
        (at.duration_since(since) > self.config().gate().grace).then(|| {
            format!(
                "the site's files have not loaded since {since:.0}, and may hold a \
                 revocation; `poolproof check` shows its operator the fault"
            )
        })
    }

    pub(crate) fn decide(&self, question: &Question, at: Timestamp) -> Result<Report, DecideError> {
        let mut report = self.cached.decide(question, at)?;
        for verdict in &mut report.verdicts {
            if self.stale_config_reason(Class::Sensitive, at).is_some() {
                verdict.posture = Posture::SharedRisk;
            }
            if let Some(error) = self.stale_config_reason(verdict.class, at) {
                verdict.decision = Decision::Deny;
                verdict.eligible_nodes.clear();
                verdict.errors.push(error);
            }
        }
        Ok(report)
    }
}
