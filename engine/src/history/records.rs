//! The scheduler's and the driver's records at earlier times.
//!
//! These documents may have expired. They can prove or explain an incident, but never replace a
//! current document.

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::{
    Devices, GpuOrder, Grants, Holding, Layout, Listing, Occupancy, Occupant, Registered, Sharing,
    Slot, WorkloadId,
};

use crate::config::Config;
use crate::verify::{Documents, Verified};

/// How long a process may outlive its workload before it counts as unauthorised.
pub(super) const SHUTDOWN_GRACE: SignedDuration = SignedDuration::from_mins(5);
/// How far out of order documents may arrive. A sample is folded only once it is this old.
pub(super) const SETTLING: SignedDuration = SignedDuration::from_mins(1);

/// Every usable document of one kind, oldest first.
pub(crate) struct KindHistory<'a, T> {
    pub(crate) documents: Vec<(&'a Verified, &'a T)>,
    max_age: SignedDuration,
}

impl<'a, T: Registered> KindHistory<'a, T> {
    pub(super) fn read(config: &Config, documents: &Documents<'a>) -> Self {
        let all = documents.history(&T::KIND).iter();
        Self {
            documents: all
                .filter_map(|document| Some((&**document, document.past_body()?)))
                .collect(),
            max_age: config.max_age(&T::KIND).unwrap_or_default(),
        }
    }

    /// The documents just before and just after `time`, nearest first, if within the kind's maximum
    /// age of it. Both are needed, since a job that was starting or ending is in only one.
    pub(super) fn documents_around(&self, time: Timestamp) -> Vec<(&'a Verified, &'a T)> {
        let distance = |document: &Verified| document.observed_at().duration_since(time).abs();
        let pair = self.last_before(time).into_iter().chain(self.next_after(time));
        let mut near: Vec<_> =
            pair.filter(|(document, _)| distance(document) <= self.max_age).collect();
        near.sort_by_key(|(document, _)| distance(document));
        near
    }

    /// The contents of [`Self::documents_around`].
    pub(crate) fn around(&self, time: Timestamp) -> Vec<&'a T> {
        self.documents_around(time).into_iter().map(|(_, body)| body).collect()
    }

    /// The document that best describes `time`. One from much later is used only if there is no
    /// other, since it may not have arrived when that time is folded.
    pub(super) fn nearest(&self, time: Timestamp) -> Option<&'a T> {
        let near = self.documents_around(time);
        let settled = near
            .iter()
            .find(|(document, _)| document.observed_at().duration_since(time) <= SETTLING);
        settled.or(near.first()).map(|(_, body)| *body)
    }

    /// The last document up to `time`, however much earlier.
    pub(super) fn last_before(&self, time: Timestamp) -> Option<(&'a Verified, &'a T)> {
        let after = self.documents.partition_point(|(document, _)| document.observed_at() <= time);
        self.documents.get(after.checked_sub(1)?).copied()
    }

    /// The first document after `time`, however much later.
    pub(super) fn next_after(&self, time: Timestamp) -> Option<(&'a Verified, &'a T)> {
        let after = self.documents.partition_point(|(document, _)| document.observed_at() <= time);
        self.documents.get(after).copied()
    }
}

pub(crate) struct NodeRecords<'a> {
    pub(crate) occupancy: KindHistory<'a, Occupancy>,
    pub(super) grants: KindHistory<'a, Grants>,
    pub(super) devices: KindHistory<'a, Devices>,
    listings: KindHistory<'a, Listing>,
    sharing: KindHistory<'a, Sharing>,
    gpu_order: Option<GpuOrder>,
}

impl<'a> NodeRecords<'a> {
    pub(crate) fn read(
        config: &Config,
        gpu_order: Option<GpuOrder>,
        documents: &Documents<'a>,
    ) -> Self {
        Self {
            occupancy: KindHistory::read(config, documents),
            grants: KindHistory::read(config, documents),
            devices: KindHistory::read(config, documents),
            listings: KindHistory::read(config, documents),
            sharing: KindHistory::read(config, documents),
            gpu_order,
        }
    }

    /// The node's GPUs at `time`. A whole GPU's UUID never changes, so a list from any time will do
    /// if there is none near.
    pub(super) fn devices_at(&self, time: Timestamp) -> Option<&'a Devices> {
        let any = || self.devices.last_before(time).or(self.devices.next_after(time));
        self.devices.nearest(time).or_else(|| any().map(|(_, devices)| devices))
    }

    /// What is needed to resolve `grants` at `time`.
    pub(super) fn layout(&self, grants: &'a Grants, time: Timestamp) -> Option<Layout<'a>> {
        Some(Layout {
            devices: self.devices_at(time)?,
            grants,
            listing: self.listings.nearest(time),
            sharing: self.sharing.nearest(time),
            gpu_order: self.gpu_order,
        })
    }

    /// The slots that `grants` gave an occupant, in the node's layout at `time`. `None` if they
    /// cannot be resolved.
    pub(super) fn granted(
        &self,
        occupant: &'a Occupant,
        grants: &'a Grants,
        time: Timestamp,
    ) -> Option<Vec<Holding<'a>>> {
        self.layout(grants, time)?.granted_to(occupant).ok()
    }

    /// Whether a workload held a slot shortly before `time`. The processes of a force-deleted pod
    /// can outlive it.
    pub(crate) fn held_recently(&self, id: &WorkloadId, slot: Slot<'_>, time: Timestamp) -> bool {
        let views = &self.occupancy.documents;
        let until = views.partition_point(|(document, _)| document.observed_at() <= time);
        let mut next = time;
        for (document, view) in views.iter().take(until).rev() {
            if time.duration_since(next) > SHUTDOWN_GRACE {
                break;
            }
            if view.shows(id) {
                let held = self.held(view, document.observed_at());
                return time.duration_since(document.observed_at())
                    <= SHUTDOWN_GRACE + self.occupancy.max_age
                    && held.iter().any(|held| held.occupant.id == *id && held.slot.covers(slot));
            }
            next = document.observed_at();
        }
        false
    }

    /// What each occupant of `occupancy` is known to have held around `time`.
    pub(crate) fn held(&self, occupancy: &'a Occupancy, time: Timestamp) -> Vec<Holding<'a>> {
        let records = self.grants.around(time);
        let of = |occupant| {
            records
                .iter()
                .filter_map(|grants| self.granted(occupant, grants, time))
                .find(|held| !held.is_empty())
        };
        occupancy.occupants.iter().filter_map(of).flatten().collect()
    }
}
