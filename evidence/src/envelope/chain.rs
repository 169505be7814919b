//! X.509 chains to a site's own certificate authority.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, VerifiedPath};
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::signing_key::armour;
use super::{PublicKey, SignatureError};
use crate::bounds::{self, CLOCK_SKEW};
use crate::syntax::Digest;

/// An unverified certificate chain in DER, leaf first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain(pub(crate) Vec<Vec<u8>>);

impl Chain {
    /// Reads one or more `CERTIFICATE` blocks.
    pub fn from_pem(text: &str) -> Result<Self, String> {
        Self::from_der(certificates_in(text)?)
    }

    pub(crate) fn from_der(certificates: Vec<Vec<u8>>) -> Result<Self, String> {
        if certificates.len() > bounds::CERTIFICATES {
            return Err(format!("a chain has more than {} certificates", bounds::CERTIFICATES));
        }
        Ok(Self(certificates))
    }

    /// The key that the first certificate names.
    pub fn leaf_key(&self) -> Result<PublicKey, String> {
        let leaf = self.0.first().ok_or("the chain is empty")?;
        PublicKey::from_der(parse(leaf)?.public_key().raw)
    }

    /// When the first certificate ends.
    pub fn leaf_end(&self) -> Option<Timestamp> {
        Some(not_after(&parse(self.0.first()?).ok()?))
    }

    /// Whether it has no certificate.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn to_pem(&self) -> String {
        self.0.iter().map(|der| armour("CERTIFICATE", der)).collect()
    }
}

/// The DER of each `CERTIFICATE` block in some PEM.
pub fn certificates_in(text: &str) -> Result<Vec<Vec<u8>>, String> {
    let blocks = pem::parse_many(text).map_err(|error| format!("not PEM: {error}"))?;
    let certificates = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE");
    let found: Vec<_> = certificates.map(pem::Pem::into_contents).collect();
    if found.is_empty() {
        return Err("not a certificate: it has no `BEGIN CERTIFICATE` line".to_owned());
    }
    Ok(found)
}

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, String> {
    let parsed = X509Certificate::from_der(der).map(|(_, certificate)| certificate);
    parsed.map_err(|error| format!("not a valid certificate: {error}"))
}

pub(super) fn not_after(certificate: &X509Certificate<'_>) -> Timestamp {
    Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX)
}

/// The result of validating a chain against a [`CertificateAuthority`].
#[derive(Clone, Debug)]
pub struct ValidatedLeaf {
    /// The leaf's public key.
    pub key: PublicKey,
    /// The DNS names of the certificate, or its common name if it has none.
    pub names: Vec<String>,
    /// The earliest expiry of the root and the certificates that were supplied.
    pub until: Timestamp,
}

/// The roots that a site trusts for one signer.
#[derive(Clone, Debug)]
pub struct CertificateAuthority {
    pub(super) anchors: Vec<TrustAnchor<'static>>,
    pub(super) expiries: Vec<Timestamp>,
}

impl CertificateAuthority {
    /// Reads one root, or several during a rotation.
    pub fn from_pem(text: &str) -> Result<Self, String> {
        let mut authority = Self { anchors: Vec::new(), expiries: Vec::new() };
        for der in certificates_in(text)? {
            let certificate = parse(&der)?;
            if !certificate.is_ca() {
                return Err(format!("`{}` is not marked as a CA", certificate.subject()));
            }
            authority.expiries.push(not_after(&certificate));
            let der = CertificateDer::from(der.as_slice());
            let anchor = webpki::anchor_from_trusted_cert(&der)
                .map_err(|error| format!("not a usable CA certificate: {error}"))?;
            authority.anchors.push(anchor.to_owned());
        }
        Ok(authority)
    }

    /// The key of a single certificate that a root issued, whatever its purpose.
    pub(crate) fn validated_key(
        &self,
        der: &[u8],
        at: Timestamp,
    ) -> Result<PublicKey, SignatureError> {
        // A TPM pads the certificates that it stores.
        let (padding, _) = X509Certificate::from_der(der).map_err(|_| "it is not a certificate")?;
        let der = der.get(..der.len() - padding.len()).unwrap_or_default();
        Ok(self.find_path(&Chain(vec![der.to_vec()]), at, &|_| false)?.key)
    }

