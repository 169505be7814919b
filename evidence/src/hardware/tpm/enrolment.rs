//! The two keys with which a TPM is enrolled.

use jiff::Timestamp;
use ring::digest;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey as Parsed;

use super::key::{AttestationKey, Family};
use crate::envelope::CertificateAuthority;
use crate::syntax::Digest;

/// The keys that a node presents. Only credential activation proves that they are in the same TPM.
#[non_exhaustive]
pub struct TpmKeys {
    /// The attestation key's fingerprint.
    pub attestation: Digest,
    /// The attestation key's TPM name, which covers its attributes.
    pub name: Vec<u8>,
    /// The endorsement key's fingerprint.
    pub endorsement: Digest,
    /// The endorsement key's numbers.
    pub endorsement_key: EndorsementKey,
}

/// An endorsement key of one of the TCG's standard templates.
pub enum EndorsementKey {
    /// RSA, with SHA-256 and AES-128.
    Rsa {
        /// Big-endian.
        modulus: Vec<u8>,
        /// Big-endian.
        exponent: Vec<u8>,
    },
    /// An uncompressed point on P-256, with SHA-256 and AES-128.
    P256(Vec<u8>),
    /// An uncompressed point on P-384, with SHA-384 and AES-256.
    P384(Vec<u8>),
}

/// A key's TPM name. tpm2-tools names an attestation key by its endorsement key's hash.
fn name_of(key: &[u8]) -> Option<Vec<u8>> {
    let (size, public) = key.split_first_chunk()?;
    let id = public.get(2..4).filter(|_| usize::from(u16::from_be_bytes(*size)) == public.len())?;
    let algorithm = match id {
        [0, 0x0b] => &digest::SHA256,
        [0, 0x0c] => &digest::SHA384,
        _ => return None,
    };
    Some([id, digest::digest(algorithm, public).as_ref()].concat())
}

impl TpmKeys {
    /// Reads each as `TPM2B_PUBLIC`.
    pub fn read(attestation: &[u8], endorsement: &[u8]) -> Result<Self, String> {
        let read =
            |bytes, what| AttestationKey::parse(bytes).map_err(|why| format!("{what}: {why}"));
        let key = read(attestation, "the attestation key")?;
        let name = name_of(attestation)
            .ok_or("the attestation key is no `TPM2B_PUBLIC` named by SHA-256 or SHA-384")?;
        if key.lacking_attributes().is_none_or(|lacking| !lacking.is_empty()) {
            return Err("the attestation key could leave its TPM, or sign anything".to_owned());
        }
        let AttestationKey { family, material, public: endorsement, .. } =
            read(endorsement, "the endorsement key")?;
        let info = SubjectPublicKeyInfo::from_der(endorsement.der()).ok().map(|(_, info)| info);
        let endorsement_key = match (family, info.as_ref().map(SubjectPublicKeyInfo::parsed)) {
            (Family::P256, _) => EndorsementKey::P256(material),
            (Family::P384, _) => EndorsementKey::P384(material),
            (Family::Rsa { .. }, Some(Ok(Parsed::RSA(key)))) => EndorsementKey::Rsa {
                modulus: key.modulus.to_vec(),
                exponent: key.exponent.to_vec(),
            },
            (Family::Rsa { .. }, _) => return Err("the endorsement key is malformed".to_owned()),
        };
        Ok(Self {
            attestation: key.public.fingerprint(),
            name,
            endorsement: endorsement.fingerprint(),
            endorsement_key,
        })
    }

    /// Checks that one of the `makers` issued a certificate, in DER, for the endorsement key.
    pub fn check_certificate(
        &self,
        certificate: &[u8],
        makers: &CertificateAuthority,
        at: Timestamp,
    ) -> Result<(), String> {
        let key = makers.validated_key(certificate, at).map_err(|why| why.to_string())?;
        if key.fingerprint() != self.endorsement {
            return Err("its certificate is for another key".to_owned());
        }
        Ok(())
    }
}
