//! The ways of clearing a device, and when each must not be used.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use poolproof_evidence::{
    Canary, ClearingMethod, Devices, Gpu, GpuId, GpuSlot, Listing, Parameters, Setting,
    Virtualization,
};

use crate::host::Host;
use crate::probes::files;
use crate::probes::nvidia::{Driver, links};
use crate::settings::Method;

/// Sampling pauses during a clearing, and the rules allow a gap of at most two minutes.
pub(super) const TIMEOUT: Duration = Duration::from_secs(75);
/// Resetting a GPU of these architectures also resets its NVLink peers.
const RESET_TOGETHER: [&str; 5] = ["Kepler", "Maxwell", "Pascal", "Volta", "Turing"];

/// Runs a scrubber on the device of this name, and returns what it prints.
type Scrub<'a> = &'a (dyn Fn(&str) -> Result<Vec<u8>, String> + Sync);

/// What a method knows of the node.
pub(super) struct ClearingContext<'a> {
    pub(super) host: &'a Host,
    /// The agent's own folder.
    pub(super) state: &'a Path,
    pub(super) devices: &'a Devices,
    pub(super) listing: Option<&'a Listing>,
    pub(super) parameters: Option<&'a Parameters>,
    /// Devices that are granted to a workload or have a process.
    pub(super) busy: &'a [GpuSlot],
}

#[derive(Clone)]
pub(super) enum Attempt {
    Done {
        what: String,
        canary: Option<Canary>,
    },
    /// The method failed, or was not safe to try.
    Failed(String),
}

impl Method {
    pub(super) fn recorded_as(&self) -> ClearingMethod {
        match self {
            Self::Reset => ClearingMethod::Reset,
            Self::Scrubber(_) | Self::ShippedScrubber(_) => ClearingMethod::Overwrite,
            Self::DriverScrub => ClearingMethod::DriverScrub,
        }
    }
}

