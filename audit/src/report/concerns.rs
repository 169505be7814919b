//! What each rule means to a buyer.

use std::sync::LazyLock;

use poolproof_engine::config::read_toml;
use poolproof_evidence::syntax::SourceFile;
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Concern {
    rules: Vec<String>,
    pub(super) fault: String,
    pub(super) promise: String,
}

#[derive(Default, Deserialize)]
struct File {
    concerns: Vec<Concern>,
}

/// The table is compiled in, and a test reads it.
static ALL: LazyLock<File> = LazyLock::new(|| {
    read_toml(&SourceFile::new("built-in concerns.toml", include_str!("concerns.toml")))
        .unwrap_or_default()
});

/// The concern of a built-in rule, with its rank. The most serious has the lowest.
pub(super) fn of(rule: &str) -> Option<(usize, &'static Concern)> {
    static BUILT_IN: LazyLock<Vec<String>> = LazyLock::new(|| {
        let rules = poolproof_engine::policy::Sources::built_in().load();
        rules.iter().flat_map(|rules| rules.iter()).map(|rule| rule.id.clone()).collect()
    });
    // A buyer's own rule may begin as a built-in one does, and mean something else.
    BUILT_IN.iter().find(|id| *id == rule)?;
    ALL.concerns
        .iter()
        .enumerate()
        .find(|(_, concern)| concern.rules.iter().any(|start| rule.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use poolproof_engine::policy::Sources;

    #[test]
    fn each_built_in_rule_has_a_concern_and_each_concern_a_rule() {
        let rules = Sources::built_in().load().unwrap();
        let used =
            BTreeSet::from_iter(rules.iter().map(|rule| super::of(&rule.id).expect(&rule.id).0));
        assert_eq!(used.len(), super::ALL.concerns.len());
        assert!(super::of("tenancy.our-own").is_none());
    }
}
