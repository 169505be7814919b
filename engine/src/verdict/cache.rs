//! Caches facts until a document that they depend on changes or expires.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use poolproof_evidence::{
    Body, Challenge, Inventory, Kind, Membership, NodeName, PoolName, Scope, Tenant, Waiver,
};

use super::results::HostResults;
use crate::facts::{FactLocation, Facts, Target};
use crate::policy::Rules;
use crate::verify::Revision;

/// Node facts record every future change except the end of a hold, so this bounds how late that is
/// noticed.
const NODE_TTL: SignedDuration = SignedDuration::from_secs(60);
/// Pool facts use a monitoring window that moves with the clock.
const POOL_TTL: SignedDuration = SignedDuration::from_secs(5);
/// Bounds the cache, since callers control the names.
const MAX_NODES: usize = 1 << 18;
const MAX_TENANTS: usize = 256;

/// The facts of one pool or node, as one tenant sees it.
pub(super) struct CachedFacts {
    revision: Revision,
    valid: RangeInclusive<Timestamp>,
    pub(super) facts: Arc<Facts>,
    pub(super) host_results: HostResults,
}

type ByTenant = Arc<RwLock<HashMap<Option<Tenant>, Arc<CachedFacts>>>>;

/// Valid for one configuration, and for one evidence set and its later versions.
pub(super) struct FactCache {
    /// The pool-level kinds that node results depend on.
    common: BTreeSet<Kind>,
    pools: RwLock<HashMap<PoolName, ByTenant>>,
    nodes: RwLock<HashMap<NodeName, ByTenant>>,
    /// The facts of the last node that had no document. Such nodes share one copy.
    of_silent_node: RwLock<Arc<Facts>>,
}

impl FactCache {
    pub(super) fn new(config: &crate::config::Config, rules: &Rules) -> Self {
        let facts = rules.vocabulary().facts.iter();
        let read =
            facts.filter(|spec| spec.location != FactLocation::Pool).flat_map(|spec| &spec.reads);
        let is_common = |kind: &&Kind| {
            config.kinds().get(kind.as_str()).is_some_and(|spec| spec.scope == Scope::Pool)
        };
        // A new challenge invalidates only the nodes that it concerns.
        let read = read.filter(|kind| **kind != Challenge::KIND);
        let common = read.filter(is_common).cloned().chain([
            Inventory::KIND,
            Membership::KIND,
            Waiver::KIND,
        ]);
        Self {
            common: common.collect(),
            pools: RwLock::default(),
            nodes: RwLock::default(),
            of_silent_node: RwLock::default(),
        }
    }

    pub(super) fn facts_for(&self, rules: &Rules, target: &Target<'_>) -> Arc<CachedFacts> {
        let (view, principal) = (target.view, target.principal);
        let (place, location, ttl) = match target.node() {
            Some(node) => (entry_for(&self.nodes, node, view.at), FactLocation::Node, NODE_TTL),
            None => {
                (entry_for(&self.pools, &view.pool.name, view.at), FactLocation::Pool, POOL_TTL)
            }
        };
        let common = self.common.iter().map(|kind| view.documents.revision_of(kind));
        let revision = common.fold(target.revision(), Ord::max);
        let revision = revision.max(view.evidence.revision());
        let tenant = view.pool.dedicated_to.as_ref().or(principal.tenant).cloned();
        let is_good = |cached: &&Arc<CachedFacts>| {
            cached.revision == revision && cached.valid.contains(&view.at)
        };

        let known = place.read();
        if let Some(same) =
            known.get(&tenant).filter(is_good).filter(|_| principal.arriving.is_empty())
        {
            return Arc::clone(same);
        }
        let similar = known.values().find(is_good).cloned();
        drop(known);

        let catalogue = &rules.vocabulary().facts;
        let facts =
            catalogue.derive(&[location], target, similar.as_ref().map(|cached| &*cached.facts));
        let is_silent = target.documents().kinds().next().is_none();
        let facts = if is_silent { self.share_if_same_as_last(facts) } else { Arc::new(facts) };
        // Concurrent callers read the clock earlier, so their times can arrive slightly out of
        // order.
        let start = view.at.checked_sub(SignedDuration::from_secs(1)).unwrap_or(view.at);
        let (start, end) = similar.as_ref().map_or_else(
            || (start, view.at.checked_add(ttl).unwrap_or(view.at)),
            |cached| cached.valid.clone().into_inner(),
        );
        let end = facts.values().filter_map(|fact| fact.valid_until).fold(end, Ord::min);
        let host_results = HostResults::default();
        let measured = Arc::new(CachedFacts { revision, valid: start..=end, facts, host_results });
        if principal.arriving.is_empty() {
            let mut known = place.write();
            if similar.is_none() || known.len() >= MAX_TENANTS {
                known.clear();
            }
            known.insert(tenant, Arc::clone(&measured));
        }
        measured
    }

    fn share_if_same_as_last(&self, facts: Facts) -> Arc<Facts> {
        let last = Arc::clone(&self.of_silent_node.read());
        if *last == facts {
            return last;
        }
        let facts = Arc::new(facts);
        *self.of_silent_node.write() = Arc::clone(&facts);
        facts
    }
}

fn entry_for<K: Clone + Eq + std::hash::Hash>(
    places: &RwLock<HashMap<K, ByTenant>>,
    name: &K,
    at: Timestamp,
) -> ByTenant {
    if let Some(place) = places.read().get(name) {
        return Arc::clone(place);
    }
    let mut places = places.write();
    // Nodes that have left are never asked about again.
    if places.len().is_power_of_two() {
        places.retain(|_, place| {
            Arc::strong_count(place) > 1
                || place.read().values().any(|cached| *cached.valid.end() >= at)
        });
    }
    if places.len() >= MAX_NODES {
        places.clear();
    }
    Arc::clone(places.entry(name.clone()).or_default())
}
