//! What is left in GPU memory, and how much of it is allocated to workloads.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::{
    Body, Devices, Gpu, MemoryPressure, Occupancy, Owners, Parameters, Process, Processes, Slot,
};

use super::context::FactContext;
use super::{FactLocation, FactSpec, assignment, driver, hardware, holdings};

pub(super) fn facts() -> Vec<FactSpec> {
    let holders = [Devices::KIND, Processes::KIND, Owners::KIND, Occupancy::KIND];
    let pressure = [MemoryPressure::KIND];
    vec![
        FactSpec::node(
            "memory.scrub_disabled",
            "The driver's scrub of freed memory is turned off",
            &[Parameters::KIND, Devices::KIND],
            scrub_disabled,
        ),
        FactSpec::node(
            "memory.stale_holders",
            "Processes on a GPU whose workload has ended, or that are older than it",
            &holders,
            stale_holders,
        ),
        FactSpec::node(
            "memory.idle_used_mib",
            "The most memory in use on a GPU that no tenant's process holds; of a MIG instance, \
             for each eighth of the GPU's memory",
            &holders,
            idle_used,
        )
        .in_unit("MiB"),
        FactSpec::node(
            "memory.promised_percent",
            "The most memory promised on one device, as a share of its size",
            &holdings::READS,
            promised_memory_mib,
        )
        .in_unit("%"),
        FactSpec::node(
            "memory.oom_errors",
            "Out-of-memory errors in the window",
            &pressure,
            |ctx| Some(i64::from(ctx.need::<MemoryPressure>()?.oom_errors)),
        )
        .in_unit("errors"),
        FactSpec::node(
            "memory.spilling",
            "GPU memory is reported to spill to the host",
            &pressure,
            |ctx| Some(ctx.need::<MemoryPressure>()?.spilled_mib.is_some_and(|mib| mib > 0)),
        ),
        FactSpec::measured(
            FactLocation::Workload,
            "workload.memory_mib",
            "The memory that the workload says it needs on each GPU",
            &[],
            |ctx| ctx.principal.workload?.gpu_memory_mib,
        )
        .in_unit("MiB"),
        FactSpec::measured(
            FactLocation::Workload,
            "workload.device_memory_mib",
            "The smallest device of the node that the workload could be given",
            &[Devices::KIND],
            device_memory,
        )
        .in_unit("MiB"),
    ]
}

fn scrub_disabled(ctx: &FactContext<'_>) -> Option<bool> {
    driver::parameter(ctx, "RegistryDwords")?;
    let parameters = ctx.need::<Parameters>()?;
    let mut settings = parameters.against_scrubbing()?;
    // With 0, host memory that the driver allocates still holds its previous user's data.
    let host_memory = parameters.parameters.get("InitializeSystemMemoryAllocations");
    let is_left = host_memory.is_some_and(|value| value.as_str() == "0");
    if is_left {
        settings.push("InitializeSystemMemoryAllocations=0");
    }
    ctx.any_fault(settings.into_iter().map(|setting| format!("the driver has {setting}")))
}

fn stale_holders(ctx: &FactContext<'_>) -> Option<usize> {
    let mut found = Vec::new();
    for (gpu, processes) in assignment::uses(ctx) {
        for process in processes {
            let Some(owner) = assignment::owner_of(ctx, process) else { continue };
            let (Some(id), Some(occupancy)) = (&owner.workload, holdings::occupancy(ctx)) else {
                continue;
            };
            let what = process.describe(Slot { gpu: &gpu.uuid, instance: process.gpu_instance });
            let Some(occupant) = occupancy.occupants.iter().find(|occupant| occupant.id == *id)
            else {
                if !occupancy.partial && !holdings::was_running_when_listed(ctx, id) {
                    found.push(format!("{what} belongs to {id}, which has ended"));
                }
                continue;
            };
            let (_, listed_at) = ctx.need_dated::<Owners>()?;
            let age = owner
                .age_seconds
                .map(|age| SignedDuration::from_secs(i64::try_from(age).unwrap_or(i64::MAX)));
            let workload_age =
                occupant.started_at.map(|start| listed_at.duration_since(start) + CLOCK_SKEW);
            if age.zip(workload_age).is_some_and(|(age, workload_age)| age > workload_age) {
                found.push(format!(
                    "{what} is older than {}, so an earlier job left it",
                    occupant.label()
                ));
            }
        }
    }
    ctx.count_faults(found)
}

