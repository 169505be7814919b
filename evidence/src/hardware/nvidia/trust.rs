//! NVIDIA's trusted roots, and chain validation.

use std::collections::{BTreeSet, HashMap};
use std::sync::RwLock;

use ring::signature::{
    ECDSA_P384_SHA384_ASN1, ECDSA_P384_SHA384_FIXED, EcdsaVerificationAlgorithm, UnparsedPublicKey,
};

use super::certificate::Certificate;
use super::containers::certificates_in;
use crate::syntax::Digest;

/// What a root certifies. NVIDIA has a separate root for each.
#[derive(Clone, Copy)]
pub(super) enum RootPurpose {
    Device,
    Manifest,
}

impl RootPurpose {
    /// The SHA-256 of NVIDIA's root in DER.
    fn pin(self) -> Option<Digest> {
        Digest::from_hex(match self {
            Self::Device => "102bf659d5419614c9d8e6aecebc80454eb26b1df6a769ac720b9a690b167b48",
            Self::Manifest => "12977b5115acb0381179279fffeb5a8c4d264971ebb32298023a465fa41df5d1",
        })
    }
}

/// NVIDIA's two roots, and any that a site adds for tests.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    for_tests: BTreeSet<Digest>,
}

impl Roots {
    /// Also trusts the certificates in some PEM, for devices and for manifests.
    pub fn with_test_roots(pem: &str) -> Result<Self, String> {
        Ok(Self { for_tests: certificates_in(pem)?.iter().map(|der| Digest::of(der)).collect() })
    }

    /// Validates a chain up to a trusted root, and returns that root's name.
    pub(super) fn validate_chain(
        &self,
        chain: &[Certificate],
        role: RootPurpose,
        seen: &Signatures,
    ) -> Result<String, String> {
        let [signer, .., root] = chain else {
            return Err("the chain has no root".to_owned());
        };
        let name = if role.pin() == Some(root.digest) {
            root.name.clone()
        } else if self.for_tests.contains(&root.digest) {
            format!("the test root {}", root.label())
        } else {
            return Err(format!("its root, {}, is not the pinned one", root.label()));
        };
        if signer.may_issue.is_some() || signer.signs_ocsp {
            return Err(format!("{} is not for signing this", signer.label()));
        }
        // From the root down, so that a forged chain costs one signature.
        for (below, (subject, issuer)) in links(chain).enumerate().rev() {
            if issuer.may_issue.is_none_or(|most| (most as usize) < below) {
                return Err(format!("{} may not issue {}", issuer.label(), subject.label()));
            }
            if !seen.issued(issuer, subject) {
                return Err(format!("{} is not signed by {}", subject.label(), issuer.label()));
            }
        }
        Ok(name)
    }
}

/// Each certificate but the last, with the one after it.
pub(super) fn links(
    chain: &[Certificate],
) -> impl DoubleEndedIterator<Item = (&Certificate, &Certificate)> + ExactSizeIterator {
    chain.iter().zip(chain.iter().skip(1))
}

/// How r and s are written.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Der,
    Fixed,
}

impl Encoding {
    pub(super) fn verifies(self, signer: &Certificate, message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &EcdsaVerificationAlgorithm = match self {
            Self::Der => &ECDSA_P384_SHA384_ASN1,
            Self::Fixed => &ECDSA_P384_SHA384_FIXED,
        };
        UnparsedPublicKey::new(algorithm, &signer.key).verify(message, signature).is_ok()
    }
}

/// A cache of verified certificate signatures. A fleet shares nearly all of them.
#[derive(Debug, Default)]
pub(super) struct Signatures(RwLock<HashMap<[Digest; 3], bool>>);

impl Signatures {
    pub(super) fn issued(&self, issuer: &Certificate, subject: &Certificate) -> bool {
        subject.issuer == issuer.subject
            && self.verifies(Encoding::Der, issuer, &subject.signed, &subject.signature)
    }

    pub(super) fn verifies(
        &self,
        encoding: Encoding,
        signer: &Certificate,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let key = [signer.digest, Digest::of(message), Digest::of(signature)];
        if let Some(known) = self.0.read().ok().and_then(|seen| seen.get(&key).copied()) {
            return known;
        }
        let good = encoding.verifies(signer, message, signature);
        if let Ok(mut seen) = self.0.write() {
            seen.insert(key, good);
        }
        good
    }
}
