//! The controls, and every rule's result.

use maud::{Markup, html};
use poolproof_engine::policy::Outcome;
use poolproof_evidence::syntax::wording::counted;

use super::{State, prose};
use crate::assessment::{describe_problem, worst};
use crate::{Assessment, controls};

pub(super) fn controls(assessment: &Assessment) -> Markup {
    let state = |outcome| match outcome {
        Outcome::Fail => State::Bad,
        Outcome::Missing => State::Unknown,
        Outcome::Pass | Outcome::NotApplicable => State::Good,
    };
    html! {
        h3 { "Controls" }
        p.legend { "Each stands for the rules that bear on it, in this pool. That is a part of a control, and no certification. The mapping is model-labelled, and no standards body has endorsed it." }
        @for (framework, ids) in controls::FRAMEWORKS { .block {
            @let all = controls::of(assessment, ids);
            h4 { (framework) }
            p.controls { @for control in &all {
                span title=(Vec::from_iter(control.findings.iter().map(|finding| finding.rule.as_str())).join(", ")) { (state(control.outcome()).tag_with_text(control.id)) } " "
            } }
        } }
    }
}

pub(super) fn all(assessment: &Assessment) -> Markup {
    let rules = assessment.by_rule();
    html! {
        details.all {
            summary { "All " (counted(rules.len(), "rule")) ", with their controls" }
            .scroll { table.list {
                thead { tr { th { "Rule" } th { "Result" } th { "Basis" } th { "Requirement" } th { "Controls" } } }
                tbody { @for (findings, finding) in rules.values().filter_map(|all| Some((all, worst(all)?))) {
                    tr {
                        td { code { (finding.rule) } }
                        td { (State::of(finding).tag()) }
                        td { @if let Some(basis) = findings.iter().filter_map(|finding| finding.basis).min() { (basis) } }
                        td {
                            (finding.title)
                            @if finding.outcome.is_unmet() { .faint { (prose(&describe_problem(finding))) } }
                            @if let Some(waiver) = &finding.waiver { .faint { "Waived until " (waiver.until) ": " (waiver.reason) } }
                        }
                        td.faint { @if let Some((_, controls)) = assessment.rules.get(&finding.rule) { (controls.by_framework().map(|(_, ids)| ids).concat().join(", ")) } }
                    }
                } }
            } }
        }
    }
}
