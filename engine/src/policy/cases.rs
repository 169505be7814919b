//! Test cases for rules: change some facts of a healthy pool, and state the exact outcomes.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::schema::LIMIT_PREFIX;
use super::{Inputs, Outcome, Rules, Term};
use crate::config::Class;
use crate::evidence::Scope;
use crate::facts::{FactName, Value};
use crate::syntax::wording::{self, quoted};
use crate::syntax::{Problems, SourceFile, yaml};

/// One case. Every rule that `expect` leaves out must pass or not apply.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default = "sensitive")]
    pub class: Class,
    /// The pool's name, for a rule that is limited to one.
    #[serde(default)]
    pub pool: String,
    /// Whether the check names a workload. It does if the case touches a workload's fact.
    #[serde(default)]
    pub workload: bool,
    /// Facts and limits that differ from the healthy pool's.
    #[serde(default)]
    pub given: BTreeMap<String, Value>,
    /// Facts, or whole records such as `driver`, whose evidence is lacking.
    #[serde(default)]
    pub without: Vec<String>,
    pub expect: BTreeMap<String, Outcome>,
}

fn sensitive() -> Class {
    Class::Sensitive
}

impl Case {
    /// Reads a file that holds a list of cases.
    pub fn read_all(file: &SourceFile) -> Result<Vec<Self>, Problems> {
        Ok(yaml::documents::<Vec<Self>>(file)?.into_iter().flatten().collect())
    }
}

/// How one rule came out in one case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleResult {
    pub outcome: Outcome,
    pub terms: Vec<Term>,
}

/// A rule that did not come out as a case says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surprise {
    pub rule: String,
    /// `None` if the case does not name the rule.
    pub expected: Option<Outcome>,
    pub actual: Outcome,
}

impl fmt::Display for Surprise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.expected {
            Some(expected) => {
                write!(f, "{} is {}, and the case expects {expected}", self.rule, self.actual)
            }
            None => write!(f, "{} is {}, and the case does not name it", self.rule, self.actual),
        }
    }
}

/// Runs cases against rules.
pub struct Bench<'a> {
    rules: &'a Rules,
    healthy: BTreeMap<String, Value>,
}

impl<'a> Bench<'a> {
    pub fn new(rules: &'a Rules) -> Result<Self, Problems> {
        let healthy = yaml::document(&SourceFile::new(
            "built-in healthy.yaml",
            poolproof_policies::HEALTHY_FACTS,
        ))?;
        Ok(Self { rules, healthy })
    }

    /// Every rule's result. The error says what is wrong with the case itself.
    pub fn run(&self, case: &Case) -> Result<BTreeMap<String, RuleResult>, String> {
        if let Some(id) = case.expect.keys().find(|id| self.rules.get(id).is_none()) {
            return Err(format!("unknown rule {}; {}", quoted(id), self.rules.suggest(id)));
        }
        let mut inputs = self.inputs(case)?;
        let mut results = BTreeMap::new();
        for scope in [Scope::Pool, Scope::Node] {
            inputs.scope = scope;
            let judged = self.rules.judge(&inputs)?.into_iter();
            results.extend(judged.map(|(rule, judged)| {
                (rule.id.clone(), RuleResult { outcome: judged.outcome, terms: judged.terms })
            }));
        }
        Ok(results)
    }

    /// The rules that did not come out as the case says.
    pub fn surprises(case: &Case, results: &BTreeMap<String, RuleResult>) -> Vec<Surprise> {
        let all = results.iter().map(|(rule, result)| Surprise {
            rule: rule.clone(),
            expected: case.expect.get(rule).copied(),
            actual: result.outcome,
        });
        all.filter(|found| {
            found.expected.map_or(found.actual.is_unmet(), |expected| expected != found.actual)
        })
        .collect()
    }

