//! From Cedar files to rules that cannot fail open.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::pst::{
    self, ActionConstraint, Clause, EntityOrSlot, PrincipalConstraint, ResourceConstraint,
};
use cedar_policy::{Effect, Policy, PolicyId, PolicySet, Schema, ValidationMode, Validator};
use miette::Diagnostic;

use super::condition::{ClauseReader, Flaw, flaw};
use super::{Actions, Controls, Rule, Rules, Vocabulary};
use crate::bounds;
use crate::config::{Config, Level};
use crate::evidence::Scope;
use crate::syntax::wording::{self, quoted};
use crate::syntax::{Problem, Problems, SourceFile};

const ANNOTATIONS: [&str; 8] = ["id", "title", "reason", "remedy", "level", "nist", "ccm", "cis"];

/// The pools and tenants that rules may name. `None` admits any, where there is no site to ask.
#[derive(Clone, Debug, Default)]
pub struct KnownNames {
    pub(super) pools: Option<BTreeSet<String>>,
    pub(super) tenants: Option<BTreeSet<String>>,
}

impl KnownNames {
    pub fn of(config: &Config) -> Self {
        let owners = config.pools().filter_map(|pool| pool.dedicated_to.as_ref());
        let tenants = owners.chain(config.tenants().declared()).map(ToString::to_string);
        Self {
            pools: Some(config.pools().map(|pool| pool.name.to_string()).collect()),
            tenants: Some(tenants.chain([String::new()]).collect()),
        }
    }
}

impl Rules {
    /// Loads rules, and reports every problem in them.
    pub fn load(
        files: &[SourceFile],
        vocabulary: Vocabulary,
        names: &KnownNames,
    ) -> Result<Self, Problems> {
        let internal =
            |error: &dyn std::fmt::Display| Problem::new("the Cedar schema", error.to_string());
        let (schema, _) = Schema::from_cedarschema_str(&vocabulary.cedar_schema())
            .map_err(|error| internal(&error))?;
        let mut loader = Loader {
            vocabulary: &vocabulary,
            names,
            validator: Validator::new(schema.clone()),
            rules: BTreeMap::new(),
            problems: Vec::new(),
        };
        files.iter().for_each(|file| loader.file(file));
        let Loader { rules, mut problems, .. } = loader;
        if rules.is_empty() && problems.is_empty() {
            problems
                .push(Problem::new("the rules", "there are none, so everything would be allowed"));
        }

        // A space keeps its id apart from every rule's.
        let permit = Policy::parse(
            Some(PolicyId::new("engine permit")),
            "permit (principal, action, resource);",
        );
        let policies = rules
            .values()
            .map(|rule| rule.policy.clone())
            .chain([permit.map_err(|error| internal(&error))?]);
        let set = PolicySet::from_policies(policies).map_err(|error| internal(&error))?;
        Problems::or_value(problems, Self { vocabulary, schema, set, rules })
    }
}

struct Loader<'a> {
    vocabulary: &'a Vocabulary,
    names: &'a KnownNames,
    validator: Validator,
    rules: BTreeMap<String, Rule>,
    problems: Vec<Problem>,
}

