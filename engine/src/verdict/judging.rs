//! Deriving a pool's facts once, and asking the rules about them.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use rayon::prelude::*;

use super::Finding;
use super::finding::{Gathering, Shared};
use super::membership::Membership;
use super::waivers::Waivers;
use crate::config::Level;
use crate::evidence::{Body, Inventory, NodeName, Scope};
use crate::facts::{Asker, Fact, FactName, Facts, Gap, Holder, PoolView, Situation};
use crate::policy::{Inputs, Judgement, Outcome, Rule, Rules, Stage};

/// The facts of the pool as a whole, or of one node.
struct Subject<'a> {
    node: Option<&'a NodeName>,
    /// Whether the decision depends on it.
    judged: bool,
    facts: Facts,
}

pub(super) struct Judging<'a> {
    rules: &'a Rules,
    view: &'a PoolView<'a>,
    membership: &'a Membership,
    pub(super) waivers: Waivers<'a>,
    subjects: Vec<Subject<'a>>,
}

pub(super) struct Answer {
    pub(super) allowed: bool,
    pub(super) eligible: Vec<NodeName>,
    pub(super) findings: Vec<Finding>,
    pub(super) valid_until: Option<Timestamp>,
    pub(super) errors: Vec<String>,
    pub(super) caveats: BTreeSet<String>,
}

impl<'a> Judging<'a> {
    pub(super) fn new(
        rules: &'a Rules,
        view: &'a PoolView<'a>,
        membership: &'a Membership,
        asker: Asker<'_>,
    ) -> Self {
        let nodes = membership.nodes.iter().map(|(node, judged)| (Some(node), *judged));
        let places: Vec<_> = [(None, true)].into_iter().chain(nodes).collect();
        let subjects = places.into_par_iter().map(|(node, judged)| {
            let holders: &[Holder] = match (node, asker.workload) {
                (None, _) => &[Holder::Pool],
                (Some(_), None) => &[Holder::Node],
                (Some(_), Some(_)) => &[Holder::Node, Holder::Workload],
            };
            Subject {
                node,
                judged,
                facts: rules.vocabulary().facts.derive(holders, &Situation::new(view, asker, node)),
            }
        });
        Self {
            rules,
            view,
            membership,
            waivers: Waivers::in_force(view),
            subjects: subjects.collect(),
        }
    }

