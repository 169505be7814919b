//! Whether a node and its GPUs are the approved ones. The inventory lists the node by name, or
//! approves its type, and the gate has then enrolled its hardware.

use std::collections::BTreeSet;

use jiff::Timestamp;
use poolproof_evidence::hardware::HexBytes;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{
    Body, Devices, EnrolledHardware, EnrolledNode, GpuId, Identity, Inventory, Kind, Membership,
    NodeStatus,
};

use super::FactSpec;
use super::context::FactContext;
use super::hardware::{devices, require_gpu_field};

pub(super) fn facts() -> Vec<FactSpec> {
    vec![
        FactSpec::node(
            "inventory.in_service",
            "The inventory has the node in service, by name or by type",
            &[Inventory::KIND],
            in_service,
        ),
        FactSpec::node(
            "inventory.named",
            "The inventory lists the node by name",
            &[Inventory::KIND],
            |ctx| ctx.need::<Inventory>().map(|_| listed(ctx).is_some()),
        ),
        FactSpec::node(
            "inventory.mismatched_gpus",
            "GPUs that are seen and not enrolled, or enrolled and not seen",
            &[Inventory::KIND, Devices::KIND],
            mismatched,
        ),
    ]
}

/// What a node's hardware is compared with.
#[derive(Clone, Copy)]
pub(super) enum Enrolled<'a> {
    ByName(&'a EnrolledNode),
    ByType(&'a EnrolledHardware),
}

impl<'a> Enrolled<'a> {
    /// Records a gap if the node is not enrolled.
    pub(super) fn of(ctx: &FactContext<'a>) -> Option<Self> {
        let inventory = ctx.need::<Inventory>()?;
        if ctx.pool.selector.is_some() {
            ctx.need::<Membership>()?;
        }
        if listed(ctx).is_some() || !approves_types(ctx, inventory) {
            let entry = listed(ctx).map(Self::ByName);
            return ctx
                .require_field::<Inventory, _>(entry, || "it does not list the node".to_owned());
        }
        let hardware = ctx.need::<EnrolledHardware>()?;
        let is_current = Some(hardware.node_uid.as_str()) == node_uid(ctx);
        ctx.require_field::<EnrolledHardware, _>(
            is_current.then_some(Self::ByType(hardware)),
            || "it is of an earlier node of this name".to_owned(),
        )
    }

    pub(super) fn tpm_key(self) -> Option<Digest> {
        match self {
            Self::ByName(entry) => entry.tpm_key,
            Self::ByType(_) => None,
        }
    }

    pub(super) fn cpu_id(self) -> Option<&'a HexBytes> {
        match self {
            Self::ByName(entry) => entry.cpu_id.as_ref(),
            Self::ByType(hardware) => hardware.cpu_id.as_ref(),
        }
    }

    fn gpus(self) -> BTreeSet<&'a GpuId> {
        match self {
            Self::ByName(entry) => entry.gpus.iter().map(|gpu| &gpu.uuid).collect(),
            Self::ByType(hardware) => hardware.gpus.iter().collect(),
        }
    }
}

/// When the gate enrolled a member's hardware. Nothing is asked of the node before that.
pub(super) fn enrolled_since(ctx: &FactContext<'_>) -> Option<Timestamp> {
    let is_enrolled = ctx.pool.selector.is_some() && ctx.has_current(&EnrolledHardware::KIND);
    let hardware = is_enrolled.then(|| ctx.need::<EnrolledHardware>())??;
    (Some(hardware.node_uid.as_str()) == node_uid(ctx)).then_some(hardware.since)
}

fn listed<'a>(ctx: &FactContext<'a>) -> Option<&'a EnrolledNode> {
    ctx.view().enrolment_of(ctx.node()?)
}

fn approves_types(ctx: &FactContext<'_>, inventory: &Inventory) -> bool {
    ctx.pool.selector.is_some() && !inventory.node_types.is_empty()
}

fn node_uid<'a>(ctx: &FactContext<'a>) -> Option<&'a str> {
    Some(&ctx.evidence().member((ctx.pool, ctx.node()?), ctx.at)?.uid)
}

fn in_service(ctx: &FactContext<'_>) -> Option<bool> {
    let status = match Enrolled::of(ctx)? {
        Enrolled::ByName(entry) => entry.status,
        Enrolled::ByType(_) => {
            require_enrolled_key(ctx);
            return is_within_max_nodes(ctx);
        }
    };
    match status {
        NodeStatus::InService => {}
        NodeStatus::Spare => ctx.detail("the node is a spare".to_owned()),
        NodeStatus::Out => ctx.detail("the node is out of service".to_owned()),
    }
    Some(status == NodeStatus::InService)
}

fn is_within_max_nodes(ctx: &FactContext<'_>) -> Option<bool> {
    let max_nodes = ctx.need::<Inventory>()?.max_nodes?.get();
    let (place, _) = ctx.document(&Membership::KIND)?.member(ctx.node()?)?;
    let fault =
        format!("the pool had the inventory's `max_nodes`, {max_nodes}, before this node joined");
    ctx.any_fault((place >= max_nodes as usize).then_some(fault)).map(|is_beyond| !is_beyond)
}

/// An earlier node of this name may still have a valid certificate, and must not speak for this one.
fn require_enrolled_key(ctx: &FactContext<'_>) {
    let Some(identity) = ctx.need::<Identity>() else { return };
    if identity.node_uid.as_deref() != node_uid(ctx) {
        return ctx.incomplete::<Identity>("it is of an earlier node of this name".to_owned());
    }
    let is_signed_by_node = |kind: &Kind| {
        let signers = ctx.config.signers.authorised(kind, &ctx.pool.name, ctx.node());
        signers.iter().any(|signer| signer.binds_certificates_to_nodes())
    };
    let documents = ctx.evidence().about(&ctx.pool.name, ctx.node(), ctx.at);
    for document in documents.kinds().filter_map(|kind| documents.newest(kind).ok()) {
        if document.signing_key() != Some(identity.key) && is_signed_by_node(document.kind()) {
            let detail = "it is not signed with the key that the node last enrolled";
            ctx.incomplete_in(document.kind().clone(), detail.to_owned());
        }
    }
}

fn mismatched(ctx: &FactContext<'_>) -> Option<usize> {
    let (inventory, devices) = (ctx.need::<Inventory>(), devices(ctx));
    if let Some((inventory, devices)) = inventory.zip(devices)
        && approves_types(ctx, inventory)
        && listed(ctx).is_none()
        && !devices.gpus.is_empty()
        && !inventory.has_type_of(devices)
    {
        let models =
            BTreeSet::from_iter(devices.gpus.iter().filter_map(|gpu| gpu.model.as_deref()));
        ctx.show_fault(format!(
            "it has {} of {}, which none of the inventory's `node_types` has",
            devices.gpus.len(),
            Vec::from_iter(models).join(" and ")
        ));
        return Some(devices.gpus.len());
    }
    let enrolled = Enrolled::of(ctx)?.gpus();
    let seen: BTreeSet<_> = devices?.gpus.iter().map(|gpu| &gpu.uuid).collect();
    require_gpu_field(ctx, "unique id", seen.iter().all(|uuid| !uuid.is_slot()).then_some(()));
    let unenrolled = seen.difference(&enrolled).map(|uuid| format!("{uuid} is not enrolled"));
    let lost = enrolled.difference(&seen).map(|uuid| format!("{uuid} is enrolled and not seen"));
    ctx.count_faults(unenrolled.chain(lost))
}
