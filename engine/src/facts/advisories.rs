//! Whether the driver and the container toolkit have the published security fixes.

use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, ToSpan};
use poolproof_evidence::syntax::wording::first_of;
use poolproof_evidence::{
    Advisories, Body, Bulletin, Devices, Occupancy, Product, Toolkit, Vendor, Version,
};

use super::context::FactContext;
use super::{FactSpec, driver};
use crate::verify::{Cause, Documents, EvidenceSet, Verified};

const AGE: &str = "advisories_age_days";
const GRACE: &str = "bulletin_grace_days";

pub(super) fn facts() -> Vec<FactSpec> {
    let of_driver = [Devices::KIND, Advisories::KIND];
    let of_both = [Devices::KIND, Toolkit::KIND, Advisories::KIND];
    vec![
        FactSpec::node(
            "driver.fixed",
            "The driver is at or above the floor of its branch",
            &of_driver,
            fixed,
        )
        .under_limits(&[AGE, GRACE]),
        FactSpec::node(
            "driver.toolkit_fixed",
            "The container toolkit is at or above its floor, or the node uses none",
            &[Toolkit::KIND, Occupancy::KIND, Advisories::KIND],
            toolkit_fixed,
        )
        .under_limits(&[AGE, GRACE]),
        FactSpec::node(
            "driver.fixes_due",
            "How many of the driver and the toolkit lack the fixes of a bulletin that only warns so far",
            &of_both,
            fixes_due,
        )
        .under_limit(GRACE),
        FactSpec::node(
            "driver.advisories_date",
            "The day through which the security bulletins are complete",
            &[Advisories::KIND],
            |ctx| Some(known_advisories(ctx).complete_through?.to_string()),
        ),
        FactSpec::node(
            "driver.advisories_ageing",
            "Two thirds of `advisories_age_days` have passed since that day",
            &of_driver,
            is_near_expiry,
        )
        .under_limit(AGE),
    ]
}

/// All of a pool's advisories merged, with the documents that contributed.
pub(super) struct KnownAdvisories {
    set: Advisories,
    sources: Vec<Arc<Verified>>,
}

impl KnownAdvisories {
    pub(super) fn read(evidence: &EvidenceSet, documents: &Documents<'_>, at: Timestamp) -> Self {
        let (mut set, mut sources) = (Advisories::built_in().clone(), Vec::new());
        set.merge(evidence.fetched_advisories());
        for document in documents.history(&Advisories::KIND).iter().rev() {
            let Some(own) = document.body::<Advisories>().filter(|own| !set.covers(own)) else {
                continue;
            };
            // An expired document still contributes its fixed versions, but not its
            // `complete_through`.
            let is_current = document.expires_at() >= at;
            let complete_through = own.complete_through.filter(|_| is_current);
            set.merge(&Advisories { complete_through, bulletins: own.bulletins.clone() });
            sources.push(Arc::clone(document));
        }
        Self { set, sources }
    }
}

fn known_advisories<'a>(ctx: &FactContext<'a>) -> &'a Advisories {
    let known = ctx.advisories();
    for document in &known.sources {
        if document.expires_at() >= ctx.at { ctx.depend_on(document) } else { ctx.cite(document) }
    }
    &known.set
}

/// Whether the day `days` after `day` has begun. If not, the fact expires when it does.
fn has_begun(ctx: &FactContext<'_>, day: Date, days: i64) -> bool {
    let Ok(start) = Offset::UTC.to_timestamp(day.saturating_add(days.days()).into()) else {
        return false;
    };
    if ctx.at < start {
        ctx.changes_at(
            start.checked_sub(SignedDuration::from_secs(1)).unwrap_or(start).max(ctx.at),
        );
    }
    ctx.at >= start
}

/// Says up to which date a set is complete, and names later bulletins with unknown fixed versions.
fn describe(set: &Advisories, complete_through: Date) -> String {
    let unread = set.bulletins.iter().filter(|bulletin| bulletin.fixed.is_empty());
    let unread = unread.filter(|bulletin| bulletin.published > complete_through).map(|bulletin| {
        format!(
            ", and the fixed versions of bulletin {} of {} are not known",
            bulletin.id, bulletin.published
        )
    });
    let unread: String = unread.collect();
    format!("NVIDIA's security bulletins are complete only through {complete_through}{unread}")
}

