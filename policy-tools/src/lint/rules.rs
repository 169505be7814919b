//! Lints on rules that load.

use poolproof_engine::config::Stricter;
use poolproof_engine::facts::Value;
use poolproof_engine::policy::{LIMIT_PREFIX, PolicySource, Rule, Vocabulary};
use poolproof_evidence::syntax::SourceFile;
use poolproof_evidence::syntax::wording::quoted;

use super::controls::Frameworks;
use super::{Finding, Lint, search};
use crate::formula::{Formula, Variable};
use crate::logic::Logic;

/// Checks the rules that are defined in the `own` files. The others are used only for comparison.
pub(super) fn check(rules: &[Rule], own: &[SourceFile], vocabulary: &Vocabulary) -> Vec<Finding> {
    let file_of = |rule: &Rule| own.iter().find(|file| file.name == rule.file);
    let mut ordered: Vec<_> =
        rules.iter().map(|rule| (rule, Logic::of(rule, vocabulary).ok())).collect();
    // Sort built-in rules first, since the later of two duplicates is reported.
    ordered.sort_by_key(|(rule, _)| (file_of(rule).is_some(), &rule.file, rule.bytes.start));
    let frameworks = Frameworks::load();
    let mut findings = Vec::new();
    for (index, (rule, logic)) in ordered.iter().enumerate() {
        let Some(file) = file_of(rule) else { continue };
        let mut checker = Checker {
            rule,
            source: PolicySource { file, bytes: rule.bytes.clone() },
            findings: &mut findings,
        };
        checker.controls(&frameworks);
        for (earlier, earlier_logic) in ordered.iter().take(index) {
            checker.check_duplicate(earlier, logic.is_some() && logic == earlier_logic);
        }
        if let Some(logic) = logic {
            checker.check_satisfiable(logic, vocabulary);
            checker.units(logic, vocabulary);
        }
    }
    findings
}

struct Checker<'a> {
    rule: &'a Rule,
    source: PolicySource<'a>,
    findings: &'a mut Vec<Finding>,
}

