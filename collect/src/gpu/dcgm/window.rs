//! Collects points of DCGM series into each host's samples.

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_evidence::{GpuId, GpuSamples, NodeName, Sample, Samples};
use serde::Deserialize;

use crate::reader::{About, Context, ReadError, Reading};

/// DCGM uses values from here up to mean "no value".
const BLANK: f64 = 0x7fff_fff0 as f64;
/// The same, for a field that holds more than 32 bits.
const WIDE_BLANK: f64 = (1_u64 << 47) as f64;
const MIB: f64 = 1_048_576.0;

#[derive(Clone, Copy)]
pub(super) enum Metric {
    UtilizationPercent,
    UtilizationRatio,
    EngineActive,
    UsedMib,
    UsedBytes,
    LastXid,
}

impl Metric {
    /// dcgm-exporter 4.9 renamed every metric, and changed the unit of two.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "DCGM_FI_DEV_GPU_UTIL" => Some(Self::UtilizationPercent),
            "DCGM_FI_DEV_GPU_UTIL_RATIO" => Some(Self::UtilizationRatio),
            "DCGM_FI_PROF_GR_ENGINE_ACTIVE" | "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO" => {
                Some(Self::EngineActive)
            }
            "DCGM_FI_DEV_FB_USED" => Some(Self::UsedMib),
            "DCGM_FI_DEV_FB_USED_BYTES" => Some(Self::UsedBytes),
            "DCGM_FI_DEV_XID_ERRORS" | "DCGM_FI_DEV_XID_ERROR" => Some(Self::LastXid),
            _ => None,
        }
    }
}

/// The labels that say which device a series is about.
#[derive(Default, Deserialize)]
pub(super) struct Labels {
    #[serde(rename = "UUID")]
    uuid: Option<String>,
    #[serde(rename = "GPU_I_ID")]
    instance: Option<String>,
    #[serde(rename = "Hostname")]
    old_hostname: Option<String>,
    hostname: Option<String>,
}

impl Labels {
    pub(super) fn set(&mut self, name: &str, value: &str) {
        let label = match name {
            "UUID" => &mut self.uuid,
            "GPU_I_ID" => &mut self.instance,
            "Hostname" => &mut self.old_hostname,
            "hostname" => &mut self.hostname,
            _ => return,
        };
        *label = Some(value.to_owned());
    }
}

/// Treats an empty label as absent, as Prometheus does.
fn given(label: &Option<String>) -> Option<&str> {
    label.as_deref().filter(|value| !value.is_empty())
}

/// What one GPU or MIG instance reported at one time.
#[derive(Default)]
struct Values {
    utilization: Option<u8>,
    engine_active: Option<u8>,
    used_mib: Option<u64>,
}

impl Values {
    fn percent(&self) -> Option<u8> {
        self.utilization.or(self.engine_active)
    }
}

/// One GPU at one time.
#[derive(Default)]
struct Moment {
    whole: Values,
    instances: BTreeMap<String, Values>,
}

impl Moment {
    fn sample(&self, at: Timestamp) -> Sample {
        let mut utilization_percent = self.whole.percent();
        let mut used_mib = self.whole.used_mib;
        if !self.instances.is_empty() {
            // The GPU's value is unknown if any instance's is, since that one may be busy.
            let parts = || self.instances.values();
            let busiest = parts().try_fold(0, |most, part| Some(part.percent()?.max(most)));
            let sum = parts().try_fold(0_u64, |sum, part| sum.checked_add(part.used_mib?));
            utilization_percent = utilization_percent.max(busiest);
            used_mib = used_mib.max(sum);
        }
        Sample { at, utilization_percent, used_mib }
    }
}

type Gpus = BTreeMap<GpuId, BTreeMap<Timestamp, Moment>>;

#[derive(Default)]
pub(super) struct Window {
    hosts: BTreeMap<Option<NodeName>, Gpus>,
}

impl Window {
    pub(super) fn add(
        &mut self,
        metric: Metric,
        labels: &Labels,
        at: Timestamp,
        value: f64,
        context: &mut Context<'_>,
    ) -> Result<(), String> {
        let uuid: GpuId = given(&labels.uuid).ok_or("a series has no `UUID` label")?.parse()?;
        let host = given(&labels.old_hostname).or(given(&labels.hostname));
        let host: Option<NodeName> = host.map(str::parse).transpose()?;
        let blank = if matches!(metric, Metric::UsedBytes) { WIDE_BLANK } else { BLANK };
        let value = Some(value).filter(|value| (0.0..blank).contains(value));
        let mut seen = Values::default();
        match metric {
            Metric::UtilizationPercent => seen.utilization = value.and_then(percent),
            Metric::UtilizationRatio => seen.utilization = value.and_then(ratio_in_percent),
            Metric::EngineActive => seen.engine_active = value.and_then(ratio_in_percent),
            Metric::UsedMib => seen.used_mib = value.map(|mib| mib.ceil() as u64),
            Metric::UsedBytes => seen.used_mib = value.map(|bytes| (bytes / MIB).ceil() as u64),
            Metric::LastXid => {
                if let Some(code) = value.filter(|code| *code > 0.0) {
                    context.note(format!(
                        "{uuid} last reported Xid {code}, but the gauge gives no time or count: \
                         import the kernel log with `xid`"
                    ));
                }
                return Ok(());
            }
        }
        let moment =
            self.hosts.entry(host).or_default().entry(uuid).or_default().entry(at).or_default();
        let values = match given(&labels.instance) {
            Some(instance) => moment.instances.entry(instance.to_owned()).or_default(),
            None => &mut moment.whole,
        };
        // A shared GPU has a copy of each series for every pod on it.
        values.utilization = values.utilization.max(seen.utilization);
        values.engine_active = values.engine_active.max(seen.engine_active);
        values.used_mib = values.used_mib.max(seen.used_mib);
        Ok(())
    }

    /// One reading for each host, as of its last sample.
    pub(super) fn readings(self) -> Result<Vec<Reading>, ReadError> {
        if self.hosts.is_empty() {
            return Err(ReadError::new(
                "there is no series of `DCGM_FI_DEV_GPU_UTIL`, `DCGM_FI_PROF_GR_ENGINE_ACTIVE` or \
                 `DCGM_FI_DEV_FB_USED`, nor of their newer names",
            ));
        }
        let reading = |(host, gpus): (Option<NodeName>, Gpus)| {
            let observed_at = gpus.values().flat_map(BTreeMap::keys).max().copied();
            let gpus = gpus.into_iter().map(|(uuid, moments)| GpuSamples {
                uuid,
                samples: moments.iter().map(|(at, moment)| moment.sample(*at)).collect(),
            });
            let evidence = Samples { gpus: gpus.collect(), driver_loaded_at: None }.into();
            Reading {
                about: host.map_or(About::ThisNode, About::ReportedHostname),
                observed_at,
                evidence,
            }
        };
        Ok(self.hosts.into_iter().map(reading).collect())
    }
}

/// Rounds up, so that a little work never reads as none.
fn percent(value: f64) -> Option<u8> {
    (value <= 100.0).then(|| value.ceil() as u8)
}

/// Six decimals are printed; rounding to them keeps 0.07 from becoming 8%.
fn ratio_in_percent(ratio: f64) -> Option<u8> {
    percent((ratio.min(1.0) * 1e6).round() / 1e4)
}
