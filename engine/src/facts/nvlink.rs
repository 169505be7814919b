//! Who else can map a node's GPU memory. On GB200 and GB300 racks, any node in its NVLink partition
//! can.

use std::collections::BTreeSet;

use poolproof_evidence::syntax::hostlist;
use poolproof_evidence::{
    Body, Devices, Gpu, Inventory, NodeName, NodeStatus, NvlinkPartition, Occupancy,
};

use super::context::FactContext;
use super::holdings::tenant_of;
use super::{FactSpec, hardware};

pub(super) fn facts() -> Vec<FactSpec> {
    vec![FactSpec::node(
        "tenancy.nvlink_outsiders",
        "Ways in which another pool or tenant shares the node's NVLink partition",
        &[Devices::KIND, Inventory::KIND, Occupancy::KIND],
        outsiders,
    )]
}

fn outsiders(ctx: &FactContext<'_>) -> Option<usize> {
    let devices = hardware::devices(ctx)?;
    for gpu in devices.gpus.iter().filter(|gpu| is_rack_scale(gpu)) {
        hardware::require_gpu_field(ctx, "NVLink partition", gpu.nvlink_partition.as_ref());
    }
    let faults = devices.nvlink_partitions().into_iter().filter_map(|id| faults_of(ctx, id));
    ctx.count_faults(faults.flatten())
}

fn is_rack_scale(gpu: &Gpu) -> bool {
    gpu.model.as_ref().is_some_and(|model| model.contains("GB200") || model.contains("GB300"))
}

fn faults_of(ctx: &FactContext<'_>, id: &NvlinkPartition) -> Option<Vec<String>> {
    let (node, inventory) = (ctx.node()?, ctx.need::<Inventory>()?);
    let stated = inventory
        .nvlink_partitions
        .iter()
        .find(|partition| partition.id == *id && partition.nodes.contains(node));
    let stated = ctx.require_field::<Inventory, _>(stated, || {
        format!(
            "a node cannot see the other members of its NVLink partition, {id}, so the provider \
             must state them all under `nvlink_partitions`"
        )
    });
    if stated.is_some() {
        ctx.caveat(format!(
            "Only the inventory says that it lists all the nodes of the NVLink partition {id}."
        ));
    }
    let stated = stated.into_iter().flat_map(|partition| &partition.nodes);
    let members = stated.chain(ctx.evidence().nodes_in_partition(id, ctx.at));
    let peers: BTreeSet<&NodeName> = members.filter(|member| *member != node).collect();
    let (own, foreign): (Vec<_>, Vec<_>) = peers.into_iter().partition(|peer| ctx.has_node(peer));
    let fault = |nodes: &[&NodeName], what: &str| {
        let names = hostlist::compress(nodes.iter().map(|node| node.as_str()));
        (!nodes.is_empty()).then(|| format!("the NVLink partition {id} also has {names}, {what}"))
    };

    let mut faults = Vec::from_iter(fault(&foreign, "outside the pool"));
    let Some(owner) = &ctx.pool.dedicated_to else {
        faults.extend(fault(&own, "where other tenants may run"));
        return Some(faults);
    };
    // A node that is out of service may send no evidence. That must not deny the rest of its rack.
    let is_excused = |peer: &NodeName| {
        let status = inventory
            .nodes
            .iter()
            .find(|enrolled| enrolled.name == *peer)
            .map(|enrolled| enrolled.status);
        status.is_some_and(|status| status != NodeStatus::InService)
            && ctx.evidence().occupancy(&ctx.pool.name, peer, ctx.at).is_none()
    };
    for peer in own.into_iter().filter(|peer| !is_excused(peer)) {
        let Some(occupancy) = ctx.need_of::<Occupancy>(peer) else { continue };
        if occupancy.partial {
            ctx.incomplete::<Occupancy>(format!("it shows only some of the workloads of {peer}"));
        }
        let outsiders = (occupancy.occupants.iter()).filter(|occupant| {
            tenant_of(ctx.config, occupant).is_some_and(|tenant| tenant != *owner)
        });
        faults.extend(outsiders.map(|occupant| {
            format!("{} runs on {peer}, in the same NVLink partition", occupant.label())
        }));
    }
    Some(faults)
}
