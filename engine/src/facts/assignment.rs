//! Whether the processes on each GPU are the ones that were granted it.

use poolproof_evidence::{
    Body, GpuUse, Grants, Owners, Process, ProcessOwner, Processes, Runtime, Scheduler, Slot,
    SlurmConfig, Toolkit, WorkloadId,
};

use super::context::FactContext;
use super::{FactSpec, hardware, holdings};

pub(super) fn facts() -> Vec<FactSpec> {
    let reads = [&holdings::READS[..], &[Processes::KIND, Owners::KIND]].concat();
    vec![
        FactSpec::node(
            "assignment.strangers",
            "Processes on a GPU that was not granted to them",
            &reads,
            unauthorised_processes,
        ),
        FactSpec::node(
            "assignment.loopholes",
            "Settings that let a workload take a GPU that it was not granted",
            &[Grants::KIND, Runtime::KIND, Toolkit::KIND, SlurmConfig::KIND],
            settings_that_bypass_grants,
        ),
    ]
}

/// Each GPU with its processes. Records a gap unless the list covers all GPUs and processes.
pub(super) fn uses<'a>(ctx: &FactContext<'a>) -> Vec<(&'a GpuUse, &'a [Process])> {
    let gpus = hardware::gpus(ctx);
    let Some(seen) = ctx.need::<Processes>() else {
        // Report both kinds as missing, since the user must capture them together.
        ctx.need::<Owners>();
        return Vec::new();
    };
    let shown = seen.gpus.iter().filter_map(|gpu| Some((gpu, gpu.processes.as_deref()?)));
    let shown: Vec<_> = shown.collect();
    if seen.partial {
        ctx.incomplete::<Processes>("it shows compute processes alone".to_owned());
    } else if !gpus.iter().all(|gpu| shown.iter().any(|(used, _)| used.uuid == gpu.uuid)) {
        ctx.incomplete::<Processes>(
            "it does not show every GPU's processes: run the tool as root, on the host".to_owned(),
        );
    }
    shown
}

/// The owner of a process. Records a gap if it is unknown.
pub(super) fn owner_of<'a>(ctx: &FactContext<'a>, process: &Process) -> Option<&'a ProcessOwner> {
    let owner = ctx.need::<Owners>()?.processes.iter().find(|owner| owner.pid == process.pid);
    ctx.require_field::<Owners, _>(owner, || {
        format!("it does not list the process {}", process.pid)
    })
}

/// Whether a process is a listed system program that runs outside any pod or job.
pub(super) fn is_system_binary(ctx: &FactContext<'_>, owner: &ProcessOwner) -> bool {
    let listed = |path: &String| ctx.config.system.includes_binary(path);
    owner.workload.is_none() && owner.executable.as_ref().is_some_and(listed)
}

fn unauthorised_processes(ctx: &FactContext<'_>) -> Option<usize> {
    let (holdings, occupancy) = (holdings::current(ctx), holdings::occupancy(ctx));
    let mut found = Vec::new();
    for (gpu, processes) in uses(ctx) {
        for process in processes {
            let slot = Slot { gpu: &gpu.uuid, instance: process.gpu_instance };
            let Some(owner) = owner_of(ctx, process).filter(|owner| !is_system_binary(ctx, owner))
            else {
                continue;
            };
            let what = process.describe(slot);
            let Some(id) = &owner.workload else {
                found.push(format!("{what} belongs to no pod or job"));
                continue;
            };
            let (Some(holdings), Some(occupancy)) = (&holdings, occupancy) else { continue };
            let granted =
                holdings.iter().any(|held| held.occupant.id == *id && held.slot.covers(slot));
            match occupancy.occupants.iter().find(|occupant| occupant.id == *id) {
                None if occupancy.partial || holdings::was_running_when_listed(ctx, id) => {}
                // Not a breach yet. `memory.stale_holders` blocks the node until the process exits.
                None if is_shutting_down(ctx, id, slot) => {}
                None => {
                    found.push(format!("{what} belongs to {id}, which the scheduler does not show"))
                }
                Some(occupant) if granted || ctx.config.system.includes(&occupant.workload) => {}
                Some(occupant) => found.push(format!(
                    "{what} belongs to {}, which was not granted it",
                    occupant.label()
                )),
            }
        }
    }
    ctx.count_faults(found)
}

fn is_shutting_down(ctx: &FactContext<'_>, id: &WorkloadId, slot: Slot<'_>) -> bool {
    let seen_at = ctx.need_dated::<Processes>().map(|(_, time)| time);
    seen_at.is_some_and(|time| ctx.records().held_recently(id, slot, time))
}

fn has_no_toolkit(ctx: &FactContext<'_>) -> bool {
    !ctx.has_current(&Runtime::KIND)
        && ctx.has_current(&Toolkit::KIND)
        && ctx.need::<Toolkit>().is_some_and(Toolkit::is_unused)
}

fn settings_that_bypass_grants(ctx: &FactContext<'_>) -> Option<usize> {
    let settings = match ctx.need::<Grants>()?.scheduler {
        // Both ways around the scheduler are the toolkit's.
        Scheduler::Kubernetes if has_no_toolkit(ctx) => return Some(0),
        Scheduler::Kubernetes => {
            let runtime = ctx.need::<Runtime>()?;
            [
                (
                    runtime.envvar_when_unprivileged,
                    "any container can take GPUs with NVIDIA_VISIBLE_DEVICES",
                ),
                (
                    runtime.no_cgroups,
                    "the container toolkit leaves device cgroups alone (no-cgroups)",
                ),
            ]
        }
        Scheduler::Slurm => {
            let slurm = ctx.need::<SlurmConfig>()?;
            let cgroups = slurm
                .task_plugins
                .iter()
                .any(|plugin| plugin.trim_start_matches("task/") == "cgroup");
            let constrained = ctx.require_field::<SlurmConfig, _>(slurm.constrain_devices, || {
                "it does not show ConstrainDevices".to_owned()
            });
            [
                (!cgroups, "Slurm's TaskPlugin lacks task/cgroup"),
                (constrained == Some(false), "Slurm's ConstrainDevices is off"),
            ]
        }
    };
    ctx.count_faults(
        settings.into_iter().filter(|(open, _)| *open).map(|(_, what)| what.to_owned()),
    )
}