impl ClearingContext<'_> {
    /// Tries a method on devices that are not busy.
    pub(super) fn apply(&self, method: &Method, slots: &[GpuSlot]) -> Vec<Attempt> {
        match method {
            Method::Reset => self.reset(slots),
            Method::DriverScrub => slots.iter().map(|slot| self.rely_on_driver(slot)).collect(),
            Method::Scrubber(program) => self.run_site_scrubber(program, slots),
            Method::ShippedScrubber(program) => {
                self.scrub_all(slots, (program, program), &|device| {
                    let file = File::open(program).map_err(|error| error.to_string())?;
                    Ok(Driver::find(self.host).run_own(self.host, file, device, TIMEOUT)?)
                })
            }
        }
    }

    fn gpu(&self, slot: &GpuSlot) -> Option<&Gpu> {
        self.devices.gpus.iter().find(|gpu| gpu.uuid == slot.gpu)
    }

    /// Resets all the GPUs in one run, since a second `nvidia-smi` would count as a user of them.
    /// If that fails, it resets each NVLink group separately, in case only one GPU is at fault.
    fn reset(&self, slots: &[GpuSlot]) -> Vec<Attempt> {
        let mut links = None;
        let groups: Vec<_> = slots.iter().map(|slot| self.reset_with(slot, &mut links)).collect();
        let all: BTreeSet<_> = groups.iter().flatten().flatten().cloned().collect();
        let (start, mut runs) = (Instant::now(), BTreeMap::new());
        let mut run = |gpus: &BTreeSet<GpuId>| {
            runs.entry(gpus.clone()).or_insert_with(|| self.run_reset(gpus)).clone()
        };
        let mut attempt = |group| match run(&all) {
            Attempt::Failed(_) if start.elapsed() < TIMEOUT / 2 => run(group),
            attempt => attempt,
        };
        groups
            .iter()
            .map(|group| {
                group.as_ref().map_or_else(|why| Attempt::Failed(why.clone()), &mut attempt)
            })
            .collect()
    }

    fn run_reset(&self, gpus: &BTreeSet<GpuId>) -> Attempt {
        let ids = Vec::from_iter(gpus.iter().map(GpuId::as_str)).join(",");
        let command = ["nvidia-smi", "--gpu-reset", "-i", &ids];
        match Driver::find(self.host).run_tool(self.host, &command, TIMEOUT) {
            Ok(_) => Attempt::Done { what: command.join(" "), canary: None },
            Err(failure) => Attempt::Failed(failure.into()),
        }
    }

    /// The GPUs that are reset together with this one, if all of them are free.
    fn reset_with(
        &self,
        slot: &GpuSlot,
        links: &mut Option<Result<links::Links, String>>,
    ) -> Result<BTreeSet<GpuId>, String> {
        if self.busy.iter().any(|busy| busy.overlaps(slot)) {
            return Err("a program of the site's own has it open".to_owned());
        }
        let architecture = self.gpu(slot).and_then(|gpu| gpu.architecture.as_deref());
        let group = if architecture.is_none_or(|name| RESET_TOGETHER.contains(&name)) {
            let links = links.get_or_insert_with(|| links::read(self.host, self.devices));
            links::reach(links.as_ref().map_err(String::clone)?, &slot.gpu)
        } else {
            [slot.gpu.clone()].into()
        };
        for gpu in self.devices.gpus.iter().filter(|gpu| group.contains(&gpu.uuid)) {
            if gpu.mig.is_none_or(|mig| mig.current == Setting::Enabled) {
                return Err(format!("a reset would undo the MIG instances of {}", gpu.uuid));
            } else if self.busy.iter().any(|busy| busy.gpu == gpu.uuid) {
                return Err(format!(
                    "a reset would take its NVLink peer {} along, which is in use",
                    gpu.uuid
                ));
            }
        }
        Ok(group)
    }

    fn rely_on_driver(&self, slot: &GpuSlot) -> Attempt {
        let is_whole_card = |gpu: &Gpu| {
            matches!(gpu.virtualization, Some(Virtualization::None | Virtualization::PassThrough))
        };
        match self.parameters.and_then(Parameters::against_scrubbing).as_deref() {
            None => Attempt::Failed("the driver's parameters are unseen".to_owned()),
            Some([setting, ..]) => Attempt::Failed(format!("the driver has {setting}")),
            Some([]) if !self.gpu(slot).is_some_and(is_whole_card) => {
                Attempt::Failed("the driver may not scrub a vGPU".to_owned())
            }
            Some([]) => {
                let what =
                    "nothing: no process held it, and RMDisableScrubOnFree was not set".to_owned();
                Attempt::Done { what, canary: None }
            }
        }
    }

    fn run_site_scrubber(&self, program: &str, slots: &[GpuSlot]) -> Vec<Attempt> {
        // The threads must not all make the links to the driver's libraries at once.
        let preparing = parking_lot::Mutex::new(());
        self.scrub_all(slots, (Path::new(program), &self.host.locate(program)), &|device| {
            let (lock, driver) = (preparing.lock(), Driver::find(self.host));
            let mut invocation =
                driver.for_host_program(self.host, self.state, &[program, device], TIMEOUT)?;
            drop(lock);
            invocation.variables.push(("CUDA_VISIBLE_DEVICES", device.to_owned()));
            Ok(self.host.run_in("/", invocation)?)
        })
    }

    /// Scrubs all the devices at once. `program` is the scrubber's name, and where the agent finds it.
    fn scrub_all(
        &self,
        slots: &[GpuSlot],
        program: (&Path, &Path),
        run: Scrub<'_>,
    ) -> Vec<Attempt> {
        std::thread::scope(|scope| {
            let runs = Vec::from_iter(
                slots.iter().map(|slot| scope.spawn(move || self.scrub(slot, program, run))),
            );
            let broken = |_| Attempt::Failed("the scrubber's thread broke".to_owned());
            runs.into_iter().map(|run| run.join().unwrap_or_else(broken)).collect()
        })
    }

    fn scrub(&self, slot: &GpuSlot, (program, file): (&Path, &Path), run_on: Scrub<'_>) -> Attempt {
        let program = program.display();
        let Some(device) = self.name_for_cuda(slot) else {
            return Attempt::Failed("`nvidia-smi -L` does not name the instance".to_owned());
        };
        let run = || {
            let digest = files::digest_of(file).map_err(|error| format!("{program}: {error}"))?;
            let printed = run_on(device)?;
            let printed = String::from_utf8_lossy(&printed);
            // Unreadable output is a failure, since it may have reported leftover data.
            let result = printed
                .lines()
                .rfind(|line| line.trim_start().starts_with('{'))
                .map(serde_json::from_str);
            let canary =
                result.transpose().map_err(|error| format!("the result of {program}: {error}"))?;
            Ok(Attempt::Done {
                what: format!("{program} {device}, where the program is {digest}"),
                canary,
            })
        };
        run().unwrap_or_else(Attempt::Failed)
    }

    fn name_for_cuda<'s>(&'s self, slot: &'s GpuSlot) -> Option<&'s str> {
        let Some(instance) = slot.gpu_instance else { return Some(slot.gpu.as_str()) };
        let index = self
            .gpu(slot)?
            .mig_devices
            .iter()
            .flatten()
            .find(|mig| mig.gpu_instance == instance)?
            .index;
        let listed = self.listing?.gpus.iter().find(|gpu| gpu.uuid == slot.gpu)?;
        Some(listed.mig_devices.iter().find(|mig| mig.index == index)?.uuid.as_str())
    }
}
