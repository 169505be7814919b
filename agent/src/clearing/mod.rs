//! Clears each GPU between tenants, and logs every use and clearing.

mod allocations;

mod log;
mod methods;
mod notice;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::{
    Clearing, ClearingCheck, ClearingRecord, Devices, EndedUse, Gpu, GpuSlot, Layout, Occupancy,
    Parameters, Processes, Workload,
};
use poolproof_protocol::AgentConfig;

pub(crate) use self::allocations::Allocations;
use self::log::{Event, Log};
pub use self::log::{LogError, check_log};
use self::methods::{Attempt, ClearingContext};
pub(crate) use self::notice::ScrubNotice;
use crate::host::Host;
use crate::observation::Round;
use crate::persisted::Persisted;
use crate::probes::gpus;
use crate::settings::{Method, Settings};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const MAX_PAUSE: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct Clearer {
    path: PathBuf,
    log: Result<Log, String>,
    pub(crate) allocations: Persisted<Allocations>,
    retries: BTreeMap<GpuSlot, RetryState>,
}

/// The failed attempts to clear one device, and the backoff before the next.
#[derive(Default)]
struct RetryState {
    /// The reasons that were logged already.
    reasons: Vec<String>,
    pause: SignedDuration,
    until: Timestamp,
}

fn ended_use(slot: &GpuSlot, workload: Option<Workload>, ended_at: Timestamp) -> EndedUse {
    let GpuSlot { gpu, gpu_instance } = slot.clone();
    EndedUse { gpu, gpu_instance, tenant: None, workload, class: None, ended_at }
}

impl Clearer {
    pub(crate) fn open(state: &Path) -> Self {
        let path = state.join("clearing.jsonl");
        Self {
            log: Log::open(&path),
            path,
            allocations: Persisted::open(state, "tenures.json"),
            retries: BTreeMap::new(),
        }
    }

    pub(crate) fn summary(&mut self, config: &AgentConfig) -> Result<Clearing, String> {
        if self.log.is_err() {
            self.log = Log::open(&self.path);
        }
        Ok(self.log.as_ref().map_err(String::clone)?.summary(config.is_dedicated))
    }

    /// Logs the uses that have ended.
    pub(crate) fn log_ended_uses(
        &mut self,
        round: &Round,
        layout: &Layout<'_>,
        occupancy: &Occupancy,
        config: &AgentConfig,
    ) -> Result<(), String> {
        // Work on a copy, so that a holder is dropped only once its use is in the log.
        let mut allocations = self.allocations.value.clone();
        // On a dedicated pool, a pod that ended before it was identified almost certainly belonged to the pool's tenant. If not, the gate
        // asks for a clearing.
        let ended = allocations.update(layout, occupancy).into_iter();
        let ended = ended.filter(|holder| holder.workload.is_some() || !config.is_dedicated);
        for holder in ended.chain(allocations.end_unauthorised_uses(round, occupancy, config)) {
            for slot in &holder.slots {
                // Retry at once: this device may have been what blocked the reset of its NVLink
                // peers.
                self.retries.values_mut().for_each(|retry| retry.until = Timestamp::MIN);
                self.append(Event::Used(
                    ended_use(slot, holder.workload.clone(), Timestamp::now()).into(),
                ))?;
            }
        }
        self.allocations.value = allocations;
        self.allocations.save()
    }

    /// Whether some use is not yet logged, or not yet cleared.
    pub(crate) fn has_pending_work(
        &self,
        settings: &Settings,
        devices: &Devices,
        config: &AgentConfig,
    ) -> bool {
        self.allocations.value.has_unlogged_jobs()
            || self.log.is_err()
            || !self.uncleared(settings, devices, config).is_empty()
    }

