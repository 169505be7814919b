//! Evaluates a pool and all the nodes that a verdict covers.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use poolproof_evidence::NodeName;
use rayon::prelude::*;

use super::Finding;
use super::cache::{CachedFacts, FactCache};
use super::evaluator::{Accumulator, Evaluator, FactSources};
use super::finding::FindingKey;
use super::membership::Membership;
use crate::config::Level;
use crate::facts::{Facts, Gap, Principal, Target};
use crate::policy::{Actions, Outcome, Stage};
use crate::verify::Verified;

/// The pool as a whole, or one node.
struct Member<'a> {
    node: Option<&'a NodeName>,
    /// Whether the decision depends on it.
    judged: bool,
    from_evidence: Arc<CachedFacts>,
    workload: Option<Facts>,
}

pub(super) struct PoolEvaluation<'a> {
    evaluator: &'a Evaluator<'a>,
    membership: &'a Membership,
    members: Vec<Member<'a>>,
}

pub(super) struct PoolResult {
    pub(super) allowed: bool,
    pub(super) eligible: Vec<NodeName>,
    pub(super) findings: Vec<Finding>,
    pub(super) valid_until: Option<Timestamp>,
    pub(super) errors: Vec<String>,
    pub(super) caveats: BTreeSet<String>,
}

impl<'a> PoolEvaluation<'a> {
    pub(super) fn new(
        evaluator: &'a Evaluator<'a>,
        cache: &FactCache,
        membership: &'a Membership,
        principal: Principal<'_>,
    ) -> Self {
        let nodes = membership.nodes.iter().map(|(node, judged)| (Some(node), *judged));
        let places: Vec<_> = [(None, true)].into_iter().chain(nodes).collect();
        let members = places.into_par_iter().with_min_len(2).map(|(node, judged)| {
            let target = Target::new(evaluator.view, principal, node);
            let from_evidence = cache.facts_for(evaluator.rules, &target);
            Member { node, judged, from_evidence, workload: evaluator.workload(&target) }
        });
        Self { evaluator, membership, members: members.collect() }
    }

    /// Evaluates every rule, or only those of a stage. The class may differ from the one given to
    /// [`Self::new`], since no measured fact depends on it.
    pub(super) fn evaluate(&self, principal: Principal<'_>, stage: Option<Stage>) -> PoolResult {
        let (evaluator, unknown) = (self.evaluator, self.membership.unknown.as_ref());
        let request_facts = evaluator.request_facts(&Target::new(evaluator.view, principal, None));
        let asked = Actions { host: true, run: principal.workload.is_some() };
        let results = self.members.par_iter().with_min_len(2).map(|member| {
            let (node, workload) = (member.node, member.workload.as_ref());
            let subject = FactSources {
                node,
                from_evidence: &member.from_evidence.facts,
                request_facts: &request_facts,
                workload,
            };
            (member, evaluator.evaluate(subject, asked))
        });
        let results: Vec<_> = results.collect();

        let (mut accumulator, mut ignored) = (Accumulator::default(), Accumulator::default());
        let (mut errors, mut passes) = (BTreeSet::new(), Vec::new());
        for (member, result) in &results {
            errors.extend(result.error().cloned());
            let accumulator = if member.judged { &mut accumulator } else { &mut ignored };
            passes.push((member, evaluator.combine(result, stage, accumulator)));
        }

        if let Some(gap) = unknown {
            accumulator.findings.add(no_members(gap), None, [], []);
        }
        let pool_passes = passes.iter().all(|(member, passed)| *passed || member.node.is_some());
        // The inventory selects the nodes, so the verdict expires with it even if no rule reads it.
        let membership =
            evaluator.view.evidence.last_membership(evaluator.view.pool, evaluator.view.at);
        let inventory_end =
            evaluator.view.inventory.into_iter().chain(membership).map(Verified::expires_at).min();
        PoolResult {
            allowed: pool_passes
                && errors.is_empty()
                && unknown.is_none()
                && passes.iter().all(|(member, passed)| *passed || !member.judged),
            eligible: passes
                .iter()
                .filter(|(member, passed)| {
                    pool_passes && *passed && (member.judged || unknown.is_none())
                })
                .filter_map(|(member, _)| member.node.cloned())
                .collect(),
            findings: accumulator.findings.into_findings(evaluator.view),
            valid_until: accumulator.valid_until.into_iter().chain(inventory_end).min(),
            errors: errors.into_iter().collect(),
            caveats: accumulator.caveats.into_iter().map(str::to_owned).collect(),
        }
    }

    pub(super) fn system_workloads(&self) -> BTreeSet<String> {
        let view = self.evaluator.view;
        self.membership.judged().flat_map(|node| view.system_workloads(node)).collect()
    }
}

/// A deny that comes from the engine and not from a rule, so that no level or waiver lifts it.
fn no_members(gap: &Gap) -> FindingKey<'_> {
    FindingKey {
        rule: "inventory.enrolled",
        outcome: Outcome::Missing,
        terms: &[],
        bases: Vec::new(),
        gaps: [gap].into(),
        basis: None,
        waiver: None,
        level: Level::Deny,
        title: "The pool has nodes in service",
        remedy: "Sign an inventory",
    }
}
