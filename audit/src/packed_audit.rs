//! The audit of one pool, as a pack carries it. It names no tenant, workload or process.

use poolproof_engine::config::IncidentCause;
use poolproof_evidence::syntax::wording::counted;
use poolproof_evidence::{NodeName, Span};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct PackedAudit {
    #[serde(flatten)]
    pub(crate) span: Span,
    /// How many sensitive workloads ran.
    pub(crate) workloads: usize,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) not_watched: Vec<Gap>,
    /// How many faults the gates' summaries have.
    pub(crate) problems: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub(crate) node: NodeName,
    /// `None` for one of the site's own, whose id may name a tenant.
    pub(crate) rule: Option<String>,
    /// `None` if it was waived.
    pub(crate) cause: Option<IncidentCause>,
    #[serde(flatten)]
    pub(crate) span: Span,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Gap {
    /// `None` if no gate was judging.
    pub(crate) node: Option<NodeName>,
    #[serde(flatten)]
    pub(crate) span: Span,
}

impl PackedAudit {
    pub(crate) fn is_covered(&self) -> bool {
        self.not_watched.is_empty()
    }

    /// The incidents in which a rule was broken. A buyer accepts no waiver.
    pub(crate) fn violations(&self) -> usize {
        self.incidents.iter().filter(|incident| incident.cause != Some(IncidentCause::Late)).count()
    }

    /// The incidents in which evidence was only missing.
    pub(crate) fn delays(&self) -> usize {
        self.incidents.len() - self.violations()
    }

    /// The result and the counts, in a sentence.
    pub fn describe(&self) -> String {
        let result = match (self.incidents.is_empty() && self.problems == 0, self.is_covered()) {
            (true, true) => "clean",
            (true, false) => "not covered",
            (false, _) => "not clean",
        };
        format!(
            "The provider's audit from {:.0} to {:.0} is {}: {}, {}, and {} in the monitoring.",
            self.span.from,
            self.span.to,
            result,
            counted(self.workloads, "sensitive workload"),
            counted(self.incidents.len(), "incident"),
            counted(self.not_watched.len(), "gap"),
        )
    }
}
