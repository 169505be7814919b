//! Packet drops and PFC pauses on ports under load.

use std::collections::BTreeSet;

use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{
    Body, Counted, Counter, Counters, Inventory, Maintenance, PortCounters, Rise,
};

use super::{acceptance, listed, nics, rounded_up};
use crate::facts::FactSpec;
use crate::facts::context::FactContext;

const LIMITS: [&str; 2] = ["loaded_hours", "loaded_percent"];

pub(super) fn facts() -> Vec<FactSpec> {
    let reads = [Counters::KIND, Inventory::KIND, Maintenance::KIND];
    vec![
        FactSpec::pool("preflight.drops", "Packets that any port dropped", &reads, drops)
            .under_limits(&LIMITS),
        FactSpec::pool(
            "preflight.paused_ppm",
            "The share of its time under load that the worst port was paused",
            &reads,
            paused,
        )
        .in_unit("ppm")
        .under_limits(&LIMITS),
        FactSpec::pool(
            "preflight.silent_nodes",
            "Nodes that were paused, and neither sent nor got a congestion notification",
            &reads,
            silent_nodes,
        ),
    ]
}

fn ports<'a>(ctx: &FactContext<'a>) -> Option<&'a [PortCounters]> {
    Some(&acceptance::test::<Counters>(ctx)?.ports)
}

/// A counter's increases during the intervals in which its port was busy.
fn under_load(ctx: &FactContext<'_>, port: &PortCounters, counter: &Counter) -> Option<Vec<Rise>> {
    let busy =
        f64::from(nics(ctx)?.gbps.get()) * 1e9 / 8.0 * ctx.limit("loaded_percent")? as f64 / 100.0;
    let sent = port.of(Counted::BytesSent).next()?;
    let both = port.rises(counter).zip(port.rises(sent)).filter_map(|(own, sent)| own.zip(sent));
    let loaded = both.filter(|(_, sent)| sent.by as f64 >= busy * sent.seconds());
    Some(loaded.map(|(own, _)| own).collect())
}

fn seconds(rises: &[Rise]) -> f64 {
    rises.iter().map(|rise| rise.seconds()).sum()
}

/// Records a gap unless every node has one port for each NIC whose `counts` were observed under
/// load for long enough. An idle port drops nothing, so it proves nothing.
fn require_coverage(
    ctx: &FactContext<'_>,
    ports: &[PortCounters],
    counts: Counted,
    what: &str,
) -> Option<()> {
    let (per_node, hours) = (nics(ctx)?.per_node.get(), ctx.limit("loaded_hours")?);
    let is_covered = |port: &&PortCounters| {
        let is_long = |counter| {
            under_load(ctx, port, counter)
                .is_some_and(|rises| seconds(&rises) >= 3600.0 * hours as f64)
        };
        port.of(counts).next().is_some() && port.of(counts).all(is_long)
    };
    let short = acceptance::nodes_to_cover::<Counters>(ctx).into_iter().filter(|node| {
        let own = ports.iter().filter(|port| port.host == **node);
        own.filter(is_covered).count() < per_node.into()
    });
    if let Some(short) = listed(short) {
        ctx.incomplete::<Counters>(format!(
            "it does not show the {what} of {per_node} busy ports for {hours} h on {short}; time \
             in which a port was idle, or a counter was reset or stuck, does not count"
        ));
    }
    Some(())
}

fn drops(ctx: &FactContext<'_>) -> Option<u64> {
    let ports = ports(ctx)?;
    require_coverage(ctx, ports, Counted::Drops, "drop counters");
    let mut total = 0_u64;
    for (port, counter) in
        ports.iter().flat_map(|port| port.of(Counted::Drops).map(move |c| (port, c)))
    {
        let rises: Vec<_> = port.rises(counter).flatten().filter(|rise| rise.by > 0).collect();
        let Some((first, last)) = rises.first().zip(rises.last()) else { continue };
        let by = rises.iter().map(|rise| rise.by).fold(0, u64::saturating_add);
        ctx.show_fault(format!(
            "{} {} rose by {by} between {} and {}",
            port.label(),
            quoted(&counter.name),
            first.from,
            last.to
        ));
        total = total.saturating_add(by);
    }
    Some(total)
}

fn paused(ctx: &FactContext<'_>) -> Option<i64> {
    let (ports, limit) = (ports(ctx)?, ctx.limit("paused_ppm")? as f64);
    require_coverage(ctx, ports, Counted::PausedMicroseconds, "pause durations");
    let counters =
        ports.iter().flat_map(|port| port.of(Counted::PausedMicroseconds).map(move |c| (port, c)));
    let shares = counters.filter_map(|(port, counter)| {
        // If a port's load is unknown, use all of its intervals.
        let rises = under_load(ctx, port, counter);
        let rises = rises.unwrap_or_else(|| port.rises(counter).flatten().collect());
        rises.first()?;
        let ppm = rises.iter().map(|rise| rise.by as f64).sum::<f64>() / seconds(&rises);
        if ppm > limit {
            ctx.show_fault(format!(
                "{} {}: {:.2}%",
                port.label(),
                quoted(&counter.name),
                ppm / 1e4
            ));
        }
        Some(ppm)
    });
    rounded_up(shares.reduce(f64::max)?)
}

fn silent_nodes(ctx: &FactContext<'_>) -> Option<usize> {
    let ports = ports(ctx)?;
    let hosts = |counts: Counted, is_wanted: fn(&Rise) -> bool| -> BTreeSet<_> {
        let shows = |port: &&PortCounters| {
            port.of(counts)
                .any(|counter| port.rises(counter).flatten().any(|rise| is_wanted(&rise)))
        };
        ports.iter().filter(shows).map(|port| &port.host).collect()
    };
    let rose = |counts| hosts(counts, |rise| rise.by > 0);
    let paused = &rose(Counted::PauseFrames) | &rose(Counted::PausedMicroseconds);
    let (read, notified) = (hosts(Counted::Notifications, |_| true), rose(Counted::Notifications));
    let silent = paused.difference(&notified).filter(|host| ctx.has_node(host));
    let (silent, unread): (Vec<_>, Vec<_>) = silent.copied().partition(|host| read.contains(host));
    if let Some(unread) = listed(unread) {
        ctx.incomplete::<Counters>(format!(
            "it lacks the RDMA `hw_counters` of {unread}, which paused"
        ));
    }
    ctx.count_faults(
        silent.iter().map(|node| format!("{node} paused, and saw no ECN mark or notification")),
    )
}
