//! Whether each GPU was cleared since another tenant last used it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::holdings::{self, Slot, tenant_of};
use super::inquiry::Inquiry;
use super::past::Records;
use super::{FactSpec, hardware};
use crate::config::Class;
use crate::evidence::{
    Body, Clearing, ClearingMethod, ClearingRecord, Devices, Gpu, Occupant, Tenant,
};

pub(super) fn facts() -> Vec<FactSpec> {
    let reads = [&holdings::READS[..], &[Clearing::KIND]].concat();
    vec![
        FactSpec::node(
            "memory.uncleared_gpus",
            "GPUs or instances with no checked clearing since another tenant's use; on a \
             dedicated pool, no checked reset or overwrite",
            &reads,
            uncleared,
        )
        .under_limit("idle_memory_mib"),
        FactSpec::node(
            "neighbours.uncleared_gpus",
            "Free GPUs or instances with no checked clearing since another tenant's sensitive work",
            &reads,
            uncleared_after_sensitive,
        )
        .under_limit("idle_memory_mib"),
    ]
}

/// A use that is over, as the log tells it or as the scheduler's earlier records show it.
#[derive(Clone)]
struct Use<'a> {
    slot: Slot<'a>,
    tenant: Tenant,
    sensitive: bool,
    /// It lasted at least until then.
    until: Timestamp,
}

/// One slot's part of the log.
struct SlotLog<'a> {
    slot: Slot<'a>,
    /// The tenants that hold it now.
    holders: Vec<Tenant>,
    uses: Vec<Use<'a>>,
    records: Vec<&'a ClearingRecord>,
}

impl<'a> SlotLog<'a> {
    /// The last use by somebody other than its present holder or, if it is free, the asker.
    fn last_foreign(&self, q: &Inquiry<'_>, counts: impl Fn(&Use<'_>) -> bool) -> Option<&Use<'a>> {
        let foreign = |used: &Use<'_>| match self.holders.as_slice() {
            [] => Some(&used.tenant) != q.tenant(),
            holders => holders.iter().any(|holder| *holder != used.tenant),
        };
        self.uses.iter().filter(|used| foreign(used) && counts(used)).max_by_key(|used| used.until)
    }

    fn records_since(&self, used: Option<&Use<'_>>) -> Vec<&'a ClearingRecord> {
        self.records
            .iter()
            .copied()
            .filter(|record| used.is_none_or(|used| record.at >= used.until))
            .collect()
    }

    /// What is wrong with the latest of `records`.
    fn fault(&self, q: &Inquiry<'_>, records: &[&ClearingRecord]) -> Option<String> {
        let latest = records.iter().map(|record| record.at).max();
        let mut last = records.iter().filter(|record| Some(record.at) == latest);
        last.find_map(|record| {
            Some(format!(
                "the clearing of {} at {} {}",
                self.slot,
                record.at,
                record_fault(q, record)?
            ))
        })
    }

    /// What is wrong with the clearing after `used`.
    fn handover_fault(&self, q: &Inquiry<'_>, used: Option<&Use<'_>>) -> Option<String> {
        let records = self.records_since(used);
        match used {
            Some(used) if records.is_empty() => {
                Some(format!("{} was not cleared after {}", self.slot, used.describe()))
            }
            _ => self.fault(q, &records),
        }
    }
}

impl Use<'_> {
    fn describe(&self) -> String {
        format!("the tenant {} used it, until {}", self.tenant, self.until)
    }
}

fn record_fault(q: &Inquiry<'_>, record: &ClearingRecord) -> Option<String> {
    let used = record.check.as_ref().and_then(|check| check.used_mib);
    let canary = record.check.as_ref().and_then(|check| check.canary.as_ref());
    let allowed =
        q.limit("idle_memory_mib").and_then(|limit| u64::try_from(limit).ok()).unwrap_or(0);
    if record.method == ClearingMethod::Assumed {
        Some("was only assumed".to_owned())
    } else if canary.is_some_and(|canary| canary.matches > 0) {
        Some("left the planted pattern in memory".to_owned())
    } else if let Some(used) = used.filter(|used| *used > allowed) {
        Some(format!("left {used} MiB in use"))
    } else if used.is_none() && canary.is_none_or(|canary| canary.searched_mib == 0) {
        Some("was not checked".to_owned())
    } else {
        None
    }
}