impl Loader<'_> {
    fn file(&mut self, file: &SourceFile) {
        if file.text.len() as u64 > bounds::POLICY_FILE_BYTES {
            let message = format!("it is larger than {} MiB", bounds::POLICY_FILE_BYTES >> 20);
            return self
                .problems
                .push(Problem::new(&file.name, message).with_hint("split it".to_owned()));
        }
        let set = match PolicySet::from_str_with_depth_limit(&file.text, bounds::NESTING) {
            Ok(set) => set,
            Err(errors) => {
                return self
                    .problems
                    .extend(errors.iter().map(|error| cedar_problem(file, 0, error)));
            }
        };
        for template in set.templates() {
            let offset = file.text.find(&template.to_cedar()).unwrap_or(0);
            let problem = file.problem_at(offset, "a template that nobody links never applies");
            self.problems.push(problem.with_hint("replace the `?` slot with a pool".to_owned()));
        }

        let validation = self.validator.validate(&set, ValidationMode::Strict);
        let errors = validation
            .validation_errors()
            .map(|error| (error.policy_id(), error as &dyn Diagnostic));
        let warnings = validation
            .validation_warnings()
            .map(|warning| (warning.policy_id(), warning as &dyn Diagnostic));
        let complaints: Vec<_> = errors.chain(warnings).collect();
        let mut searched = 0;
        for policy in set.policies() {
            let text = policy.to_cedar().unwrap_or_default();
            let offset = file
                .text
                .get(searched..)
                .and_then(|rest| rest.find(&text))
                .map_or(0, |at| searched + at);
            searched = offset + text.len();
            match self.rule(policy, file, offset) {
                Err(flaws) => self.problems.extend(flaws.into_iter().map(|flaw| {
                    // Annotations are prose, and may well contain the text by chance.
                    let body = if flaw.near.starts_with('@') {
                        0
                    } else {
                        text.find("\nforbid").unwrap_or(0)
                    };
                    let within = text
                        .get(body..)
                        .and_then(|rest| rest.find(&flaw.near))
                        .map_or(0, |at| body + at);
                    file.problem_at(offset + within, flaw.message).with_hint(flaw.hint)
                })),
                // Our own message is the more telling, so Cedar's is shown only where we have none.
                Ok(rule) => {
                    let own = complaints.iter().filter(|(id, _)| *id == policy.id());
                    self.problems
                        .extend(own.map(|(_, complaint)| cedar_problem(file, offset, *complaint)));
                    self.rules.insert(rule.id.clone(), rule);
                }
            }
        }
    }

    fn rule(&self, policy: &Policy, file: &SourceFile, offset: usize) -> Result<Rule, Vec<Flaw>> {
        if policy.effect() == Effect::Permit {
            return Err(vec![flaw(
                "permit",
                "the engine owns the only `permit`",
                "write each requirement as `forbid ... unless { ... }`",
            )]);
        }
        let tree = policy
            .to_pst()
            .map_err(|error| vec![flaw("", error.to_string(), "write the rule more plainly")])?;
        let body = tree.body();
        let (scope, pool) = resource_of(&body.resource).map_err(|flaw| vec![flaw])?;
        let mut reader = ClauseReader {
            vocabulary: self.vocabulary,
            names: self.names,
            scope,
            reads: BTreeSet::new(),
            flaws: self.annotation_flaws(policy),
        };
        if body.principal != PrincipalConstraint::Any {
            reader.flaws.push(flaw(
                "principal",
                "leave `principal` open",
                "say whom the rule applies to in `when`",
            ));
        }

        let mut applies = Vec::new();
        if let Some(pool) = pool {
            reader.entity(pool);
            applies.push(
                format!(
                    "resource in {}",
                    pst::Expr::Literal(pst::Literal::EntityUID(pool.clone()))
                )
                .parse()
                .ok(),
            );
        }
        let mut requirements = Vec::new();
        for clause in body.clauses() {
            match clause {
                Clause::When(expr) => applies.push(reader.guard(expr)),
                Clause::Unless(expr) => requirements.push(reader.requirement(expr)),
            }
        }
        if requirements.len() != 1 {
            let hint = "put the whole requirement in one, joined by `&&`: of two, either would excuse the pool";
            reader.flaws.push(flaw("unless", "a rule needs exactly one `unless`", hint));
        }

        let ClauseReader { flaws, reads, .. } = reader;
        let (applies, requirement) =
            (applies.into_iter().collect::<Option<_>>(), requirements.pop().flatten());
        let (Some(applies), Some(requirement), true) = (applies, requirement, flaws.is_empty())
        else {
            return Err(if flaws.is_empty() {
                vec![flaw("", "the rule cannot be read", "write it more plainly")]
            } else {
                flaws
            });
        };
        let text = |name| policy.annotation(name).unwrap_or_default().to_owned();
        let list = |name| {
            text(name).split([' ', ',']).filter(|id| !id.is_empty()).map(str::to_owned).collect()
        };
        Ok(Rule {
            id: text("id"),
            title: text("title"),
            reason: policy.annotation("reason").map(str::to_owned),
            remedy: text("remedy"),
            level: if text("level") == "warn" { Level::Warn } else { Level::Deny },
            controls: Controls { nist: list("nist"), ccm: list("ccm"), cis: list("cis") },
            scope,
            actions: actions_of(&body.action, scope),
            file: file.name.clone(),
            offset,
            policy: policy.new_id(PolicyId::new(text("id"))),
            applies,
            requirement,
            reads,
        })
    }

    fn annotation_flaws(&self, policy: &Policy) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        for (name, example) in [
            ("id", "site.my-rule"),
            ("title", "What is required"),
            ("remedy", "What to do if it fails"),
        ] {
            if policy.annotation(name).is_none_or(|text| text.trim().is_empty()) {
                flaws.push(flaw(
                    "",
                    format!("the rule has no `@{name}`"),
                    format!("put @{name}(\"{example}\") above it"),
                ));
            }
        }
        for (name, value) in policy.annotations() {
            let near = format!("@{name}");
            let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-_".contains(c);
            match (name, self.rules.get(value)) {
                ("id", Some(first)) => {
                    flaws.push(flaw(
                        near,
                        format!("the id `{value}` is taken in {}", first.file),
                        "choose another; to relax a rule, use [levels]",
                    ));
                }
                ("id", None) if !value.chars().all(plain) => {
                    flaws.push(flaw(
                        near,
                        format!("{} is not a rule id", quoted(value)),
                        "use lower-case letters, digits, `.` and `-`",
                    ));
                }
                ("level", _) if !["deny", "warn"].contains(&value) => {
                    flaws.push(flaw(
                        near,
                        format!("unknown level {}", quoted(value)),
                        "choose from deny, warn",
                    ));
                }
                _ if !ANNOTATIONS.contains(&name) => {
                    flaws.push(flaw(
                        near,
                        format!("unknown annotation `@{name}`"),
                        wording::suggest(name, ANNOTATIONS),
                    ));
                }
                _ => {}
            }
        }
        flaws
    }
}

