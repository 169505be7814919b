//! Labels a new node `starting`, and not `closed`, while it gathers its first evidence.
//!
//! Pods' affinity accepts that value, so an autoscaler counts on the node and adds no other. The
//! gate still refuses each binding until the node passes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use poolproof_collect::kubernetes::Labels;
use poolproof_engine::config::Pool;

use super::growth;
use super::labels::{self, CLOSED, STARTING};
use crate::steering::Profile;

/// Cluster Autoscaler waits as long for a node, by default.
const MAX_START: Duration = Duration::from_mins(15);
/// Once its GPUs are ready the scheduler keeps trying the node, even if another has room.
const MAX_START_WITH_GPUS: Duration = Duration::from_mins(3);

/// When each starting node's time is up, by its uid.
#[derive(Default)]
pub(super) struct StartingNodes {
    deadlines: HashMap<String, Instant>,
    earlier: HashMap<String, Instant>,
}

impl StartingNodes {
    /// Forgets the nodes that the last round did not see starting.
    pub(super) fn next_round(&mut self) {
        self.earlier = std::mem::take(&mut self.deadlines);
    }

    /// Turns `closed` into `starting` for the work that a new node of `pool` will open to.
    pub(super) fn relabel(
        &mut self,
        pool: &Pool,
        (uid, has_gpus): (&str, bool),
        present: &Labels,
        wanted: &mut Labels,
    ) {
        let is_new = !present.contains_key(&labels::pool_key());
        let profiles =
            Profile::ALL.into_iter().filter(|profile| growth::may_open_to(pool, profile.class()));
        let keys = Vec::from_iter(profiles.filter_map(|profile| {
            let key = labels::key(profile, pool.dedicated_to.as_ref());
            let value = wanted.get(&key).or(wanted.get(&labels::key(profile, None)))?;
            let was_starting = is_new || present.get(&key).is_some_and(|value| value == STARTING);
            (value == CLOSED && was_starting).then_some(key)
        }));
        if keys.is_empty() {
            return;
        }
        let now = Instant::now();
        let latest = now + if has_gpus { MAX_START_WITH_GPUS } else { MAX_START };
        let deadline = self.earlier.get(uid).map_or(latest, |earlier| latest.min(*earlier));
        self.deadlines.insert(uid.to_owned(), deadline);
        if now < deadline {
            wanted.extend(keys.into_iter().map(|key| (key, STARTING.to_owned())));
        }
    }
}

#[cfg(test)]
mod tests {
    use poolproof_testkit::fleet::Fleet;

    use super::*;

    #[test]
    fn only_a_node_that_has_never_opened_is_starting_and_not_for_long() {
        let engine = Fleet::of(&["clinical"]).cached_engine();
        let pool = engine.engine().config().pools().next().unwrap();
        let own = labels::key(Profile::Sensitive, pool.dedicated_to.as_ref());
        let closed = Labels::from_iter(
            Profile::ALL.map(|profile| (labels::key(profile, None), CLOSED.to_owned())),
        );
        let value_after = |nodes: &mut StartingNodes, before: Option<&str>| {
            let present = before.map(|value| {
                [(labels::pool_key(), "clinical".to_owned()), (own.clone(), value.to_owned())]
            });
            let mut wanted = closed.clone();
            nodes.next_round();
            nodes.relabel(
                pool,
                ("uid", true),
                &present.into_iter().flatten().collect(),
                &mut wanted,
            );
            assert!(
                closed.iter().all(|(key, value)| wanted[key] == *value),
                "other tenants stay off"
            );
            wanted.remove(&own)
        };
        let mut nodes = StartingNodes::default();
        assert_eq!(value_after(&mut nodes, Some(labels::OPEN)), None);
        assert_eq!(value_after(&mut nodes, None).as_deref(), Some(STARTING));
        assert_eq!(value_after(&mut nodes, Some(STARTING)).as_deref(), Some(STARTING));
        nodes.deadlines.insert("uid".to_owned(), Instant::now());
        assert_eq!(value_after(&mut nodes, Some(STARTING)), None);
    }
}
