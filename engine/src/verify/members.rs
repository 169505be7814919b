//! Which pool a node is in. The configuration lists a pool's nodes, or gives it a selector, and then
//! its signed `membership` lists them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use poolproof_evidence::{Body, Member, Membership, NodeName};

use super::{EvidenceSet, Verified};
use crate::config::{Config, Pool};

impl EvidenceSet {
    /// The pool that a node is in. A node stays in its pool when the `membership` expires.
    pub fn pool_of<'c>(
        &self,
        config: &'c Config,
        node: &NodeName,
        at: Timestamp,
    ) -> Option<&'c Pool> {
        config.pool_that_lists(node).or_else(|| {
            let claims = config.selected_pools().filter_map(|pool| {
                let membership = self.last_membership(pool, at)?;
                let is_member = membership.member(node).is_some() && config.may_hold(pool, node);
                is_member.then_some((membership.observed_at(), pool))
            });
            claims.max_by_key(|(date, _)| *date).map(|(_, pool)| pool)
        })
    }

    /// Whether a node is in this pool.
    pub fn is_in(&self, config: &Config, (pool, node): (&Pool, &NodeName), at: Timestamp) -> bool {
        match pool.selector {
            None => pool.nodes.contains(node),
            Some(_) => self.pool_of(config, node, at).is_some_and(|own| own.name == pool.name),
        }
    }

    /// The nodes of a pool's last `membership`, even if that has expired.
    pub fn members(&self, pool: &Pool, at: Timestamp) -> &[Member] {
        let membership = self.last_membership(pool, at).and_then(Verified::body::<Membership>);
        membership.map_or(&[], |membership| &membership.nodes)
    }

    /// One of [`Self::members`].
    pub fn member(&self, (pool, node): (&Pool, &NodeName), at: Timestamp) -> Option<&Member> {
        self.last_membership(pool, at)?.member(node).map(|(_, member)| member)
    }

    /// The members of a pool that has a selector. Otherwise, the nodes that it lists or its
    /// inventory enrols, or that send evidence.
    pub fn nodes_of<'a>(
        &'a self,
        config: &Config,
        pool: &'a Pool,
        at: Timestamp,
    ) -> BTreeSet<&'a NodeName> {
        let mut nodes =
            BTreeSet::from_iter(self.members(pool, at).iter().map(|member| &member.name));
        if pool.selector.is_none() {
            nodes.extend(self.enrolled(&pool.name, at).iter().map(|node| &node.name));
            nodes.extend(pool.nodes.listed().chain(self.reporting_nodes(&pool.name)));
        }
        nodes.retain(|node| self.is_in(config, (pool, node), at));
        nodes
    }

    /// `None` if the pool has no selector, or its newest `membership` is unusable.
    pub(crate) fn last_membership(&self, pool: &Pool, at: Timestamp) -> Option<&Verified> {
        pool.selector.as_ref()?;
        let last = self.about(&pool.name, None, at).history(&Membership::KIND).last()?;
        last.evidence().map(|_| &**last)
    }
}
