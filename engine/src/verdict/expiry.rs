//! The statements, waivers and certificates that people must renew, and when each ends.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Advisories, Body, Devices, Identity, Kind, Occupancy, Release, Waiver};

use crate::facts::PoolView;
use crate::verify::{EXPIRY_NOTICE, Verified};

/// Something that a pool relies on, and that nothing renews by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Expiry {
    /// When it ends.
    pub at: Timestamp,
    /// A kind of evidence, or `certificate`.
    pub what: String,
    /// From when people should be warned: 14 days before, or a third of its life if that is less.
    pub warn_from: Timestamp,
}

impl Expiry {
    fn new(what: &str, life: SignedDuration, at: Timestamp) -> Self {
        let warn_from = at.checked_sub(EXPIRY_NOTICE.min(life / 3)).unwrap_or(at);
        Self { at, what: what.to_owned(), warn_from }
    }

    fn of(document: &Verified) -> Self {
        let end = document.expires_at();
        Self::new(document.kind().as_str(), end.duration_since(document.observed_at()), end)
    }

    /// A sentence that says what to do. It names no tenant.
    pub fn advice(&self) -> String {
        let Self { at, what, .. } = self;
        match what.as_str() {
            "certificate" => format!("A signer's certificate ends at {at:.0}: issue a new one."),
            "release" => format!("A `release` of running work ends at {at:.0}: sign a new one."),
            "waiver" => {
                format!("A waiver ends at {at:.0}: fix what it excuses, or sign a new one.")
            }
            _ => format!("The pool's `{what}` ends at {at:.0}: sign a new one."),
        }
    }
}

/// The first expiry of each sort, the earliest first.
pub(super) fn of_pool(view: &PoolView<'_>) -> Vec<Expiry> {
    let PoolView { config, pool, evidence, at, documents, .. } = view;
    // Kinds with a shorter life are sent by programs. A rule warns about `advisories`.
    let is_statement = |kind: &&Kind| {
        let spec = config.kinds().get(kind.as_str());
        spec.is_some_and(|spec| !spec.accumulates && spec.max_age >= EXPIRY_NOTICE / 2)
            && **kind != Advisories::KIND
    };
    let statements = documents.kinds().filter(is_statement).flat_map(|kind| documents.newest(kind));
    let waivers = documents.in_force(&Waiver::KIND).unwrap_or_default();
    let mut all = Vec::from_iter(statements.chain(waivers).map(Expiry::of));

    let mut running = BTreeSet::<Digest>::new();
    for node in evidence.nodes_of(config, pool, *at) {
        let own = evidence.about(&pool.name, Some(node), *at);
        let occupants =
            evidence.occupancy(&pool.name, node, *at).into_iter().flat_map(|all| &all.occupants);
        running
            .extend(occupants.flat_map(|one| &one.workload.artifacts).filter_map(|one| one.digest));
        // The gate renews the certificates of the nodes that it has enrolled.
        let enrolled =
            evidence.last_seen::<Identity>(&pool.name, Some(node)).map(|identity| identity.key);
        let signed = [Devices::KIND, Occupancy::KIND]
            .map(|kind| own.newest(&kind).ok())
            .into_iter()
            .flatten();
        let ends = signed
            .filter(|document| document.signing_key() != enrolled)
            .filter_map(Verified::certificate_end);
        all.extend(ends.map(|end| Expiry::new("certificate", SignedDuration::MAX, end)));
    }
    let releases = documents.in_force(&Release::KIND).unwrap_or_default();
    for digest in running {
        let approving = releases.iter().filter(|document| {
            document
                .body::<Release>()
                .is_some_and(|release| release.artifacts.iter().any(|one| one.digest == digest))
        });
        let last = approving.max_by_key(|document| document.expires_at());
        // The gate renews the signatures that it has fetched.
        all.extend(last.filter(|last| !last.is_fetched_signature()).map(|last| Expiry::of(last)));
    }

    all.retain(|expiry| expiry.at != Timestamp::MAX);
    all.sort();
    let mut seen = BTreeSet::new();
    all.retain(|expiry| seen.insert(expiry.what.clone()));
    all
}
