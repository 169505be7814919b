//! Which of the verified documents counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use super::{Answers, Intake, Prover, Rejection, Verified};
use crate::bounds::CLOCK_SKEW;
use crate::evidence::{
    Body, EnrolledNode, GpuAttestation, Header, Inventory, Kind, NodeName, PoolName, Waiver,
};
use crate::hardware::nvidia::{Presented, References};

/// Why evidence is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// There is no such document.
    Absent,
    /// The newest is too old.
    Expired,
    /// The newest is malformed or revoked, or two tie.
    Unusable,
    /// The newest does not cover everything that is asked.
    Incomplete,
}

/// Why no document of a kind counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lapse {
    Absent,
    Expired(Timestamp),
    EarlierBoot,
    Unusable(String),
}

/// A site's verified documents, in an order that does not depend on the files that they came in.
#[derive(Debug, Default)]
pub struct EvidenceSet {
    pools: BTreeMap<PoolName, PoolDocuments>,
    references: References,
    /// The nodes that present each chip's answers.
    presenters: HashMap<Prover, BTreeSet<(PoolName, NodeName)>>,
    rejected: Vec<Rejection>,
}

#[derive(Debug, Default)]
struct PoolDocuments {
    own: ByKind,
    nodes: BTreeMap<NodeName, ByKind>,
}

/// Each list is oldest first.
type ByKind = BTreeMap<Kind, Vec<Verified>>;

impl From<Intake> for EvidenceSet {
    fn from(mut intake: Intake) -> Self {
        intake.rejected.sort();
        // One payload can arrive under several signatures. The best of them stands for it.
        // An artifact's signature stands once for each pool that it approves the artifact in.
        intake.verified.sort_by(|one, other| {
            let age = |doc: &Verified| (doc.observed_at(), doc.id);
            let worth = |doc: &Verified| Reverse((doc.expires_at, doc.basis));
            (age(one), &one.header.pool, worth(one)).cmp(&(
                age(other),
                &other.header.pool,
                worth(other),
            ))
        });
        intake.verified.dedup_by(|one, other| one.id == other.id && one.header == other.header);
        let mut pools = BTreeMap::<_, PoolDocuments>::new();
        let mut presenters = HashMap::<_, BTreeSet<_>>::new();
        for document in intake.verified {
            let Header { pool, node, .. } = &document.header;
            for prover in document.answers.iter().flat_map(Answers::provers) {
                presenters.entry(prover).or_default().extend(Some(pool.clone()).zip(node.clone()));
            }
            let pool = pools.entry(document.header.pool.clone()).or_default();
            let by_kind = match &document.header.node {
                Some(node) => pool.nodes.entry(node.clone()).or_default(),
                None => &mut pool.own,
            };
            by_kind.entry(document.kind.clone()).or_default().push(document);
        }
        Self { pools, references: References::default(), presenters, rejected: intake.rejected }
    }
}

impl EvidenceSet {
    /// Adds NVIDIA's manifests and OCSP replies, and the files among them that were neither.
    #[must_use]
    pub fn with_references(mut self, references: References, rejected: Vec<Rejection>) -> Self {
        self.rejected.extend(rejected);
        self.rejected.sort();
        Self { references, ..self }
    }

    pub(crate) fn references(&self) -> &References {
        &self.references
    }

    pub(crate) fn presenters(&self, prover: Prover) -> impl Iterator<Item = &(PoolName, NodeName)> {
        self.presenters.get(&prover).into_iter().flatten()
    }

    /// The last GPU reports of each node of a pool, however old.
    pub fn gpu_reports(&self, pool: &PoolName) -> impl Iterator<Item = (&NodeName, &Presented)> {
        let nodes = self.pools.get(pool).into_iter().flat_map(|pool| &pool.nodes);
        nodes.flat_map(|(node, by_kind)| {
            let last = by_kind.get(&GpuAttestation::KIND).and_then(|documents| documents.last());
            let reports = last.and_then(Verified::body::<GpuAttestation>).into_iter();
            reports.flat_map(|it| &it.devices).map(move |report| (node, report))
        })
    }

