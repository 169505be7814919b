//! Fetches from AMD and Intel the collateral that some confidential VMs' reports need.

use std::collections::BTreeMap;

use jiff::Timestamp;
use percent_encoding::percent_decode;
use poolproof_evidence::bounds::REFERENCE_BYTES;
use poolproof_evidence::hardware::vm::{
    Collateral, Endorsement, Generation, Needs, Roots, SigningKeyKind,
};
use poolproof_evidence::syntax::Digest;
use ureq::http::Request;

use super::{Fetched, ReferenceFile, Service};

pub const AMD_URL: &str = "https://kdsintf.amd.com";
pub const INTEL_URL: &str = "https://api.trustedservices.intel.com";
/// The address that Intel's root certificate names.
pub const INTEL_ROOT_CRL_URL: &str =
    "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der";

/// Where the collateral comes from.
pub struct Vendors {
    pub amd: Service,
    pub intel: Service,
    pub intel_root_crl: Service,
    /// Whether to ask for Intel's newest evaluation, in place of the one of about a year ago.
    pub is_early: bool,
}

/// The content of a file of the references folder, if it is there.
type Stored<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

struct Fetcher<'a> {
    vendors: &'a Vendors,
    stored: Stored<'a>,
    at: Timestamp,
    /// The authentic certificates that have come so far.
    issuers: Collateral,
    /// By path, so that each file is asked for once.
    results: BTreeMap<String, Fetched>,
}

impl Vendors {
    /// Gives only authentic files, and none that is older than the stored one.
    pub fn fetch<'r>(
        &self,
        needs: impl IntoIterator<Item = (Needs, &'r Roots)>,
        stored: Stored<'_>,
        at: Timestamp,
    ) -> Vec<Fetched> {
        let mut fetcher = Fetcher {
            vendors: self,
            stored,
            at,
            issuers: Collateral::default(),
            results: BTreeMap::new(),
        };
        for (needs, roots) in needs {
            match needs {
                Needs::Snp { generations, key, vcek } => {
                    fetcher.for_snp(&generations, key, vcek.as_deref(), roots)
                }
                Needs::Tdx { fmspc, ca } => fetcher.for_tdx(&fmspc, ca, roots),
            }
        }
        fetcher.results.into_values().collect()
    }

    /// Why one of the services could not be reached, if one could not.
    pub fn outage(&self) -> Option<&str> {
        [&self.amd, &self.intel, &self.intel_root_crl].into_iter().find_map(Service::outage)
    }
}

impl Fetcher<'_> {
    fn for_snp(
        &mut self,
        generations: &[Generation],
        key: SigningKeyKind,
        vcek: Option<&str>,
        roots: &Roots,
    ) {
        let (amd, key) = (&self.vendors.amd, key.to_string().to_lowercase());
        // An old report does not say which generation its chip is, so each is tried.
        for generation in generations {
            let (base, stem) = (
                format!("{key}/v1/{generation}"),
                format!("amd/{key}-{generation}").to_lowercase(),
            );
            self.get(amd, &format!("{base}/cert_chain"), &format!("{stem}.pem"), roots);
            self.get(amd, &format!("{base}/crl"), &format!("{stem}.crl"), roots);
            let Some(vcek) = vcek else { continue };
            let path = format!("amd/chips/{:.32}.der", Digest::of(vcek.as_bytes()).hex());
            self.results.retain(|known, result| *known != path || result.file.is_ok());
            if self.get(amd, &format!("{base}/{vcek}"), &path, roots) {
                return;
            }
        }
    }

    fn for_tdx(&mut self, fmspc: &str, ca: &str, roots: &Roots) {
        let Vendors { intel, intel_root_crl, is_early, .. } = self.vendors;
        let update = if *is_early { "early" } else { "standard" };
        self.get(intel_root_crl, "", "intel/root.crl", roots);
        for (request, path) in [
            (
                format!("sgx/certification/v4/pckcrl?ca={ca}&encoding=der"),
                format!("intel/pck-{ca}.crl"),
            ),
            (
                format!("tdx/certification/v4/qe/identity?update={update}"),
                "intel/qe-identity.json".to_owned(),
            ),
            (
                format!("tdx/certification/v4/tcb?fmspc={fmspc}&update={update}"),
                format!("intel/tcb-{fmspc}.json"),
            ),
        ] {
            self.get(intel, &request, &path, roots);
        }
    }

    /// Returns whether the file has come, now or earlier.
    fn get(&mut self, service: &Service, request: &str, path: &str, roots: &Roots) -> bool {
        if !self.results.contains_key(path) {
            let url = match request {
                "" => service.url.clone(),
                _ => format!("{}/{request}", service.url.trim_end_matches('/')),
            };
            let response = service.respond(Request::get(url), &[], REFERENCE_BYTES);
            let checked = response.and_then(|response| {
                let (head, bytes) = response.ok_or("the service does not have it")?.into_parts();
                // Intel sends the signer's certificates in a header.
                for (_, chain) in
                    head.headers.iter().filter(|(name, _)| name.as_str().ends_with("issuer-chain"))
                {
                    let chain = Vec::from_iter(percent_decode(chain.as_bytes()));
                    let path = format!("intel/issuers/{:.16}.pem", Digest::of(&chain).hex());
                    let checked = self.check(&path, chain, roots);
                    self.record(&path, checked);
                }
                self.check(path, bytes, roots)
            });
            self.record(path, checked);
        }
        self.results.get(path).is_some_and(|result| result.file.is_ok())
    }

    /// Gives the bytes back, with their expiry, if they may be stored.
    fn check(
        &mut self,
        path: &str,
        bytes: Vec<u8>,
        roots: &Roots,
    ) -> Result<(Vec<u8>, Timestamp), String> {
        let all = Endorsement::read(&bytes).ok_or("the answer is not collateral")??;
        let stored = (self.stored)(path)
            .and_then(|bytes| Endorsement::read(&bytes)?.ok())
            .unwrap_or_default();
        if !all.iter().all(|one| self.issuers.is_authentic(one, roots)) {
            return Err("it is not signed under the vendor's root".to_owned());
        } else if !all.iter().zip(&stored).all(|(new, old)| new.may_replace(old)) {
            let advice = if path.ends_with(".json") {
                "; after one fetch with --intel-early, keep giving that, or delete the file"
            } else {
                ""
            };
            return Err(format!("it is older than the one that is stored{advice}"));
        }
        let end = all.iter().map(Endorsement::end).fold(Timestamp::MAX, Ord::min);
        all.into_iter().for_each(|one| self.issuers.add(one));
        Ok((bytes, end))
    }

    fn record(&mut self, path: &str, checked: Result<(Vec<u8>, Timestamp), String>) {
        let objection =
            checked.as_ref().is_ok_and(|(_, end)| *end < self.at).then_some("it has already ended");
        let file = checked.map(|(bytes, _)| ReferenceFile { path: path.to_owned(), bytes });
        self.results.insert(path.to_owned(), Fetched { about: path.to_owned(), file, objection });
    }
}