    /// Finds a path from `chain` to a root on which no CA's key is revoked.
    ///
    /// An expired chain is validated as of its last valid moment. Its documents are then reported
    /// as expired, and still supersede older ones, so that an older passing one cannot come back.
    pub fn validate(
        &self,
        chain: &Chain,
        at: Timestamp,
        is_revoked: &dyn Fn(Digest) -> bool,
    ) -> Result<ValidatedLeaf, SignatureError> {
        let is_for_signing = |leaf: X509Certificate<'_>| {
            leaf.key_usage().is_ok_and(|usage| {
                usage.is_none_or(|extension| extension.value.digital_signature())
            })
        };
        if chain
            .0
            .first()
            .and_then(|der| parse(der).ok())
            .is_some_and(|certificate| !is_for_signing(certificate))
        {
            return Err(SignatureError::Invalid("its certificate is not for signing".to_owned()));
        }
        self.find_path(chain, at, is_revoked)
    }

    fn find_path(
        &self,
        chain: &Chain,
        at: Timestamp,
        is_revoked: &dyn Fn(Digest) -> bool,
    ) -> Result<ValidatedLeaf, SignatureError> {
        let parsed = chain.0.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>();
        let parsed = parsed.map_err(SignatureError::Invalid)?;
        let ders: Vec<_> = chain.0.iter().map(|der| CertificateDer::from(der.as_slice())).collect();
        let (Some(leaf), Some((leaf_der, issuers))) = (parsed.first(), ders.split_first()) else {
            return Err(SignatureError::Invalid("the chain is empty".to_owned()));
        };
        let now = at.checked_add(CLOCK_SKEW).unwrap_or(at);
        let time = parsed.iter().map(not_after).fold(now, Timestamp::min);
        let time = Duration::from_secs(u64::try_from(time.as_second()).unwrap_or(0));

        let no_revoked_issuer = |path: &VerifiedPath<'_>| {
            let keys =
                path.intermediate_certificates().map(|c| c.subject_public_key_info().to_vec());
            let root = der_sequence(&path.anchor().subject_public_key_info);
            let revoked = keys.chain([root]).any(|key| is_revoked(Digest::of(&key)));
            if revoked { Err(webpki::Error::CertRevoked) } else { Ok(()) }
        };
        let end_entity = EndEntityCert::try_from(leaf_der).map_err(explain)?;
        let path = end_entity
            .verify_for_usage(
                webpki::ALL_VERIFICATION_ALGS,
                &self.anchors,
                issuers,
                UnixTime::since_unix_epoch(time),
                AnyPurpose,
                None,
                Some(&no_revoked_issuer),
            )
            .map_err(explain)?;

        let roots = self.anchors.iter().zip(&self.expiries);
        let root_end = roots.filter(|(root, _)| *root == path.anchor()).map(|(_, end)| *end).max();
        Ok(ValidatedLeaf {
            key: PublicKey::from_der(leaf.public_key().raw).map_err(SignatureError::Invalid)?,
            names: names_of(leaf),
            until: parsed
                .iter()
                .map(not_after)
                .fold(root_end.unwrap_or(Timestamp::MIN), Timestamp::min),
        })
    }
}

/// webpki's trust anchors omit the key's outer SEQUENCE, which a fingerprint includes.
pub(super) fn der_sequence(content: &[u8]) -> Vec<u8> {
    super::signing_key::tagged(0x30, content)
}

pub(super) fn names_of(leaf: &X509Certificate<'_>) -> Vec<String> {
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let alternatives = alternatives.iter().flat_map(|names| &names.value.general_names);
    let dns: Vec<String> = alternatives
        .filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            _ => None,
        })
        .collect();
    if !dns.is_empty() {
        return dns;
    }
    let common = leaf.subject().iter_common_name();
    common.filter_map(|name| name.as_str().ok()).map(str::to_owned).collect()
}

fn explain(error: webpki::Error) -> SignatureError {
    use webpki::Error as E;
    let why = match error {
        E::UnsupportedSignatureAlgorithmContext(_)
        | E::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            return SignatureError::Unsupported(
                "the algorithm that its certificate is signed with".to_owned(),
            );
        }
        E::UnknownIssuer | E::InvalidSignatureForPublicKey => {
            "is not from a CA that this site trusts".to_owned()
        }
        E::CertRevoked => "is from a revoked CA".to_owned(),
        E::CertNotValidYet { .. } => "is not valid yet".to_owned(),
        E::CaUsedAsEndEntity => "is marked as a CA, and a CA does not sign evidence".to_owned(),
        E::UnsupportedCertVersion => {
            "is not X.509 version 3: issue it with a subjectAltName".to_owned()
        }
        other => format!("is not valid: {other:?}"),
    };
    SignatureError::Invalid(format!("its certificate {why}"))
}

/// Accepts any extended key usage. None is defined for signing evidence, so the site's entry for
/// the CA sets the purpose.
struct AnyPurpose;

impl ExtendedKeyUsageValidator for AnyPurpose {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}