fn is_system(ctx: &FactContext<'_>, process: &Process) -> bool {
    assignment::owner_of(ctx, process).is_some_and(|owner| match &owner.workload {
        None => assignment::is_system_binary(ctx, owner),
        Some(id) => holdings::occupants(ctx)
            .iter()
            .any(|occupant| occupant.id == *id && ctx.config.system.includes(&occupant.workload)),
    })
}

fn idle_used(ctx: &FactContext<'_>) -> Option<u64> {
    let mut idle = Vec::new();
    for (gpu, processes) in assignment::uses(ctx) {
        // Check MIG instances one by one: each has a small overhead, and their sum would look like
        // residue.
        let instances = gpu.instances.iter().map(|part| (Some(part.gpu_instance), part.used_mib));
        let whole = gpu.instances.is_empty().then_some((None, gpu.used_mib));
        for (instance, used) in instances.chain(whole) {
            let slot = Slot { gpu: &gpu.uuid, instance };
            let on_slot = || {
                processes.iter().filter(|process| {
                    slot.overlaps(Slot { instance: process.gpu_instance, ..slot })
                })
            };
            if !on_slot().all(|process| is_system(ctx, process)) {
                continue;
            }
            let used = ctx.require_field::<Processes, _>(used, || {
                "it does not show the memory in use on every idle GPU".to_owned()
            })?;
            let used =
                on_slot().filter_map(|process| process.used_mib).fold(used, u64::saturating_sub);
            let device = hardware::gpus(ctx).iter().find(|device| device.uuid == gpu.uuid);
            let slices = device.map_or(1, |device| device.memory_slices(instance));
            idle.push((used.div_ceil(slices), used, slot));
        }
    }
    let Some((per_slice, used, slot)) = idle.into_iter().max() else { return Some(0) };
    ctx.detail(format!("{slot} is idle with {used} MiB in use"));
    Some(per_slice)
}

fn size_of(ctx: &FactContext<'_>, gpu: &Gpu, instance: Option<u32>) -> Option<u64> {
    let size = match instance {
        None => gpu.memory_mib,
        Some(id) => hardware::mig_devices(ctx, gpu)
            .iter()
            .find(|device| device.gpu_instance == id)
            .and_then(|device| device.memory_mib),
    };
    hardware::require_gpu_field(ctx, "memory size", size.filter(|size| *size > 0))
}

fn promised_memory_mib(ctx: &FactContext<'_>) -> Option<u64> {
    let mut promises = BTreeMap::<Slot<'_>, u64>::new();
    for held in holdings::current(ctx)? {
        if let Some(mib) = held.memory_mib {
            let total = promises.entry(held.slot).or_default();
            *total = total.saturating_add(mib);
        }
    }
    let mut most = 0;
    for (slot, total) in promises {
        let size = size_of(
            ctx,
            hardware::gpus(ctx).iter().find(|gpu| gpu.uuid == *slot.gpu)?,
            slot.instance,
        )?;
        if total > size {
            ctx.detail(format!("{slot} has {size} MiB, and {total} MiB are promised"));
        }
        most = most.max(total.saturating_mul(100).div_ceil(size));
    }
    Some(most)
}

fn device_memory(ctx: &FactContext<'_>) -> Option<u64> {
    let mut sizes = Vec::new();
    for gpu in hardware::gpus(ctx) {
        for slot in holdings::slots(ctx, gpu) {
            sizes.push((slot.instance, size_of(ctx, gpu, slot.instance)?));
        }
    }
    let Some(profile) = &ctx.principal.workload?.mig_profile else {
        // Without a MIG profile, the workload gets a whole GPU if the node has one, and otherwise
        // any instance.
        let whole =
            sizes.iter().filter(|(instance, _)| instance.is_none()).map(|(_, size)| *size).min();
        return whole.or(sizes.iter().map(|(_, size)| *size).min());
    };
    // A profile's name rounds its size up: `3g.40gb` has 40,448 MiB.
    let nominal = profile
        .split(['.', '+', '-'])
        .find_map(|part| part.strip_suffix("gb")?.parse::<u64>().ok());
    let nominal = nominal.unwrap_or(0).saturating_mul(1024);
    let matching = sizes.iter().filter(|(instance, size)| {
        instance.is_some() && (nominal / 5 * 4..=nominal).contains(size)
    });
    let smallest = matching.map(|(_, size)| *size).min();
    if smallest.is_none() {
        ctx.detail(format!("the node has no MIG device of the profile {profile}"));
    }
    Some(smallest.unwrap_or(0))
}
