//! Which pool's selector a node belongs to.
//!
//! A kubelet can write most labels of its own node. So those only narrow a choice that something
//! else has made, and a member stays one whatever happens to its labels.

use poolproof_collect::kubernetes::Labels;
use poolproof_engine::config::{Config, Pool};
use poolproof_evidence::{Mode, NodeName};

use super::labels;
use super::view::View;
use crate::reasons::DenyReason;
use crate::snapshot::Snapshot;

/// Names a node's pool. A kubelet cannot write it.
pub(super) const POOL_LABEL: &str = "node-restriction.kubernetes.io/poolproof-pool";
/// As that label's value, this takes a node out of its pool.
const NO_POOL: &str = "none";
const REASON: &str = "gate.unconfirmed-node";

#[derive(Clone, Copy)]
pub(super) enum Selection<'a> {
    Member(&'a Pool),
    /// It matches the selector only by what its kubelet can write.
    Unconfirmed(&'a Pool),
    Outside,
}

/// A node that the signed membership does not match. It takes no tenant's work.
pub(super) struct Unsettled<'a> {
    /// The pool that it may be in.
    pub(super) pool: Option<&'a Pool>,
    pub(super) mode: Mode,
    pub(super) reason: DenyReason,
}

/// `claim` has the labels of the autoscaler's record of the node, and `earlier` is its last pool.
fn select<'a>(
    config: &'a Config,
    (name, labels): (&NodeName, &Labels),
    claim: Option<&Labels>,
    earlier: Option<&Pool>,
) -> Selection<'a> {
    let pools = config.pools().filter_map(|pool| Some((pool, pool.selector.as_ref()?)));
    let pools = Vec::from_iter(pools.filter(|(pool, _)| config.may_hold(pool, name)));
    let find = |is_it: &dyn Fn(&Pool) -> bool| {
        pools.iter().map(|(pool, _)| *pool).find(|pool| is_it(pool))
    };

    let stated = labels.get(POOL_LABEL).map(String::as_str);
    let labelled = labels.get(&labels::pool_key());
    match find(&|pool| Some(pool.name.as_str()) == stated) {
        None if stated == Some(NO_POOL) => return Selection::Outside,
        stated => {
            let known = stated
                .or_else(|| find(&|pool| earlier.is_some_and(|earlier| earlier.name == pool.name)))
                .or_else(|| find(&|pool| labelled == Some(&labels::slug(pool.name.as_str()))));
            if let Some(pool) = known {
                return Selection::Member(pool);
            }
        }
    }

    let claimed =
        pools.iter().filter(|(_, selector)| claim.is_some_and(|claim| selector.matches(claim)));
    let possible = pools.iter().filter(|(pool, selector)| {
        let mut restricted = selector.restricted_labels().peekable();
        (restricted.peek().is_some() || !pool.nodes.is_empty())
            && restricted.all(|(key, value)| labels.get(key) == Some(value))
    });
    // If two pools are possible, the kubelet would be choosing between them.
    match (Vec::from_iter(claimed).as_slice(), Vec::from_iter(possible).as_slice()) {
        ([(pool, _)], _) => Selection::Member(pool),
        ([], [(pool, selector)]) if selector.matches(labels) => Selection::Member(pool),
        _ => {
            let matching = pools.iter().find(|(_, selector)| selector.matches(labels));
            matching.map_or(Selection::Outside, |(pool, _)| Selection::Unconfirmed(pool))
        }
    }
}

