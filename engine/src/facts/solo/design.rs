//! Facts from the provider's declarations about the design, checked against the nodes where possible.

use poolproof_evidence::{
    Architecture, Body, Devices, FabricConfig, Inventory, Qos, StorageSeparation, Virtualization,
    VmAttestation,
};

use super::{in_service, listed};
use crate::facts::FactSpec;
use crate::facts::context::FactContext;
use crate::facts::hardware::{gpus, require_gpu_field};
use crate::facts::infrastructure::answer;

pub(super) fn facts() -> Vec<FactSpec> {
    let (design, settings) = ([Architecture::KIND], [FabricConfig::KIND]);
    vec![
        FactSpec::node(
            "tenancy.virtualized_gpus",
            "GPUs that are seen through a hypervisor, or that one hands out",
            &[Devices::KIND, VmAttestation::KIND],
            virtualized,
        ),
        FactSpec::pool(
            "storage.shared_parts",
            "Which of devices, controllers, front ends and data path also serve others",
            &design,
            shared_storage,
        ),
        FactSpec::pool("network.overlay", "The tenant's network is an overlay", &design, |ctx| {
            answer(ctx, "network.overlay", |design| design.network.as_ref()?.overlay)
        }),
        FactSpec::pool(
            "network.pfc_by_dscp",
            "The switches, and any NICs that were read, have PFC on and classify by DSCP",
            &[FabricConfig::KIND, Qos::KIND, Inventory::KIND],
            pfc_by_dscp,
        ),
        FactSpec::pool(
            "network.ecn_before_pause",
            "The switches mark packets at a shallower queue than they pause at",
            &settings,
            ecn_before_pause,
        ),
        FactSpec::pool("network.keys_set", "The management keys are set", &settings, |ctx| {
            setting(ctx, "management_keys_set", ctx.need::<FabricConfig>()?.management_keys_set)
        }),
        FactSpec::pool(
            "recovery.shared_spares",
            "A failed node may be replaced from a pool that others use",
            &design,
            |ctx| {
                answer(ctx, "recovery.spares_from_shared_pool", |design| {
                    design.recovery.as_ref()?.spares_from_shared_pool
                })
            },
        ),
        FactSpec::pool(
            "maintenance.undocumented",
            "Which of the protocol's four promises are not made",
            &design,
            undocumented,
        ),
    ]
}

type Statement = (&'static str, fn(&Architecture) -> Option<bool>);

/// Counts the questions that the provider answers with no.
fn denied(ctx: &FactContext<'_>, statements: [Statement; 4]) -> Option<usize> {
    let denied =
        statements.into_iter().filter(|(name, pick)| answer(ctx, name, *pick) == Some(false));
    ctx.count_faults(denied.map(|(name, _)| format!("see `{name}` in the architecture document")))
}

fn shared_storage(ctx: &FactContext<'_>) -> Option<usize> {
    denied(
        ctx,
        [
            ("storage.separation", |design| {
                Some(design.storage.as_ref()?.separation? == StorageSeparation::Physical)
            }),
            ("storage.dedicated_controllers", |design| {
                design.storage.as_ref()?.dedicated_controllers
            }),
            ("storage.dedicated_front_ends", |design| {
                design.storage.as_ref()?.dedicated_front_ends
            }),
            ("storage.dedicated_data_path", |design| design.storage.as_ref()?.dedicated_data_path),
        ],
    )
}

fn undocumented(ctx: &FactContext<'_>) -> Option<usize> {
    denied(
        ctx,
        [
            ("maintenance.isolated_management_network", |design| {
                design.maintenance.as_ref()?.isolated_management_network
            }),
            ("maintenance.isolated_provisioning", |design| {
                design.maintenance.as_ref()?.isolated_provisioning
            }),
            ("maintenance.dedicated_storage_failover", |design| {
                design.maintenance.as_ref()?.dedicated_storage_failover
            }),
            ("maintenance.advance_notice", |design| design.maintenance.as_ref()?.advance_notice),
        ],
    )
}

fn virtualized(ctx: &FactContext<'_>) -> Option<usize> {
    if !ctx.history::<VmAttestation>().is_empty() {
        ctx.show_fault("the node attests as a confidential VM".to_owned());
        return Some(gpus(ctx).len().max(1));
    }
    let modes = gpus(ctx)
        .iter()
        .filter_map(|gpu| require_gpu_field(ctx, "virtualisation", gpu.virtualization));
    let count = modes.filter(|mode| *mode != Virtualization::None).count();
    if count > 0 {
        ctx.show_fault("the driver says that a hypervisor is involved".to_owned());
    }
    Some(count)
}

fn setting<T>(ctx: &FactContext<'_>, name: &str, value: Option<T>) -> Option<T> {
    ctx.require_field::<FabricConfig, _>(value, || format!("it does not state `{name}`"))
}

fn pfc_by_dscp(ctx: &FactContext<'_>) -> Option<bool> {
    let stated = ctx
        .need::<FabricConfig>()
        .and_then(|config| setting(ctx, "pfc_by_dscp", config.pfc_by_dscp));
    let mut faults =
        Vec::from_iter((stated == Some(false)).then(|| "the switches do not".to_owned()));
    if let Some(Qos { ports }) = ctx.optional() {
        let unread =
            in_service(ctx).into_iter().filter(|node| ports.iter().all(|port| port.node != **node));
        listed(unread)
            .into_iter()
            .for_each(|nodes| ctx.incomplete::<Qos>(format!("it lacks {nodes}")));
        for port in ports {
            let lacks = [
                (!port.trusts_dscp, "does not trust DSCP"),
                (port.pfc_priorities.is_empty(), "has PFC off"),
            ];
            let found = lacks.into_iter().filter(|(is_so, _)| *is_so);
            faults.extend(found.map(|(_, what)| format!("{} {} {what}", port.node, port.port)));
        }
    }
    ctx.any_fault(faults).map(|faulty| !faulty)
}

fn ecn_before_pause(ctx: &FactContext<'_>) -> Option<bool> {
    let config = ctx.need::<FabricConfig>()?;
    let marks = setting(ctx, "ecn_threshold_kib", config.ecn_threshold_kib);
    let (marks, pauses) =
        marks.zip(setting(ctx, "pause_threshold_kib", config.pause_threshold_kib))?;
    ctx.detail(format!("marking starts at {marks} KiB, and pausing at {pauses} KiB"));
    Some(marks < pauses)
}
