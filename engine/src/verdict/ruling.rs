//! A scheduler's question: may this workload go onto this node? The answer is that of a verdict
//! on the node, with only the findings that deny.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;

use super::Finding;
use super::hearing::{Hearing, Subject, Tally};
use super::memory::{Measured, Memory};
use crate::config::Class;
use crate::evidence::{NodeName, Tenant};
use crate::facts::{Asker, Facts, Situation};
use crate::policy::Actions;
use crate::syntax::Digest;

/// The result of one action on one pool or node.
struct Part {
    passed: bool,
    denials: Vec<Finding>,
    evidence: Vec<Digest>,
    valid_until: Option<Timestamp>,
    error: Option<String>,
}

/// Whether a pool or node may host a class for a tenant.
struct Standing {
    given: Facts,
    part: Part,
    /// The facts of workloads that have passed here. Most workloads have those of an earlier one.
    passes: RwLock<Vec<(Facts, Arc<Part>)>>,
}

const MOST_PASSES: usize = 4;

impl Standing {
    fn hear_workload(
        &self,
        facts: Facts,
        at: Timestamp,
        hear: impl FnOnce(&Facts) -> Part,
    ) -> Arc<Part> {
        let holds = |(known, part): &&(Facts, Arc<Part>)| {
            part.valid_until.is_none_or(|end| at <= end) && known.values().eq(facts.values())
        };
        if let Some((_, part)) = self.passes.read().iter().find(holds) {
            return Arc::clone(part);
        }
        let part = Arc::new(hear(&facts));
        if part.passed {
            let mut passes = self.passes.write();
            passes.truncate(MOST_PASSES - 1);
            passes.insert(0, (facts, Arc::clone(&part)));
        }
        part
    }
}

/// The class, the tenant, and whether the workload is the site's own.
type Principal = (Class, Option<Tenant>, bool);

/// The standings that rest on one set of facts.
#[derive(Default)]
pub(super) struct Standings(RwLock<HashMap<Principal, Arc<Standing>>>);

const MOST_STANDINGS: usize = 256;

pub struct Ruling {
    pub class: Class,
    pub tenant: Option<Tenant>,
    pool: Arc<Standing>,
    node: Arc<Standing>,
    workload: Option<Arc<Part>>,
}

impl Ruling {
    fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.pool.part].into_iter().chain(self.workload.as_deref()).chain([&self.node.part])
    }

    pub fn allows(&self) -> bool {
        self.parts().all(|part| part.passed)
    }

    /// Whether the pool's own rules deny, so that none of its nodes would do.
    pub fn is_pool_closed(&self) -> bool {
        !self.pool.part.passed
    }

    /// One finding for each rule that denies: the pool's, the workload's, and then the node's.
    pub fn denials(&self) -> Vec<&Finding> {
        let mut denials = Vec::<&Finding>::new();
        for finding in self.parts().flat_map(|part| &part.denials) {
            if denials.iter().all(|earlier| earlier.rule != finding.rule) {
                denials.push(finding);
            }
        }
        denials
    }

    /// What went wrong while deciding. Any error is a deny.
    pub fn errors(&self) -> impl Iterator<Item = &str> {
        self.parts().filter_map(|part| part.error.as_deref())
    }

    /// The documents behind it.
    pub fn evidence(&self) -> Vec<Digest> {
        let mut ids: Vec<Digest> = self.parts().flat_map(|part| &part.evidence).copied().collect();
        ids.sort();
        ids.dedup();
        ids
    }

    pub(super) fn make(
        hearing: &Hearing<'_>,
        memory: &Memory,
        asker: Asker<'_>,
        node: &NodeName,
    ) -> Self {
        let is_system = asker.workload.is_some_and(|it| hearing.view.config.is_system(it));
        let principal = (asker.class, asker.tenant.cloned(), is_system);
        let stand = |situation: &Situation<'_>| {
            let measured = memory.measure(hearing.rules, situation);
            (standing(hearing, &measured, situation, &principal), measured)
        };
        let (pool, _) =
            stand(&Situation::new(hearing.view, Asker { arriving: &[], ..asker }, None));
        let situation = Situation::new(hearing.view, asker, Some(node));
        let (standing, measured) = stand(&situation);
        let workload = hearing.workload(&situation).map(|facts| {
            standing.hear_workload(facts, hearing.view.at, |facts| {
                let (given, workload) = (&standing.given, Some(facts));
                let subject =
                    Subject { node: Some(node), measured: &measured.facts, given, workload };
                hear(hearing, subject, Actions::RUN)
            })
        });
        Self { class: asker.class, tenant: principal.1, pool, node: standing, workload }
    }
}

fn standing(
    hearing: &Hearing<'_>,
    measured: &Measured,
    situation: &Situation<'_>,
    principal: &Principal,
) -> Arc<Standing> {
    // A waiver can end before any fact does.
    let holds = |it: &&Arc<Standing>| it.part.valid_until.is_none_or(|end| hearing.view.at <= end);
    if let Some(known) = measured.standings.0.read().get(principal).filter(holds) {
        return Arc::clone(known);
    }
    let (node, given) = (situation.node(), hearing.given(situation));
    let subject = Subject { node, measured: &measured.facts, given: &given, workload: None };
    let part = hear(hearing, subject, Actions::HOST);
    let standing = Arc::new(Standing { given, part, passes: RwLock::default() });
    let mut known = measured.standings.0.write();
    if known.len() >= MOST_STANDINGS {
        known.clear();
    }
    known.insert(principal.clone(), Arc::clone(&standing));
    standing
}

fn hear(hearing: &Hearing<'_>, subject: Subject<'_>, asked: Actions) -> Part {
    let judged = hearing.judge(subject, asked);
    let mut tally = Tally { is_brief: true, ..Tally::default() };
    let mut passed = judged.is_ok();
    for (rule, judgement) in judged.iter().flatten() {
        if let Some(judgement) = judgement {
            passed &= hearing.weigh(subject, (rule, judgement), &mut tally);
        }
    }
    Part {
        passed,
        denials: tally.findings.into_findings(hearing.view),
        evidence: tally.evidence.into_iter().collect(),
        valid_until: tally.valid_until,
        error: judged.as_ref().err().cloned(),
    }
}
