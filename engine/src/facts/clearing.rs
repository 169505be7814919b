//! Whether each GPU was cleared since another tenant last used it.

use std::cell::OnceCell;

use jiff::Timestamp;
use poolproof_evidence::{
    Body, Class, Clearing, ClearingRecord, EndedUse, Gpu, GpuSlot, Kind, NodeName, Slot, Tenant,
};

use super::context::FactContext;
use super::holdings::{self, tenant_of};
use super::{FactSpec, PoolView, Principal, Target, hardware};
use crate::history::mig_layout;

fn reads() -> Vec<Kind> {
    [&holdings::READS[..], &[Clearing::KIND]].concat()
}

pub(super) fn facts() -> Vec<FactSpec> {
    let reads = reads();
    vec![
        FactSpec::node(
            "memory.uncleared_gpus",
            "GPUs or instances with no successful clearing since another tenant's use; on a dedicated pool, no successful reset or overwrite",
            &reads,
            uncleared,
        )
        .under_limit("idle_memory_mib"),
        FactSpec::node(
            "neighbours.uncleared_gpus",
            "Free GPUs or instances with no successful clearing since another tenant's sensitive work",
            &reads,
            uncleared_after_sensitive,
        )
        .under_limit("idle_memory_mib"),
    ]
}

/// A finished use of a GPU, from the clearing log or from the scheduler's history.
#[derive(Clone)]
struct Use<'a> {
    slot: Slot<'a>,
    tenant: Tenant,
    sensitive: bool,
    /// The use lasted at least until this time.
    until: Timestamp,
}

/// The uses and clearings of one GPU or MIG instance.
struct SlotLog<'a> {
    slot: Slot<'a>,
    /// The tenants that hold it now.
    holders: Vec<Tenant>,
    uses: Vec<Use<'a>>,
    records: Vec<&'a ClearingRecord>,
    gpu: &'a Gpu,
    /// Whether one workload has held it since before the log began, so that it could not be
    /// cleared.
    predates_log: bool,
}

impl<'a> SlotLog<'a> {
    /// The last use by a tenant other than the current holder or, if it is free, the requesting
    /// tenant.
    fn last_use_by_other_tenant(
        &self,
        ctx: &FactContext<'_>,
        filter: impl Fn(&Use<'_>) -> bool,
    ) -> Option<&Use<'a>> {
        let foreign = |used: &Use<'_>| match self.holders.as_slice() {
            [] => Some(&used.tenant) != ctx.tenant(),
            holders => holders.iter().any(|holder| *holder != used.tenant),
        };
        self.uses.iter().filter(|used| foreign(used) && filter(used)).max_by_key(|used| used.until)
    }

    fn records_since(&self, used: Option<&Use<'_>>) -> Vec<&'a ClearingRecord> {
        self.records
            .iter()
            .copied()
            .filter(|record| used.is_none_or(|used| record.at >= used.until))
            .collect()
    }

    /// What is wrong with the latest of `records`.
    fn fault(&self, ctx: &FactContext<'_>, records: &[&ClearingRecord]) -> Option<String> {
        let latest = records.iter().map(|record| record.at).max();
        let mut last = records.iter().filter(|record| Some(record.at) == latest);
        last.find_map(|record| {
            Some(format!(
                "the clearing of {} at {} {}",
                self.slot,
                record.at,
                record_fault(ctx, self.gpu, record)?
            ))
        })
    }

    /// What is wrong with the clearing after `used`.
    fn handover_fault(&self, ctx: &FactContext<'_>, used: Option<&Use<'_>>) -> Option<String> {
        let records = self.records_since(used);
        match used {
            Some(used) if records.is_empty() => {
                Some(format!("{} was not cleared after {}", self.slot, used.describe()))
            }
            _ => self.fault(ctx, &records),
        }
    }
}

impl Use<'_> {
    fn describe(&self) -> String {
        format!("the tenant {} used it, until {}", self.tenant, self.until)
    }
}

fn record_fault(ctx: &FactContext<'_>, gpu: &Gpu, record: &ClearingRecord) -> Option<String> {
    let allowed = ctx.limit("idle_memory_mib").and_then(|limit| u64::try_from(limit).ok());
    record.fault(allowed.unwrap_or(0) * gpu.memory_slices(record.gpu_instance))
}

/// `None` for a system workload.
fn logged_use<'a>(ctx: &FactContext<'_>, used: &'a EndedUse) -> Option<Use<'a>> {
    let (tenant, sensitive) = match &used.workload {
        Some(workload) if ctx.config.is_system(workload) => return None,
        Some(workload) => {
            (ctx.config.tenants().of(workload), holdings::may_be_sensitive(ctx, workload))
        }
        None => {
            let class = used.class.as_deref().map(|name| ctx.config.classes().resolve(name));
            (used.tenant.clone().unwrap_or_else(Tenant::unknown), class != Some(Ok(Class::General)))
        }
    };
    let slot = Slot { gpu: &used.gpu, instance: used.gpu_instance };
    Some(Use { slot, tenant, sensitive, until: used.ended_at })
}

