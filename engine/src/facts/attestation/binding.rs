//! Binds a report to one node and one challenge, so that it cannot be replayed or relayed.

use std::sync::Arc;

use poolproof_evidence::{Body, Challenge, GpuAttestation, NodeName, PoolName, TpmAttestation};

use crate::facts::context::FactContext;
use crate::verify::{HardwareClaims, HardwareId, MissingReason, Verified};

/// The first challenge that gave a node this nonce. Reissuing a nonce does not extend its validity.
fn first_challenge<'a>(
    challenges: &'a [Arc<Verified>],
    node: &NodeName,
    nonce: &[u8],
) -> Option<&'a Verified> {
    challenges.iter().map(Arc::as_ref).find(|document| {
        let issued = document.body::<Challenge>().and_then(|challenge| challenge.nonces.get(node));
        issued.is_some_and(|issued| issued.0 == nonce)
    })
}

fn challenges<'a>(ctx: &FactContext<'a>, pool: &PoolName) -> &'a [Arc<Verified>] {
    ctx.evidence().about(pool, None, ctx.at).history(&Challenge::KIND)
}

/// Why `nonce`, which the node's report signed, is not acceptable.
pub(super) fn nonce_fault(
    ctx: &FactContext<'_>,
    attestation: &Verified,
    nonce: &[u8],
) -> Option<String> {
    let challenges = challenges(ctx, &ctx.pool.name);
    let Some(challenge) = first_challenge(challenges, ctx.node()?, nonce) else {
        let bodies = challenges.iter().filter_map(|document| document.body::<Challenge>());
        let owner =
            bodies.flat_map(|challenge| &challenge.nonces).find(|(_, issued)| issued.0 == nonce);
        return match owner {
            Some((other, _)) => Some(format!("it answers the nonce of {other}")),
            None => ctx
                .need_all::<Challenge>()
                .map(|_| "it answers a nonce that no challenge gave this node".to_owned()),
        };
    };
    let end = challenge.expires_at();
    if attestation.observed_at() > end {
        return Some(format!("it answers an old nonce, whose challenge ended at {end}"));
    } else if end < ctx.at {
        ctx.record_gap(Challenge::KIND, MissingReason::Expired(end));
    } else {
        ctx.depend_on(challenge);
    }
    None
}

/// A fault if this chip has also signed another node's nonce. A copy of this node's own report does
/// not count, or any node could get another denied.
pub(super) fn shared_hardware_fault(ctx: &FactContext<'_>, hardware: HardwareId) -> Option<String> {
    let kind = match hardware {
        HardwareId::Chip(_) => GpuAttestation::KIND,
        HardwareId::Tpm(_) => TpmAttestation::KIND,
        HardwareId::NvlinkPartition(_) => return None,
    };
    // A cloud may give a deleted node's machine to its replacement.
    let has_left = |pool: &PoolName, node: &NodeName| {
        let membership = ctx.config.selected_pools().find(|own| own.name == *pool);
        let membership = membership.and_then(|pool| ctx.evidence().last_membership(pool, ctx.at));
        membership.is_some_and(|membership| membership.member(node).is_none())
    };
    let others = ctx.evidence().nodes_by_hardware(hardware);
    let mut others =
        others.filter(|(pool, node)| Some(node) != ctx.node() && !has_left(pool, node));
    others.find_map(|(pool, node)| {
        let documents = ctx.evidence().about(pool, Some(node), ctx.at).history(&kind).iter();
        let conflicting =
            documents.filter(|document| document.expires_at() >= ctx.at).rfind(|document| {
                let claims = document.claims().into_iter();
                let mut signed = claims.flat_map(|claims| nonces_signed(ctx, claims, hardware));
                signed.any(|nonce| first_challenge(challenges(ctx, pool), node, nonce).is_some())
            })?;
        ctx.depend_on(conflicting);
        Some(format!("it also answers for {node}"))
    })
}

fn nonces_signed<'a>(
    ctx: &FactContext<'_>,
    claims: &'a HardwareClaims,
    hardware: HardwareId,
) -> Vec<&'a [u8]> {
    let references = &ctx.evidence().references().gpus;
    let devices = claims.devices().iter().flatten().filter(|device| {
        HardwareId::Chip(device.identity().chip_id) == hardware
            && references.check_genuine(device, &ctx.pool.roots).is_ok()
    });
    let quote = claims.quote().filter(|quote| HardwareId::Tpm(quote.key) == hardware);
    let nonces = devices.map(|device| device.identity().nonce.0.as_slice());
    nonces.chain(quote.map(|quote| quote.nonce.as_slice())).collect()
}

/// The node's current attestation document of kind `T`, with its parsed claims.
pub(super) fn attestation<'a, T: Body>(
    ctx: &FactContext<'a>,
) -> Option<(&'a Verified, &'a HardwareClaims)> {
    let Some(document) = ctx.document(&T::KIND) else {
        ctx.need_all::<Challenge>();
        return None;
    };
    if document.claims().is_none() {
        ctx.record_gap(T::KIND, MissingReason::Expired(document.expires_at()));
    }
    Some((document, document.claims()?))
}
