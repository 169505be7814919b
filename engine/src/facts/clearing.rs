//! Whether each GPU was cleared since another tenant last used it.

use super::holdings::{self, Slot, tenant_of};
use super::inquiry::Inquiry;
use super::{FactSpec, hardware};
use crate::config::Class;
use crate::evidence::{Body, Clearing, ClearingMethod, ClearingRecord, EndedUse, Tenant};

pub(super) fn facts() -> Vec<FactSpec> {
    let reads = [&holdings::READS[..], &[Clearing::KIND]].concat();
    vec![
        FactSpec::node(
            "memory.uncleared_gpus",
            "GPUs or instances with no checked clearing since another tenant's use; on a dedicated pool, no checked reset or overwrite",
            &reads,
            uncleared,
        ).under_limit("idle_memory_mib"),
        FactSpec::node(
            "neighbours.uncleared_gpus",
            "Free GPUs or instances with no checked clearing since another tenant's sensitive work",
            &reads,
            uncleared_after_sensitive,
        ).under_limit("idle_memory_mib"),
    ]
}

/// One slot's part of the log.
struct SlotLog<'a> {
    slot: Slot<'a>,
    /// The tenants that hold it now.
    holders: Vec<Tenant>,
    uses: Vec<&'a EndedUse>,
    records: Vec<&'a ClearingRecord>,
}

impl<'a> SlotLog<'a> {
    /// The last use by somebody other than its present holder or, if it is free, the asker.
    fn last_foreign(
        &self,
        q: &Inquiry<'_>,
        counts: impl Fn(&EndedUse) -> bool,
    ) -> Option<&'a EndedUse> {
        let foreign = |used: &EndedUse| match self.holders.as_slice() {
            [] => Some(&used.tenant) != q.tenant(),
            holders => holders.iter().any(|holder| *holder != used.tenant),
        };
        self.uses
            .iter()
            .copied()
            .filter(|used| foreign(used) && counts(used))
            .max_by_key(|used| used.ended_at)
    }

    fn records_since(&self, used: Option<&EndedUse>) -> Vec<&'a ClearingRecord> {
        self.records
            .iter()
            .copied()
            .filter(|record| used.is_none_or(|used| record.at >= used.ended_at))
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
    fn handover_fault(&self, q: &Inquiry<'_>, used: Option<&EndedUse>) -> Option<String> {
        let records = self.records_since(used);
        match used {
            Some(used) if records.is_empty() => Some(format!(
                "{} was not cleared after another tenant's use, which ended at {}",
                self.slot, used.ended_at
            )),
            _ => self.fault(q, &records),
        }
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

/// On a dedicated pool every hand-over is to its owner, so it does not matter who holds what.
fn slot_logs<'a>(q: &Inquiry<'a>) -> Option<Vec<SlotLog<'a>>> {
    let held = if q.pool.dedicated_to.is_some() { Some(Vec::new()) } else { holdings::current(q) };
    let (gpus, log) = (hardware::gpus(q), q.need::<Clearing>());
    let (held, log) = (held?, log?);
    let slots = gpus.iter().flat_map(|gpu| holdings::slots(q, gpu));
    let logs = slots.map(|slot| SlotLog {
        slot,
        holders: held
            .iter()
            .filter(|held| held.slot.overlaps(slot))
            .filter_map(|held| tenant_of(q.config, held.occupant))
            .collect(),
        uses: log
            .uses
            .iter()
            .filter(|used| slot.overlaps(Slot { gpu: &used.gpu, instance: used.gpu_instance }))
            .collect(),
        records: log
            .records
            .iter()
            .filter(|record| Slot { gpu: &record.gpu, instance: record.gpu_instance }.covers(slot))
            .collect(),
    });
    Some(logs.collect())
}

fn uncleared(q: &Inquiry<'_>) -> Option<usize> {
    q.count(slot_logs(q)?.iter().filter_map(|log| {
        let foreign = log.last_foreign(q, |_| true);
        if q.pool.dedicated_to.is_none() {
            if log.uses.is_empty() && log.records.is_empty() {
                q.incomplete::<Clearing>(format!("it says nothing of {}", log.slot));
            }
            return log.handover_fault(q, foreign);
        }
        // What the owner does between its own jobs is its own affair.
        let mut thorough = log.records_since(foreign);
        thorough.retain(|record| {
            matches!(record.method, ClearingMethod::Reset | ClearingMethod::Overwrite)
        });
        if thorough.is_empty() {
            return Some(format!(
                "{} has had no reset or overwrite since it came to this tenant",
                log.slot
            ));
        }
        log.fault(q, &thorough)
    }))
}

fn uncleared_after_sensitive(q: &Inquiry<'_>) -> Option<usize> {
    let sensitive = |used: &EndedUse| {
        used.class
            .as_deref()
            .is_none_or(|name| q.config.classes().resolve(name) != Ok(Class::General))
    };
    let logs = slot_logs(q)?;
    let free = logs.iter().filter(|log| log.holders.is_empty());
    q.count(free.filter_map(|log| log.handover_fault(q, Some(log.last_foreign(q, sensitive)?))))
}
