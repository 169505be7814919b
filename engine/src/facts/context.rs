//! A fact's only access to evidence. It records which documents were read and which were missing.

use std::cell::{Cell, RefCell};

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::{
    Basis, Body, EnrolledHardware, Identity, Kind, Membership, NodeName, Occupant, Registered,
    Scope, Tenant,
};

use super::advisories::KnownAdvisories;
use super::{Fact, Gap, PoolView, Principal, Target, Value};
use crate::config::{Config, Pool};
use crate::history::{NodeRecords, Past};
use crate::verify::{Cause, Documents, EvidenceSet, MissingReason, Verified};
use poolproof_evidence::syntax::Digest;

/// The state of one fact's derivation.
pub(super) struct FactContext<'a> {
    pub(super) config: &'a Config,
    pub(super) pool: &'a Pool,
    pub(super) at: Timestamp,
    pub(super) principal: Principal<'a>,
    target: &'a Target<'a>,
    declared: &'a [Kind],
    is_rooted: Cell<bool>,
    fact: RefCell<Fact>,
    shows_fault: Cell<bool>,
    /// Collected only for plots.
    traces: Option<RefCell<Vec<super::Trace>>>,
}

fn make_set<T: Ord + Clone>(items: &mut Vec<T>) {
    items.sort_unstable();
    items.dedup();
    // The allocator may shrink a block in place, which frees nothing.
    *items = items.to_vec();
}

impl<'a> FactContext<'a> {
    pub(super) fn new(target: &'a Target<'a>, declared: &'a [Kind]) -> Self {
        let PoolView { config, pool, at, .. } = *target.view;
        let (is_rooted, fact, shows_fault) = Default::default();
        let principal = target.principal;
        Self {
            config,
            pool,
            at,
            principal,
            target,
            declared,
            is_rooted,
            fact,
            shows_fault,
            traces: None,
        }
    }

    /// Runs a derivation, and returns the series that it examined.
    pub(super) fn traces_of(mut self, derive: impl FnOnce(&Self)) -> Vec<super::Trace> {
        self.traces = Some(RefCell::default());
        derive(&self);
        self.traces.map(RefCell::into_inner).unwrap_or_default()
    }

    /// Records a series for plotting, with its values multiplied by `sign`.
    pub(super) fn trace(&self, name: &str, points: &[crate::detect::Point], sign: f64) {
        if let Some(traces) = &self.traces {
            traces.borrow_mut().push(super::Trace::new(name, points, sign));
        }
    }

    /// Finishes the fact. With a gap it has no value, unless the available evidence already shows a
    /// fault.
    pub(super) fn conclude(self, value: Option<Value>) -> Fact {
        let mut fact = self.fact.into_inner();
        make_set(&mut fact.gaps);
        make_set(&mut fact.evidence);
        let is_proved = self.is_rooted.get() && fact.gaps.is_empty() && !self.shows_fault.get();
        Fact {
            value: value.filter(|_| fact.gaps.is_empty() || self.shows_fault.get()),
            basis: if is_proved { Some(Basis::Hardware) } else { fact.basis },
            ..fact
        }
    }

    /// Declares that hardware signed every observation, and that the other documents are only
    /// reference values. The fact's basis is then `hardware`, unless it has a gap or a fault.
    pub(super) fn mark_hardware_rooted(&self) {
        self.is_rooted.set(true);
    }

