//! Which switches carry the pool's traffic, which other hosts use them, and each leaf's
//! oversubscription.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use poolproof_evidence::syntax::hostlist;
use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{Body, Inventory, Link, NodeName, NodeStatus, Switch, Topology};

use super::{in_service, listed, nodes, rounded_up, short_name};
use crate::facts::FactSpec;
use crate::facts::context::FactContext;

pub(super) fn facts() -> Vec<FactSpec> {
    let reads = [Inventory::KIND, Topology::KIND];
    vec![
        FactSpec::pool(
            "network.foreign_hosts",
            "Hosts from outside the inventory that the pool's switches carry",
            &reads,
            foreign_hosts,
        ),
        FactSpec::pool(
            "network.subscription_percent",
            "The worst leaf's downlink capacity, as a share of its uplink capacity",
            &reads,
            subscription,
        )
        .in_unit("%"),
        FactSpec::pool(
            "recovery.stray_spares",
            "Spares that the configuration does not give this pool, or that are not on its fabric",
            &reads,
            stray_spares,
        ),
    ]
}

type Distances<'a> = BTreeMap<&'a str, usize>;

struct Fabric<'a> {
    switches: BTreeMap<&'a str, &'a Switch>,
    /// A link counts if either end lists it.
    neighbours: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// The switches that each host is plugged into, by its short name.
    ports: BTreeMap<String, BTreeSet<&'a str>>,
}

fn hosts_of(link: &Link) -> Vec<String> {
    hostlist::expand(&link.to).unwrap_or_default()
}

impl<'a> Fabric<'a> {
    fn read(ctx: &FactContext<'a>) -> Option<Self> {
        let (switches, neighbours, ports) = Default::default();
        let mut fabric = Self { switches, neighbours, ports };
        for switch in &ctx.need::<Topology>()?.switches {
            let id = switch.id.as_str();
            fabric.switches.insert(id, switch);
            for link in &switch.switches {
                fabric.neighbours.entry(id).or_default().insert(&link.to);
                fabric.neighbours.entry(&link.to).or_default().insert(id);
            }
            for host in switch.hosts.iter().flat_map(hosts_of) {
                fabric.ports.entry(short_name(&host)).or_default().insert(id);
            }
        }
        Some(fabric)
    }

