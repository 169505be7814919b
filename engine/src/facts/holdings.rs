//! Joins the scheduler's records with the driver's, to find which workload holds which device.

use poolproof_evidence::{
    Body, Device, Devices, Gpu, Grant, Grants, Holding, Kind, Layout, Listing, Occupancy, Occupant,
    Processes, Sharing, Slot, Tenant, UnresolvedGrant, Workload, WorkloadId,
};

use super::context::FactContext;
use super::hardware;
use crate::config::Config;

/// The kinds that [`current`] may need.
pub(super) const READS: [Kind; 5] =
    [Devices::KIND, Occupancy::KIND, Grants::KIND, Listing::KIND, Sharing::KIND];

/// The parts of a GPU that can be granted.
pub(super) fn slots<'a>(ctx: &FactContext<'_>, gpu: &'a Gpu) -> Vec<Slot<'a>> {
    // Records a gap if the driver did not list the MIG devices.
    hardware::mig_devices(ctx, gpu);
    gpu.instances().into_iter().map(|instance| Slot { gpu: &gpu.uuid, instance }).collect()
}

/// An occupant's tenant. A system workload has none.
pub(super) fn tenant_of(config: &Config, occupant: &Occupant) -> Option<Tenant> {
    (!config.system.includes(&occupant.workload)).then(|| config.tenants().of(&occupant.workload))
}

/// A workload with no class is assumed to have the pool's `max_class`.
pub(super) fn may_be_sensitive(ctx: &FactContext<'_>, workload: &Workload) -> bool {
    let tenant = ctx.config.tenants().of(workload);
    ctx.pool.may_be_sensitive(ctx.config, &tenant, workload.class.as_deref())
}

/// The node's workloads. Records a gap if the list is partial.
pub(super) fn occupants<'a>(ctx: &FactContext<'a>) -> &'a [Occupant] {
    occupancy(ctx).map(|occupancy| occupancy.occupants.as_slice()).unwrap_or_default()
}

pub(super) fn occupancy<'a>(ctx: &FactContext<'a>) -> Option<&'a Occupancy> {
    let occupancy = ctx.need::<Occupancy>()?;
    if occupancy.partial {
        ctx.incomplete::<Occupancy>("it shows only some of the node's workloads".to_owned());
    }
    Some(occupancy)
}

/// Whether the workload was still running when the processes were listed. The gate reports a
/// workload's end at once, while the node's process list lags by up to one round.
pub(super) fn was_running_when_listed(ctx: &FactContext<'_>, id: &WorkloadId) -> bool {
    let Some((_, listed_at)) = ctx.need_dated::<Processes>() else { return false };
    let occupancies = ctx.history::<Occupancy>().into_iter().rev();
    let mut since = occupancies.take_while(|(document, _)| document.observed_at() >= listed_at);
    since.any(|(_, occupancy)| occupancy.shows(id))
}

/// Whether a workload started after the grants were listed, so that its grant cannot be among them.
fn started_after_grants(ctx: &FactContext<'_>, id: &WorkloadId) -> bool {
    let Some((_, listed_at)) = ctx.need_dated::<Grants>() else { return false };
    let mut occupancies = ctx.history::<Occupancy>().into_iter().rev();
    occupancies.find(|(document, _)| document.observed_at() <= listed_at).is_some_and(
        |(then, occupancy)| {
            then.expires_at() >= listed_at && !occupancy.partial && !occupancy.shows(id)
        },
    )
}

/// The devices that each workload holds now. `None` if any grant cannot be matched to a device.
pub(super) fn current<'a>(ctx: &FactContext<'a>) -> Option<Vec<Holding<'a>>> {
    let (devices, occupancy, grants) =
        (hardware::devices(ctx), occupancy(ctx), ctx.need::<Grants>());
    let (devices, occupancy, grants) = (devices?, occupancy?, grants?);
    // Require the listing and the sharing configuration only where a grant needs them.
    let by_mig_uuid = |grant: &Grant| match &grant.device {
        Device::Uuid(uuid) => uuid.as_str().starts_with("MIG-") && !uuid.as_str().contains('/'),
        Device::Index(_) | Device::File(_) => false,
    };
    let live =
        |grant: &&Grant| occupancy.occupants.iter().any(|occupant| occupant.id == grant.workload);
    let listing =
        grants.grants.iter().filter(live).any(by_mig_uuid).then(|| ctx.need::<Listing>()).flatten();
    let sharing = occupancy
        .occupants
        .iter()
        .any(|occupant| !occupant.shares.is_empty())
        .then(|| ctx.need::<Sharing>())
        .flatten();
    let layout = Layout { devices, grants, listing, sharing, gpu_order: ctx.pool.gpu_order };

    let mut holdings = Vec::new();
    let mut complete = true;
    for occupant in &occupancy.occupants {
        let placed = layout.granted_to(occupant);
        let is_granted = || grants.grants.iter().any(|grant| grant.workload == occupant.id);
        if placed.is_err() && !is_granted() && started_after_grants(ctx, &occupant.id) {
            continue;
        }
        complete &= placed.is_ok();
        match placed {
            Ok(held) => holdings.extend(held),
            Err(UnresolvedGrant::Because(why)) => ctx.incomplete::<Grants>(why),
            Err(UnresolvedGrant::Lacking(kind)) => drop(ctx.document(&kind)),
        }
    }
    complete.then_some(holdings)
}
