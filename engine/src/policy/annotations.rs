//! Validates a rule's annotations, such as `@id` and `@remedy`.

use std::collections::BTreeMap;

use cedar_policy::Policy;
use poolproof_evidence::syntax::Defect;
use poolproof_evidence::syntax::wording::{self, quoted};

use super::Stage;
use super::condition::{RuleError, rule_error};

const KNOWN: [&str; 12] = [
    "id", "title", "reason", "remedy", "level", "stage", "nist", "ccm", "cis", "hipaa", "iso",
    "soc2",
];
const REQUIRED: [(&str, &str); 3] =
    [("id", "site.my-rule"), ("title", "What is required"), ("remedy", "What to do if it fails")];

/// What is wrong with a rule's annotations. `taken` maps the ids so far to their files.
pub(super) fn rule_errors(policy: &Policy, taken: &BTreeMap<String, String>) -> Vec<RuleError> {
    let mut rule_errors = Vec::new();
    let mut meant = Vec::new();
    for (name, value) in policy.annotations() {
        let near = format!("@{name}");
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-_".contains(c);
        match (name, taken.get(value)) {
            ("id", Some(file)) => {
                let hint = "choose another; to relax a rule, use [levels]";
                rule_errors.push(rule_error(
                    Defect::DuplicateId,
                    near,
                    format!("the id `{value}` is taken in {file}"),
                    hint,
                ));
            }
            ("id", None) if !value.chars().all(plain) => {
                let hint = "use lower-case letters, digits, `.` and `-`";
                rule_errors.push(rule_error(
                    Defect::BadAnnotation,
                    near,
                    format!("{} is not a rule id", quoted(value)),
                    hint,
                ));
            }
            ("level", _) if !["deny", "warn"].contains(&value) => {
                rule_errors.push(rule_error(
                    Defect::BadAnnotation,
                    near,
                    format!("unknown level {}", quoted(value)),
                    "choose from deny, warn",
                ));
            }
            ("stage", _) => rule_errors.extend(value.parse::<Stage>().err().map(|hint| {
                rule_error(
                    Defect::BadAnnotation,
                    near,
                    format!("unknown stage {}", quoted(value)),
                    hint,
                )
            })),
            _ if !KNOWN.contains(&name) => {
                let unused = wording::nearest(name, KNOWN)
                    .filter(|known| policy.annotation(known).is_none());
                meant.extend(unused);
                // Offer no automatic fix for `@level`, since it changes what is allowed.
                let replacement =
                    unused.filter(|known| *known != "level").map(|known| format!("@{known}"));
                let message = format!("unknown annotation `@{name}`");
                rule_errors.push(RuleError {
                    replacement,
                    ..rule_error(
                        Defect::BadAnnotation,
                        near,
                        message,
                        wording::suggest(name, KNOWN),
                    )
                });
            }
            _ => {}
        }
    }
    for (name, example) in REQUIRED.into_iter().filter(|(name, _)| !meant.contains(name)) {
        if policy.annotation(name).is_none_or(|text| text.trim().is_empty()) {
            let hint = format!("put @{name}(\"{example}\") above it");
            rule_errors.push(rule_error(
                Defect::MissingAnnotation,
                "forbid",
                format!("the rule has no `@{name}`"),
                hint,
            ));
        }
    }
    rule_errors
}
