//! Facts about a node's recent behaviour: errors, utilisation and traffic.
//!
//! A window ends at its document's time, not now. The document's age is limited separately.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use poolproof_evidence::{
    Baseline, Body, Devices, Faults, Gpu, HeldError, Occupancy, Sample, Samples, Traffic,
};

use super::context::FactContext;
use super::{FactSpec, enrolment, hardware, holdings};
use crate::history::{FATAL_LINK_XIDS, is_cleared};

const MMU_FAULT: u32 = 31;

/// Schedulers let a job run a little over its limit while they end it.
const GRACE: SignedDuration = SignedDuration::from_mins(5);

/// dcgm-exporter serves each sample for this long.
const SAMPLE_LAG: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn facts() -> Vec<FactSpec> {
    let activity = [&holdings::READS[..], &[Samples::KIND]].concat();
    vec![
        FactSpec::node(
            "telemetry.longest_gap_seconds",
            "The longest time in the window that a GPU went unsampled",
            &[Devices::KIND, Samples::KIND],
            longest_gap,
        )
        .under_limit("telemetry_window_minutes")
        .in_unit("s"),
        FactSpec::node(
            "telemetry.xids",
            "The Xid codes in the kernel log, and the fatal ones since the last reset or reboot",
            &[Faults::KIND],
            xids,
        ),
        FactSpec::node(
            "telemetry.fatal_link_errors",
            "Fatal errors of NVLink (Xid 144 to 150) and of NVSwitches, likewise",
            &[Faults::KIND],
            fatal_link_errors,
        ),
        FactSpec::node(
            "telemetry.mmu_faults",
            "Xid 31 errors in the window, with any that have no date",
            &[Faults::KIND],
            mmu_faults,
        )
        .under_limit("telemetry_window_minutes")
        .in_unit("faults"),
        FactSpec::node(
            "telemetry.ungranted_utilization_percent",
            "The highest utilisation, in its latest sample, of a GPU that is granted to nobody",
            &activity,
            ungranted_utilization,
        )
        .in_unit("%"),
        FactSpec::node(
            "telemetry.overdue_workloads",
            "Workloads more than five minutes past their time limit",
            &[Occupancy::KIND],
            overdue,
        ),
        FactSpec::node(
            "telemetry.egress_percent",
            "Outbound traffic as a share of the baseline's",
            &[Traffic::KIND, Baseline::KIND],
            egress,
        )
        .in_unit("%"),
    ]
}

/// One GPU's samples that have a reading. Records a gap if there are none.
fn samples_of<'a>(ctx: &FactContext<'_>, all: &'a Samples, gpu: &Gpu) -> Option<Vec<&'a Sample>> {
    let own =
        all.gpus.iter().filter(|series| series.uuid == gpu.uuid).flat_map(|series| &series.samples);
    let mut read: Vec<_> = own
        .filter(|sample| sample.utilization_percent.is_some() || sample.used_mib.is_some())
        .collect();
    read.sort_by_key(|sample| (sample.at, sample.utilization_percent));
    ctx.require_field::<Samples, _>(Some(read).filter(|read| !read.is_empty()), || {
        format!("it has no sample of {}", gpu.uuid)
    })
}

fn longest_gap(ctx: &FactContext<'_>) -> Option<i64> {
    let gpus = hardware::gpus(ctx);
    let (all, end) = ctx.need_dated::<Samples>()?;
    let window_start = end.checked_sub(ctx.telemetry_window()?).ok()?;
    let started = enrolment::enrolled_since(ctx).max(all.driver_loaded_at);
    let start = started.map_or(window_start, |time| time.clamp(window_start, end));
    let mut gaps = Vec::new();
    for samples in gpus.iter().filter_map(|gpu| samples_of(ctx, all, gpu)) {
        let times: Vec<_> = samples.iter().map(|sample| sample.at.clamp(start, end)).collect();
        let (froms, tos) =
            ([start].into_iter().chain(times.clone()), times.into_iter().chain([end]));
        gaps.extend(froms.zip(tos).map(|(from, to)| (to.duration_since(from), from, to)));
    }
    let (length, from, to) = gaps.into_iter().max()?;
    ctx.detail(format!("a GPU has no sample from {from} to {to}"));
    Some(length.as_secs())
}

/// The fatal errors that the current log no longer has, and that no reset or reboot has cleared.
fn earlier_errors<'a>(ctx: &FactContext<'a>) -> Vec<&'a HeldError> {
    let (Some(document), Some(past)) = (ctx.document(&Faults::KIND), ctx.past()) else {
        return Vec::new();
    };
    let boot = document.header().boot_id.as_deref().map(|id| (id, document.observed_at()));
    let devices = ctx.evidence().last_seen::<Devices>(&ctx.pool.name, ctx.node());
    let logged = document
        .body::<Faults>()
        .into_iter()
        .flat_map(|log| log.xids.iter().chain(&log.fatal_sxids));
    let errors = past.errors().filter(|error| {
        !is_cleared(error, &past.own, devices, boot)
            && !logged.clone().any(|xid| {
                xid.code == error.code && xid.pci_address == error.pci_address && !xid.nonfatal
            })
    });
    errors.inspect(|error| ctx.cite_ids([error.proof])).collect()
}

