//! A busy Kubernetes node, as its agent and its gate report it round after round.
//!
//! It runs six system pods, and a sensitive job on each GPU. Four of the jobs change each hour.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::envelope::{SigningIdentity, Subject};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{
    Body, Device, Devices, Document, Evidence, GpuId, GpuSamples, GpuUse, Grant, Grants, Header,
    Kinds, Occupancy, Occupant, Owners, Process, ProcessOwner, Processes, Record, Registered,
    Sample, Samples, Traffic,
};
use poolproof_store::Label;
use serde::{Deserialize, Serialize};

use crate::Outcome;

static KINDS: LazyLock<Kinds> = LazyLock::new(Kinds::built_in);

/// The agent's mean period is 28.5 s, and it sends the kinds that last five minutes every fourth time.
pub(crate) const ROUND: SignedDuration = SignedDuration::from_secs(114);
const SAMPLE: SignedDuration = SignedDuration::from_millis(28_500);
/// The agent's window of 15 minutes, and a minute to spare.
const SAMPLES: i64 = 34;
/// The kinds that last 15 minutes come this often, in seconds.
const SLOW_ROUND: i64 = 314;
const SYSTEM_PODS: usize = 6;
const NAMESPACES: u64 = 20;

/// The end of a node's chain.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    next: u64,
    previous: Option<Digest>,
}

pub(crate) struct Node {
    pub(crate) number: u32,
    pub(crate) header: Header,
    pub(crate) identity: SigningIdentity,
    /// One document of each kind.
    pub(crate) models: Vec<Evidence>,
    /// `None` for an agent of 0.1.0.
    pub(crate) head: Option<Head>,
}

/// The kinds that a record lists, and the devices.
pub(crate) fn is_of_brief_round(evidence: &Evidence) -> bool {
    Record::LISTS.contains(&evidence.kind()) || evidence.kind() == Devices::KIND
}

/// The same numbers for the same inputs.
fn random(inputs: [u64; 3]) -> fastrand::Rng {
    fastrand::Rng::with_seed(
        inputs.into_iter().fold(0, |seed, input| fastrand::Rng::with_seed(seed ^ input).u64(..)),
    )
}

fn uid(random: &mut fastrand::Rng) -> String {
    format!(
        "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
        random.u32(..),
        random.u16(..),
        random.u16(..),
        random.u16(..),
        random.u64(..1 << 48)
    )
}

impl Node {
    fn model<T: Registered>(&self) -> Outcome<&T> {
        Ok(self.models.iter().find_map(T::within).ok_or("the node lacks a kind")?)
    }

    /// The job on a GPU at some time, with its process.
    fn job(&self, gpu: u64, at: Timestamp) -> Outcome<(Occupant, u32)> {
        let offset = 900 * gpu as i64 + i64::from(self.number) % 900;
        let start = (at.as_second() - offset).div_euclid(7200) * 7200 + offset;
        let mut random = random([self.number.into(), gpu, start.unsigned_abs()]);
        let mut job =
            self.model::<Occupancy>()?.occupants.first().ok_or("the node runs nothing")?.clone();
        (job.id, job.started_at) =
            (uid(&mut random).parse()?, Some(Timestamp::from_second(start)?));
        job.workload.owner = format!("team-{}", random.u64(..NAMESPACES));
        job.workload.name = format!("train-{:x}-worker-{gpu}", random.u32(..));
        job.workload.class = Some("sensitive".to_owned());
        job.workload.artifacts.iter_mut().for_each(|image| image.running_digest = image.digest);
        Ok((job, 8 * random.u32(1000..500_000) + gpu as u32))
    }

    fn system_pod(&self, mut pod: Occupant, index: usize) -> Outcome<Occupant> {
        (pod.id, pod.gpus, pod.started_at) =
            (uid(&mut random([self.number.into(), 99, index as u64])).parse()?, 0, None);
        (pod.workload.owner, pod.workload.class) = ("platform".to_owned(), None);
        pod.workload.name = format!("daemon-{index}-{:05x}", self.number);
        Ok(pod)
    }

    fn reading(&self, gpu: u64, at: Timestamp) -> Sample {
        let mut random = random([self.number.into(), gpu, at.as_second().unsigned_abs()]);
        Sample {
            at,
            utilization_percent: Some(random.u8(60..=100)),
            used_mib: Some(60_000 + 2 * random.u64(..64)),
        }
    }

