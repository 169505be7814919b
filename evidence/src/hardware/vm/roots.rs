//! The vendors' root certificates, which are built in.

use std::sync::LazyLock;

use super::x509::Certificate;
use crate::envelope::certificates_in;

/// Each generation's ARK, with the ASK and the ASVK that it has issued.
pub(super) static AMD: LazyLock<Vec<Certificate>> =
    LazyLock::new(|| parse(include_str!("roots/amd.pem")).unwrap_or_default());
static INTEL: LazyLock<Vec<Certificate>> =
    LazyLock::new(|| parse(include_str!("roots/intel.pem")).unwrap_or_default());
pub(super) const AZURE_VTPM: &str = include_str!("roots/azure.pem");

fn parse(pem: &str) -> Result<Vec<Certificate>, String> {
    certificates_in(pem)?.iter().map(|der| Certificate::parse(der)).collect()
}

/// AMD's and Intel's roots, and any that a site adds for tests.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    for_tests: Vec<Certificate>,
}

impl Roots {
    /// Also trusts the certificates in some PEM. One that stands for AMD's is named as AMD's are,
    /// such as `ARK-Genoa`.
    pub fn with_test_roots(pem: &str) -> Result<Self, String> {
        Ok(Self { for_tests: parse(pem)? })
    }

    pub(super) fn of_amd(&self) -> impl Iterator<Item = &Certificate> {
        AMD.iter().filter(|one| one.is_self_issued()).chain(&self.for_tests)
    }

    pub(super) fn of_intel(&self) -> impl Iterator<Item = &Certificate> {
        INTEL.iter().chain(&self.for_tests)
    }

    /// A root's name, as a check shows it.
    pub(super) fn name_of(&self, root: &Certificate) -> String {
        let origin = if self.for_tests.contains(root) { "the test root " } else { "" };
        format!("{origin}{}", root.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::Digest;

    #[test]
    fn the_roots_are_the_published_ones_and_have_issued_the_intermediates() {
        let (roots, azure) = (Roots::default(), parse(AZURE_VTPM).unwrap());
        let all = roots.of_amd().chain(roots.of_intel()).chain(&azure);
        let pins = all.map(|root| format!("{} {:.16}", root.name, Digest::of(&root.der).hex()));
        assert_eq!(
            Vec::from_iter(pins),
            [
                "ARK-Milan 69d063b45344d26a",
                "ARK-Genoa 4c6598d19c18719c",
                "ARK-Turin 1f084161a44bb6d9",
                "Intel SGX Root CA 44a0196b2b99f889",
                "Azure Virtual TPM Root Certificate Authority 2023 e6c596b17f8ffefb",
            ]
        );
        assert_eq!(AMD.len(), 9);
        assert!(AMD.iter().all(|one| roots.of_amd().any(|root| root.has_issued(&one.issued))));
    }
}
