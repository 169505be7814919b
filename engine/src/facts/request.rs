//! Facts that come from the request and the configuration. Only these may be used in a rule's
//! `when` clause.

use std::collections::BTreeSet;

use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{ArtifactForm, Class, Escape};

use super::FactLocation::{Principal, Setting, Workload};
use super::context::FactContext;
use super::{FactSpec, Shape};
use crate::config::Fabric;

pub(super) fn facts() -> Vec<FactSpec> {
    let given = FactSpec::given::<bool>;
    let mut tenant = FactSpec::given(
        Principal,
        "principal.tenant",
        "The tenant that asks; `Tenant::\"\"` if none is named",
        |ctx| Some(ctx.principal.tenant.map(ToString::to_string).unwrap_or_default()),
    );
    tenant.shape = Shape::Tenant;
    vec![
        given(Principal, "principal.sensitive", "The class is sensitive or restricted", |ctx| {
            Some(ctx.principal.class >= Class::Sensitive)
        }),
        given(Principal, "principal.restricted", "The class is restricted", |ctx| {
            Some(ctx.principal.class == Class::Restricted)
        }),
        FactSpec::given(
            Principal,
            "principal.level",
            "The class: 0 general, 1 sensitive, 2 restricted",
            level,
        ),
        tenant,
        given(
            Principal,
            "principal.owns_pool",
            "The pool is dedicated to the tenant that asks",
            owns_pool,
        ),
        given(
            Principal,
            "principal.system",
            "The workload is one of the site's system workloads",
            |ctx| {
                Some(
                    ctx.principal
                        .workload
                        .is_some_and(|workload| ctx.config.system.includes(workload)),
                )
            },
        ),
        given(Setting, "dedicated", "The pool is dedicated to one tenant", |ctx| {
            Some(ctx.pool.dedicated_to.is_some())
        }),
        FactSpec::given(
            Setting,
            "max_level",
            "The pool's `max_class`, numbered like `principal.level`",
            |ctx| Some(ctx.pool.max_class as i64),
        ),
        given(Setting, "may_hold_sensitive", "The pool's `max_class` is above general", |ctx| {
            Some(ctx.pool.max_class >= Class::Sensitive)
        }),
        given(Setting, "has_fabric", "The pool's `fabric` is not `none`", |ctx| {
            Some(ctx.pool.fabric != Some(Fabric::None))
        }),
        given(Setting, "roce", "The pool's `fabric` is `roce`, or is not stated", |ctx| {
            Some(ctx.pool.fabric.is_none_or(|fabric| fabric == Fabric::Roce))
        }),
        given(
            Setting,
            "infiniband",
            "The pool's `fabric` is `infiniband`, or is not stated",
            |ctx| Some(ctx.pool.fabric.is_none_or(|fabric| fabric == Fabric::Infiniband)),
        ),
        FactSpec::given(
            Workload,
            "workload.escapes",
            "The ways in which the workload can reach past its grants; on a dedicated pool, never \
             `host-network` or `host-capability`",
            escapes,
        )
        .with_choices(Escape::ALL.map(|escape| escape.words().0)),
        FactSpec::given(
            Workload,
            "workload.unverified_models",
            "The workload's models whose files nothing checks before it starts",
            unverified_models,
        ),
        given(
            Workload,
            "workload.states_memory",
            "The workload says how much GPU memory it needs",
            |ctx| Some(ctx.principal.workload?.gpu_memory_mib.is_some()),
        ),
    ]
}

fn unverified_models(ctx: &FactContext<'_>) -> Option<usize> {
    let models =
        ctx.principal.workload?.artifacts.iter().filter(|one| one.form == ArtifactForm::Model);
    ctx.count_faults(
        models.map(|model| {
            format!("the digest of {} is the workload's own word", quoted(&model.name))
        }),
    )
}

fn level(ctx: &FactContext<'_>) -> Option<i64> {
    ctx.detail(format!(
        "the class is {}, and the pool's max_class is {}",
        ctx.principal.class, ctx.pool.max_class
    ));
    Some(ctx.principal.class as i64)
}

fn owns_pool(ctx: &FactContext<'_>) -> Option<bool> {
    let Some((owner, principal)) = ctx.pool.dedicated_to.as_ref().zip(ctx.principal.tenant) else {
        return Some(false);
    };
    ctx.detail(format!("the pool is dedicated to {owner}, and the tenant is {principal}"));
    Some(owner == principal)
}

fn escapes(ctx: &FactContext<'_>) -> Option<BTreeSet<String>> {
    let workload = ctx.principal.workload?;
    let is_alone = ctx.pool.dedicated_to.is_some();
    let escapes = workload.escapes.iter().filter(|escape| !(is_alone && escape.is_safe_alone()));
    let words = escapes.map(|escape| escape.words());
    words.clone().for_each(|(_, does)| ctx.detail(format!("{} {does}", workload.name)));
    Some(words.map(|(name, _)| name.to_owned()).collect())
}
