use std::collections::BTreeMap;
use std::fmt;

use jiff::SignedDuration;
use poolproof_evidence::hardware::nvidia::Roots;
use poolproof_evidence::hardware::vm;
use poolproof_evidence::{Class, GpuOrder, Mode, PoolName, Tenant, bounds};
use serde::{Deserialize, Serialize};

use super::reader::{ConfigReader, SpannedMap, SpannedString};
use super::{Config, Limit, LimitSpecs, Limits, NodeSet, Relaxation, Selector};

/// A set of nodes that is evaluated together.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pool {
    /// The pool's name.
    pub name: PoolName,
    /// The nodes that belong to it. With a selector, the names that may join it, or empty for any.
    pub nodes: NodeSet,
    /// The labels by which nodes join it. Its `membership` then lists them.
    pub selector: Option<Selector>,
    /// The only tenant that may use it. `None` for a shared pool.
    pub dedicated_to: Option<Tenant>,
    /// The highest class that it may host.
    pub max_class: Class,
    /// Whether the schedulers' hooks enforce a deny.
    pub mode: Mode,
    /// The network between its nodes. With `None`, the rules for both RoCE and InfiniBand apply.
    pub fabric: Option<Fabric>,
    /// How Slurm numbers its GPUs, if the site says.
    pub gpu_order: Option<GpuOrder>,
    /// Whether each node must send a chain of records.
    pub requires_chain: bool,
    /// The root certificates for GPU attestation.
    pub roots: Roots,
    /// The root certificates for confidential VMs.
    pub vm_roots: vm::Roots,
    /// The values that rules compare its facts with.
    pub limits: Limits,
    /// The rules whose level the site has changed.
    pub levels: BTreeMap<String, Level>,
    /// The settings that are looser than their defaults. For rule levels, see [`Self::lowered`].
    pub relaxations: Vec<Relaxation>,
}

impl Pool {
    /// How long a breach, or a lapse in a node's history, keeps the node closed.
    pub fn hold(&self) -> SignedDuration {
        SignedDuration::from_hours(self.limits.number("breach_hold_hours").unwrap_or_default())
    }

    /// Whether a tenant's work counts as sensitive here. Work with no class is assumed to have the
    /// pool's `max_class`.
    pub(crate) fn may_be_sensitive(
        &self,
        config: &Config,
        tenant: &Tenant,
        class: Option<&str>,
    ) -> bool {
        let class = config.tenants().class_for(tenant, class, config.classes());
        !class.is_ok_and(|class| class.unwrap_or(self.max_class) == Class::General)
    }

    /// The relaxation, if the site has set a rule's level below its default.
    pub fn lowered(&self, rule: &str, default: Level) -> Option<Relaxation> {
        let level = self.levels.get(rule).filter(|level| **level < default)?;
        Some(Relaxation::new(format!("levels.\"{rule}\""), level, default))
    }
}

/// The network between a pool's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fabric {
    /// RDMA over Converged Ethernet.
    Roce,
    /// InfiniBand.
    Infiniband,
    /// Jobs never span nodes.
    None,
}

/// The effect of a rule that is not met, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// No effect.
    Off,
    /// A warning.
    Warn,
    /// A deny.
    Deny,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Deny => "deny",
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RawPool {
    #[serde(default)]
    nodes: Vec<SpannedString>,
    selector: Option<SpannedMap<SpannedString>>,
    dedicated_to: Option<Tenant>,
    max_class: Option<Class>,
    mode: Option<Mode>,
    fabric: Option<Fabric>,
    gpu_order: Option<GpuOrder>,
    #[serde(default)]
    require_chain: bool,
    test_roots: Option<SpannedString>,
    #[serde(default)]
    limits: SpannedMap<Limit>,
    #[serde(default)]
    pub(super) levels: SpannedMap<Level>,
}

/// The site-wide settings that each pool inherits.
pub(super) struct SiteWide<'a> {
    pub(super) limit_specs: &'a LimitSpecs,
    pub(super) limits: Limits,
    pub(super) levels: &'a SpannedMap<Level>,
    pub(super) mode: Mode,
    pub(super) relaxations: Vec<Relaxation>,
}

