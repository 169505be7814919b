//! Files that are made from the code. `POOLPROOF_UPDATE=1 cargo test --workspace generated` rewrites them.

use std::collections::BTreeSet;

use poolproof_engine::facts::FactLocation;
use poolproof_engine::policy::{Sources, Vocabulary};
use poolproof_evidence::syntax::wording;
use poolproof_evidence::{Kinds, Origin, Scope};
use poolproof_testkit::shell::{Shell, checkout};
use serde_json::Value;

const NOTICE: &str = "<!-- Generated from the code: see cli/tests/it/generated.rs. -->";

fn is_current(path: &str, expected: &str) {
    if std::env::var_os("POOLPROOF_UPDATE").is_some() {
        std::fs::write(checkout().join(path), expected).unwrap();
    }
    let actual = std::fs::read_to_string(checkout().join(path)).unwrap_or_default();
    assert!(actual == expected, "{path} is out of date: run this test with POOLPROOF_UPDATE=1");
}

fn vocabulary() -> Vocabulary {
    Sources::built_in().declarations().unwrap().vocabulary()
}

fn code(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}

#[test]
fn schemas() {
    let kinds = Kinds::built_in();
    for spec in kinds.iter() {
        let schema = serde_json::to_string_pretty(&kinds.json_schema(spec).unwrap()).unwrap();
        is_current(&format!("schemas/evidence/{}.json", spec.kind), &(schema + "\n"));
    }
    is_current("schemas/poolproof.cedarschema", &vocabulary().cedar_schema());
    let embedded = poolproof_schemas::EVIDENCE.iter().map(|(kind, _)| *kind);
    assert!(
        embedded.eq(kinds.iter().map(|spec| spec.kind.as_str())),
        "schemas/src/lib.rs lists other kinds"
    );
}

#[test]
fn rule_reference() {
    let rules = Sources::built_in().load().unwrap();
    let mut text = format!(
        "# Rules\n\n{NOTICE}\n\n`poolproof explain RULE` also prints a rule's Cedar. Controls are \
         those of NIST SP 800-53 r5, CSA CCM 4.0\nand CIS v8 that a rule supports; the mapping is \
         model-labelled, and meeting a rule does not satisfy a control.\n\n## Limits\n\nThe \
         defaults for bandwidth, latency, retransmits and the soaks' lengths are published acceptance figures\nfor private GPU clouds. The others are poolproof's own choice.\n\n| Limit | Default | Range | Stricter | Meaning \
         |\n|---|---|---|---|---|\n"
    );
    for (name, spec) in rules.vocabulary().limits.iter() {
        let (range, stricter) = match (spec.range, format!("{:?}", spec.stricter).to_lowercase()) {
            (Some((least, most)), direction) => (format!("{least} to {most}"), direction),
            (None, direction) => (String::new(), (direction == "higher").to_string()),
        };
        let default = format!("{} {}", spec.default, spec.unit.as_deref().unwrap_or_default());
        text += &format!(
            "| `{name}` | {} | {range} | {stricter} | {} |\n",
            default.trim(),
            spec.meaning
        );
    }
    for rule in rules.iter() {
        let logic = rule.logic();
        let when = logic.split_once("\nwhen").unwrap().1.split_once("\nunless").unwrap().0;
        let when =
            when.trim().trim_matches(['{', '}']).split_whitespace().collect::<Vec<_>>().join(" ");
        let subject = match (rule.scope, rule.actions.host) {
            (Scope::Pool, _) => "the pool",
            (Scope::Node, true) => "each node",
            (Scope::Node, false) => "a named workload",
        };
        text += &format!(
            "\n## {}\n\n**{}.** {}\n\n",
            rule.id,
            rule.title,
            rule.reason.as_ref().unwrap()
        );
        let controls = &rule.controls;
        for (label, value) in [
            ("Applies", format!("to {subject} when `{when}`, at the level {}", rule.level)),
            ("Stage", rule.stage.map(|stage| stage.to_string()).unwrap_or_default()),
            ("Evidence", code(rules.evidence_for(rule))),
            ("Limits", code(rules.limits_for(rule).map(|(name, _)| name))),
            ("Fix", rule.remedy.clone()),
            (
                "Controls",
                controls
                    .by_framework()
                    .iter()
                    .filter(|(_, ids)| !ids.is_empty())
                    .map(|(name, ids)| format!("{name} {}", ids.join(", ")))
                    .collect::<Vec<_>>()
                    .join("; "),
            ),
        ] {
            if !value.is_empty() {
                text.push_str(&format!("- {label}: {value}\n"));
            }
        }
    }
    is_current("docs/rules.md", &text);
}

#[test]
fn fact_reference() {
    let vocabulary = vocabulary();
    let mut text = format!(
        "# Facts\n\n{NOTICE}\n\nThese are what [rules](writing-rules.md) can read. A fact marked \
         `?` can be absent: test it with `has`, and only in `unless`.\n"
    );
    for (holder, title) in [
        (FactLocation::Principal, "Who asks"),
        (FactLocation::Setting, "The pool's configuration, on a pool or a node"),
        (FactLocation::Pool, "A pool"),
        (FactLocation::Node, "A node"),
        (FactLocation::Workload, "A workload, in the action `run`"),
    ] {
        text += &format!("\n## {title}\n\n| Fact | Type | Meaning |\n|---|---|---|\n");
        let mut specs: Vec<_> =
            vocabulary.facts.iter().filter(|spec| spec.location == holder).collect();
        specs.sort_by_key(|spec| &spec.name);
        for spec in specs {
            let choices = if spec.choices.is_empty() {
                String::new()
            } else {
                format!(": {}", code(&spec.choices))
            };
            let optional = if spec.may_be_absent { "?" } else { "" };
            text += &format!(
                "| `{}` | `{}{optional}` | {}{choices} |\n",
                spec.cedar_path(),
                spec.shape.cedar_type(),
                spec.meaning
            );
        }
    }
    is_current("docs/facts.md", &text);
}

