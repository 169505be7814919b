//! Maps the questions of standard questionnaires to rules.

use std::collections::BTreeMap;

use poolproof_engine::config::read_toml;
use poolproof_evidence::syntax::{Problems, SourceFile};
use serde::Deserialize;

use super::normalised;
use super::support::RuleRef;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Topic {
    pub(super) subject: String,
    ids: BTreeMap<String, Vec<String>>,
    stems: Vec<String>,
    pub(super) rules: Vec<RuleRef>,
    #[serde(default)]
    pub(super) loose: bool,
}

#[derive(Deserialize)]
struct File {
    topics: Vec<Topic>,
}

pub(super) fn topics() -> Result<Vec<Topic>, Problems> {
    read_toml(&SourceFile::new("built-in standards.toml", include_str!("standards.toml")))
        .map(|file: File| file.topics)
}

impl Topic {
    pub(super) fn has(&self, edition: &str, id: &str) -> bool {
        self.ids.get(edition).is_some_and(|ids| ids.iter().any(|known| known == id))
    }

    pub(super) fn matches_keywords(&self, question: &str) -> bool {
        let question = normalised(question);
        self.stems.iter().any(|stems| stems.split('+').all(|stem| question.contains(stem)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs POOLPROOF_CORPUS"]
    fn each_id_is_one_of_its_edition() {
        let corpus = std::env::var("POOLPROOF_CORPUS").unwrap();
        let real =
            std::fs::read_to_string(format!("{corpus}/audit/controls/caiq-question-ids.tsv"))
                .unwrap();
        let mut checked = 0;
        for (edition, ids) in topics().unwrap().iter().flat_map(|topic| &topic.ids) {
            let of_edition: Vec<_> =
                real.lines().filter(|line| line.starts_with(edition)).collect();
            for id in ids.iter().filter(|_| !of_edition.is_empty()) {
                assert!(
                    of_edition.iter().any(|line| line.ends_with(&format!("\t{id}"))),
                    "{edition} {id}"
                );
                checked += 1;
            }
        }
        assert!(checked > 40, "{checked}");
    }
}