impl View {
    /// `None` if the view has no such node.
    pub(super) fn selection<'a>(
        &self,
        snapshot: &'a Snapshot,
        name: &NodeName,
    ) -> Option<Selection<'a>> {
        let (labels, claim) = (&self.nodes.get(name)?.labels, self.claim_of(name));
        Some(select(snapshot.config(), (name, labels), claim, self.signed_pool(snapshot, name)))
    }

    /// The pool whose signed membership has this very Node object.
    fn signed_pool<'a>(&self, snapshot: &'a Snapshot, name: &NodeName) -> Option<&'a Pool> {
        let pool = snapshot.pool_of(name)?;
        let member = snapshot.evidence().member((pool, name), snapshot.now())?;
        (member.uid == self.nodes.get(name)?.uid).then_some(pool)
    }

    /// Why the evidence cannot say yet which rules apply to a node.
    pub(super) fn unsettled<'a>(
        &self,
        snapshot: &'a Snapshot,
        name: &NodeName,
    ) -> Option<Unsettled<'a>> {
        let config = snapshot.config();
        config.selected_pools().find(|pool| config.may_hold(pool, name))?;
        let selection = self.selection(snapshot, name);
        let (pool, reason) = match selection {
            Some(Selection::Outside) => {
                let pool = snapshot.pool_of(name).filter(|pool| pool.selector.is_some())?;
                (
                    Some(pool),
                    "it is leaving its pool; this passes once the gate has signed the `membership`"
                        .to_owned(),
                )
            }
            Some(Selection::Member(pool)) => {
                if self.signed_pool(snapshot, name).is_some_and(|signed| signed.name == pool.name) {
                    return None;
                }
                (
                    Some(pool),
                    "it is joining its pool; this passes once the gate has signed the `membership`"
                        .to_owned(),
                )
            }
            Some(Selection::Unconfirmed(pool)) => {
                let reason = format!(
                    "only labels that its kubelet can write put it in the pool `{0}`. Fix: give it the label \
                     {POOL_LABEL}={0}, or give the pool the `nodes` that its names match",
                    pool.name
                );
                (Some(pool), reason)
            }
            None => (snapshot.pool_of(name), "the gate has not seen the node yet".to_owned()),
        };
        // A kubelet must not pick a pool for its mode.
        let least = if matches!(selection, Some(Selection::Member(_))) {
            Mode::Audit
        } else {
            config.gate().mode
        };
        let mode = pool.map_or(least, |pool| pool.mode.max(least));
        Some(Unsettled { pool, mode, reason: DenyReason::new(REASON, reason) })
    }
}

#[cfg(test)]
mod tests {
    use poolproof_testkit::fleet::Fleet;

    use super::*;

    const POOLS: &str = r#"
[pools.plain]
selector = { group = "plain" }
[pools.named]
nodes = ["gke-named-*"]
selector = { group = "named" }
[pools.fenced]
selector = { "node-restriction.kubernetes.io/fence" = "a", group = "fenced" }
[pools.left]
selector = { "x.node-restriction.kubernetes.io/side" = "a", group = "left" }
[pools.right]
selector = { "x.node-restriction.kubernetes.io/side" = "a", group = "right" }
"#;

    #[test]
    fn a_kubelet_can_neither_join_nor_leave_a_pool() {
        let engine = Fleet::of(&["clinical"]).configured(POOLS).cached_engine();
        let config = engine.engine().config();
        let labels = |text: &str| {
            let text = text.replace('~', "node-restriction.kubernetes.io/");
            let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
            Labels::from_iter(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())))
        };
        for (name, own, claim, earlier, expected) in [
            ("ip-1", "group=plain", None, None, "plain?"),
            ("ip-1", "group=other", None, None, ""),
            ("ip-1", "group=plain ~poolproof-pool=plain", None, None, "plain"),
            ("ip-1", "group=plain ~poolproof-pool=plian", None, None, "plain?"),
            ("ip-1", "", Some("group=plain"), None, "plain"),
            ("ip-1", "group=plain", Some("group=other"), None, "plain?"),
            ("gke-named-1", "group=named", None, None, "named"),
            ("gke-named-1", "group=plain", None, None, ""),
            ("ip-1", "group=named", None, None, ""),
            ("ip-1", "group=fenced ~fence=a", None, None, "fenced"),
            ("ip-1", "group=fenced", None, None, ""),
            ("ip-1", "group=plain ~fence=a", None, None, "plain?"),
            ("ip-1", "group=left x.~side=a", None, None, "left?"),
            ("gpu-001", "group=plain ~poolproof-pool=plain", None, None, ""),
            // A member stays, by the signed membership or by the gate's own label.
            ("ip-1", "", None, Some("plain"), "plain"),
            ("ip-1", "group=fenced ~fence=a", None, Some("plain"), "plain"),
            ("ip-1", "poolproof.~pool=plain", None, None, "plain"),
            ("ip-1", "~poolproof-pool=fenced", None, Some("plain"), "fenced"),
            ("ip-1", "group=plain ~poolproof-pool=none", None, Some("plain"), ""),
        ] {
            let earlier = earlier.map(|pool: &str| config.pool(&pool.parse().unwrap()).unwrap());
            let found = match select(
                config,
                (&name.parse().unwrap(), &labels(own)),
                claim.map(labels).as_ref(),
                earlier,
            ) {
                Selection::Member(pool) => pool.name.to_string(),
                Selection::Unconfirmed(pool) => format!("{}?", pool.name),
                Selection::Outside => String::new(),
            };
            assert_eq!(found, expected, "{name} with `{own}`");
        }
    }
}