/// Adds a row for each field of an object, and for the fields within those.
fn fields(root: &Value, object: &Value, prefix: &str, rows: &mut String) {
    let required: BTreeSet<_> = [object, &object["else"]]
        .iter()
        .filter_map(|schema| schema["required"].as_array())
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    for (name, field) in object["properties"].as_object().unwrap() {
        if prefix.is_empty()
            && ["pool", "node", "observed_at", "boot_id", "unseen"].contains(&name.as_str())
        {
            continue;
        }
        let (kind, inner) = describe(root, field);
        let optional = if required.contains(name.as_str()) { "" } else { "?" };
        let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        *rows += &format!("| `{prefix}{name}`{optional} | {kind} | {meaning} |\n")
            .replace("|  |", "| |");
        if let Some(inner) = inner {
            fields(root, inner, &format!("{prefix}{name}."), rows);
        }
    }
}

/// A field's type in words, and its schema if it is an object or a list of them.
fn describe<'a>(root: &'a Value, field: &'a Value) -> (String, Option<&'a Value>) {
    if let Some(reference) = field["$ref"].as_str() {
        return match reference.rsplit('/').next().unwrap() {
            name @ ("Time" | "Digest") => (name.to_lowercase(), None),
            name => describe(root, &root["$defs"][name]),
        };
    }
    if let Some(choices) = field["anyOf"].as_array().or(field["oneOf"].as_array()) {
        let described: Vec<_> = choices
            .iter()
            .filter(|choice| choice["type"] != "null")
            .map(|choice| describe(root, choice))
            .collect();
        return (
            described.iter().map(|(words, _)| words.as_str()).collect::<Vec<_>>().join(", "),
            described[0].1,
        );
    }
    let values =
        field["enum"].as_array().cloned().or(field.get("const").map(|only| vec![only.clone()]));
    match (values, field["type"].as_str().or(field["type"][0].as_str()).unwrap()) {
        (Some(values), _) => (code(values.iter().filter_map(Value::as_str)), None),
        (_, "array") => {
            let (item, inner) = describe(root, &field["items"]);
            (if inner.is_some() { "list".to_owned() } else { format!("list of {item}") }, inner)
        }
        (_, plain) => (plain.to_owned(), field.get("properties").map(|_| field)),
    }
}

#[test]
fn evidence_reference() {
    let kinds = Kinds::built_in();
    let mut text = format!(
        "# Kinds of evidence\n\n{NOTICE}\n\nEvery [document](evidence.md) has `pool` and \
         `observed_at`. One about a node also has `node`, and may have\n`boot_id`. A field marked \
         ? may be left out.\n"
    );
    for spec in kinds.iter() {
        let schema = kinds.json_schema(spec).unwrap();
        let scope = if spec.scope == Scope::Pool { "a pool" } else { "a node" };
        let max_age = match spec.accumulates {
            true if matches!(spec.origin, Origin::Issued | Origin::Gate) => {
                format!("Each counts for {}", wording::duration(spec.max_age))
            }
            true if matches!(spec.origin, Origin::Checkpoint) => "It does not expire".to_owned(),
            true => "Each counts until its `until`".to_owned(),
            false => format!("It lives {}", wording::duration(spec.max_age)),
        };
        let origin = match &spec.origin {
            Origin::Imported(commands) => {
                format!(" Import it with {}.", code(*commands).replace("`, `", "` or `"))
            }
            Origin::Template(_) => format!(" Write it from `poolproof explain {}`.", spec.kind),
            Origin::Either(commands, _) => format!(
                " Import it with {}, or write it from `poolproof explain {}`.",
                code(*commands),
                spec.kind
            ),
            Origin::Issued => " `poolproof challenge` makes it.".to_owned(),
            Origin::Agent => {
                " The agent signs it, as part of the node's [history](history.md).".to_owned()
            }
            Origin::Checkpoint => " The gate signs it for each [checkpoint](store.md).".to_owned(),
            Origin::Gate => " A gate in [Kubernetes](kubernetes.md) signs it.".to_owned(),
            Origin::Enrolled => {
                " The gate signs it as it [enrols](enrolment.md) the node.".to_owned()
            }
        };
        let summary = schema["description"].as_str().unwrap().replace('\n', " ");
        text += &format!(
            "\n## {}\n\n{summary}\n\nIt is about {scope}. {max_age}.{origin}\n\n| Field | Type | \
             Meaning |\n|---|---|---|\n",
            spec.kind
        );
        fields(&schema, &schema, "", &mut text);
    }
    is_current("docs/evidence-kinds.md", &text);
}

#[test]
fn lint_reference() {
    let mut text = format!(
        "# Lints\n\n{NOTICE}\n\nEach page has a bad and a good example; `poolproof explain CODE` \
         prints it. An error also stops `check`,\nand cannot be \
         [suppressed](policy-tools.md#lint).\n\n| Code | Severity | Finds |\n|---|---|---|\n"
    );
    for lint in poolproof_policy_tools::lint::Lint::ALL {
        text += &format!(
            "| [`{0}`](../policy-tools/lints/{0}.md) | {1} | {2} |\n",
            lint.code(),
            lint.severity(),
            lint.summary()
        );
    }
    is_current("docs/lints.md", &text);
}

#[test]
fn alert_rules() {
    is_current("deploy/prometheus/alerts.yaml", &Shell::new().run("poolproof alerts").exits(0).out);
}
