//! Spare nodes, the recovery drill, and the maintenance log.

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{Body, Drill, Inventory, Maintenance, NodeName, NodeStatus, Work};

use super::nodes;
use crate::facts::FactSpec;
use crate::facts::context::FactContext;
use crate::facts::infrastructure::age_days;

pub(super) fn facts() -> Vec<FactSpec> {
    vec![
        FactSpec::pool("recovery.spares", "The pool's spares", &[Inventory::KIND], |ctx| {
            Some(nodes(ctx, NodeStatus::Spare).len())
        }),
        FactSpec::pool(
            "recovery.drill_age_days",
            "Whole days since the drill",
            &[Drill::KIND],
            |ctx| age_days(ctx, ctx.need::<Drill>()?.tested_at),
        )
        .in_unit("d"),
        FactSpec::pool(
            "recovery.drill_faults",
            "Ways in which the drill's replacement left the pool's isolation",
            &[Drill::KIND, Inventory::KIND],
            drill_faults,
        ),
        FactSpec::pool(
            "maintenance.faults",
            "Recent events that used a shared path or a node that was no spare, or were planned \
             and came without notice",
            &[Maintenance::KIND, Inventory::KIND],
            maintenance_faults,
        )
        .under_limit("maintenance_days"),
    ]
}

/// A fault if a replacement node was not a spare of this pool before `stepped_in`.
fn outsider(ctx: &FactContext<'_>, node: &NodeName, stepped_in: Timestamp) -> Option<String> {
    let (current, history) = (ctx.need::<Inventory>()?, ctx.history::<Inventory>());
    let earlier = history.iter().rfind(|(document, _)| document.observed_at() < stepped_in);
    earlier.inspect(|(document, _)| ctx.cite(document));
    let inventory = earlier.map_or(current, |(_, inventory)| inventory);
    let status = inventory
        .nodes
        .iter()
        .find(|enrolled| enrolled.name == *node)
        .map(|enrolled| enrolled.status);
    match status.filter(|_| earlier.is_some() || ctx.has_node(node)) {
        Some(NodeStatus::Spare) => None,
        Some(_) if earlier.is_none() => {
            ctx.incomplete::<Inventory>(format!(
                "none from before {stepped_in} shows that {node} was a spare: keep old inventories"
            ));
            None
        }
        _ => Some(format!("the replacement {node} was not enrolled as a spare of this pool")),
    }
}

fn drill_faults(ctx: &FactContext<'_>) -> Option<usize> {
    let drill = ctx.need::<Drill>()?;
    let claims = [
        ("same_fabric", drill.same_fabric, false, "used another fabric"),
        ("same_storage_path", drill.same_storage_path, false, "used another storage path"),
        ("shared_control_plane", drill.shared_control_plane, true, "used a shared control plane"),
    ];
    let faults = claims.into_iter().filter_map(|(name, answer, bad, what)| {
        let answer =
            ctx.require_field::<Drill, _>(answer, || format!("it does not state `{name}`"))?;
        (answer == bad).then(|| format!("the replacement {what}"))
    });
    ctx.count_faults(faults.chain(outsider(ctx, &drill.replacement_node, drill.tested_at)))
}

fn maintenance_faults(ctx: &FactContext<'_>) -> Option<usize> {
    let (log, days) = (ctx.need::<Maintenance>()?, ctx.limit("maintenance_days")?);
    let from = ctx.at.checked_sub(SignedDuration::from_hours(24 * days)).ok()?;
    if log.since > from {
        ctx.incomplete::<Maintenance>(format!(
            "it goes back to {}, and not {days} days",
            log.since
        ));
    }
    let mut faults = Vec::new();
    for event in log.events.iter().filter(|event| event.end >= from) {
        if event.start > ctx.at {
            ctx.changes_at(event.start);
            continue;
        }
        let is_unannounced =
            event.planned && event.notified_at.is_none_or(|time| time >= event.start);
        let brought_in =
            event.replacement_node.as_ref().filter(|_| event.work == Work::Replacement);
        let found = [
            event.shared_path.then(|| "it used a shared path".to_owned()),
            is_unannounced.then(|| "it was planned, and came without notice".to_owned()),
            brought_in.and_then(|node| outsider(ctx, node, event.start)),
        ];
        for fault in found.into_iter().flatten() {
            ctx.incident_at(event.start);
            faults.push(format!("{} at {}: {fault}", quoted(&event.title), event.start));
        }
    }
    ctx.count_faults(faults)
}
