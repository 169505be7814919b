//! Deciding again and again, as a service does, while the evidence grows.

use std::sync::Arc;

use jiff::Timestamp;

use super::hearing::Hearing;
use super::memory::Memory;
use super::{Engine, Question, Report, Ruling};
use crate::config::{Class, Pool};
use crate::evidence::{NodeName, Occupant, Tenant, Workload};
use crate::facts::{Asker, PoolView};
use crate::verify::EvidenceSet;

/// An engine that keeps what it has derived, so that a node's new document recomputes that node
/// alone. Copies are cheap, and share what they keep.
#[derive(Clone)]
pub struct Decider {
    engine: Arc<Engine>,
    memory: Arc<Memory>,
    /// It may be changed at will, but not exchanged for a set that did not grow from it.
    pub evidence: EvidenceSet,
}

impl Decider {
    pub fn new(engine: Arc<Engine>, evidence: EvidenceSet) -> Self {
        Self { memory: Arc::new(Memory::new(&engine)), engine, evidence }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Like [`Engine::decide`]. The end of an incident's hold can show up to a minute late.
    pub fn decide(&self, question: &Question, at: Timestamp) -> Result<Report, String> {
        self.engine.decide_with(&self.memory, &self.evidence, question, at)
    }

    /// Whether a workload may go onto a node of `pool`. `placed` are workloads that were let
    /// onto that node, whether or not its occupancy shows them yet.
    pub fn rule_on(
        &self,
        (pool, node): (&Pool, &NodeName),
        workload: &Workload,
        placed: &[Occupant],
        at: Timestamp,
    ) -> Result<Ruling, String> {
        let config = self.engine.config();
        let (class, tenant) = (config.class_of(workload)?, config.tenants().of(workload));
        let others = placed.iter().filter(|it| config.tenants().of(&it.workload) != tenant);
        let is_shown = |occupant: &Occupant| {
            let mut shown = self.evidence.occupancy(&pool.name, node, at).into_iter();
            shown.any(|view| view.occupants.contains(occupant))
        };
        let arriving: Vec<Occupant> = others.filter(|it| !is_shown(it)).cloned().collect();
        let (class, tenant) = (class.unwrap_or(pool.max_class), Some(&tenant));
        let asker = Asker { class, tenant, workload: Some(workload), arriving: &arriving };
        Ok(self.ask((pool, node), asker, at))
    }

    /// Whether a node of `pool` may host a class for a tenant: whatever the workload, or for one
    /// that is like `example`.
    pub fn rule_on_class(
        &self,
        place: (&Pool, &NodeName),
        class: Class,
        tenant: &Tenant,
        example: Option<&Workload>,
        at: Timestamp,
    ) -> Ruling {
        self.ask(place, Asker { class, tenant: Some(tenant), workload: example, arriving: &[] }, at)
    }

    fn ask(&self, (pool, node): (&Pool, &NodeName), asker: Asker<'_>, at: Timestamp) -> Ruling {
        let view = PoolView::new(self.engine.config(), pool, &self.evidence, at);
        Ruling::make(&Hearing::new(self.engine.rules(), &view), &self.memory, asker, node)
    }
}
