//! Finds breaches: a process that used a GPU that was not granted to it, in two samples in a row.
//!
//! Each sample is compared with the scheduler's records from the same time.

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{
    Breach, GpuId, History, Owners, Process, ProcessOwner, Processes, Sighting, Slot, Workload,
    WorkloadId,
};

use super::fold::Fold;
use super::records::{KindHistory, NodeRecords};
use crate::config::Config;
use crate::verify::Verified;

/// A node with more than these is closed whatever they are.
const MAX_SUSPECTS: usize = 256;
const MAX_BREACHES: usize = 64;
/// Less than the time between two samples.
const SAME_ROUND: SignedDuration = SignedDuration::from_secs(20);

pub(super) fn fold<'a>(
    fold: &Fold<'a>,
    state: &mut History,
    samples: impl Iterator<Item = &'a Verified>,
) {
    let judge = Judge { fold, owners: KindHistory::read(fold.config, &fold.documents) };
    for document in samples {
        let gpus = document.past_body::<Processes>().into_iter().flat_map(|seen| &seen.gpus);
        // Skip failed samples. They do not reset the count of consecutive detections.
        for (gpu, processes) in gpus.filter_map(|gpu| Some((&gpu.uuid, gpu.processes.as_ref()?))) {
            let earlier = Vec::from_iter(state.suspects.extract_if(.., |seen| seen.gpu == *gpu));
            for seen in processes.iter().filter_map(|process| judge.suspect(document, gpu, process))
            {
                if state.suspects.len() >= MAX_SUSPECTS {
                    state.unlisted_breach = Some(seen.at);
                    break;
                }
                let again =
                    earlier.iter().filter(|first| first.at < seen.at && is_same(first, &seen));
                if let Some(first) = again.max_by_key(|first| first.proved) {
                    let proofs = [&first.proofs[..], &seen.proofs].concat();
                    note(fold, state, Breach { first: first.clone(), last: seen.clone(), proofs });
                }
                state.suspects.push(seen);
            }
        }
    }
}

/// Also matches by workload, so that restarting the process between samples does not hide it.
fn is_same(one: &Sighting, other: &Sighting) -> bool {
    one.process.pid == other.process.pid
        || (one.proved && other.proved && one.workload_id == other.workload_id)
}

/// Whether the site now lists the process as a system program or workload.
pub(super) fn is_exempt(config: &Config, seen: &Sighting) -> bool {
    seen.workload.as_ref().is_some_and(|workload| config.is_system(workload))
        || seen.executable.as_ref().is_some_and(|path| config.system.includes_binary(path))
}

/// Adds a breach, or extends an earlier one by the same workload or program.
pub(super) fn note(fold: &Fold<'_>, state: &mut History, breach: Breach) {
    fn key(breach: &Breach) -> impl PartialEq {
        let Breach { first, last, .. } = breach;
        (breach.is_proved(), &last.gpu, &last.workload_id, &last.executable, &first.executable)
    }
    let hold = fold.pool.map(|pool| pool.hold()).unwrap_or_default();
    let known = state.breaches.iter().position(|known| key(known) == key(&breach));
    let breach = match known.map(|place| state.breaches.remove(place)) {
        None => breach,
        Some(known) => {
            let (old, new) =
                if known.last.at <= breach.last.at { (known, breach) } else { (breach, known) };
            let continues =
                old.first.at <= new.first.at && new.first.at.duration_since(old.last.at) <= hold;
            if continues { Breach { last: new.last, ..old } } else { new }
        }
    };
    let place = state.breaches.partition_point(|other| other.last.at <= breach.last.at);
    state.breaches.insert(place, breach);
    if state.breaches.len() > MAX_BREACHES {
        let unproved = state.breaches.iter().position(|breach| !breach.is_proved());
        let left_out = state.breaches.remove(unproved.unwrap_or(0));
        state.unlisted_breach = state.unlisted_breach.max(Some(left_out.last.at));
    }
}

struct Judge<'f, 'a> {
    fold: &'f Fold<'a>,
    owners: KindHistory<'a, Owners>,
}

/// What the scheduler's records say about a workload that was not shown to hold a slot.
struct Unauthorised<'a> {
    workload: Option<&'a Workload>,
    proved: bool,
}

