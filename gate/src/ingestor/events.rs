//! What happens between two of the journal's looks at the site, and would otherwise escape it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use poolproof_engine::config::Config;
use poolproof_engine::verify::Verified;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Mode, NodeName, Occupancy, Occupant, PoolName};
use poolproof_site::ConfigRevision;

/// Bounds the memory while the journal cannot look. That time is not covered anyway.
const MAX_EVENTS: usize = 200_000;

pub(crate) enum Event {
    /// A document showed a sensitive workload.
    Work {
        node: NodeName,
        at: Timestamp,
        occupant: Box<Occupant>,
    },
    Configured {
        at: Timestamp,
        revision: Box<ConfigRevision>,
        modes: BTreeMap<PoolName, Mode>,
    },
    /// An hourly checkpoint was written.
    Checkpoint {
        manifest: String,
        digest: Digest,
    },
}

impl Event {
    pub(super) fn work_in<'a>(
        config: &'a Config,
        document: &'a Verified,
    ) -> impl Iterator<Item = Self> {
        let occupants = document.body::<Occupancy>().into_iter().flat_map(|view| &view.occupants);
        let sensitive =
            occupants.filter(|occupant| config.sensitive_class_of(&occupant.workload).is_some());
        sensitive.filter_map(|occupant| {
            let (node, at) = (document.header().node.clone()?, document.observed_at());
            Some(Self::Work { node, at, occupant: Box::new(occupant.clone()) })
        })
    }

    pub(super) fn configured(config: &Config, revision: &ConfigRevision, at: Timestamp) -> Self {
        let modes = config.pools().map(|pool| (pool.name.clone(), pool.mode)).collect();
        Self::Configured { at, revision: Box::new(revision.clone()), modes }
    }
}

#[derive(Default)]
pub(crate) struct Events(Mutex<Vec<Event>>);

impl Events {
    pub(crate) fn extend(&self, events: impl IntoIterator<Item = Event>) {
        let mut queue = self.0.lock();
        let is_full = queue.len() >= MAX_EVENTS;
        queue.extend(
            events.into_iter().filter(|event| !is_full || !matches!(event, Event::Work { .. })),
        );
    }

    pub(crate) fn take(&self) -> Vec<Event> {
        std::mem::take(&mut self.0.lock())
    }
}