impl Checker<'_> {
    fn report(&mut self, lint: Lint, near: &str, message: String, hint: &str) {
        let problem =
            self.source.file.problem_in(self.source.find(near), message).with_hint(hint.to_owned());
        self.findings.push(Finding { lint, problem });
    }

    fn check_satisfiable(&mut self, logic: &[Logic], vocabulary: &Vocabulary) {
        let id = &self.rule.id;
        if search::is_impossible(&Logic::fires(logic), vocabulary) {
            let hint = "its `when` is never true, or its `unless` is true whenever `when` is";
            self.report(Lint::NeverFires, "unless", format!("`{id}` can never fire"), hint);
        } else if search::is_impossible(&Logic::passes(logic), vocabulary) {
            let hint = "its terms contradict each other, its `when`, or the values that its facts \
                        can have";
            self.report(Lint::NeverPasses, "unless", format!("`{id}` can never pass"), hint);
        } else {
            self.dead_terms(&Logic::fires(logic), vocabulary);
            self.directions(&Logic::fires(logic), vocabulary);
        }
    }

    fn dead_terms(&mut self, fires: &Formula, vocabulary: &Vocabulary) {
        const MAX_TERMS: usize = 100;
        let mut terms = fires.terms();
        terms.truncate(MAX_TERMS);
        for (index, term) in terms.iter().enumerate() {
            let Some(Variable::Value(name)) = term
                .variables()
                .next()
                .filter(|_| !terms.iter().take(index).any(|earlier| earlier == term))
            else {
                continue;
            };
            let never = |formula: Formula| search::is_impossible(&formula, vocabulary);
            let differs = |holds: bool| {
                Formula::All(vec![fires.assuming(term, holds), !fires.assuming(term, !holds)])
            };
            let fault = if never((*term).clone()) {
                "is never true"
            } else if never(!(*term).clone()) {
                "is always true"
            } else if never(differs(false)) && never(differs(true)) {
                "makes no difference to the outcome"
            } else {
                continue;
            };
            self.report(
                Lint::DeadTerm,
                name,
                format!("a test of `{name}` {fault}"),
                "check the values that it can have, and each `||`",
            );
        }
    }

    /// Checks that a rule uses each limit in its declared direction, which is how loosened settings
    /// are detected.
    fn directions(&mut self, fires: &Formula, vocabulary: &Vocabulary) {
        for name in self.rule.reads() {
            let Some(spec) =
                name.strip_prefix(LIMIT_PREFIX).and_then(|limit| vocabulary.limits.get(limit))
            else {
                continue;
            };
            let (low, high) =
                spec.range.map_or((Value::Flag(false), Value::Flag(true)), |(least, most)| {
                    (Value::Number(least), Value::Number(most))
                });
            let (strict, loose) =
                if spec.stricter == Stricter::Lower { (low, high) } else { (high, low) };
            let fires_at = |value: Value| {
                fires.clone().with(&|variable| {
                    (*variable == Variable::Value(name.clone()))
                        .then(|| Formula::Constant(value.clone()))
                })
            };
            if search::is_possible(
                &Formula::All(vec![fires_at(loose), !fires_at(strict)]),
                vocabulary,
            ) == Some(true)
            {
                let message = format!(
                    "this rule lets more through as `{name}` moves the way that it declares \
                     stricter"
                );
                self.report(
                    Lint::LimitDirection,
                    name,
                    message,
                    "turn the comparison, or the limit's `stricter`",
                );
            }
        }
    }

    fn units(&mut self, logic: &[Logic], vocabulary: &Vocabulary) {
        const MEASURES: [&str; 12] =
            ["%", "s", "ms", "min", "h", "d", "B", "KiB", "MiB", "GiB", "MB", "GB"];
        for part in logic.iter().flat_map(|logic| logic.requirement.walk()) {
            let (
                Formula::Compare(..),
                [
                    Formula::Variable(Variable::Value(left)),
                    Formula::Variable(Variable::Value(right)),
                ],
            ) = (part, part.parts())
            else {
                continue;
            };
            let clash = match (vocabulary.unit_of(left), vocabulary.unit_of(right)) {
                (Some(one), Some(other)) => one != other,
                // A plain count has no unit of its own, and a limit may name what it counts.
                (Some(unit), None) | (None, Some(unit)) => MEASURES.contains(&unit),
                (None, None) => false,
            };
            if clash {
                let describe = |name: &str| {
                    format!("`{name}` ({})", vocabulary.unit_of(name).unwrap_or("no unit"))
                };
                let near = if left.starts_with(LIMIT_PREFIX) { left } else { right };
                self.report(
                    Lint::UnitMismatch,
                    near,
                    format!("{} is compared with {}", describe(left), describe(right)),
                    "Cedar converts nothing: declare the limit in the fact's unit",
                );
            }
        }
    }

    fn check_duplicate(&mut self, earlier: &Rule, same_logic: bool) {
        let (rule, other) = (self.rule, &earlier.id);
        if same_logic {
            self.report(
                Lint::DuplicateRule,
                "forbid",
                format!("`{}` requires just what `{other}` does", rule.id),
                "remove one; a waiver or level on one is undone by the other",
            );
        }
        for (name, own, theirs) in
            [("title", &rule.title, &earlier.title), ("remedy", &rule.remedy, &earlier.remedy)]
        {
            if own == theirs {
                self.report(
                    Lint::RepeatedText,
                    &format!("@{name}"),
                    format!("`{other}` has the same {name}"),
                    "say what is particular to this rule",
                );
            }
        }
    }

    fn controls(&mut self, frameworks: &Frameworks) {
        let controls = &self.rule.controls;
        for (framework, ids, example) in [
            ("nist", &controls.nist, "SC-7(21)"),
            ("ccm", &controls.ccm, "IVS-06"),
            ("cis", &controls.cis, "3.12"),
            ("hipaa", &controls.hipaa, "164.312(a)(1)"),
            ("iso", &controls.iso, "A.8.22"),
            ("soc2", &controls.soc2, "CC6.1"),
        ] {
            let (file, annotation) = (self.source.file, self.source.find(&format!("@{framework}")));
            let mut from = annotation.end;
            for id in ids {
                let found = file.text.get(from..self.rule.bytes.end).and_then(|rest| rest.find(id));
                let bytes = found.map_or(annotation.clone(), |at| from + at..from + at + id.len());
                from = from.max(bytes.end);
                let problem = match frameworks.spelling(framework, id) {
                    Some(usual) if usual == *id => continue,
                    Some(usual) if found.is_some() => file
                        .problem_in(bytes.clone(), format!("{} is written `{usual}`", quoted(id)))
                        .with_hint("reports match ids exactly".to_owned())
                        .with_fix(bytes, usual),
                    _ => file
                        .problem_in(
                            bytes,
                            format!("{} is not a control of `@{framework}`", quoted(id)),
                        )
                        .with_hint(format!("ids look like `{example}`")),
                };
                self.findings.push(Finding { lint: Lint::UnknownControl, problem });
            }
        }
    }
}
