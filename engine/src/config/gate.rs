//! `[gate]`: how verdicts are enforced, and for how long evidence is kept.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use poolproof_evidence::{Mode, PoolName};
use serde::Deserialize;

use super::reader::{ConfigReader, SpannedString};
use super::{Caller, JobClass, NodeSet, Pool};

const RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);
const AUDIT_RETENTION: SignedDuration = SignedDuration::from_hours(400 * 24);
const MAX_GRACE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RawGate {
    pub(super) mode: Mode,
    nodes_without_gpus: Vec<SpannedString>,
    retention: Option<SpannedString>,
    audit_retention: Option<SpannedString>,
    grace: Option<SpannedString>,
    exec_groups: Option<BTreeSet<String>>,
}

/// The `[gate]` table.
#[derive(Debug)]
#[non_exhaustive]
pub struct GateSettings {
    /// The mode for nodes outside every pool, and for pools that set none.
    pub mode: Mode,
    /// Nodes outside every pool that may take sensitive work.
    pub nodes_without_gpus: NodeSet,
    /// How far back the store keeps enough evidence to reproduce a verdict.
    pub retention: SignedDuration,
    /// How far back it keeps the summaries that an audit reads.
    pub audit_retention: SignedDuration,
    /// How long the gate keeps using the last valid configuration after an invalid change.
    pub grace: SignedDuration,
    /// The Kubernetes groups that may exec into or attach to a sensitive pod. `None` sets no limit.
    pub exec_groups: Option<BTreeSet<String>>,
    /// The `[[callers]]` entries.
    pub callers: Vec<Caller>,
    /// The `[[slurm]]` entries.
    pub job_classes: Vec<JobClass>,
}

impl GateSettings {
    pub(super) fn read(
        raw: &RawGate,
        pools: &BTreeMap<PoolName, Pool>,
        (callers, job_classes): (Vec<Caller>, Vec<JobClass>),
        reader: &mut ConfigReader<'_>,
    ) -> Self {
        let mut nodes_without_gpus = NodeSet::default();
        for list in &raw.nodes_without_gpus {
            let mut nodes = NodeSet::default();
            let added = nodes.add(list.get_ref()).and(nodes_without_gpus.add(list.get_ref()));
            reader.accept(list, added);
            for pool in pools.values() {
                if let Some(node) = nodes.overlap(&pool.nodes) {
                    let message = format!("`{node}` is in the pool `{}`", pool.name);
                    reader.report(list, message, "a node of a pool is taken to have GPUs");
                }
            }
        }
        let retention = reader.length(&raw.retention).unwrap_or(RETENTION);
        let audit_retention = reader.length(&raw.audit_retention).unwrap_or(AUDIT_RETENTION);
        let grace = reader.length(&raw.grace).unwrap_or(MAX_GRACE);
        if let Some(place) = raw.grace.as_ref().filter(|_| grace > MAX_GRACE) {
            let hint = "a broken change may hold a revocation, which must not wait any longer";
            reader.report(place, "the grace is at most 5m", hint);
        }
        Self {
            mode: raw.mode,
            nodes_without_gpus,
            retention,
            audit_retention,
            grace,
            exec_groups: raw.exec_groups.clone(),
            callers,
            job_classes,
        }
    }
}
