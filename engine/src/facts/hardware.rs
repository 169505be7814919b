//! Which GPUs a node has.

use std::collections::BTreeSet;

use poolproof_evidence::{Body, Devices, Gpu, MigDevice};

use super::FactSpec;
use super::context::FactContext;

pub(super) fn facts() -> Vec<FactSpec> {
    vec![
        FactSpec::node("inventory.gpus", "The number of GPUs seen", &[Devices::KIND], |ctx| {
            Some(devices(ctx)?.gpus.len())
        }),
        FactSpec::node(
            "inventory.models",
            "The product names of the GPUs seen",
            &[Devices::KIND],
            models,
        ),
    ]
}

/// The node's devices. Records a gap if the list is empty or incomplete.
pub(super) fn devices<'a>(ctx: &FactContext<'a>) -> Option<&'a Devices> {
    let devices = ctx.need::<Devices>()?;
    let listed = devices.gpus.len();
    match devices.attached {
        _ if listed == 0 => ctx.incomplete::<Devices>("it lists no GPU".to_owned()),
        Some(attached) if attached as usize > listed => {
            ctx.incomplete::<Devices>(format!("it lists {listed} of {attached} attached GPUs"));
        }
        _ => {}
    }
    Some(devices)
}

/// The node's GPUs. Empty, with a gap recorded, if the document is missing.
pub(super) fn gpus<'a>(ctx: &FactContext<'a>) -> &'a [Gpu] {
    devices(ctx).map(|devices| devices.gpus.as_slice()).unwrap_or_default()
}

/// Passes on a GPU's property, and records a gap if the tool did not report it.
pub(super) fn require_gpu_field<V>(
    ctx: &FactContext<'_>,
    what: &str,
    property: Option<V>,
) -> Option<V> {
    ctx.require_field::<Devices, _>(property, || format!("it does not show every GPU's {what}"))
}

pub(super) fn mig_devices<'a>(ctx: &FactContext<'_>, gpu: &'a Gpu) -> &'a [MigDevice] {
    require_gpu_field(ctx, "MIG devices", gpu.mig_devices.as_deref()).unwrap_or_default()
}

fn models(ctx: &FactContext<'_>) -> Option<BTreeSet<String>> {
    gpus(ctx).iter().map(|gpu| require_gpu_field(ctx, "model", gpu.model.clone())).collect()
}
