//! Waivers: signed, time-limited exceptions to a rule.

use jiff::Timestamp;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{NodeName, Scope, Waiver};
use serde::{Deserialize, Serialize};

use crate::config::NodeSet;
use crate::facts::PoolView;
use crate::policy::Rules;
use crate::verify::Verified;

/// The waiver that lifts a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AppliedWaiver {
    /// The id of the waiver's document.
    pub id: Digest,
    /// The reason that its signer gave.
    pub reason: String,
    /// When it expires.
    pub until: Timestamp,
}

/// The waivers that are in force in one pool.
pub(super) struct Waivers<'a>(Vec<(&'a Verified, &'a Waiver, NodeSet)>);

impl<'a> Waivers<'a> {
    pub(super) fn in_force(view: &PoolView<'a>) -> Self {
        let documents = view.evidence.waivers(&view.pool.name, view.at);
        let waivers = documents.into_iter().filter_map(|document| {
            let waiver = document.body::<Waiver>()?;
            let mut nodes = NodeSet::default();
            nodes.add(&waiver.nodes.join(",")).ok()?;
            Some((document, waiver, nodes))
        });
        Self(waivers.collect())
    }

    /// The latest-expiring waiver of a rule for a node, or for the whole pool.
    ///
    /// A waiver covers only incidents that happened before it was signed.
    pub(super) fn find(
        &self,
        rule: &str,
        node: Option<&NodeName>,
        incident_at: Option<Timestamp>,
    ) -> Option<AppliedWaiver> {
        let covering = self.0.iter().filter(|(document, waiver, nodes)| {
            waiver.rule == rule
                && node.map_or_else(
                    || waiver.nodes.iter().any(|list| list == "*"),
                    |node| nodes.contains(node),
                )
                && incident_at.is_none_or(|time| time <= document.observed_at())
        });
        let (document, waiver, _) = covering.max_by_key(|(document, ..)| document.expires_at())?;
        Some(AppliedWaiver {
            id: document.id(),
            reason: waiver.reason.clone(),
            until: document.expires_at(),
        })
    }

    pub(super) fn notes(&self, rules: &Rules) -> Vec<String> {
        let notes = self.0.iter().filter_map(|(document, waiver, _)| {
            let fault = match rules.get(&waiver.rule) {
                None => format!(
                    "names the unknown rule {}; {}",
                    quoted(&waiver.rule),
                    rules.suggest(&waiver.rule)
                ),
                Some(rule)
                    if rule.scope == Scope::Pool
                        && !waiver.nodes.iter().any(|list| list == "*") =>
                {
                    format!(
                        "has no effect: `{}` is about the whole pool, and needs nodes: [\"*\"].",
                        rule.id
                    )
                }
                Some(_) => return None,
            };
            Some(format!("The waiver {} {fault}", document.id()))
        });
        notes.collect()
    }
}
