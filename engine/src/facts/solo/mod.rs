//! Facts for the solo posture: whether one tenant has the pool's network and storage to itself.

mod acceptance;
mod counters;
mod design;
mod network_soak;
mod storage;
mod storage_soak;
mod sweep;
mod topology;
mod upkeep;
mod watch;

use std::collections::BTreeSet;

use jiff::Timestamp;
use poolproof_evidence::syntax::hostlist;
use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{Inventory, Maintenance, Nics, NodeName, NodeStatus};

use super::FactSpec;
use super::context::FactContext;
use crate::detect::Episode;

pub(super) fn facts() -> Vec<FactSpec> {
    let families = [
        design::facts(),
        storage::facts(),
        topology::facts(),
        sweep::facts(),
        counters::facts(),
        network_soak::facts(),
        storage_soak::facts(),
        upkeep::facts(),
        watch::facts(),
    ];
    families.into_iter().flatten().collect()
}

/// The pool's nodes that the inventory has in this state.
fn nodes<'a>(ctx: &FactContext<'a>, status: NodeStatus) -> Vec<&'a NodeName> {
    let all = ctx.need::<Inventory>().into_iter().flat_map(|inventory| &inventory.nodes);
    let chosen = all.filter(|node| node.status == status && ctx.has_node(&node.name));
    chosen.map(|node| &node.name).collect()
}

/// The nodes in service. Records a gap if there are none.
fn in_service<'a>(ctx: &FactContext<'a>) -> Vec<&'a NodeName> {
    let nodes = nodes(ctx, NodeStatus::InService);
    if nodes.is_empty() && ctx.need::<Inventory>().is_some() {
        ctx.incomplete::<Inventory>("it has no node of this pool in service".to_owned());
    }
    nodes
}

fn nics(ctx: &FactContext<'_>) -> Option<Nics> {
    ctx.require_field::<Inventory, _>(ctx.need::<Inventory>()?.nics, || {
        "it does not state `nics`".to_owned()
    })
}

/// A host name without its domain and in lower case, so that names from switches, launchers and
/// schedulers match.
fn short_name(host: &str) -> String {
    let is_address = host.parse::<std::net::Ipv4Addr>().is_ok();
    host.split('.').next().filter(|_| !is_address).unwrap_or(host).to_ascii_lowercase()
}

/// The nodes that appear in no series' name. `None` if the series are not named after nodes at all.
fn unnamed<'a, 'n>(
    ctx: &FactContext<'_>,
    nodes: &[&'a NodeName],
    names: impl Iterator<Item = &'n str>,
) -> Option<Vec<&'a NodeName>> {
    let words: BTreeSet<_> =
        names.flat_map(|name| name.split([' ', ':', '/'])).map(short_name).collect();
    let is_named = |node: &NodeName| words.contains(&short_name(node.as_str()));
    ctx.need::<Inventory>()?.nodes.iter().find(|node| is_named(&node.name))?;
    Some(nodes.iter().copied().filter(|node| !is_named(node)).collect())
}

/// Some nodes as a host list, if there are any.
fn listed<'a>(nodes: impl IntoIterator<Item = &'a NodeName>) -> Option<String> {
    Some(hostlist::compress(nodes.into_iter().map(NodeName::as_str)))
        .filter(|list| !list.is_empty())
}

/// Rules compare whole numbers. Round in the stricter direction, so that a value just past a limit
/// fails.
fn rounded_up(value: f64) -> Option<i64> {
    rounded_down(-value).map(i64::saturating_neg)
}

fn rounded_down(value: f64) -> Option<i64> {
    // The epsilon absorbs floating-point error, as when 85.0 is computed as 84.99999999999999.
    (!value.is_nan()).then(|| (value + 1e-9).floor() as i64)
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::MAX)
}

/// When an episode was, and which maintenance it coincides with.
fn when(ctx: &FactContext<'_>, episode: &Episode) -> String {
    let (start, end) = (time(episode.start), time(episode.end));
    let span = format!("from {start} for {} min", (episode.end - episode.start + 59) / 60);
    let Some((_, log)) = ctx.history::<Maintenance>().pop() else { return span };
    let during = log.events.iter().filter(|event| event.start < end && start < event.end);
    match during.map(|event| quoted(&event.title)).collect::<Vec<_>>().join(" and ") {
        titles if !titles.is_empty() => format!("{span}, during the maintenance {titles}"),
        _ if log.since <= start => format!("{span}, outside any maintenance"),
        _ => span,
    }
}