/// What a rule is asked about, and the one pool that it is limited to.
fn resource_of(constraint: &ResourceConstraint) -> Result<(Scope, Option<&pst::EntityUID>), Flaw> {
    let (kind, pool) = match constraint {
        ResourceConstraint::Is(kind) => (kind.to_string(), None),
        ResourceConstraint::IsIn(kind, EntityOrSlot::Entity(pool)) => {
            (kind.to_string(), Some(pool))
        }
        ResourceConstraint::Eq(EntityOrSlot::Entity(pool)) => (pool.ty.to_string(), Some(pool)),
        _ => (String::new(), None),
    };
    match kind.as_str() {
        "Pool" => Ok((Scope::Pool, pool)),
        "Node" => Ok((Scope::Node, pool)),
        _ => Err(flaw(
            "resource",
            "the rule does not say what it is about",
            "write `resource is Node` or `resource is Pool`",
        )),
    }
}

fn actions_of(constraint: &ActionConstraint, scope: Scope) -> Actions {
    let includes = |name: &str| match constraint {
        ActionConstraint::Any => true,
        ActionConstraint::Eq(action) => action.eid == name,
        ActionConstraint::In(actions) => actions.iter().any(|action| action.eid == name),
    };
    Actions { host: includes("host"), run: scope == Scope::Node && includes("run") }
}