    /// The nodes that the current inventory of a pool enrols.
    pub fn enrolled(&self, pool: &PoolName, at: Timestamp) -> &[EnrolledNode] {
        let inventory = self.about(pool, None, at).newest(&Inventory::KIND).ok();
        inventory.and_then(Verified::body::<Inventory>).map_or(&[], |inventory| &inventory.nodes)
    }

    pub fn rejected(&self) -> &[Rejection] {
        &self.rejected
    }

    /// A pool's waivers that are in force at `at`.
    pub fn waivers(&self, pool: &PoolName, at: Timestamp) -> Vec<&Verified> {
        self.about(pool, None, at).in_force(&Waiver::KIND).unwrap_or_default()
    }

    /// The nodes of a pool that have any document.
    pub(crate) fn reporting_nodes(&self, pool: &PoolName) -> impl Iterator<Item = &NodeName> {
        self.pools.get(pool).into_iter().flat_map(|pool| pool.nodes.keys())
    }

    /// The documents about a pool, or about one of its nodes, as they stand at `at`.
    pub(crate) fn about(
        &self,
        pool: &PoolName,
        node: Option<&NodeName>,
        at: Timestamp,
    ) -> Documents<'_> {
        let by_kind = self.pools.get(pool).and_then(|pool| match node {
            Some(node) => pool.nodes.get(node),
            None => Some(&pool.own),
        });
        let mut documents = Documents { by_kind, at, latest_boots: Vec::new() };
        let kinds = by_kind.into_iter().flat_map(BTreeMap::keys);
        let booted: Vec<(Timestamp, &str)> = kinds
            .flat_map(|kind| documents.history(kind))
            .filter_map(|document| {
                Some((document.observed_at(), document.header.boot_id.as_deref()?))
            })
            .collect();
        let latest = booted.iter().map(|(time, _)| *time).max();
        documents.latest_boots = booted
            .iter()
            .filter(|(time, _)| Some(*time) == latest)
            .map(|(_, boot)| *boot)
            .collect();
        documents
    }
}

/// The documents about one pool or one node.
pub(crate) struct Documents<'a> {
    by_kind: Option<&'a ByKind>,
    at: Timestamp,
    /// The boots that the newest documents name. If they differ, none can be called the latest.
    latest_boots: Vec<&'a str>,
}

impl<'a> Documents<'a> {
    /// Every document of a kind up to now, expired or not, oldest first.
    pub(crate) fn history(&self, kind: &Kind) -> &'a [Verified] {
        let all = self.by_kind.and_then(|by_kind| by_kind.get(kind)).map_or(&[][..], Vec::as_slice);
        let known =
            all.partition_point(|doc| doc.observed_at().duration_since(self.at) <= CLOCK_SKEW);
        all.get(..known).unwrap_or_default()
    }

    /// The newest document of a kind, if it is good. An older one never takes its place.
    pub(crate) fn newest(&self, kind: &Kind) -> Result<&'a Verified, Lapse> {
        let (newest, older) = self.history(kind).split_last().ok_or(Lapse::Absent)?;
        if newest.expires_at < self.at {
            return Err(Lapse::Expired(newest.expires_at));
        }
        if let Some(boot) = &newest.header.boot_id
            && self.latest_boots.iter().any(|latest| latest != boot)
        {
            return Err(Lapse::EarlierBoot);
        }
        // The same observation from two files, or signed twice, is no disagreement.
        let mut tied =
            older.iter().rev().take_while(|other| other.observed_at() == newest.observed_at());
        if tied.any(|other| other.content != newest.content || other.header != newest.header) {
            return Err(Lapse::Unusable(format!(
                "two different documents are both dated {}, and only a later one can settle it",
                newest.observed_at()
            )));
        }
        match &newest.content {
            Ok(_) => Ok(newest),
            Err(reason) => Err(Lapse::Unusable(reason.clone())),
        }
    }

    /// Every good, unexpired document of a kind that accumulates. There is at least one.
    pub(crate) fn in_force(&self, kind: &Kind) -> Result<Vec<&'a Verified>, Lapse> {
        let usable = self.history(kind).iter().filter(|document| document.content.is_ok());
        let current: Vec<_> = usable.filter(|document| document.expires_at >= self.at).collect();
        if current.is_empty() {
            return Err(self.newest(kind).err().unwrap_or(Lapse::Absent));
        }
        Ok(current)
    }
}