    fn inputs(&self, case: &Case) -> Result<Inputs, String> {
        let vocabulary = self.rules.vocabulary();
        let mut touched = case.given.keys().chain(&case.without);
        let has_workload =
            case.workload || touched.any(|name| name.split('.').next() == Some("workload"));
        let mut inputs =
            Inputs::new(Scope::Pool, &case.pool, has_workload, &vocabulary.limits.defaults());
        let class = [
            ("principal.sensitive", Value::Flag(case.class >= Class::Sensitive)),
            ("principal.restricted", Value::Flag(case.class == Class::Restricted)),
            ("principal.level", Value::Number(case.class as i64)),
        ];
        inputs.values.extend(class.map(|(name, value)| (FactName::from(name), value)));

        for (name, value) in self.healthy.iter().chain(&case.given) {
            let fits = match (vocabulary.facts.get(name), inputs.values.get(name.as_str())) {
                (Some(spec), _) => spec.admits(value),
                (None, Some(limit)) if name.starts_with(LIMIT_PREFIX) => {
                    std::mem::discriminant(limit) == std::mem::discriminant(value)
                }
                (None, _) => return Err(self.unknown(name, &inputs)),
            };
            if !fits {
                return Err(format!("`{name}` cannot be {value}"));
            }
            inputs.values.insert(name.as_str().into(), value.clone());
        }
        for name in &case.without {
            let within = |fact: &str| fact == name || fact.split('.').next() == Some(name);
            let optional = vocabulary.facts.iter().filter(|spec| spec.optional);
            let removed: Vec<_> = optional.filter(|spec| within(&spec.name)).collect();
            if removed.is_empty() {
                return Err(self.unknown(name, &inputs));
            }
            inputs.values.retain(|fact, _| !removed.iter().any(|spec| spec.name == *fact));
        }
        Ok(inputs)
    }

    fn unknown(&self, name: &str, inputs: &Inputs) -> String {
        let facts = self.rules.vocabulary().facts.iter().map(|spec| &*spec.name);
        match wording::nearest(name, facts.chain(inputs.values.keys().map(|known| &**known))) {
            Some(near) if near == name => {
                format!("`{name}` does not rest on evidence, so it cannot be lacking")
            }
            Some(near) => format!("unknown fact {}; did you mean `{near}`?", quoted(name)),
            None => format!("unknown fact {}; docs/facts.md lists the facts", quoted(name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::policy::{KnownNames, Vocabulary};

    fn built_in() -> Rules {
        Rules::load(
            &Rules::built_in_files(),
            Vocabulary::built_in().unwrap(),
            &KnownNames::default(),
        )
        .unwrap()
    }

    #[test]
    fn the_built_in_cases_hold_and_cover_every_outcome_of_every_rule() {
        let rules = built_in();
        let bench = Bench::new(&rules).unwrap();
        let mut stated = BTreeSet::new();
        for (path, text) in poolproof_policies::CASES {
            for case in Case::read_all(&SourceFile::new(*path, *text)).unwrap() {
                let results = bench.run(&case).unwrap();
                assert_eq!(Bench::surprises(&case, &results), [], "{path}: {}", case.name);
                stated.extend(case.expect);
            }
        }
        for rule in rules.iter() {
            let can_lack = !rules.evidence_for(rule).is_empty();
            for outcome in [Outcome::Pass, Outcome::Fail]
                .into_iter()
                .chain(can_lack.then_some(Outcome::Missing))
            {
                assert!(
                    stated.contains(&(rule.id.clone(), outcome)),
                    "no case has {} as {outcome}",
                    rule.id
                );
            }
        }
    }

    #[test]
    fn a_rule_that_fires_unnamed_is_a_surprise_and_a_typo_is_an_error() {
        let rules = built_in();
        let bench = Bench::new(&rules).unwrap();
        let text = "- {name: a, given: {driver.fixed: false}, expect: {}}\n- {name: b, given: {driver.fixd: false}, expect: {}}";
        let cases = Case::read_all(&SourceFile::new("cases", text)).unwrap();
        let surprises = Bench::surprises(&cases[0], &bench.run(&cases[0]).unwrap());
        assert_eq!(
            surprises[0].to_string(),
            "driver.patched is fail, and the case does not name it"
        );
        assert_eq!(
            bench.run(&cases[1]).unwrap_err(),
            "unknown fact `driver.fixd`; did you mean `driver.fixed`?"
        );
    }
}