fn cedar_problem(file: &SourceFile, fallback: usize, error: &dyn Diagnostic) -> Problem {
    let label = error.labels().and_then(|mut labels| labels.next());
    // Cedar numbers the policies of a file itself, and those numbers mean nothing to an author.
    let unnumbered = |text: String| match text
        .strip_prefix("for policy `")
        .and_then(|rest| rest.split_once("`, "))
    {
        Some((_, rest)) => rest.to_owned(),
        None => text,
    };
    let hint = error
        .help()
        .map(|help| help.to_string())
        .or_else(|| label.as_ref()?.label().map(str::to_owned));
    let hint = hint.unwrap_or_else(|| "docs/writing-rules.md shows the form of a rule".to_owned());
    file.problem_at(label.map_or(fallback, |label| label.offset()), unnumbered(error.to_string()))
        .with_hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Rules, Problems> {
        let names =
            KnownNames { pools: Some(["clinical".to_owned()].into()), tenants: Some([].into()) };
        Rules::load(&[SourceFile::new("site.cedar", text)], Vocabulary::built_in().unwrap(), &names)
    }

    fn rule(clauses: &str) -> String {
        format!(
            "@id(\"a\") @title(\"t\") @remedy(\"r\")\nforbid (principal, action == Action::\"host\", resource is Node)\n{clauses};"
        )
    }

    #[test]
    fn refuses_each_shape_that_fails_open() {
        const OK: &str = "unless { resource has driver.fixed && resource.driver.fixed }";
        let deep = format!("unless {{ {}true{} }}", "(".repeat(100_000), ")".repeat(100_000));
        for (clauses, expected) in [
            (&*format!("when {{ resource.driver.debug_open }} {OK}"), "rests on evidence"),
            (&format!("when {{ resource.max_level + 1 > 0 }} {OK}"), "arithmetic can overflow"),
            ("unless { resource.max_level + 1 < 0 }", "arithmetic can overflow"),
            ("unless { Pool::\"clinical\".max_level < 0 }", "not a form that a rule may use"),
            (
                &format!(
                    "when {{ resource has driver.debug_open && resource.driver.debug_open }} {OK}"
                ),
                "`has` lets missing evidence pass",
            ),
            (
                "unless { !(resource has driver.branch && resource.driver.branch > 5) }",
                "`has` lets missing evidence pass",
            ),
            ("unless { (resource has driver) == false }", "`has` lets missing evidence pass"),
            (
                "unless { if resource has driver.fixed then resource.driver.fixed else true }",
                "`has` lets missing evidence pass",
            ),
            (
                &format!("when {{ resource has typo && resource.typo }} {OK}"),
                "no fact or limit `typo`",
            ),
            ("unless { resource has drivr || resource.dedicated }", "did you mean `driver`?"),
            ("unless { resource has storage.separate }", "`resource is Pool`"),
            ("unless { resource.driver.fixed }", "unable to guarantee safety"),
            (
                "unless { resource has isolation.soft_sharing && !resource.isolation.soft_sharing.contains(\"mpss\") }",
                "did you mean `mps`?",
            ),
            (
                "unless { resource has inventory.models && !resource.inventory.models.contains(\"T4\") }",
                "misspelling",
            ),
            (&format!("when {{ \"on\" == \"onn\" }} {OK}"), "misspelling"),
            (&format!("when {{ resource in Pool::\"clinicl\" }} {OK}"), "did you mean `clinical`?"),
            (&format!("when {{ principal.tenant == Tenant::\"x\" }} {OK}"), "no tenant `x`"),
            (&format!("when {{ resource == Node::\"n1\" }} {OK}"), "cannot name a `Node`"),
            (&format!("when {{ false }} {OK}"), "impossible"),
            (&format!("{OK} unless {{ resource.dedicated }}"), "exactly one `unless`"),
            ("when { principal.sensitive }", "exactly one `unless`"),
            ("unless { context.workload.states_memory }", "not found"),
            (&deep, "depth"),
        ] {
            let message =
                load(&rule(clauses)).err().map(|problems| problems.to_string()).unwrap_or_default();
            assert!(
                message.contains(expected) && message.starts_with("site.cedar:"),
                "{expected}: {message}"
            );
        }
    }

    #[test]
    fn refuses_templates_permits_repeats_and_an_empty_set() {
        let good = rule("unless { resource.dedicated }");
        for (text, expected) in [
            (&*good.replace("resource is Node", "resource == ?resource"), "template"),
            (&good.replace("resource is Node", "resource"), "does not say what it is about"),
            (&good.replace("\"host\"", "\"hots\""), "unrecognized action"),
            (&good.replace("@remedy(\"r\")", ""), "no `@remedy`"),
            (&format!("@levle(\"warn\") {good}"), "did you mean `level`?"),
            (&format!("{good}\n{good}"), "site.cedar:4:1: the id `a` is taken"),
            ("permit (principal, action, resource);", "only `permit`"),
            ("// nothing", "there are none"),
        ] {
            let message = load(text).err().map(|problems| problems.to_string()).unwrap_or_default();
            assert!(message.contains(expected), "{expected}: {message}");
        }
    }

    #[test]
    fn accepts_the_safe_shapes() {
        for clauses in [
            "unless { resource has driver && resource.driver has debug_open && !resource.driver.debug_open }",
            "when { resource in Pool::\"clinical\" } unless { resource has driver.branch && resource.driver.branch > -1 }",
            "unless { resource has inventory.models && [\"NVIDIA H200\"].containsAll(resource.inventory.models) }",
        ] {
            assert_eq!(load(&rule(clauses)).err(), None);
        }
    }
}
