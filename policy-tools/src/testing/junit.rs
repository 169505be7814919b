//! A run of the cases, for the test reports of CI systems.

use super::TestRun;

impl TestRun {
    /// The run as JUnit's XML.
    pub fn junit(&self) -> String {
        let cases = self.tests.iter().map(|test| {
            let failure = (!test.failures.is_empty())
                .then(|| format!("<failure message=\"{}\"/>", xml(&test.failures.join("; "))));
            format!(
                "    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                xml(&test.file),
                xml(&test.name),
                failure.unwrap_or_default()
            )
        });
        let counts =
            format!("tests=\"{}\" failures=\"{}\"", self.tests.len(), self.failed().count());
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite \
             name=\"poolproof policy test\" {counts}>\n{}  </testsuite>\n</testsuites>\n",
            cases.collect::<String>()
        )
    }
}

/// Text for an attribute. XML has no way to write most control characters at all.
fn xml(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(c)),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
            c.escape_default().to_string()
        }
        _ => c.to_string(),
    });
    escaped.collect()
}