impl<'a> Judge<'_, 'a> {
    /// The process's owner, with the id of the document that says so.
    fn owner(&self, pid: u32, time: Timestamp) -> Option<(&'a ProcessOwner, Digest)> {
        let find = |(document, owners): (&Verified, &'a Owners)| {
            Some((owners.processes.iter().find(|owner| owner.pid == pid)?, document.id()))
        };
        self.owners.documents_around(time).into_iter().find_map(find).or_else(|| {
            // A later list is usable if the process was already running at `time`.
            let later = self.owners.next_after(time)?;
            let since = u64::try_from(later.0.observed_at().duration_since(time).as_secs()).ok()?;
            find(later).filter(|(owner, _)| owner.age_seconds.is_some_and(|age| age >= since))
        })
    }

    /// `None` if the process is shown to be authorised for its GPU.
    fn suspect(&self, document: &Verified, gpu: &GpuId, process: &Process) -> Option<Sighting> {
        let (at, slot) = (document.observed_at(), Slot { gpu, instance: process.gpu_instance });
        let (owner, listed_in) = self.owner(process.pid, at).unzip();
        let workload_id = owner.and_then(|owner| owner.workload.as_ref());
        let Unauthorised { workload, proved } = match workload_id {
            Some(id) => self.check_workload(id, slot, at)?,
            None => Unauthorised { workload: None, proved: owner.is_some() },
        };
        let NodeRecords { occupancy, grants, .. } = &self.fold.records;
        let views = occupancy.documents_around(at).into_iter().take(1).map(|(view, _)| view.id());
        let grants = grants.documents_around(at).into_iter().take(1).map(|(grants, _)| grants.id());
        let seen = Sighting {
            at,
            gpu: gpu.clone(),
            process: process.clone(),
            workload_id: workload_id.cloned(),
            workload: workload.cloned(),
            executable: owner
                .filter(|_| workload_id.is_none())
                .and_then(|owner| owner.executable.clone()),
            proved,
            proofs: [document.id()]
                .into_iter()
                .chain(listed_in)
                .chain(views)
                .chain(grants)
                .collect(),
        };
        (!is_exempt(self.fold.config, &seen)).then_some(seen)
    }

    /// `None` if the workload was granted the slot, or is a system workload.
    fn check_workload(
        &self,
        id: &WorkloadId,
        slot: Slot<'_>,
        time: Timestamp,
    ) -> Option<Unauthorised<'a>> {
        let records = &self.fold.records;
        if records.held_recently(id, slot, time) {
            return None;
        }
        let NodeRecords { occupancy, grants, .. } = records;
        let (mut views, mut given) = (occupancy.around(time), grants.around(time));
        let mut proved = views.iter().any(|view| !view.partial) && !given.is_empty();
        // Nobody signs a Kubernetes node's occupancy while its gate is down. A view from only one
        // side of that time may lack a pod that started or ended meanwhile.
        let is_covered = match occupancy.documents_around(time)[..] {
            [] => false,
            [(view, _)] => view.observed_at().duration_since(time).abs() <= SAME_ROUND,
            _ => true,
        };
        if !is_covered && !views.iter().any(|view| view.shows(id)) {
            let layouts = given.iter().filter_map(|grants| records.layout(grants, time));
            let mut granted = layouts.filter_map(|layout| layout.granted_by_id(id).ok()).flatten();
            if granted.any(|(granted, _)| granted.covers(slot)) {
                return None;
            }
        }
        if views.is_empty() {
            views.extend(occupancy.last_before(time).map(|(_, view)| view));
        }
        if !proved {
            // A workload's grant never changes, so later records can show that it was authorised.
            // They cannot prove a breach.
            views.extend(occupancy.next_after(time).map(|(_, view)| view));
            given.extend(grants.next_after(time).map(|(_, grants)| grants));
        }
        let mut workload = None;
        for occupant in
            views.iter().flat_map(|view| &view.occupants).filter(|other| other.id == *id)
        {
            if self.fold.config.is_system(&occupant.workload) {
                return None;
            }
            workload.get_or_insert(&occupant.workload);
            for grants in &given {
                match records.granted(occupant, grants, time) {
                    Some(held) if held.iter().any(|held| held.slot.covers(slot)) => return None,
                    Some(_) => {}
                    None => proved = false,
                }
            }
        }
        Some(Unauthorised { workload, proved })
    }
}