    /// All of the site's evidence, for facts that look beyond their own pool or node.
    pub(super) fn evidence(&self) -> &'a EvidenceSet {
        self.target.view.evidence
    }

    pub(super) fn advisories(&self) -> &'a KnownAdvisories {
        self.target.view.advisories()
    }

    /// Like [`Self::need`], for another node of the pool.
    pub(super) fn need_of<T: Registered>(&self, node: &NodeName) -> Option<&'a T> {
        let documents = self.evidence().about(&self.pool.name, Some(node), self.at);
        let document = documents.newest(&T::KIND).ok();
        let document =
            self.require_field::<T, _>(document, || format!("{node} has no current one"))?;
        self.depend_on(document);
        document.body()
    }

    pub(super) fn node(&self) -> Option<&'a NodeName> {
        self.target.node()
    }

    /// The tenant whose neighbours count as "other tenants". On a dedicated pool it is always the
    /// owner.
    pub(super) fn tenant(&self) -> Option<&'a Tenant> {
        self.fact.borrow_mut().is_relative = true;
        self.pool.dedicated_to.as_ref().or(self.principal.tenant)
    }

    /// Workloads that were admitted to the node, but are not in its occupancy yet.
    pub(super) fn arriving(&self) -> &'a [Occupant] {
        self.fact.borrow_mut().is_relative = true;
        self.principal.arriving
    }

    fn documents(&self, kind: &Kind) -> Option<&'a Documents<'a>> {
        // In a pool with a selector, these are part of what the inventory means.
        let is_implied = self.pool.selector.is_some()
            && [Membership::KIND, EnrolledHardware::KIND, Identity::KIND].contains(kind);
        debug_assert!(
            is_implied || self.declared.contains(kind),
            "a fact reads `{kind}` and does not list it"
        );
        match self.config.kinds().get(kind.as_str())?.scope {
            Scope::Pool => Some(&self.target.view.documents),
            Scope::Node => self.target.node.as_ref().map(|(_, documents)| documents),
        }
    }

    /// The current document of a kind. Records a gap if there is none.
    pub(super) fn document(&self, kind: &Kind) -> Option<&'a Verified> {
        let newest =
            self.documents(kind).map_or(Err(MissingReason::Absent), |all| all.newest(kind));
        newest
            .inspect(|document| self.depend_on(document))
            .map_err(|reason| self.record_gap(kind.clone(), reason))
            .ok()
    }

    /// Like [`Self::need`], for an optional kind. Once a site has sent one, it must keep a current
    /// one.
    pub(super) fn optional<T: Registered>(&self) -> Option<&'a T> {
        self.has_any(&T::KIND).then(|| self.need()).flatten()
    }

    /// Whether there is any document of a kind, usable or not.
    pub(super) fn has_any(&self, kind: &Kind) -> bool {
        self.documents(kind).is_some_and(|all| !all.history(kind).is_empty())
    }

    pub(super) fn need<T: Registered>(&self) -> Option<&'a T> {
        self.document(&T::KIND)?.body()
    }

    /// Like [`Self::need`], with the time of the observation.
    pub(super) fn need_dated<T: Registered>(&self) -> Option<(&'a T, Timestamp)> {
        let document = self.document(&T::KIND)?;
        Some((document.body()?, document.observed_at()))
    }

    /// Every current document of a kind that accumulates. Call [`Self::depend_on`] for those that
    /// you use.
    pub(super) fn need_all<T: Registered>(&self) -> Option<Vec<(&'a Verified, &'a T)>> {
        let all = self
            .documents(&T::KIND)
            .map_or(Err(MissingReason::Absent), |all| all.in_force(&T::KIND));
        let all = all.map_err(|reason| self.record_gap(T::KIND, reason)).ok()?;
        Some(all.into_iter().filter_map(|document| Some((document, document.body()?))).collect())
    }

    /// Whether a kind has a current document. It records no gap.
    pub(super) fn has_current(&self, kind: &Kind) -> bool {
        self.documents(kind).is_some_and(|all| all.newest(kind).is_ok())
    }

    /// What the node's documents have shown so far. `None` for a pool.
    pub(super) fn past(&self) -> Option<&'a Past> {
        self.target.past()
    }

    /// The scheduler's and the driver's records of the last few minutes.
    pub(super) fn records(&self) -> NodeRecords<'a> {
        NodeRecords::read(self.config, self.pool.gpu_order, self.target.documents())
    }

    /// Every usable document of a kind that is still kept, expired or not, oldest first. A gate
    /// keeps only what `history::compact` leaves.
    pub(super) fn history<T: Registered>(&self) -> Vec<(&'a Verified, &'a T)> {
        let all = self.documents(&T::KIND).map(|all| all.history(&T::KIND)).unwrap_or_default();
        all.iter().filter_map(|document| Some((&**document, document.body()?))).collect()
    }

    pub(super) fn view(&self) -> &'a PoolView<'a> {
        self.target.view
    }

    /// Whether a node is in the pool.
    pub(super) fn has_node(&self, node: &NodeName) -> bool {
        self.view().has_node(node)
    }

    pub(super) fn depend_on(&self, document: &Verified) {
        self.cite(document);
        self.changes_at(document.expires_at());
    }

    /// Names a document as evidence, without depending on its freshness.
    pub(super) fn cite(&self, document: &Verified) {
        let mut fact = self.fact.borrow_mut();
        fact.evidence.push(document.id());
        fact.basis = fact.basis.into_iter().chain([document.basis()]).min();
    }

    /// Names documents that a node's history has folded.
    pub(super) fn cite_ids(&self, ids: impl IntoIterator<Item = Digest>) {
        self.fact.borrow_mut().evidence.extend(ids);
    }

    /// Records that the fact may change after `time`, even with no new evidence.
    pub(super) fn changes_at(&self, time: Timestamp) {
        let mut fact = self.fact.borrow_mut();
        fact.valid_until = fact.valid_until.into_iter().chain([time]).min();
    }

    pub(super) fn record_gap(&self, kind: Kind, reason: MissingReason) {
        self.fact.borrow_mut().gaps.push(Gap::new(kind, reason));
    }

    /// Records a gap: the document of kind `T` exists, but lacks what the fact needs.
    pub(super) fn incomplete<T: Body>(&self, detail: String) {
        self.incomplete_in(T::KIND, detail);
    }

    pub(super) fn incomplete_in(&self, kind: Kind, detail: String) {
        self.add_gap_with(kind, Cause::Incomplete, detail);
    }

    pub(super) fn add_gap_with(&self, kind: Kind, cause: Cause, detail: String) {
        let gap = Gap { kind, cause, expired_at: None, detail: Some(detail) };
        self.fact.borrow_mut().gaps.push(gap);
    }

    /// Passes on an optional field of a document of kind `T`, and records a gap if it is `None`.
    pub(super) fn require_field<T: Body, V>(
        &self,
        field: Option<V>,
        lack: impl FnOnce() -> String,
    ) -> Option<V> {
        if field.is_none() {
            self.incomplete::<T>(lack());
        }
        field
    }

    pub(super) fn detail(&self, detail: String) {
        self.fact.borrow_mut().details.push(detail);
    }

    /// Adds a note that the verdict shows even if the rule passes.
    pub(super) fn caveat(&self, caveat: String) {
        self.fact.borrow_mut().caveats.insert(caveat);
    }

    /// Records and counts faults. A fault counts even if other evidence is missing.
    pub(super) fn count_faults(&self, faults: impl IntoIterator<Item = String>) -> Option<usize> {
        let faults: Vec<String> = faults.into_iter().collect();
        let count = faults.len();
        faults.into_iter().for_each(|fault| self.show_fault(fault));
        Some(count)
    }

    /// Records a fault. The fact then keeps its value despite any gap.
    pub(super) fn show_fault(&self, detail: String) {
        self.shows_fault.set(true);
        self.detail(detail);
    }

    /// Like [`Self::count_faults`], for a fact that only says whether there are any.
    pub(super) fn any_fault(&self, faults: impl IntoIterator<Item = String>) -> Option<bool> {
        self.count_faults(faults).map(|count| count > 0)
    }

    pub(super) fn incident_at(&self, time: Timestamp) {
        let mut fact = self.fact.borrow_mut();
        fact.incident_at = fact.incident_at.max(Some(time));
    }

    /// The value of a limit that shapes the derivation, such as the length of a window. Pass or
    /// fail thresholds belong in rules.
    pub(super) fn limit(&self, name: &str) -> Option<i64> {
        self.pool.limits.number(name)
    }

    pub(super) fn telemetry_window(&self) -> Option<SignedDuration> {
        self.limit("telemetry_window_minutes").map(SignedDuration::from_mins)
    }
}