/// The known bulletins. Records a gap if the set is out of date.
fn current<'a>(ctx: &FactContext<'a>) -> Option<&'a Advisories> {
    let (set, most) = (known_advisories(ctx), ctx.limit(AGE)?);
    let day = set.complete_through?;
    if has_begun(ctx, day, most + 1) {
        let detail = format!("{}; that counts for {most} days", describe(set, day));
        ctx.add_gap_with(Advisories::KIND, Cause::Expired, detail);
    }
    Some(set)
}

fn is_near_expiry(ctx: &FactContext<'_>) -> Option<bool> {
    // Other rules check that the node has reported its devices.
    if ctx.history::<Devices>().last().is_some_and(|(_, devices)| devices.vendor != Vendor::Nvidia)
    {
        return Some(false);
    }
    let (set, most) = (known_advisories(ctx), ctx.limit(AGE)?);
    let day = set.complete_through?;
    let last = day.saturating_add(most.days());
    ctx.detail(format!("{}; driver.patched needs a later set after {last}", describe(set, day)));
    Some(has_begun(ctx, day, most * 2 / 3))
}

/// One product's version on a node.
struct Installed<'a> {
    name: &'static str,
    /// `None` for a product that NVIDIA's bulletins do not cover.
    product: Option<Product>,
    version: &'a Version,
    /// The site's `[floors]`, which override the bulletins for their branches.
    own_floors: &'a [Version],
}

impl<'a> Installed<'a> {
    fn driver(ctx: &FactContext<'a>, devices: &Devices, version: &'a Version) -> Self {
        let floors = &ctx.config.floors;
        let (name, product, own_floors) = match devices.vendor {
            Vendor::Nvidia => ("driver", Some(Product::Driver), &floors.nvidia),
            Vendor::Amd => ("AMD driver", None, &floors.amd),
        };
        Self { name, product, version, own_floors }
    }

    fn toolkit(ctx: &FactContext<'a>, version: &'a Version) -> Self {
        let own_floors = ctx.config.floors.toolkit.as_slice();
        Self { name: "container toolkit", product: Some(Product::Toolkit), version, own_floors }
    }

