//! Asking Cedar, and then finding out why it answered so.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cedar_policy::{Authorizer, Decision, Entities, EvalResult, Expression, Request};
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::schema::LIMIT_PREFIX;
use super::{Rule, Rules, Term};
use crate::config::Limits;
use crate::evidence::Scope;
use crate::facts::{FactName, Value};

/// How one rule came out, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    NotApplicable,
    Pass,
    /// The evidence that would decide it is lacking.
    Missing,
    /// The evidence shows that it is not met.
    Fail,
}

impl Outcome {
    pub fn is_unmet(self) -> bool {
        self >= Self::Missing
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotApplicable => "not-applicable",
            Self::Pass => "pass",
            Self::Missing => "missing",
            Self::Fail => "fail",
        })
    }
}

/// All that Cedar is told. Nodes with equal inputs share one evaluation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inputs {
    pub(crate) scope: Scope,
    pub(crate) pool: String,
    pub(crate) has_workload: bool,
    pub(crate) values: BTreeMap<FactName, Value>,
    /// Facts that were derived from only a part of their evidence.
    pub(crate) partial: BTreeSet<FactName>,
}

impl Inputs {
    pub(crate) fn new(scope: Scope, pool: &str, has_workload: bool, limits: &Limits) -> Self {
        let values = limits
            .iter()
            .map(|(name, limit)| (format!("{LIMIT_PREFIX}{name}").into(), limit.into()));
        Self {
            scope,
            pool: pool.to_owned(),
            has_workload,
            values: values.collect(),
            partial: BTreeSet::new(),
        }
    }
}

/// One rule's outcome, and the parts of it that decided.
#[derive(Clone, Debug)]
pub(crate) struct Judgement {
    pub(crate) outcome: Outcome,
    pub(crate) terms: Vec<Term>,
    /// The facts that the outcome rests on, or lacks.
    pub(crate) consulted: BTreeSet<FactName>,
    /// Those of them that are in a comparison that did not hold.
    pub(crate) failed: BTreeSet<FactName>,
}

impl Judgement {
    fn bare(outcome: Outcome) -> Self {
        Self { outcome, terms: Vec::new(), consulted: BTreeSet::new(), failed: BTreeSet::new() }
    }

    fn join(outcome: Outcome, parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::bare(outcome), |mut whole, part| {
            whole.terms.extend(part.terms);
            whole.consulted.extend(part.consulted);
            whole.failed.extend(part.failed);
            whole
        })
    }
}

impl Rules {
    /// Judges each rule of the inputs' scope. An error means deny, whatever Cedar decided.
    pub(crate) fn judge(&self, inputs: &Inputs) -> Result<Vec<(&Rule, Judgement)>, String> {
        let world = self.world(inputs).map_err(|error| error.to_string())?;
        let host = Asking::new(self, inputs, &world.host, &world.entities)?;
        let run = world
            .run
            .as_ref()
            .map(|request| Asking::new(self, inputs, request, &world.entities))
            .transpose()?;
        let judged = self.iter().filter(|rule| rule.scope == inputs.scope).map(|rule| {
            let askings = [
                Some(&host).filter(|_| rule.actions.host),
                run.as_ref().filter(|_| rule.actions.run),
            ];
            let judgements = askings
                .into_iter()
                .flatten()
                .map(|asking| asking.rule(rule))
                .collect::<Result<Vec<_>, _>>()?;
            let worst = judgements.into_iter().max_by_key(|judgement| judgement.outcome);
            Ok((rule, worst.unwrap_or(Judgement::bare(Outcome::NotApplicable))))
        });
        let judged: Vec<(&Rule, Judgement)> = judged.collect::<Result<_, String>>()?;

        // Cedar's answer is the decision. Our reading of a rule may add to a deny, never undo one.
        for id in host.fired.iter().chain(run.iter().flat_map(|run| &run.fired)) {
            if !judged
                .iter()
                .any(|(rule, judgement)| rule.id == *id && judgement.outcome.is_unmet())
            {
                return Err(format!("the rule `{id}` fired for a reason that cannot be explained"));
            }
        }
        Ok(judged)
    }
}