    fn plugged_into(&self, host: &str) -> impl Iterator<Item = &'a str> {
        self.ports.get(&short_name(host)).into_iter().flatten().copied()
    }

    /// The switches that these nodes are plugged into. Records a gap for a node that is on none.
    fn leaves(&self, ctx: &FactContext<'_>, nodes: &[&NodeName]) -> BTreeSet<&'a str> {
        let lost =
            nodes.iter().copied().filter(|node| self.plugged_into(node.as_str()).next().is_none());
        if let Some(lost) = listed(lost) {
            ctx.incomplete::<Topology>(format!("no switch in it has {lost}"));
        }
        nodes.iter().flat_map(|node| self.plugged_into(node.as_str())).collect()
    }

    fn neighbours_of(&self, id: &str) -> impl Iterator<Item = &'a str> {
        self.neighbours.get(id).into_iter().flatten().copied()
    }

    /// The switches within `reach` hops of some others.
    fn distances(&self, from: impl IntoIterator<Item = &'a str>, reach: usize) -> Distances<'a> {
        let mut found: Distances<'a> = from.into_iter().map(|id| (id, 0)).collect();
        let mut queue: VecDeque<_> = found.clone().into_iter().collect();
        while let Some((id, hops)) = queue.pop_front().filter(|(_, hops)| *hops < reach) {
            for next in self.neighbours_of(id) {
                found.entry(next).or_insert_with(|| {
                    queue.push_back((next, hops + 1));
                    hops + 1
                });
            }
        }
        found
    }

    /// The leaves, and every switch on a shortest path between two of them.
    fn carriers(&self, leaves: &BTreeSet<&'a str>) -> BTreeSet<&'a str> {
        let mut carriers = leaves.clone();
        for source in leaves {
            let hops = self.distances([*source], usize::MAX);
            let (mut on_path, mut stack) = (leaves.clone(), Vec::from_iter(leaves.iter().copied()));
            while let Some(id) = stack.pop() {
                let nearer = self.neighbours_of(id).filter(|next| hops.get(next) < hops.get(id));
                stack.extend(nearer.filter(|next| on_path.insert(next)));
            }
            carriers.append(&mut on_path);
        }
        carriers
    }

    fn label(&self, id: &str) -> String {
        quoted(self.switches.get(id).and_then(|switch| switch.name.as_deref()).unwrap_or(id))
    }

    /// A switch's entry. Records a gap unless it lists every link.
    fn whole(&self, ctx: &FactContext<'_>, id: &str) -> Option<&'a Switch> {
        let switch = self.switches.get(id).copied();
        if !switch.is_some_and(|switch| switch.complete) {
            ctx.incomplete::<Topology>(format!(
                "it does not show every link of {}: ask the provider (poolproof explain provider)",
                self.label(id)
            ));
        }
        switch
    }
}

/// A leaf carries the traffic of its own hosts, a spine that of its leaves' hosts, and a core that
/// of the hosts one hop further.
fn foreign_hosts(ctx: &FactContext<'_>) -> Option<usize> {
    let (serving, spares, fabric) =
        (in_service(ctx), nodes(ctx, NodeStatus::Spare), Fabric::read(ctx));
    let (inventory, fabric) = (ctx.need::<Inventory>()?, fabric?);
    let others = hostlist::expand(&inventory.other_hosts.join(",")).unwrap_or_default();
    let enrolled = inventory.nodes.iter().map(|node| &node.name);
    // A node of another pool is foreign, even if this pool's inventory lists it.
    let own = enrolled.filter(|node| ctx.has_node(node)).map(NodeName::as_str);
    let is_free = |host: &&str| {
        !host.parse().is_ok_and(|node| {
            ctx.evidence()
                .pool_of(ctx.config, &node, ctx.at)
                .is_some_and(|pool| pool.dedicated_to != ctx.pool.dedicated_to)
        })
    };
    let others = others.iter().map(String::as_str).filter(is_free);
    let known: BTreeSet<String> = own.chain(others.clone()).map(short_name).collect();

    let mut leaves = fabric.leaves(ctx, &serving);
    let rest = spares.iter().map(|node| node.as_str()).chain(others);
    leaves.extend(rest.flat_map(|host| fabric.plugged_into(host)));
    let tiers = fabric.distances(leaves.iter().copied(), usize::MAX);
    let mut carried = BTreeMap::new();
    for carrier in fabric.carriers(&leaves) {
        for id in fabric.distances([carrier], *tiers.get(carrier)?).into_keys() {
            carried.entry(id).or_insert(carrier);
        }
    }
    let mut outsiders = BTreeSet::new();
    for (id, carrier) in carried {
        let hosts =
            fabric.whole(ctx, id).into_iter().flat_map(|switch| &switch.hosts).flat_map(hosts_of);
        let foreign: Vec<_> = hosts.filter(|host| !known.contains(&short_name(host))).collect();
        if !foreign.is_empty() {
            let through = if leaves.contains(id) || id == carrier {
                String::new()
            } else {
                format!(", and so on {}", fabric.label(carrier))
            };
            let hosts = hostlist::compress(foreign.iter().map(String::as_str));
            ctx.show_fault(format!("{} on {}{through}", quoted(&hosts), fabric.label(id)));
        }
        outsiders.extend(foreign);
    }
    Some(outsiders.len())
}

fn subscription(ctx: &FactContext<'_>) -> Option<i64> {
    /// The ratio reported for a leaf with no uplink.
    const CUT_OFF: f64 = 1e6;
    let (nodes, fabric) = (in_service(ctx), Fabric::read(ctx)?);
    let limit = ctx.limit("subscription_percent")? as f64;
    let ratios = fabric.leaves(ctx, &nodes).into_iter().filter_map(|id| {
        let leaf = fabric.whole(ctx, id).filter(|leaf| leaf.complete)?;
        let capacity = |links: &[Link], ends: fn(&Link) -> usize| {
            let rates = links.iter().map(|link| Some(f64::from(link.gbps?) * ends(link) as f64));
            ctx.require_field::<Topology, f64>(rates.sum(), || {
                "it does not give the links' rates".to_owned()
            })
        };
        let down = capacity(&leaf.hosts, |link| hosts_of(link).len())?;
        let up = capacity(&leaf.switches, |_| 1)?;
        // A leaf that connects every node is a complete rail, and needs no uplink.
        let is_rail =
            nodes.iter().all(|node| fabric.plugged_into(node.as_str()).any(|on| on == id));
        let ratio = if up > 0.0 {
            100.0 * down / up
        } else if is_rail {
            100.0
        } else {
            CUT_OFF
        };
        if ratio > limit {
            ctx.show_fault(format!("{} has {down} Gb/s down and {up} Gb/s up", fabric.label(id)));
        }
        Some(ratio)
    });
    rounded_up(ratios.reduce(f64::max)?)
}

fn stray_spares(ctx: &FactContext<'_>) -> Option<usize> {
    let (serving, fabric) = (in_service(ctx), Fabric::read(ctx));
    let enrolled = ctx
        .need::<Inventory>()?
        .nodes
        .iter()
        .filter(|enrolled| enrolled.status == NodeStatus::Spare);
    let reach = fabric
        .as_ref()
        .map(|fabric| (fabric, fabric.distances(fabric.leaves(ctx, &serving), usize::MAX)));
    ctx.count_faults(enrolled.map(|spare| &spare.name).filter_map(|spare| {
        if !ctx.has_node(spare) {
            return Some(format!("the spare {spare} is not among the pool's `nodes`"));
        }
        let (fabric, reach) = reach.as_ref()?;
        let leaves = fabric.leaves(ctx, &[spare]);
        let apart = leaves.into_iter().find(|leaf| !reach.contains_key(leaf))?;
        // With part of the wiring unknown, there may be a path after all.
        fabric.whole(ctx, apart).filter(|leaf| leaf.complete)?;
        Some(format!("the spare {spare} is on {}, apart from the pool", fabric.label(apart)))
    }))
}
