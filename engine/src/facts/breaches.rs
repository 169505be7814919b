//! Incidents: strangers in the history of a node's processes.
//!
//! Each past list of processes is judged against the scheduler's records of its own time.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::holdings::{self, Slot};
use super::inquiry::Inquiry;
use super::{assignment, hardware};
use crate::evidence::{
    Devices, GpuId, Grants, Occupancy, Owners, Process, Processes, Registered, WorkloadId,
};
use crate::verify::Verified;

/// A process that was not shown to belong where it was.
struct Suspect<'a> {
    document: &'a Verified,
    pid: u32,
    workload: Option<&'a WorkloadId>,
    /// False if the records of that time are lacking.
    proved: bool,
}

impl Suspect<'_> {
    /// A stranger cannot hide by starting a new process for each look.
    fn is_same_as(&self, other: &Self) -> bool {
        self.pid == other.pid || (self.proved && other.proved && self.workload == other.workload)
    }
}

struct Past<'a, T> {
    documents: Vec<(&'a Verified, &'a T)>,
    life: SignedDuration,
}

impl<'a, T: Registered> Past<'a, T> {
    fn read(q: &Inquiry<'a>) -> Self {
        let life = q.config.max_ages.get(&T::KIND).copied().unwrap_or_default();
        Self { documents: q.history::<T>(), life }
    }

    /// The documents just before and just after `time`, nearest first. A job that was starting
    /// or ending is in one of them.
    fn around(&self, time: Timestamp) -> Vec<&'a T> {
        let after = self.documents.partition_point(|(document, _)| document.observed_at() <= time);
        let distance = |document: &Verified| document.observed_at().duration_since(time).abs();
        let pair = self.documents.iter().take(after + 1).skip(after.saturating_sub(1));
        let mut near: Vec<_> =
            pair.filter(|(document, _)| distance(document) <= self.life).collect();
        near.sort_by_key(|(document, _)| distance(document));
        near.into_iter().map(|(_, body)| *body).collect()
    }
}

struct Records<'a> {
    devices: Option<&'a Devices>,
    owners: Past<'a, Owners>,
    occupancy: Past<'a, Occupancy>,
    grants: Past<'a, Grants>,
}

impl<'a> Records<'a> {
    fn suspect(
        &self,
        q: &Inquiry<'a>,
        document: &'a Verified,
        process: &Process,
        slot: Slot<'_>,
    ) -> Option<Suspect<'a>> {
        let time = document.observed_at();
        let suspect =
            |workload, proved| Some(Suspect { document, pid: process.pid, workload, proved });
        let mut owners = self.owners.around(time).into_iter().flat_map(|owners| &owners.processes);
        let Some(owner) = owners.find(|owner| owner.pid == process.pid) else {
            return suspect(None, false);
        };
        let Some(id) = &owner.workload else {
            return suspect(None, true).filter(|_| !assignment::is_system_binary(q, owner));
        };

        let (views, grants) = (self.occupancy.around(time), self.grants.around(time));
        let mut proved = views.iter().any(|view| !view.partial) && !grants.is_empty();
        for occupant in
            views.iter().flat_map(|view| &view.occupants).filter(|occupant| occupant.id == *id)
        {
            if q.config.system.includes(&occupant.workload) {
                return None;
            }
            for grants in &grants {
                match self.devices.map(|devices| holdings::granted_to(q, occupant, grants, devices))
                {
                    Some(Ok(held)) if held.iter().any(|held| held.slot.covers(slot)) => {
                        return None;
                    }
                    Some(Ok(_)) => {}
                    Some(Err(_)) | None => proved = false,
                }
            }
        }
        suspect(Some(id), proved)
    }
}

pub(super) fn recent(q: &Inquiry<'_>) -> Option<usize> {
    // A quiet past means nothing unless somebody is still looking, and at every GPU.
    assignment::uses(q);
    let hold = SignedDuration::from_hours(q.limit("breach_hold_hours")?);
    let records = Records {
        devices: hardware::devices(q),
        owners: Past::read(q),
        occupancy: Past::read(q),
        grants: Past::read(q),
    };
    let history = q.history::<Processes>();
    let held =
        history.partition_point(|(document, _)| q.at.duration_since(document.observed_at()) > hold);

    let mut previous = BTreeMap::<&GpuId, Vec<Suspect<'_>>>::new();
    let mut breaches = BTreeMap::new();
    for (document, seen) in history.iter().skip(held.saturating_sub(1)) {
        let time = document.observed_at();
        for gpu in &seen.gpus {
            // A look that failed is no look, and does not break a row.
            let Some(processes) = &gpu.processes else { continue };
            let earlier = previous.remove(&gpu.uuid).unwrap_or_default();
            let mut suspects = Vec::new();
            for process in processes {
                let slot = Slot { gpu: &gpu.uuid, instance: process.gpu_instance };
                let Some(suspect) = records.suspect(q, document, process, slot) else { continue };
                let again = earlier.iter().filter(|first| {
                    first.document.observed_at() < time && first.is_same_as(&suspect)
                });
                let what = assignment::describe(process, slot);
                match again.max_by_key(|first| first.proved) {
                    Some(first) if first.proved && suspect.proved => {
                        q.cite(first.document);
                        q.cite(document);
                        q.incident_at(time);
                        let ends = time.checked_add(hold).unwrap_or(Timestamp::MAX);
                        let line = format!("a stranger's {what} was last seen at {time}; the hold ends at {ends}");
                        breaches.insert((&gpu.uuid, suspect.workload), line);
                    }
                    Some(_) => q.incomplete::<Owners>(format!(
                        "{what} was seen twice in a row, and the owners, occupancy and grants of that time do not show whose it was"
                    )),
                    None => {}
                }
                suspects.push(suspect);
            }
            previous.insert(&gpu.uuid, suspects);
        }
    }
    q.count(breaches.into_values())
}