/// Workloads that the scheduler once showed on the node and shows no longer. A log that omits
/// one, or was written before it ended, must not vouch for its GPU.
fn witnessed_uses<'a>(q: &Inquiry<'a>, gpus: &[Gpu]) -> Vec<Use<'a>> {
    let records = Records::read(q);
    let mut uses = Vec::new();
    for pair in records.occupancy.documents.windows(2) {
        let [(document, view), (_, next)] = pair else { continue };
        let until = document.observed_at();
        let gone = |occupant: &Occupant| !next.shows(&occupant.id);
        if !view.occupants.iter().any(gone) {
            continue;
        }
        let then = records.devices.around(until);
        for held in records.held(view, until).into_iter().filter(|held| gone(held.occupant)) {
            // After MIG is laid out anew, an instance's old memory can be anywhere on the GPU.
            let layout = |gpus: &[Gpu]| {
                gpus.iter()
                    .find(|gpu| gpu.uuid == *held.slot.gpu)
                    .map(|gpu| gpu.mig_devices.clone())
            };
            let unchanged =
                then.first().is_some_and(|devices| layout(&devices.gpus) == layout(gpus));
            let slot = Slot { instance: held.slot.instance.filter(|_| unchanged), ..held.slot };
            let sensitive = holdings::may_be_sensitive(q, held.occupant);
            uses.extend(tenant_of(q.config, held.occupant).map(|tenant| Use {
                slot,
                tenant,
                sensitive,
                until,
            }));
        }
    }
    uses
}

/// The last time at which each tenant was seen on each device, as far as it has left it.
pub(super) fn last_uses(q: &Inquiry<'_>) -> Vec<Timestamp> {
    let gpus = q.history::<Devices>().pop().map_or(&[][..], |(_, devices)| &devices.gpus);
    let uses = witnessed_uses(q, gpus).into_iter();
    let last: BTreeMap<_, _> =
        uses.map(|it| ((it.slot, it.tenant, it.sensitive), it.until)).collect();
    last.into_values().collect()
}

/// On a dedicated pool every hand-over is to its owner, so it does not matter who holds what.
fn slot_logs<'a>(q: &Inquiry<'a>) -> Option<Vec<SlotLog<'a>>> {
    let shared = q.pool.dedicated_to.is_none();
    let held = if shared { holdings::current(q) } else { Some(Vec::new()) };
    let (gpus, log) = (hardware::gpus(q), q.need::<Clearing>());
    let (held, log) = (held?, log?);
    let logged = log.uses.iter().map(|used| Use {
        slot: Slot { gpu: &used.gpu, instance: used.gpu_instance },
        tenant: used.tenant.clone(),
        sensitive: used
            .class
            .as_deref()
            .is_none_or(|name| q.config.classes().resolve(name) != Ok(Class::General)),
        until: used.ended_at,
    });
    let uses: Vec<_> = logged.chain(witnessed_uses(q, gpus)).collect();

    let logs = gpus.iter().flat_map(|gpu| holdings::slots(q, gpu)).map(|slot| {
        if shared
            && !log
                .uses
                .iter()
                .map(|used| &used.gpu)
                .chain(log.records.iter().map(|record| &record.gpu))
                .any(|gpu| gpu == slot.gpu)
        {
            q.incomplete::<Clearing>(format!("it says nothing of {}", slot.gpu));
        }
        SlotLog {
            slot,
            holders: held
                .iter()
                .filter(|held| held.slot.overlaps(slot))
                .filter_map(|held| tenant_of(q.config, held.occupant))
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

fn uncleared(q: &Inquiry<'_>) -> Option<usize> {
    q.count(slot_logs(q)?.iter().filter_map(|log| {
        let foreign = log.last_foreign(q, |_| true);
        if q.pool.dedicated_to.is_none() {
            return log.handover_fault(q, foreign);
        }
        // What the owner does between its own jobs is its own affair.
        let mut thorough = log.records_since(foreign);
        thorough.retain(|record| {
            matches!(record.method, ClearingMethod::Reset | ClearingMethod::Overwrite)
        });
        if thorough.is_empty() {
            let since = foreign.map_or("it was enrolled".to_owned(), Use::describe);
            return Some(format!("{} has had no reset or overwrite since {since}", log.slot));
        }
        log.fault(q, &thorough)
    }))
}

fn uncleared_after_sensitive(q: &Inquiry<'_>) -> Option<usize> {
    let logs = slot_logs(q)?;
    let free = logs.iter().filter(|log| log.holders.is_empty());
    q.count(
        free.filter_map(|log| {
            log.handover_fault(q, Some(log.last_foreign(q, |used| used.sensitive)?))
        }),
    )
}
