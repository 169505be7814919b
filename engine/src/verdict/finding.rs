//! One rule's result, shared by all the nodes that have it.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Basis, NodeName, Scope};
use serde::{Deserialize, Serialize};

use super::{AppliedWaiver, advice};
use crate::config::Level;
use crate::facts::{Gap, PoolView};
use crate::policy::{Outcome, Term};
use crate::verify::Cause;

/// The result of one rule on all the nodes for which it is the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's id.
    pub rule: String,
    /// The rule's title.
    pub title: String,
    /// Whether the rule is met.
    pub outcome: Outcome,
    /// The rule's level in this pool.
    pub level: Level,
    /// The nodes with this result. Empty for a pool-level rule.
    pub nodes: Vec<NodeName>,
    /// The rule's comparisons, with observed and required values.
    pub terms: Vec<Term>,
    /// The weakest basis among its evidence. `None` if it used no evidence.
    pub basis: Option<Basis>,
    /// What to do if the rule is not met.
    pub remedy: String,
    /// The ids of the documents that it used.
    pub evidence: BTreeSet<Digest>,
    /// The waiver that lifts it, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiver: Option<AppliedWaiver>,
    /// Why evidence is missing: the first cause among `needs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The missing evidence. A failed rule can have some too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// Which devices, files or workloads are at fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Detail>,
}

/// Missing evidence, and how to supply it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Need {
    /// What is missing, and why.
    #[serde(flatten)]
    pub gap: Gap,
    /// Whether each node needs its own, or the pool needs one.
    pub scope: Scope,
    /// Any one of these produces it. `NODE` and `KEY` stand for a node and the signer's private key.
    pub commands: Vec<String>,
    /// Whether the first command starts the node's agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
    /// The signer's entry that may sign it. `None` if the site has none.
    pub signer: Option<String>,
}

impl Need {
    /// The commands, with the node filled in if there is just one.
    pub fn commands_for(&self, nodes: &[&NodeName]) -> Vec<String> {
        let fill = |command: &String| match nodes {
            [node] => command
                .replace("--node NODE ", &format!("--node {node} "))
                .replace("/NODE.", &format!("/{node}.")),
            _ => command.clone(),
        };
        self.commands.iter().map(fill).collect()
    }
}

/// One line about a specific device, file or workload in a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Detail {
    /// The nodes that it applies to.
    pub nodes: Vec<NodeName>,
    /// The line's text.
    pub text: String,
}

impl Finding {
    /// A sentence for each failed comparison.
    pub fn failed_comparisons(&self) -> Vec<String> {
        let unmet = self.terms.iter().filter(|term| term.met == Some(false));
        unmet
            .filter_map(|term| Some(term.describe_failure(&term.observed.as_ref()?.to_string())))
            .collect()
    }

    /// Whether it causes a deny: the rule is unmet, at level `deny`, and not waived.
    pub fn denies(&self) -> bool {
        denies(self.outcome, self.level, self.waiver.as_ref())
    }
}

fn denies(outcome: Outcome, level: Level, waiver: Option<&AppliedWaiver>) -> bool {
    outcome.is_unmet() && level == Level::Deny && waiver.is_none()
}

/// What nodes must have in common to share a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FindingKey<'a> {
    pub(super) rule: &'a str,
    pub(super) outcome: Outcome,
    pub(super) terms: &'a [Term],
    /// The basis of each term's fact.
    pub(super) bases: Vec<Option<Basis>>,
    pub(super) gaps: BTreeSet<&'a Gap>,
    pub(super) basis: Option<Basis>,
    pub(super) waiver: Option<AppliedWaiver>,
    pub(super) level: Level,
    pub(super) title: &'a str,
    pub(super) remedy: &'a str,
}

impl FindingKey<'_> {
    pub(super) fn denies(&self) -> bool {
        denies(self.outcome, self.level, self.waiver.as_ref())
    }
}

#[derive(Default)]
struct Members<'a> {
    nodes: Vec<&'a NodeName>,
    evidence: BTreeSet<Digest>,
    details: BTreeMap<&'a str, BTreeSet<&'a NodeName>>,
}

/// Gathers results into findings.
#[derive(Default)]
pub(super) struct FindingGroups<'a>(BTreeMap<FindingKey<'a>, Members<'a>>);

impl<'a> FindingGroups<'a> {
    pub(super) fn add(
        &mut self,
        shared: FindingKey<'a>,
        node: Option<&'a NodeName>,
        evidence: impl IntoIterator<Item = Digest>,
        details: impl IntoIterator<Item = &'a str>,
    ) {
        let members = self.0.entry(shared).or_default();
        members.nodes.extend(node);
        members.evidence.extend(evidence);
        for detail in details {
            members.details.entry(detail).or_default().extend(node);
        }
    }

    pub(super) fn into_findings(self, view: &PoolView<'_>) -> Vec<Finding> {
        let findings = self.0.into_iter().map(|(shared, members)| {
            let needs: Vec<Need> =
                shared.gaps.iter().map(|gap| advice::need(view, gap, &members.nodes)).collect();
            let missing = shared.outcome == Outcome::Missing;
            let commands: BTreeSet<String> = needs
                .iter()
                .filter_map(|need| need.commands_for(&members.nodes).into_iter().next())
                .collect();
            let details = members.details.into_iter().map(|(text, nodes)| Detail {
                nodes: nodes.into_iter().cloned().collect(),
                text: text.to_owned(),
            });
            let terms = shared.terms.iter().zip(shared.bases);
            Finding {
                rule: shared.rule.to_owned(),
                title: shared.title.to_owned(),
                outcome: shared.outcome,
                level: shared.level,
                nodes: members.nodes.into_iter().cloned().collect(),
                terms: terms.map(|(term, basis)| Term { basis, ..term.clone() }).collect(),
                basis: shared.basis,
                remedy: if missing && !commands.is_empty() {
                    Vec::from_iter(commands).join("\n")
                } else {
                    shared.remedy.to_owned()
                },
                evidence: members.evidence,
                waiver: shared.waiver,
                cause: needs.iter().map(|need| need.gap.cause).min().filter(|_| missing),
                details: details.collect(),
                needs,
            }
        });
        findings.collect()
    }
}
