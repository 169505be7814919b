//! Who else is on the node.

use super::holdings::{label, occupants, tenant_of};
use super::inquiry::Inquiry;
use super::{FactSpec, runtime};
use crate::config::Class;
use crate::evidence::{Body, Occupancy, Occupant, Release, Tenant};

pub(super) fn facts() -> Vec<FactSpec> {
    vec![
        FactSpec::node(
            "tenancy.strangers",
            "Workloads of other tenants on the node",
            &[Occupancy::KIND],
            strangers,
        ),
        FactSpec::node(
            "neighbours.sensitive",
            "Other tenants' workloads that are sensitive, or of an unknown class",
            &[Occupancy::KIND],
            sensitive,
        ),
        FactSpec::node(
            "neighbours.unapproved",
            "Artifacts of other tenants' workloads that are not pinned and approved",
            &[Occupancy::KIND, Release::KIND],
            unapproved,
        ),
    ]
}

fn others<'a>(q: &Inquiry<'a>) -> Vec<(&'a Occupant, Tenant)> {
    let tenants =
        occupants(q).iter().filter_map(|occupant| Some((occupant, tenant_of(q.config, occupant)?)));
    tenants.filter(|(_, tenant)| Some(tenant) != q.tenant()).collect()
}

fn strangers(q: &Inquiry<'_>) -> Option<usize> {
    q.count(
        others(q).iter().map(|(occupant, tenant)| {
            format!("{} belongs to the tenant {tenant}", label(occupant))
        }),
    )
}

fn sensitive(q: &Inquiry<'_>) -> Option<usize> {
    let count = others(q).into_iter().filter(|(occupant, _)| {
        let class = q.config.tenants().class_of(&occupant.workload, q.config.classes());
        !class.is_ok_and(|class| class.unwrap_or(Class::General) == Class::General)
    });
    // Whose work it is stays out of the details: the tenant that asks is the one it is kept from.
    Some(count.count())
}

fn unapproved(q: &Inquiry<'_>) -> Option<usize> {
    let others = others(q);
    q.count(others.iter().flat_map(|(occupant, _)| {
        let faults = runtime::admission_faults(q, &occupant.workload);
        faults.into_iter().map(|fault| format!("{}: {fault}", label(occupant)))
    }))
}
