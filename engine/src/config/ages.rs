//! `[max_age]`: how old each kind of evidence may be.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use poolproof_evidence::syntax::{time, wording};
use poolproof_evidence::{Body, History, Kind, KindSpec, Kinds, Processes, Record};
use wildmatch::WildMatch;

use super::Relaxation;
use super::reader::{ConfigReader, SpannedMap, SpannedString};

pub(super) fn read(
    raw: &SpannedMap<SpannedString>,
    kinds: &Kinds,
    reader: &mut ConfigReader<'_>,
    relaxations: &mut Vec<Relaxation>,
) -> BTreeMap<Kind, SignedDuration> {
    let mut ages: BTreeMap<_, _> =
        kinds.iter().map(|spec| (spec.kind.clone(), spec.max_age)).collect();
    let mut entries: Vec<_> = raw.iter().collect();
    // The most specific pattern is applied last, so that it wins.
    entries.sort_by_key(|(pattern, _)| (!pattern.get_ref().contains('*'), pattern.get_ref().len()));
    for (pattern, age) in entries {
        let Some(age) = reader.accept(age, time::length(age.get_ref())) else { continue };
        ages.extend(matching(pattern, kinds, reader).iter().map(|spec| (spec.kind.clone(), age)));
    }
    // A record is signed with each process list, and a history has the limits of what it holds.
    ages.extend(ages.get(&Processes::KIND).map(|age| (Record::KIND, *age)));
    ages.insert(History::KIND, SignedDuration::MAX);
    for spec in kinds.iter().filter(|spec| spec.kind != Record::KIND) {
        if let Some(age) = ages.get(&spec.kind).filter(|age| **age > spec.max_age) {
            let setting = format!("max_age.\"{}\"", spec.kind);
            relaxations.push(Relaxation::new(
                setting,
                wording::duration(*age),
                wording::duration(spec.max_age),
            ));
        }
    }
    ages
}

/// The kinds that a name or a glob such as `driver.*` matches. Reports a problem if there are none.
pub(super) fn matching<'k>(
    pattern: &SpannedString,
    kinds: &'k Kinds,
    reader: &mut ConfigReader<'_>,
) -> Vec<&'k KindSpec> {
    let glob = WildMatch::new(pattern.get_ref());
    let found: Vec<_> = kinds.iter().filter(|spec| glob.matches(spec.kind.as_str())).collect();
    if found.is_empty() {
        let names = || kinds.iter().map(|spec| spec.kind.as_str());
        let families: Vec<String> =
            names().filter_map(|name| Some(format!("{}.*", name.split_once('.')?.0))).collect();
        let typed = pattern.get_ref();
        let family = families
            .iter()
            .map(String::as_str)
            .find(|family| family.strip_suffix(".*") == Some(typed));
        let near = family.or_else(|| {
            wording::nearest(typed, names().chain(families.iter().map(String::as_str)))
        });
        let hint = near.map_or("`poolproof explain` lists the kinds".to_owned(), |name| {
            format!("did you mean `{name}`?")
        });
        reader.report(
            pattern,
            format!("{} matches no kind of evidence", wording::quoted(typed)),
            hint,
        );
    }
    found
}
