//! Findings for machines: JSON, SARIF and GitHub's annotations.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Finding, Lint, Severity};

/// A finding as JSON. Lines and columns count from 1, and a column is a character.
#[derive(Serialize)]
pub(super) struct Entry {
    lint: &'static str,
    severity: Severity,
    file: String,
    line: Option<usize>,
    column: Option<usize>,
    /// Just past the last character at fault.
    end_column: Option<usize>,
    message: String,
    hint: Option<String>,
    fixable: bool,
}

impl From<Finding> for Entry {
    fn from(Finding { lint, problem }: Finding) -> Self {
        let excerpt = problem.excerpt.as_deref();
        Self {
            lint: lint.code(),
            severity: lint.severity(),
            line: problem.line,
            column: problem.column,
            end_column: problem
                .column
                .map(|column| column + excerpt.map_or(1, |excerpt| excerpt.length)),
            fixable: excerpt.is_some_and(|excerpt| excerpt.fix.is_some()),
            file: problem.file,
            message: problem.message,
            hint: problem.hint,
        }
    }
}

impl Entry {
    fn text(&self) -> String {
        self.hint.as_ref().map_or(self.message.clone(), |hint| format!("{} ({hint})", self.message))
    }
}

fn percent_encoded(text: &str, is_plain: impl Fn(u8) -> bool) -> String {
    let bytes = text.bytes().flat_map(|byte| {
        if is_plain(byte) { vec![byte] } else { format!("%{byte:02X}").into_bytes() }
    });
    String::from_utf8_lossy(&bytes.collect::<Vec<u8>>()).into_owned()
}

/// A SARIF 2.1.0 log.
pub fn sarif(findings: &[Finding]) -> Value {
    let rules = Lint::ALL.iter().map(|lint| {
        json!({
            "id": lint.code(),
            "shortDescription": { "text": lint.summary() },
            "help": { "text": lint.page(), "markdown": lint.page() },
            "defaultConfiguration": { "level": lint.severity() },
        })
    });
    let results = findings.iter().cloned().map(Entry::from).map(|entry| {
        let uri = percent_encoded(&entry.file, |byte| {
            byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte)
        });
        let region = json!({
            "startLine": entry.line.unwrap_or(1),
            "startColumn": entry.column.unwrap_or(1),
            "endColumn": entry.end_column.unwrap_or(1),
        });
        let place = json!({ "artifactLocation": { "uri": uri }, "region": region });
        json!({
            "ruleId": entry.lint,
            "level": entry.severity,
            "message": { "text": entry.text() },
            "locations": [{ "physicalLocation": place }],
        })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "poolproof",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect::<Value>(),
            } },
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Value>(),
        }],
    })
}

/// One workflow command for each finding. Nothing in a file can start another.
pub fn github(findings: &[Finding]) -> Vec<String> {
    let commands = findings.iter().cloned().map(Entry::from).map(|entry| {
        let file = percent_encoded(&entry.file, |byte| !b"%\r\n:,".contains(&byte));
        let numbers =
            [("line", entry.line), ("col", entry.column), ("endColumn", entry.end_column)];
        let place: String = numbers
            .into_iter()
            .filter_map(|(key, number)| Some(format!(",{key}={}", number?)))
            .collect();
        let text = percent_encoded(&entry.text(), |byte| !b"%\r\n".contains(&byte));
        format!("::{} file={file}{place},title={}::{text}", entry.severity, entry.lint)
    });
    commands.collect()
}