    /// Asks every rule, or those of a stage. The class may differ from the one given to [`Self::new`], since no
    /// measurement depends on it.
    pub(super) fn ask(&self, asker: Asker<'_>, stage: Option<Stage>) -> Answer {
        let given = self
            .rules
            .vocabulary()
            .facts
            .derive(&[Holder::Principal, Holder::Setting], &Situation::new(self.view, asker, None));
        let inputs: Vec<Inputs> =
            self.subjects.par_iter().map(|subject| self.inputs(asker, &given, subject)).collect();
        let distinct: HashSet<&Inputs> = inputs.iter().collect();
        let judged: HashMap<_, _> =
            distinct.into_par_iter().map(|inputs| (inputs, self.rules.judge(inputs))).collect();

        let mut gathering = Gathering::default();
        let (mut errors, mut caveats) = (BTreeSet::new(), BTreeSet::new());
        let mut ends = Vec::new();
        let mut passes = Vec::new();
        for (subject, inputs) in self.subjects.iter().zip(&inputs) {
            let Some(Ok(judgements)) = judged.get(inputs) else {
                errors.extend(judged.get(inputs).and_then(|result| result.as_ref().err()).cloned());
                passes.push((subject, false));
                continue;
            };
            let mut passed = true;
            let is_asked =
                |rule: &Rule| stage.is_none() || rule.stage.is_some() && rule.stage <= stage;
            for (rule, judgement) in judgements.iter().filter(|(rule, _)| is_asked(rule)) {
                let find = |names: &BTreeSet<FactName>| -> Vec<&Fact> {
                    names
                        .iter()
                        .filter_map(|name| subject.facts.get(name).or(given.get(name)))
                        .collect()
                };
                let (consulted, failed) = (find(&judgement.consulted), find(&judgement.failed));
                let shared = self.result(rule, judgement, subject, &consulted);
                passed &= !shared.denies();
                if subject.judged {
                    ends.extend(consulted.iter().filter_map(|fact| fact.valid_until));
                    caveats.extend(consulted.iter().flat_map(|fact| fact.caveats.clone()));
                    ends.extend(shared.waiver.as_ref().map(|waiver| waiver.until));
                    let evidence = consulted.iter().flat_map(|fact| fact.evidence.iter().copied());
                    gathering.add(
                        shared,
                        subject.node,
                        evidence,
                        failed.iter().flat_map(|fact| &fact.details).map(String::as_str),
                    );
                }
            }
            passes.push((subject, passed));
        }

        if let Some(gap) = &self.membership.unknown {
            gathering.add(no_members(gap), None, [], []);
        }
        let pool_passes = passes.iter().all(|(subject, passed)| *passed || subject.node.is_some());
        Answer {
            allowed: pool_passes
                && errors.is_empty()
                && self.membership.unknown.is_none()
                && passes.iter().all(|(subject, passed)| *passed || !subject.judged),
            eligible: passes
                .iter()
                .filter(|(subject, passed)| {
                    pool_passes && *passed && (subject.judged || self.membership.unknown.is_none())
                })
                .filter_map(|(subject, _)| subject.node.cloned())
                .collect(),
            findings: gathering.into_findings(self.view),
            valid_until: ends.into_iter().chain(self.inventory_end()).min(),
            errors: errors.into_iter().collect(),
            caveats,
        }
    }

    /// The inventory decides which nodes are judged, even where no rule reads it.
    fn inventory_end(&self) -> Option<Timestamp> {
        Some(self.view.documents.newest(&Inventory::KIND).ok()?.expires_at())
    }

    fn inputs(&self, asker: Asker<'_>, given: &Facts, subject: &Subject<'_>) -> Inputs {
        let (pool, scope) = (self.view.pool, subject.node.map_or(Scope::Pool, |_| Scope::Node));
        let mut inputs =
            Inputs::new(scope, pool.name.as_str(), asker.workload.is_some(), &pool.limits);
        for (name, fact) in given.iter().chain(&subject.facts) {
            let Some(value) = &fact.value else { continue };
            inputs.values.insert(name.clone(), value.clone());
            inputs.partial.extend((!fact.gaps.is_empty()).then(|| name.clone()));
        }
        inputs
    }

    fn result<'r>(
        &self,
        rule: &'r Rule,
        judgement: &'r Judgement,
        Subject { node, facts, .. }: &Subject<'_>,
        consulted: &[&'r Fact],
    ) -> Shared<'r> {
        let unmet = judgement.outcome.is_unmet();
        let incident_at = consulted.iter().filter_map(|fact| fact.incident_at).max();
        Shared {
            rule: &rule.id,
            outcome: judgement.outcome,
            terms: &judgement.terms,
            bases: judgement.terms.iter().map(|it| facts.get(it.fact.as_str())?.basis).collect(),
            gaps: consulted.iter().filter(|_| unmet).flat_map(|fact| &fact.gaps).collect(),
            basis: consulted.iter().filter_map(|fact| fact.basis).min(),
            waiver: unmet.then(|| self.waivers.find(&rule.id, *node, incident_at)).flatten(),
            level: self.view.pool.levels.get(&rule.id).copied().unwrap_or(rule.level),
            title: &rule.title,
            remedy: &rule.remedy,
        }
    }

    pub(super) fn system_workloads(&self) -> BTreeSet<String> {
        self.membership.judged().flat_map(|node| self.view.system_workloads(node)).collect()
    }
}

/// A deny that comes from the engine and not from a rule, so that no level or waiver lifts it.
fn no_members(gap: &Gap) -> Shared<'_> {
    Shared {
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
