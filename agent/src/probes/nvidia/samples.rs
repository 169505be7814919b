//! Each GPU's activity over the window.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::{Devices, GpuId, GpuSamples, Processes, Sample, Samples, Version};
use poolproof_protocol::Client;
use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::observation::{Round, output};

const QUERY: [&str; 3] =
    ["nvidia-smi", "--query-gpu=timestamp,uuid,utilization.gpu,memory.used", "--format=csv"];

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sampler {
    series: BTreeMap<GpuId, Vec<Sample>>,
    /// The last sample showed load on a GPU that has no process, so the next must be sent at once.
    is_lagging: bool,
    #[serde(default)]
    driver: DriverState,
}

/// What the last rounds saw of the driver.
#[derive(Default, Serialize, Deserialize)]
struct DriverState {
    version: Option<Version>,
    is_unloaded: bool,
    loaded_at: Option<Timestamp>,
}

impl DriverState {
    /// Returns when the driver was loaded, if that was within the window.
    fn update(&mut self, host: &Host, round: &Round, window: SignedDuration) -> Option<Timestamp> {
        match round.get::<Devices>().and_then(|devices| devices.driver_version.as_ref()) {
            None => self.is_unloaded = !host.has("/proc/driver/nvidia/version") || self.is_unloaded,
            Some(version) => {
                let is_replaced =
                    self.version.replace(version.clone()).is_some_and(|old| old != *version);
                if std::mem::take(&mut self.is_unloaded) || is_replaced {
                    self.loaded_at = Some(round.at);
                }
            }
        }
        self.loaded_at
            .filter(|at| (SignedDuration::ZERO..window).contains(&round.at.duration_since(*at)))
    }
}

impl Sampler {
    pub(crate) fn sample(
        &mut self,
        host: &Host,
        dcgm: Option<&Client>,
        round: &mut Round,
        window: SignedDuration,
    ) {
        let newest: Result<Samples, _> = match dcgm {
            Some(exporter) => round.extract(
                "dcgm",
                output("dcgm-exporter", exporter.get_bytes("", Duration::from_secs(5))),
            ),
            None => {
                let answer =
                    round.need::<Devices>().and_then(|_| Ok(super::run_smi(host, &QUERY)?));
                round.extract("nvidia-smi", output("nvidia-smi", answer))
            }
        };
        // Check the GPUs: behind a Service, another node's exporter may have answered.
        let newest = newest.and_then(|newest: Samples| {
            let is_here = |other: &GpuSamples| {
                round
                    .get::<Devices>()
                    .is_none_or(|all| all.gpus.iter().any(|gpu| gpu.uuid == other.uuid))
            };
            if newest.gpus.iter().all(is_here) {
                Ok(newest)
            } else {
                Err("dcgm-exporter shows another node's GPUs".to_owned())
            }
        });
        let (at, was_lagging) = (round.at, self.is_lagging);
        let driver_loaded_at = self.driver.update(host, round, window);
        let seen = newest.map(|newest| {
            let mut earlier = std::mem::take(&mut self.series);
            self.is_lagging = false;
            for GpuSamples { uuid, mut samples } in newest.gpus {
                let mut series = earlier.remove(&uuid).unwrap_or_default();
                if let Some(sample) = samples.pop() {
                    self.is_lagging |=
                        sample.utilization_percent > Some(0) && is_unused(round, &uuid);
                    crate::probes::keep(
                        &mut series,
                        Sample { at, ..sample },
                        |sample| sample.at,
                        window,
                    );
                }
                self.series.insert(uuid, series);
            }
            let series =
                self.series.clone().into_iter().map(|(uuid, samples)| GpuSamples { uuid, samples });
            Samples { gpus: series.collect(), driver_loaded_at }
        });
        round.put(seen).must_send = was_lagging || driver_loaded_at == Some(at);
    }
}

fn is_unused(round: &Round, gpu: &GpuId) -> bool {
    let mut gpus = round.get::<Processes>().into_iter().flat_map(|seen| &seen.gpus);
    gpus.any(|other| other.uuid == *gpu && other.processes.as_ref().is_some_and(Vec::is_empty))
}
