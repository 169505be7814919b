//! What is stated of the storage, network and management plane around the pool.

use jiff::SignedDuration;

use super::inquiry::Inquiry;
use super::{FactSpec, Holder};
use crate::config::Fabric;
use crate::evidence::{
    Architecture, Basis, Body, NetworkSeparation, Pentest, StorageSeparation, TestedSurface,
};

const DAY: i64 = 86_400;

pub(super) fn facts() -> Vec<FactSpec> {
    let stated = |name, meaning, derive| {
        FactSpec::measured::<bool>(Holder::Pool, name, meaning, &[Architecture::KIND], derive)
    };
    let test = [Pentest::KIND];
    vec![
        stated("storage.separate", "Each tenant has volumes of its own", |q| {
            Some(
                answer(q, "storage.separation", |a| a.storage.as_ref()?.separation)?
                    != StorageSeparation::None,
            )
        }),
        stated("storage.encrypted", "The volumes are encrypted at rest", |q| {
            answer(q, "storage.encrypted_at_rest", |a| a.storage.as_ref()?.encrypted_at_rest)
        }),
        stated("storage.others_denied", "Other tenants' access to the volumes is denied", |q| {
            answer(q, "storage.other_tenants_denied", |a| a.storage.as_ref()?.other_tenants_denied)
        }),
        stated(
            "network.segmented",
            "Each tenant has a VLAN, a partition key or a fabric of its own",
            |q| {
                Some(
                    answer(q, "network.separation", |a| a.network.as_ref()?.separation)?
                        != NetworkSeparation::None,
                )
            },
        ),
        stated("management.bmcs_reachable", "Tenants can reach BMCs", |q| {
            answer(q, "management.tenants_reach_bmcs", |a| {
                a.management.as_ref()?.tenants_reach_bmcs
            })
        }),
        stated("management.plane_reachable", "Tenants can reach the management plane", |q| {
            answer(q, "management.tenants_reach_management_plane", |a| {
                a.management.as_ref()?.tenants_reach_management_plane
            })
        }),
        stated("management.multi_factor", "Administrators log in with a second factor", |q| {
            answer(q, "management.multi_factor_login", |a| {
                a.management.as_ref()?.multi_factor_login
            })
        }),
        FactSpec::measured(
            Holder::Pool,
            "pentest.age_days",
            "Whole days since the penetration test ended",
            &test,
            age_days,
        )
        .in_unit("d"),
        FactSpec::measured(
            Holder::Pool,
            "pentest.covers_network",
            "The test covered the fabric, or east-west traffic where the pool has no fabric",
            &test,
            covers_network,
        ),
        FactSpec::measured(
            Holder::Pool,
            "pentest.open_cross_tenant",
            "Cross-tenant findings that are still open",
            &test,
            |q| {
                let open = q
                    .need::<Pentest>()?
                    .findings
                    .iter()
                    .filter(|finding| finding.open && finding.cross_tenant);
                q.count(open.map(|finding| format!("open: {}", finding.title)))
            },
        ),
        FactSpec::measured(
            Holder::Pool,
            "pentest.third_party",
            "The test's signer has the basis `audited`",
            &test,
            |q| {
                q.detail(
                    "the test counts as a third party's only if its signer has basis = \"audited\""
                        .to_owned(),
                );
                Some(q.document(&Pentest::KIND)?.basis() == Basis::Audited)
            },
        ),
    ]
}

fn answer<T>(q: &Inquiry<'_>, field: &str, pick: fn(&Architecture) -> Option<T>) -> Option<T> {
    q.stated::<Architecture, _>(pick(q.need()?), || format!("it does not state `{field}`"))
}

fn age_days(q: &Inquiry<'_>) -> Option<i64> {
    let tested_at = q.need::<Pentest>()?.tested_at;
    let days = q.at.duration_since(tested_at).as_secs().max(0) / DAY;
    // The count rises each day, and any rule may be comparing it.
    q.changes_at(tested_at.checked_add(SignedDuration::from_secs((days + 1) * DAY - 1)).ok()?);
    q.detail(format!("the test ended at {tested_at}"));
    Some(days)
}

fn covers_network(q: &Inquiry<'_>) -> Option<bool> {
    let scope = &q.need::<Pentest>()?.scope;
    if q.pool.fabric == Some(Fabric::None) {
        q.detail("the test's scope lacks `east-west`".to_owned());
        return Some(
            scope.contains(&TestedSurface::EastWest) || scope.contains(&TestedSurface::Fabric),
        );
    }
    q.detail("the test's scope lacks `fabric`".to_owned());
    Some(scope.contains(&TestedSurface::Fabric))
}
