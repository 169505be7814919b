//! Hearing a pool and all the nodes that a verdict is about.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;

use super::Finding;
use super::finding::Shared;
use super::hearing::{Hearing, Subject, Tally};
use super::membership::Membership;
use super::memory::{Measured, Memory};
use crate::config::Level;
use crate::evidence::NodeName;
use crate::facts::{Asker, Facts, Gap, Situation};
use crate::policy::{Actions, Judgement, Outcome, Rule, Stage};
use crate::verify::Verified;

/// The pool as a whole, or one node.
struct Member<'a> {
    node: Option<&'a NodeName>,
    /// Whether the decision depends on it.
    judged: bool,
    measured: Arc<Measured>,
    workload: Option<Facts>,
}

pub(super) struct Judging<'a> {
    hearing: &'a Hearing<'a>,
    membership: &'a Membership,
    members: Vec<Member<'a>>,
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
        hearing: &'a Hearing<'a>,
        memory: &Memory,
        membership: &'a Membership,
        asker: Asker<'_>,
    ) -> Self {
        let nodes = membership.nodes.iter().map(|(node, judged)| (Some(node), *judged));
        let places: Vec<_> = [(None, true)].into_iter().chain(nodes).collect();
        let members = places.into_par_iter().with_min_len(2).map(|(node, judged)| {
            let situation = Situation::new(hearing.view, asker, node);
            let measured = memory.measure(hearing.rules, &situation);
            Member { node, judged, measured, workload: hearing.workload(&situation) }
        });
        Self { hearing, membership, members: members.collect() }
    }

    /// Asks every rule, or those of a stage. The class may differ from the one given to
    /// [`Self::new`], since no measurement depends on it.
    pub(super) fn ask(&self, asker: Asker<'_>, stage: Option<Stage>) -> Answer {
        let (hearing, unknown) = (self.hearing, self.membership.unknown.as_ref());
        let given = hearing.given(&Situation::new(hearing.view, asker, None));
        let asked = Actions { host: true, run: asker.workload.is_some() };
        let heard = self.members.par_iter().with_min_len(2).map(|member| {
            let (node, workload) = (member.node, member.workload.as_ref());
            let subject =
                Subject { node, measured: &member.measured.facts, given: &given, workload };
            (member, subject, hearing.judge(subject, asked))
        });
        let heard: Vec<_> = heard.collect();

        let is_asked = |rule: &Rule| stage.is_none() || rule.stage.is_some() && rule.stage <= stage;
        let unasked = Judgement::bare(Outcome::NotApplicable);
        let (mut tally, mut aside) = (Tally::default(), Tally::default());
        let (mut errors, mut passes) = (BTreeSet::new(), Vec::new());
        for (member, subject, judged) in &heard {
            errors.extend(judged.as_ref().err().cloned());
            let tally = if member.judged { &mut tally } else { &mut aside };
            let mut passed = judged.is_ok();
            for (rule, judgement) in judged.iter().flatten().filter(|(rule, _)| is_asked(rule)) {
                let judgement = judgement.as_deref().unwrap_or(&unasked);
                passed &= hearing.weigh(*subject, (rule, judgement), tally);
            }
            passes.push((member, passed));
        }

        if let Some(gap) = unknown {
            tally.findings.add(no_members(gap), None, [], []);
        }
        let pool_passes = passes.iter().all(|(member, passed)| *passed || member.node.is_some());
        // The inventory decides which nodes are judged, even where no rule reads it.
        let inventory_end = hearing.view.inventory.map(Verified::expires_at);
        Answer {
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
            findings: tally.findings.into_findings(hearing.view),
            valid_until: tally.valid_until.into_iter().chain(inventory_end).min(),
            errors: errors.into_iter().collect(),
            caveats: tally.caveats.into_iter().map(str::to_owned).collect(),
        }
    }

    pub(super) fn system_workloads(&self) -> BTreeSet<String> {
        let view = self.hearing.view;
        self.membership.judged().flat_map(|node| view.system_workloads(node)).collect()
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