    /// The devices that are granted to nobody and need clearing.
    fn uncleared(
        &self,
        settings: &Settings,
        devices: &Devices,
        config: &AgentConfig,
    ) -> Vec<GpuSlot> {
        let Ok(log) = &self.log else { return Vec::new() };
        let mut slots = allocations::slots(devices);
        slots.retain(|slot| {
            // On a dedicated pool, only the gate knows which uses were another tenant's.
            let reported = config
                .hand_overs
                .iter()
                .filter(|(other, _)| other.overlaps(slot))
                .map(|(_, at)| *at);
            let since = reported.chain(log.last_use(slot).filter(|_| !config.is_dedicated)).max();
            let record = log.last_record(slot, must_be_thorough(settings, config));
            let is_cleared = record.is_some_and(|record| {
                Some(record.at) >= since
                    && record.fault(idle_memory_mib(config, Some(devices), record)).is_none()
            });
            !is_cleared && !self.allocations.value.held().any(|held| held.overlaps(slot))
        });
        slots
    }

    /// The uncleared devices that are idle and not in backoff.
    pub(crate) fn due(
        &self,
        settings: &Settings,
        round: &Round,
        config: &AgentConfig,
    ) -> Vec<GpuSlot> {
        let (Some(devices), Some(processes)) = (round.get(), round.get()) else {
            return Vec::new();
        };
        let mut in_use = unreadable_gpus(devices, processes);
        in_use.extend(gpus::users(round, config).into_iter().map(|(slot, _)| slot));
        let mut slots = self.uncleared(settings, devices, config);
        slots.retain(|slot| {
            let is_in_backoff = self.retries.get(slot).is_some_and(|retry| retry.until > round.at);
            !settings.methods.is_empty()
                && !is_in_backoff
                && !in_use.iter().any(|other| other.overlaps(slot))
        });
        slots
    }

    /// Applies a method to the devices that are due. `round` must be fresh, and list every grant.
    pub(crate) fn clear(
        &mut self,
        host: &Host,
        (settings, method): (&Settings, &Method),
        round: &Round,
        layout: &Layout<'_>,
        config: &AgentConfig,
    ) -> Result<(), String> {
        let slots = self.due(settings, round, config);
        let mut busy = in_use(layout.devices, round.need()?, &[]);
        busy.extend(self.allocations.value.held().cloned());
        let context = ClearingContext {
            host,
            state: self.path.parent().unwrap_or(&self.path),
            devices: layout.devices,
            listing: layout.listing,
            parameters: round.get::<Parameters>(),
            busy: &busy,
        };
        let attempts = context.apply(method, &slots);
        let mut after = Round::new(&config.pool, &settings.node);
        if attempts.iter().any(|attempt| matches!(attempt, Attempt::Done { .. })) {
            gpus::report(host, &mut after);
        }
        // Any process on a device that was due belongs to a system workload.
        let system_pids = gpus::pids(round);
        slots.iter().zip(attempts).try_for_each(|(slot, attempt)| {
            self.check_and_log(slot, method, attempt, (&after, &system_pids), config)
        })
    }

    /// Doubles the backoff of the devices that no method has cleared.
    pub(crate) fn postpone(&mut self, slots: &[GpuSlot]) {
        for (_, retry) in self.retries.iter_mut().filter(|(slot, _)| slots.contains(slot)) {
            retry.pause = (retry.pause * 2).clamp(FIRST_PAUSE, MAX_PAUSE);
            retry.until = Timestamp::now().checked_add(retry.pause).unwrap_or_default();
        }
    }

    /// Checks and logs an attempt.
    fn check_and_log(
        &mut self,
        slot: &GpuSlot,
        method: &Method,
        attempt: Attempt,
        (after, system_pids): (&Round, &[u32]),
        config: &AgentConfig,
    ) -> Result<(), String> {
        let (method, at) = (method.recorded_as(), after.at);
        let reason = match attempt {
            Attempt::Failed(why) => why,
            Attempt::Done { what, canary } => match memory_in_use(after, slot, system_pids) {
                Err(why) => format!("after `{what}`, {why}"),
                Ok(used_mib) => {
                    let GpuSlot { gpu, gpu_instance } = slot.clone();
                    let check = Some(ClearingCheck { used_mib: Some(used_mib), canary });
                    let record =
                        ClearingRecord { gpu, gpu_instance, at, method, done: Some(what), check };
                    let fault = record.fault(idle_memory_mib(config, after.get(), &record));
                    self.append(Event::Cleared(record))?;
                    match &fault {
                        Some(fault) => {
                            tracing::error!("the clearing of {slot} {fault}");
                            self.retries.entry(slot.clone()).or_default();
                        }
                        None => drop(self.retries.remove(slot)),
                    }
                    return Ok(());
                }
            },
        };
        if !self.retries.entry(slot.clone()).or_default().reasons.contains(&reason) {
            tracing::warn!("cannot clear {slot}: {reason}");
            self.append(Event::Failed { slot: slot.clone(), at, method, reason: reason.clone() })?;
            self.retries.entry(slot.clone()).or_default().reasons.push(reason);
        }
        Ok(())
    }