fn describe_earlier(error: &HeldError) -> String {
    let sort = if error.of_switch { "SXid" } else { "Xid" };
    let place = error.pci_address.as_ref().map_or("an unnamed device", |address| address.as_str());
    format!("{sort} {} on {place} at {:.0}, with no reset or reboot since", error.code, error.at)
}

fn xids(ctx: &FactContext<'_>) -> Option<BTreeSet<i64>> {
    let mut places = BTreeMap::<u32, BTreeSet<&str>>::new();
    for xid in &ctx.need::<Faults>()?.xids {
        places
            .entry(xid.code)
            .or_default()
            .insert(xid.pci_address.as_ref().map_or("an unnamed GPU", |address| address.as_str()));
    }
    for (code, addresses) in &places {
        ctx.detail(format!(
            "Xid {code} on {}",
            addresses.iter().copied().collect::<Vec<_>>().join(", ")
        ));
    }
    let earlier = earlier_errors(ctx).into_iter().filter(|error| !error.of_switch);
    let earlier =
        earlier.inspect(|error| ctx.detail(describe_earlier(error))).map(|error| error.code);
    Some(places.into_keys().chain(earlier).map(i64::from).collect())
}

fn mmu_faults(ctx: &FactContext<'_>) -> Option<u64> {
    let ((faults, end), window) = (ctx.need_dated::<Faults>()?, ctx.telemetry_window()?);
    let recent =
        faults.xids.iter().filter(|xid| xid.at.is_none_or(|at| end.duration_since(at) <= window));
    let counts =
        recent.filter(|xid| xid.code == MMU_FAULT).map(|xid| xid.count.unwrap_or(1).max(1));
    Some(counts.map(u64::from).sum())
}

fn fatal_link_errors(ctx: &FactContext<'_>) -> Option<usize> {
    let faults = ctx.need::<Faults>()?;
    let links =
        faults.xids.iter().filter(|xid| FATAL_LINK_XIDS.contains(&xid.code) && !xid.nonfatal);
    let errors =
        links.map(|xid| ("Xid", xid)).chain(faults.fatal_sxids.iter().map(|xid| ("SXid", xid)));
    let errors = errors.map(|(sort, xid)| {
        let place =
            xid.pci_address.as_ref().map_or("an unnamed device", |address| address.as_str());
        format!("fatal {sort} {} on {place}", xid.code)
    });
    let earlier = earlier_errors(ctx).into_iter();
    let earlier = earlier.filter(|error| error.of_switch || FATAL_LINK_XIDS.contains(&error.code));
    ctx.count_faults(errors.chain(earlier.map(describe_earlier)).collect::<BTreeSet<_>>())
}

fn ungranted_utilization(ctx: &FactContext<'_>) -> Option<i64> {
    let (held, all) = (holdings::current(ctx), ctx.need::<Samples>());
    let (held, all) = (held?, all?);
    let records = ctx.records();
    let mut readings = Vec::new();
    for gpu in
        hardware::gpus(ctx).iter().filter(|gpu| !held.iter().any(|held| *held.slot.gpu == gpu.uuid))
    {
        let Sample { at, utilization_percent: latest, .. } = **samples_of(ctx, all, gpu)?.last()?;
        // The job that used the GPU may have ended after that sample, so check the grants of that
        // time too.
        let earliest = at.checked_sub(SAMPLE_LAG).unwrap_or(at);
        let listed = records.occupancy.documents.iter().map(|(view, _)| view.observed_at());
        let mut then = (listed.filter(|time| (earliest..at).contains(time)).chain([earliest, at]))
            .flat_map(|at| records.occupancy.around(at).into_iter().map(move |view| (view, at)))
            .flat_map(|(view, at)| records.held(view, at));
        if then.any(|held| *held.slot.gpu == gpu.uuid) {
            continue;
        }
        let lack = || {
            "it does not show every GPU's utilisation; under MIG only dcgm-exporter does".to_owned()
        };
        readings.push((ctx.require_field::<Samples, _>(latest, lack)?, &gpu.uuid));
    }
    let busiest = readings.into_iter().max();
    busiest.iter().for_each(|(percent, gpu)| {
        ctx.detail(format!("{gpu} is {percent}% busy and granted to nobody"))
    });
    Some(busiest.map_or(0, |(percent, _)| percent.into()))
}

fn overdue(ctx: &FactContext<'_>) -> Option<usize> {
    let (_, seen_at) = ctx.need_dated::<Occupancy>()?;
    ctx.count_faults(holdings::occupants(ctx).iter().filter_map(|occupant| {
        let limit = SignedDuration::from_secs(i64::try_from(occupant.time_limit_seconds?).ok()?);
        let due = occupant.started_at?.checked_add(limit).ok()?;
        (seen_at.duration_since(due) > GRACE)
            .then(|| format!("{} was due to end at {due}", occupant.label()))
    }))
}

fn egress(ctx: &FactContext<'_>) -> Option<u64> {
    let (egress, baseline) = (ctx.need::<Traffic>(), ctx.need::<Baseline>());
    let usual = baseline?.egress_bytes_per_second.filter(|rate| *rate > 0);
    let usual = ctx
        .require_field::<Baseline, _>(usual, || "it has no `egress_bytes_per_second`".to_owned())?;
    let percent = u128::from(egress?.bytes_per_second) * 100 / u128::from(usual);
    Some(u64::try_from(percent).unwrap_or(u64::MAX))
}
