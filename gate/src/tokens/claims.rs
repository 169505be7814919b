//! What a token says.

use std::collections::BTreeSet;

use jiff::Timestamp;
use poolproof_engine::config::Pool;
use poolproof_engine::verdict::{AdmissionDecision, AttestedPart};
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Basis, Class, NodeName, PoolName, Scheduler, Tenant, Workload};
use serde::Serialize;

use crate::placement::Placement;
use crate::snapshot::Snapshot;

/// A verifier that allows no leeway would refuse a token if its clock were a little behind.
const BACKDATING_SECONDS: i64 = 10;

#[derive(Serialize)]
pub(super) struct Claims<'a> {
    iss: &'a str,
    /// Some clouds can match nothing else.
    sub: String,
    aud: &'a str,
    iat: i64,
    nbf: i64,
    exp: i64,
    jti: Nonce,
    pool: &'a PoolName,
    node: &'a NodeName,
    tenant: &'a Tenant,
    class: Class,
    basis: Basis,
    attested: Vec<AttestedPart>,
    verdict: Digest,
    waived: bool,
    waivers: BTreeSet<Waiver<'a>>,
    relaxations: BTreeSet<String>,
    scheduler: Scheduler,
    owner: &'a str,
    workload: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_account: Option<&'a str>,
}

/// Its reason is left out, since that may name another tenant.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Waiver<'a> {
    rule: &'a str,
    id: Digest,
    until: Timestamp,
}

/// Work with no class is judged at the pool's highest, but the gate does not guard it as such.
pub(super) fn claimed_class(snapshot: &Snapshot, workload: &Workload) -> Class {
    snapshot.config().class_of(workload).ok().flatten().unwrap_or(Class::General)
}

impl<'a> Claims<'a> {
    pub(super) fn new(
        placement: &Placement<'a>,
        (pool, node): (&'a Pool, &'a NodeName),
        decision: &'a AdmissionDecision,
        verdict: Digest,
        (iss, aud): (&'a str, &'a str),
        end: Timestamp,
    ) -> Result<Self, String> {
        let Placement { snapshot, workload, at, .. } = *placement;
        let tenant = decision.tenant.as_ref().ok_or("the workload has no tenant")?;
        let class = claimed_class(snapshot, workload);
        let waivers = decision.waived().map(|(rule, waiver)| Waiver {
            rule,
            id: waiver.id,
            until: waiver.until,
        });
        let waivers = BTreeSet::from_iter(waivers);
        let lowered =
            snapshot.engine().rules().iter().filter_map(|rule| pool.lowered(&rule.id, rule.level));
        let relaxations =
            lowered.chain(pool.relaxations.clone()).map(|relaxation| relaxation.setting);
        let start = at.as_second() - BACKDATING_SECONDS;
        Ok(Self {
            iss,
            sub: format!("{}:{class}:{tenant}", pool.name),
            aud,
            iat: start,
            nbf: start,
            exp: end.as_second(),
            jti: Nonce::random()?,
            pool: &pool.name,
            node,
            tenant,
            class,
            basis: decision.basis().unwrap_or(Basis::Declared),
            attested: decision.attested_until(end),
            verdict,
            waived: !waivers.is_empty(),
            waivers,
            // The pool's mode has no bearing on a token.
            relaxations: relaxations
                .filter(|setting| !["mode", "gate.mode"].contains(&setting.as_str()))
                .collect(),
            scheduler: workload.scheduler,
            owner: &workload.owner,
            workload: &workload.name,
            service_account: workload.service_account.as_deref(),
        })
    }
}