    fn append(&mut self, event: Event) -> Result<(), String> {
        self.log.as_mut().map_err(|why| why.clone())?.append(event)
    }
}

/// The most memory that a record's GPU or instance may show in use.
fn idle_memory_mib(
    config: &AgentConfig,
    devices: Option<&Devices>,
    record: &ClearingRecord,
) -> u64 {
    let gpu = devices.and_then(|all| all.gpus.iter().find(|gpu| gpu.uuid == record.gpu));
    config
        .idle_memory_mib
        .saturating_mul(gpu.map_or(1, |gpu| gpu.memory_slices(record.gpu_instance)))
}

/// A dedicated pool needs a reset or an overwrite, if the node is configured for either.
fn must_be_thorough(settings: &Settings, config: &AgentConfig) -> bool {
    config.is_dedicated && can_be_thorough(settings)
}

pub(crate) fn can_be_thorough(settings: &Settings) -> bool {
    settings.methods.iter().any(|method| method.recorded_as().is_thorough())
}

/// The configured methods that the pool accepts, in order.
pub(crate) fn methods<'a>(
    settings: &'a Settings,
    config: &AgentConfig,
) -> impl Iterator<Item = &'a Method> {
    let must_be_thorough = must_be_thorough(settings, config);
    settings
        .methods
        .iter()
        .filter(move |method| method.recorded_as().is_thorough() >= must_be_thorough)
}

/// The GPUs whose list of processes could not be read.
fn unreadable_gpus(devices: &Devices, processes: &Processes) -> Vec<GpuSlot> {
    let has_process_list = |gpu: &Gpu| {
        processes.gpus.iter().any(|other| other.uuid == gpu.uuid && other.processes.is_some())
    };
    devices
        .gpus
        .iter()
        .filter(|gpu| !has_process_list(gpu))
        .map(|gpu| GpuSlot { gpu: gpu.uuid.clone(), gpu_instance: None })
        .collect()
}

/// The devices that may be in use: their processes are unreadable, or include one that is not in `system_pids`.
fn in_use(devices: &Devices, processes: &Processes, system_pids: &[u32]) -> Vec<GpuSlot> {
    let mut slots = unreadable_gpus(devices, processes);
    for gpu in &processes.gpus {
        let others =
            gpu.processes.iter().flatten().filter(|process| !system_pids.contains(&process.pid));
        slots.extend(
            others.map(|process| GpuSlot {
                gpu: gpu.uuid.clone(),
                gpu_instance: process.gpu_instance,
            }),
        );
    }
    slots
}

fn memory_in_use(round: &Round, slot: &GpuSlot, system_pids: &[u32]) -> Result<u64, String> {
    let (devices, processes): (_, &Processes) = (round.need()?, round.need()?);
    if in_use(devices, processes, system_pids).iter().any(|busy| busy.overlaps(slot)) {
        return Err("a process was using the GPU".to_owned());
    }
    let gpu = processes
        .gpus
        .iter()
        .find(|gpu| gpu.uuid == slot.gpu)
        .ok_or("the GPU was no longer listed")?;
    let used = match slot.gpu_instance {
        Some(id) => gpu
            .instances
            .iter()
            .find(|instance| instance.gpu_instance == id)
            .and_then(|instance| instance.used_mib),
        None => gpu.used_mib,
    };
    used.ok_or("the GPU's memory use was not reported".to_owned())
}