/// One request, with Cedar's answer to it.
struct Asking<'a> {
    rules: &'a Rules,
    inputs: &'a Inputs,
    request: &'a Request,
    entities: &'a Entities,
    fired: BTreeSet<String>,
}

impl<'a> Asking<'a> {
    fn new(
        rules: &'a Rules,
        inputs: &'a Inputs,
        request: &'a Request,
        entities: &'a Entities,
    ) -> Result<Self, String> {
        let response = Authorizer::new().is_authorized(request, &rules.set, entities);
        if let Some(error) = response.diagnostics().errors().map(ToString::to_string).min() {
            return Err(error);
        }
        let denied = response.decision() == Decision::Deny;
        let fired: BTreeSet<String> =
            response.diagnostics().reason().filter(|_| denied).map(ToString::to_string).collect();
        if denied && fired.is_empty() {
            return Err("Cedar denied, and named no rule".to_owned());
        }
        Ok(Self { rules, inputs, request, entities, fired })
    }

    fn holds(&self, test: &Expression) -> Result<bool, String> {
        match cedar_policy::eval_expression(self.request, self.entities, test) {
            Ok(EvalResult::Bool(holds)) => Ok(holds),
            Ok(other) => Err(format!("a test gave `{other}`, not true or false")),
            Err(error) => Err(error.to_string()),
        }
    }

    fn rule(&self, rule: &Rule) -> Result<Judgement, String> {
        for test in &rule.applies {
            if !self.holds(test)? {
                return Ok(Judgement::bare(Outcome::NotApplicable));
            }
        }
        self.condition(rule, &rule.requirement)
    }

    /// Unlike Cedar it goes on after a false term, so that one run shows all that is wrong.
    fn condition(&self, rule: &Rule, condition: &Condition) -> Result<Judgement, String> {
        let each = |parts: &[Condition]| {
            parts.iter().map(|part| self.condition(rule, part)).collect::<Result<Vec<_>, _>>()
        };
        let present = |name: &FactName| self.inputs.values.contains_key(name);
        Ok(match condition {
            Condition::If { test, then, otherwise } => {
                self.condition(rule, if self.holds(test)? { then } else { otherwise })?
            }
            Condition::All(parts) => {
                let parts = each(parts)?;
                Judgement::join(
                    parts.iter().map(|part| part.outcome).max().unwrap_or(Outcome::Pass),
                    parts,
                )
            }
            Condition::Any(parts) => {
                let parts = each(parts)?;
                match parts.iter().find(|part| part.outcome == Outcome::Pass) {
                    Some(enough) => enough.clone(),
                    None => Judgement::join(
                        parts.iter().map(|part| part.outcome).min().unwrap_or(Outcome::Fail),
                        parts,
                    ),
                }
            }
            Condition::Present(facts) => {
                // Of a whole record, only the facts that the rule goes on to read are of interest.
                let named: BTreeSet<_> =
                    facts.iter().filter(|name| rule.reads.contains(*name)).cloned().collect();
                let consulted =
                    if named.is_empty() { facts.iter().cloned().collect() } else { named };
                let outcome =
                    if facts.iter().any(present) { Outcome::Pass } else { Outcome::Missing };
                Judgement { consulted, ..Judgement::bare(outcome) }
            }
            Condition::Test { index, test, reads, comparison } => {
                let partial = reads.iter().any(|name| self.inputs.partial.contains(name));
                let met = reads
                    .iter()
                    .all(present)
                    .then(|| self.holds(test))
                    .transpose()?
                    .filter(|met| !(*met && partial));
                Judgement {
                    outcome: met.map_or(Outcome::Missing, |met| {
                        if met { Outcome::Pass } else { Outcome::Fail }
                    }),
                    terms: vec![comparison.show(
                        *index,
                        &self.inputs.values,
                        met,
                        &self.rules.vocabulary,
                    )],
                    consulted: reads.iter().cloned().collect(),
                    failed: reads.iter().filter(|_| met == Some(false)).cloned().collect(),
                }
            }
        })
    }
}