pub(super) fn read(
    raw: &SpannedMap<RawPool>,
    site: &SiteWide<'_>,
    reader: &mut ConfigReader<'_>,
) -> BTreeMap<PoolName, Pool> {
    if raw.is_empty() {
        reader.report_on_file(
            "the site has no pools",
            "add [pools.NAME] with nodes = [\"gpu-[01-04]\"]",
        );
    }
    let (mut pools, mut listed) = (BTreeMap::<PoolName, Pool>::new(), 0);
    for (place, pool) in raw {
        let Some(name) = reader.parse::<PoolName>(place) else { continue };
        let selector = pool.selector.as_ref().map(|raw| Selector::read(place, raw, reader));
        let nodes = match (&selector, pool.nodes.as_slice()) {
            (Some(_), []) => NodeSet::default(),
            (_, lists) => node_set(place, lists, reader),
        };
        listed += nodes.listed().count();
        if listed > bounds::LISTED_NODES {
            let message = format!(
                "the pools list {listed} nodes, and a site can list at most {}",
                bounds::LISTED_NODES
            );
            reader.report(place, message, "list only nodes that exist, or split the site");
            break;
        }
        for other in pools.values() {
            if let Some(shared) = nodes.overlap(&other.nodes) {
                let message = format!("`{shared}` is in both `{}` and `{name}`", other.name);
                reader.report(place, message, "a node belongs to one pool");
            }
        }
        let limits = site.limit_specs.apply(site.limits.clone(), &pool.limits, reader);
        let levels = site.levels.iter().chain(&pool.levels);
        let read_roots =
            |pem: &str| Ok((Roots::with_test_roots(pem)?, vm::Roots::with_test_roots(pem)?));
        let (roots, vm_roots) = pool
            .test_roots
            .as_ref()
            .and_then(|path| reader.load(path, read_roots))
            .unwrap_or_default();
        let for_tests = pool.test_roots.iter().map(|path| {
            Relaxation::new("test_roots".to_owned(), path.get_ref(), "the vendors' roots alone")
        });
        let mode = pool.mode.unwrap_or(site.mode);
        let setting = if pool.mode.is_some() { "mode" } else { "gate.mode" };
        let unenforced = (mode != Mode::Enforce)
            .then(|| Relaxation::new(setting.to_owned(), mode, Mode::Enforce));
        let pool = Pool {
            mode,
            name: name.clone(),
            nodes,
            selector,
            dedicated_to: pool.dedicated_to.clone(),
            max_class: pool.max_class.unwrap_or(Class::Sensitive),
            fabric: pool.fabric,
            gpu_order: pool.gpu_order,
            requires_chain: pool.require_chain,
            levels: levels.map(|(rule, level)| (rule.get_ref().clone(), *level)).collect(),
            relaxations: site
                .limit_specs
                .relaxations(&limits)
                .chain(site.relaxations.clone())
                .chain(for_tests)
                .chain(unenforced)
                .collect(),
            roots,
            vm_roots,
            limits,
        };
        pools.insert(name, pool);
    }
    pools
}

/// Reads the `nodes` of a pool or signer. Problems with the whole list point at `owner`.
pub(super) fn node_set(
    owner: &SpannedString,
    lists: &[SpannedString],
    reader: &mut ConfigReader<'_>,
) -> NodeSet {
    let mut nodes = NodeSet::default();
    let mut readable = true;
    for list in lists {
        if let Err(why) = nodes.add(list.get_ref()) {
            reader.report(
                list,
                why,
                "write names, host lists such as \"gpu-[01-04]\", or globs such as \"gpu-*\"",
            );
            readable = false;
        }
    }
    if readable && nodes.is_empty() {
        reader.report(
            owner,
            format!("`{}` has no nodes", owner.get_ref()),
            "list them, as in nodes = [\"gpu-[01-04]\"]",
        );
    }
    nodes
}

/// A pool that the site does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this site has no pool `{name}`; {hint}")]
pub struct UnknownPool {
    /// The name as it was given.
    pub name: poolproof_evidence::PoolName,
    /// The nearest name, or the list of pools.
    pub hint: String,
}