    /// The product's bulletins whose fixed versions are known, oldest first.
    fn bulletins<'s>(&self, set: &'s Advisories) -> Vec<&'s Bulletin> {
        let own = set.bulletins.iter().filter(|bulletin| Some(bulletin.product) == self.product);
        own.filter(|bulletin| !bulletin.fixed.is_empty()).collect()
    }

    /// Why this version is not known to have the fixes of these bulletins. A branch that the latest
    /// bulletin omits is no longer supported.
    fn fault_under(&self, bulletins: &[&Bulletin]) -> Option<String> {
        let Self { name, version, .. } = self;
        let latest = bulletins.last().map(|bulletin| bulletin.published);
        let latest = bulletins.iter().filter(|bulletin| Some(bulletin.published) == latest);
        let latest = Vec::from_iter(latest.flat_map(|bulletin| &bulletin.fixed));
        let floor = version
            .floor_in(latest.iter().copied())
            .and_then(|_| version.floor_in(bulletins.iter().flat_map(|bulletin| &bulletin.fixed)));
        if floor.is_some_and(|floor| version.compare(floor).is_ge()) {
            return None;
        }
        let lacks = |fix: &Version| version.compare(fix).is_lt();
        let lacking = bulletins
            .iter()
            .filter(|bulletin| version.floor_in(&bulletin.fixed).is_some_and(lacks));
        let mut lacking = Vec::from_iter(lacking.map(|bulletin| bulletin.id));
        lacking.dedup();
        let finding = match lacking.as_slice() {
            [] => "is not known to have the published security fixes".to_owned(),
            ids => format!("lacks published security fixes (NVIDIA bulletin {})", first_of(ids, 8)),
        };
        let advice = match floor {
            Some(floor) => format!("its branch is fixed from {floor}"),
            None if latest.is_empty() => {
                "poolproof has no table for it, so state a floor under [floors]".to_owned()
            }
            None => format!(
                "the latest fixes are in {}, and none is listed for branch {}",
                first_of(&latest, 8),
                version.branch()
            ),
        };
        Some(format!("{name} {version} {finding}; {advice}"))
    }

    /// Like [`Self::fault_under`], for the bulletins published at least `days` ago. Fixes are
    /// cumulative, so meeting a later bulletin is enough.
    fn fault_after(&self, ctx: &FactContext<'_>, set: &Advisories, days: i64) -> Option<String> {
        let mut bulletins = self.bulletins(set);
        let fault = self.fault_under(&bulletins)?;
        while bulletins.pop_if(|latest| !has_begun(ctx, latest.published, days)).is_some() {
            self.fault_under(&bulletins)?;
        }
        Some(fault)
    }

    fn is_fixed(&self, ctx: &FactContext<'_>) -> Option<bool> {
        let Self { name, version, .. } = self;
        let set = if self.product.is_some() { current(ctx)? } else { Advisories::built_in() };
        let published = self.fault_after(ctx, set, ctx.limit(GRACE)?);
        let fault = match version.floor_in(self.own_floors) {
            Some(floor) if version.compare(floor).is_lt() => {
                Some(format!("{name} {version} is below the site's floor, {floor}"))
            }
            Some(_) => {
                let overruled = published.filter(|_| self.product.is_some());
                overruled
                    .into_iter()
                    .for_each(|fault| ctx.caveat(format!("[floors] overrules: {fault}.")));
                None
            }
            None => published,
        };
        ctx.any_fault(fault).map(|is_faulty| !is_faulty)
    }

    /// The fault that will deny this version when a bulletin's grace period ends.
    fn due(&self, ctx: &FactContext<'_>, set: &Advisories, grace: i64) -> Option<String> {
        let is_settled = self.version.floor_in(self.own_floors).is_some()
            || self.fault_after(ctx, set, grace).is_some();
        let fault = self.fault_after(ctx, set, 0).filter(|_| !is_settled)?;
        let first = self
            .bulletins(set)
            .into_iter()
            .find(|bulletin| !has_begun(ctx, bulletin.published, grace))?;
        let deadline = first.published.saturating_add(grace.days());
        Some(format!("{fault}; new work is denied from {deadline}"))
    }
}

fn fixed(ctx: &FactContext<'_>) -> Option<bool> {
    Installed::driver(ctx, ctx.need::<Devices>()?, driver::version(ctx)?).is_fixed(ctx)
}

fn toolkit_fixed(ctx: &FactContext<'_>) -> Option<bool> {
    let toolkit = ctx.need::<Toolkit>()?;
    if !toolkit.installed {
        // The GPU Operator keeps its toolkit off the path, so not finding one proves little.
        if !toolkit.is_unused() && ctx.need::<Occupancy>()?.scheduler.runs_containers() {
            let advice = "it found no toolkit on a Kubernetes node: try \
                          /usr/local/nvidia/toolkit/nvidia-ctk, or give the agent --toolkit-folder";
            ctx.incomplete::<Toolkit>(advice.to_owned());
        }
        return Some(true);
    }
    let version = ctx.require_field::<Toolkit, _>(toolkit.version.as_ref(), || {
        "it does not show the version".to_owned()
    })?;
    Installed::toolkit(ctx, version).is_fixed(ctx)
}

fn fixes_due(ctx: &FactContext<'_>) -> Option<usize> {
    let (devices, toolkit) = (ctx.need::<Devices>(), ctx.need::<Toolkit>());
    let driver = devices.and_then(|devices| {
        Some(Installed::driver(ctx, devices, devices.driver_version.as_ref()?))
    });
    let toolkit =
        toolkit.and_then(|toolkit| Some(Installed::toolkit(ctx, toolkit.version.as_ref()?)));
    let (set, grace) = (known_advisories(ctx), ctx.limit(GRACE)?);
    ctx.count_faults(
        driver.into_iter().chain(toolkit).filter_map(|installed| installed.due(ctx, set, grace)),
    )
}