/// The finished uses that the scheduler's history shows. The clearing log alone is not enough,
/// since it could omit a use or predate its end.
fn observed_uses<'a>(ctx: &FactContext<'a>, gpus: &'a [Gpu]) -> Vec<Use<'a>> {
    let mut uses = Vec::new();
    for used in ctx.past().iter().flat_map(|past| &past.own.uses) {
        let tenant = ctx.config.tenants().of_owner(used.scheduler, &used.owner);
        let sensitive = ctx.pool.may_be_sensitive(ctx.config, &tenant, used.class.as_deref());
        for gpu in gpus.iter().filter(|gpu| used.gpu.as_ref().is_none_or(|uuid| *uuid == gpu.uuid))
        {
            // If the MIG layout has changed since, the instance's old memory can be anywhere on the
            // GPU.
            let instance = used.instance.filter(|instance| instance.layout == mig_layout(gpu));
            let slot = Slot { gpu: &gpu.uuid, instance: instance.map(|instance| instance.id) };
            uses.push(Use { slot, tenant: tenant.clone(), sensitive, until: used.until });
        }
    }
    uses
}

/// Each slot that must have been cleared since a tenant used it, with the end of that use. Clearing records are not considered.
pub(crate) fn hand_overs(view: &PoolView<'_>, node: &NodeName) -> Vec<(GpuSlot, Timestamp)> {
    let (target, reads) = (Target::new(view, Principal::NOBODY, Some(node)), reads());
    let ctx = FactContext::new(&target, &reads);
    let logs = slot_logs(&ctx).unwrap_or_default();
    let last = |log: &SlotLog<'_>| {
        Some((log.slot.into(), log.last_use_by_other_tenant(&ctx, |_| true)?.until))
    };
    logs.iter().filter_map(last).collect()
}

/// The slots of workloads that have been running since before the node's first report.
fn held_from_the_start<'a>(ctx: &FactContext<'a>) -> Vec<Slot<'a>> {
    let (records, first) = (ctx.records(), ctx.past().and_then(|past| past.own.occupancy));
    let (Some(first), Some((last, occupancy))) = (first, records.occupancy.documents.last()) else {
        return Vec::new();
    };
    let held = records.held(occupancy, last.observed_at()).into_iter().filter(|held| {
        let is_owners = ctx.pool.dedicated_to.is_none()
            || tenant_of(ctx.config, held.occupant) == ctx.pool.dedicated_to;
        is_owners && held.occupant.started_at.is_some_and(|start| start < first.from)
    });
    held.map(|held| held.slot).collect()
}

/// A dedicated pool only ever serves its owner, so its current holders are not needed.
fn slot_logs<'a>(ctx: &FactContext<'a>) -> Option<Vec<SlotLog<'a>>> {
    let shared = ctx.pool.dedicated_to.is_none();
    let held = if shared { holdings::current(ctx) } else { Some(Vec::new()) };
    let (gpus, log) = (hardware::gpus(ctx), ctx.need::<Clearing>());
    let (held, log) = (held?, log?);
    let logged = log.uses.iter().filter_map(|used| logged_use(ctx, used));
    let uses: Vec<_> = logged.chain(observed_uses(ctx, gpus)).collect();

    let slots = gpus
        .iter()
        .flat_map(|gpu| holdings::slots(ctx, gpu).into_iter().map(move |slot| (gpu, slot)));
    let held_since_start = OnceCell::new();
    let logs = slots.map(|(gpu, slot)| {
        let predates_log = !uses.iter().any(|used| used.slot.overlaps(slot))
            && !log.records.iter().any(|record| record.gpu == *slot.gpu)
            && held_since_start
                .get_or_init(|| held_from_the_start(ctx))
                .iter()
                .any(|held| held.covers(slot));
        if shared
            && !predates_log
            && !log
                .uses
                .iter()
                .map(|used| &used.gpu)
                .chain(log.records.iter().map(|record| &record.gpu))
                .any(|gpu| gpu == slot.gpu)
        {
            ctx.incomplete::<Clearing>(format!("it has no entry for {}", slot.gpu));
        }
        SlotLog {
            slot,
            gpu,
            predates_log,
            holders: held
                .iter()
                .filter(|held| held.slot.overlaps(slot))
                .filter_map(|held| tenant_of(ctx.config, held.occupant))
                .collect(),
            uses: uses.iter().filter(|used| used.slot.overlaps(slot)).cloned().collect(),
            records: log
                .records
                .iter()
                .filter(|record| {
                    Slot { gpu: &record.gpu, instance: record.gpu_instance }.covers(slot)
                })
                .collect(),
        }
    });
    Some(logs.collect())
}

fn uncleared(ctx: &FactContext<'_>) -> Option<usize> {
    ctx.count_faults(slot_logs(ctx)?.iter().filter_map(|log| {
        if log.predates_log {
            ctx.caveat(
                "Some GPUs were in use before the evidence begins. They must be cleared when that \
                 work ends."
                    .to_owned(),
            );
            return None;
        }

        let foreign = log.last_use_by_other_tenant(ctx, |_| true);
        if ctx.pool.dedicated_to.is_none() {
            return log.handover_fault(ctx, foreign);
        }
        // A dedicated pool needs one reset or overwrite, and none between its owner's jobs.
        let mut thorough = log.records_since(foreign);
        thorough.retain(|record| record.method.is_thorough());
        if thorough.is_empty() {
            let since = foreign.map_or("it was enrolled".to_owned(), Use::describe);
            return Some(format!("{} has had no reset or overwrite since {since}", log.slot));
        }
        log.fault(ctx, &thorough)
    }))
}

fn uncleared_after_sensitive(ctx: &FactContext<'_>) -> Option<usize> {
    let logs = slot_logs(ctx)?;
    let free = logs.iter().filter(|log| log.holders.is_empty());
    ctx.count_faults(free.filter_map(|log| {
        log.handover_fault(ctx, Some(log.last_use_by_other_tenant(ctx, |used| used.sensitive)?))
    }))
}
