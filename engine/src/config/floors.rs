//! `[floors]`: minimum versions of drivers, the toolkit and VMs' firmware that the site sets itself.

use std::collections::BTreeMap;

use poolproof_evidence::hardware::vm::{Generation, SnpFloor, TcbFloors, TdxException};
use poolproof_evidence::{Advisories, Product, Version};
use serde::Deserialize;

use super::Relaxation;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Floors {
    pub(crate) nvidia: Vec<Version>,
    pub(crate) amd: Vec<Version>,
    pub(crate) toolkit: Option<Version>,
    snp: BTreeMap<Generation, SnpFloor>,
    tdx_evaluation: Option<u32>,
    tdx_accept: Vec<TdxException>,
}

impl Floors {
    pub(crate) fn of_vms(&self) -> TcbFloors<'_> {
        TcbFloors {
            snp: &self.snp,
            tdx_evaluation: self.tdx_evaluation,
            tdx_accept: &self.tdx_accept,
        }
    }

    /// The floors that are below the built-in ones, or for a branch that has none.
    pub(super) fn relaxations(&self) -> impl Iterator<Item = Relaxation> {
        let snp = self.snp.iter().filter_map(|(generation, floor)| {
            let (default, setting) =
                (generation.default_snp_floor(), format!("floors.snp.{generation}.snp"));
            floor
                .snp
                .filter(|level| *level < default)
                .map(|level| Relaxation::new(setting.to_lowercase(), level, default))
        });
        let tdx = self.tdx_accept.iter().map(|accepted| {
            Relaxation::new("floors.tdx_accept".to_owned(), accepted, "UpToDate alone")
        });
        self.lowered_versions().chain(snp).chain(tdx)
    }

    fn lowered_versions(&self) -> impl Iterator<Item = Relaxation> {
        let lists = [
            ("nvidia", self.nvidia.as_slice(), Some(Product::Driver)),
            ("amd", self.amd.as_slice(), None),
            ("toolkit", self.toolkit.as_slice(), Some(Product::Toolkit)),
        ];
        lists.into_iter().flat_map(|(name, versions, product)| {
            let latest = (Advisories::built_in().bulletins.iter())
                .rfind(|bulletin| Some(bulletin.product) == product && !bulletin.fixed.is_empty());
            versions.iter().filter_map(move |version| {
                let floor = version.floor_in(latest.iter().flat_map(|bulletin| &bulletin.fixed));
                let default = floor.map_or("no floor for the branch", Version::as_str);
                (floor.is_none_or(|floor| version.compare(floor).is_lt()))
                    .then(|| Relaxation::new(format!("floors.{name}"), version, default))
            })
        })
    }
}
