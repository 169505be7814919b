//! Lints on a site's configuration and waivers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::SignedDuration;
use poolproof_engine::config::{Config, Relaxation, Signer};
use poolproof_engine::policy::Rule;
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{Body, History, Scope, Waiver};
use toml::de::{DeTable, DeValue};

use super::{Finding, Lint, SiteView};

/// Warn when a waiver expires within this time.
const NOTICE: SignedDuration = SignedDuration::from_hours(3 * 24);
/// The kinds that approve things or grant exceptions.
const APPROVALS: [&str; 4] = ["inventory", "baseline", "release", "waiver"];
/// The kinds that a scheduler reports for all its nodes at once.
const CLUSTER_WIDE: [&str; 5] = [
    "occupancy",
    "assignment.grants",
    "assignment.sharing",
    "assignment.device-plugin",
    "assignment.slurm-config",
];

pub(super) fn check(site: &SiteView<'_>, config: &Config, rules: &[Rule]) -> Vec<Finding> {
    let table = DeTable::parse(&site.file.text).map(toml::Spanned::into_inner).unwrap_or_default();
    let mut findings = Vec::new();
    let mut report = |lint, bytes: Option<Range<usize>>, message, hint: &str| {
        findings.push(Finding {
            lint,
            problem: site
                .file
                .problem_in(bytes.unwrap_or_default(), message)
                .with_hint(hint.to_owned()),
        });
    };
    for pool in config.pools() {
        let lowered = rules.iter().filter_map(|rule| pool.lowered(&rule.id, rule.level));
        for Relaxation { setting, value, default, .. } in lowered.chain(pool.relaxations.clone()) {
            let (section, name) = setting.split_once('.').unwrap_or_default();
            let name = name.trim_matches('"');
            let own = ["pools", pool.name.as_str()];
            let paths: [&[&str]; 4] = [
                &[own, [section, name]].concat(),
                &[&own[..], &[&setting]].concat(),
                &[section, name],
                &[section],
            ];
            let hint = "if this is intended, say why in a comment above it: # poolproof: allow(loosened-setting) REASON";
            report(
                Lint::LoosenedSetting,
                paths.iter().find_map(|path| key_at(&table, path)),
                format!("{setting} is {value}, looser than the default, {default}"),
                hint,
            );
        }
    }

    let entries = table.get("signers").and_then(|signers| signers.get_ref().as_array());
    let places = entries
        .into_iter()
        .flatten()
        .map(|entry| entry.get_ref().as_table().and_then(|entry| key_at(entry, &["name"])));
    let mut signer_by_key = BTreeMap::new();
    for (signer, place) in config.signers().zip(places) {
        let name = quoted(&signer.name);
        for (fault, hint) in excessive_rights(signer, config) {
            report(Lint::BroadSigner, place.clone(), format!("the signer {name} {fault}"), hint);
        }
        for key in &signer.keys {
            if let Some(other) = signer_by_key
                .insert(key.fingerprint(), &signer.name)
                .filter(|other| **other != signer.name)
            {
                report(
                    Lint::BroadSigner,
                    place.clone(),
                    format!(
                        "the signer {name} has a key of {}, so that key has the rights of both",
                        quoted(other)
                    ),
                    "give each its own key",
                );
            }
        }
    }
    findings.extend(waivers(site, config, rules));
    findings
}

fn key_at(table: &DeTable<'_>, path: &[&str]) -> Option<Range<usize>> {
    let (first, rest) = path.split_first()?;
    let (key, value) = table.get_key_value(*first)?;
    match value.get_ref() {
        _ if rest.is_empty() => Some(key.span()),
        DeValue::Table(inner) => key_at(inner, rest),
        _ => None,
    }
}

fn excessive_rights(signer: &Signer, config: &Config) -> Vec<(String, &'static str)> {
    let names = || signer.kinds.iter().map(|kind| kind.as_str());
    let node_kinds = || {
        // A history is no measurement, and comes with the right to issue challenges.
        names()
            .filter(|name| *name != History::KIND.as_str())
            .filter(|name| config.kinds().get(name).is_some_and(|spec| spec.scope == Scope::Node))
    };
    let mut found = Vec::new();
    if let Some((approval, measurement)) =
        names().find(|name| APPROVALS.contains(name)).zip(node_kinds().next())
    {
        found.push((
            format!(
                "may sign both `{measurement}` and `{approval}`, and so approve its own \
                 measurements"
            ),
            "split it into two signers with their own keys",
        ));
    }
    let pools =
        || config.pools().filter(|pool| signer.pools.contains(&pool.name)).map(|pool| &pool.nodes);
    let allowed_nodes: Vec<_> =
        signer.nodes.as_ref().map_or_else(|| pools().collect(), |nodes| vec![nodes]);
    let many = allowed_nodes.iter().any(|nodes| nodes.has_globs())
        || allowed_nodes.iter().flat_map(|nodes| nodes.listed()).nth(1).is_some();
    if many
        && !signer.binds_certificates_to_nodes()
        && node_kinds().any(|name| !CLUSTER_WIDE.contains(&name))
    {
        found.push((
            "may sign for several nodes, so a compromised node could forge evidence for the others"
                .to_owned(),
            "give each node its own key, with `ca` or `nodes`",
        ));
    }
    found
}

fn waivers(site: &SiteView<'_>, config: &Config, rules: &[Rule]) -> Vec<Finding> {
    let Some((evidence, report)) = site.current_results else { return Vec::new() };
    let applied = report
        .verdicts
        .iter()
        .flat_map(|verdict| &verdict.findings)
        .filter_map(|finding| finding.waiver.as_ref());
    let used: BTreeSet<_> = applied.map(|waiver| waiver.id).collect();
    // Workload rules are not evaluated without a workload, so their waivers cannot be seen to be
    // unused.
    let is_workload_rule = |id: &str| rules.iter().any(|rule| rule.id == id && rule.actions.run);
    let documents = config.pools().flat_map(|pool| evidence.waivers(&pool.name, site.at));
    let findings = documents.filter_map(|document| {
        let id = &document.body::<Waiver>()?.rule;
        let rule = quoted(id);
        let (lint, message, hint) = if !used.contains(&document.id()) && !is_workload_rule(id) {
            (
                Lint::UnusedWaiver,
                format!("the waiver of {rule} matches no unmet rule"),
                format!(
                    "revoke it, so that it cannot hide a later fault: documents = [\"{}\"] under \
                     [revoked]",
                    document.id()
                ),
            )
        } else if document.expires_at().duration_since(site.at) <= NOTICE {
            (
                Lint::EndingWaiver,
                format!("the waiver of {rule} ends at {}", document.expires_at()),
                "fix the fault, or sign a new waiver".to_owned(),
            )
        } else {
            return None;
        };
        let (file, line) = document.source();
        let folder = site.file.name.strip_suffix("poolproof.toml").unwrap_or_default();
        Some(Finding {
            lint,
            problem: Problem {
                line: Some(line),
                column: Some(1),
                ..Problem::new(format!("{folder}{file}"), message)
            }
            .with_hint(hint),
        })
    });
    findings.collect()
}