    /// The kinds that change from round to round.
    fn changing(&self, at: Timestamp) -> Outcome<[Evidence; 6]> {
        let gpus: Vec<(u64, GpuId)> =
            (0..).zip(self.model::<Devices>()?.gpus.iter().map(|gpu| gpu.uuid.clone())).collect();
        let jobs =
            gpus.iter().map(|(index, _)| self.job(*index, at)).collect::<Outcome<Vec<_>>>()?;
        let (mut occupancy, mut grants) =
            (self.model::<Occupancy>()?.clone(), self.model::<Grants>()?.clone());
        let system = jobs
            .iter()
            .take(SYSTEM_PODS)
            .zip(0..)
            .map(|((job, _), index)| self.system_pod(job.clone(), index));
        occupancy.occupants =
            system.chain(jobs.iter().map(|(job, _)| Ok(job.clone()))).collect::<Outcome<_>>()?;
        let each = || gpus.iter().zip(&jobs);
        grants.grants = each()
            .map(|((_, uuid), (job, _))| Grant {
                workload: job.id.clone(),
                device: Device::Uuid(uuid.clone()),
                memory_mib: None,
            })
            .collect();
        let owners = jobs.iter().map(|(job, pid)| ProcessOwner {
            pid: *pid,
            workload: Some(job.id.clone()),
            executable: None,
            age_seconds: job
                .started_at
                .map(|start| at.duration_since(start).as_secs().unsigned_abs()),
        });
        let uses = each().map(|((index, uuid), (_, pid))| {
            let used_mib = self.reading(*index, at).used_mib;
            let process = Process {
                pid: *pid,
                name: Some("/usr/bin/python3".to_owned()),
                gpu_instance: None,
                used_mib,
            };
            GpuUse {
                uuid: uuid.clone(),
                used_mib,
                instances: Vec::new(),
                processes: Some(vec![process]),
            }
        });
        let times = sample_times(self.number, at)?;
        let series = gpus.iter().map(|(index, uuid)| GpuSamples {
            uuid: uuid.clone(),
            samples: times.iter().map(|at| self.reading(*index, *at)).collect(),
        });
        let traffic = Traffic { bytes_per_second: 3_000_000 + fastrand::u64(..1_000_000) };
        let (processes, owners) = (
            Processes { partial: false, gpus: uses.collect() },
            Owners { processes: owners.collect() },
        );
        Ok([
            occupancy.into(),
            grants.into(),
            owners.into(),
            processes.into(),
            Samples { gpus: series.collect(), driver_loaded_at: None }.into(),
            traffic.into(),
        ])
    }

    /// What one round stores.
    pub(crate) fn round(
        &mut self,
        at: Timestamp,
        gate: &SigningIdentity,
        is_brief: bool,
    ) -> Outcome<Vec<(Label, String)>> {
        let at = *sample_times(self.number, at)?.last().ok_or("there is no sample")?;
        let is_slow_due =
            at.as_second() / SLOW_ROUND != (at.as_second() - ROUND.as_secs()) / SLOW_ROUND;
        let changing = self.changing(at)?;
        let steady = self
            .models
            .iter()
            .filter(|model| changing.iter().all(|other| other.kind() != model.kind()));
        let is_due = |evidence: &&Evidence| match KINDS.get(evidence.kind().as_str()) {
            _ if is_brief => is_of_brief_round(evidence),
            spec => is_slow_due || spec.is_some_and(|spec| spec.max_age.as_mins() <= 5),
        };
        let documents = Vec::from_iter(changing.iter().chain(steady).filter(is_due).cloned());
        self.sign(documents, at, Some(gate))
    }

    /// Signs documents, and a record of them. `gate` signs the occupancy, if it is given.
    pub(crate) fn sign(
        &mut self,
        documents: Vec<Evidence>,
        at: Timestamp,
        gate: Option<&SigningIdentity>,
    ) -> Outcome<Vec<(Label, String)>> {
        let header = Header { observed_at: at, ..self.header.clone() };
        let sign = |evidence: Evidence, signer: &SigningIdentity, header: Header| -> Outcome<_> {
            let kind = evidence.kind();
            // The report of nvidia-smi differs each time.
            let is_from_report = [Devices::KIND, Processes::KIND].contains(&kind);
            let sources = Vec::from_iter(
                is_from_report
                    .then(|| Subject::new("nvidia-smi", Digest::of(at.to_string().as_bytes()))),
            );
            let envelope = Document::new(header.clone(), evidence, &KINDS)?.envelope(
                sources,
                &signer.key,
                &signer.chain,
            )?;
            Ok((Label { id: envelope.id(), kind: kind.to_string(), header }, envelope.to_json()?))
        };
        let (mut lines, mut listed) = (Vec::new(), Vec::new());
        for evidence in documents {
            let (is_listed, gate) = (
                Record::LISTS.contains(&evidence.kind()),
                gate.filter(|_| evidence.kind() == Occupancy::KIND),
            );
            let header = Header {
                boot_id: header.boot_id.clone().filter(|_| gate.is_none()),
                ..header.clone()
            };
            let (label, line) = sign(evidence, gate.unwrap_or(&self.identity), header)?;
            listed.extend((is_listed && gate.is_none()).then_some(label.id));
            lines.push((label, line));
        }
        if let Some(Head { next, previous }) = self.head {
            let uptime_seconds = u32::try_from(at.as_second() % (1 << 24)).ok();
            let record = Record {
                stream: format!("{:016x}", self.number),
                sequence: next,
                previous,
                uptime_seconds,
                documents: listed,
            };
            let (label, line) = sign(record.into(), &self.identity, header)?;
            self.head = Some(Head { next: next + 1, previous: Some(label.id) });
            lines.push((label, line));
        }
        Ok(lines)
    }
}

/// The times of the samples in the window that ends at `at`, each with its own fraction of a second.
fn sample_times(node: u32, at: Timestamp) -> Outcome<Vec<Timestamp>> {
    let (period, last) =
        (SAMPLE.as_millis() as i64, at.as_millisecond() / SAMPLE.as_millis() as i64);
    let time = |turn: i64| {
        let delay = SignedDuration::from_nanos(
            random([node.into(), 7, turn.unsigned_abs()]).i64(0..1_000_000_000),
        );
        Ok(Timestamp::from_millisecond(turn * period)?.checked_sub(delay)?)
    };
    (last - SAMPLES + 1..=last).map(time).collect()
}
