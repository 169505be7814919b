use num_bigint::BigUint;
use p256::ecdsa;
use p256::ecdsa::signature::hazmat::PrehashVerifier as _;
use ring::signature::{self as scheme, UnparsedPublicKey, VerificationAlgorithm};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey as Parsed;

use crate::syntax::Digest;

/// Why a signature was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    /// The signature, or the content that it covers, is invalid.
    #[error("{0}")]
    Invalid(String),
    /// The algorithm is not supported, so validity is unknown.
    #[error("unsupported: {0}")]
    Unsupported(String),
}

impl From<String> for SignatureError {
    fn from(why: String) -> Self {
        Self::Invalid(why)
    }
}

impl From<&str> for SignatureError {
    fn from(why: &str) -> Self {
        Self::Invalid(why.to_owned())
    }
}

impl SignatureError {
    pub(crate) fn mismatch() -> Self {
        Self::Invalid("no signature verifies with this key".to_owned())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Family {
    Ed25519,
    P256,
    P384,
    Rsa { modulus: BigUint, exponent: BigUint },
    Unsupported(String),
}

/// A public key. It determines the signature algorithm; an envelope never does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    family: Family,
    /// The content of the SubjectPublicKeyInfo's bit string, which is what ring takes.
    material: Vec<u8>,
    der: Vec<u8>,
    fingerprint: Digest,
}

type Scheme = (&'static str, &'static dyn VerificationAlgorithm);

// A raw ECDSA signature can begin like a DER one, so both encodings are tried.
static P256: [Scheme; 2] = [
    ("ECDSA P-256 with SHA-256", &scheme::ECDSA_P256_SHA256_ASN1),
    ("ECDSA P-256 with SHA-256", &scheme::ECDSA_P256_SHA256_FIXED),
];
static P384: [Scheme; 3] = [
    ("ECDSA P-384 with SHA-384", &scheme::ECDSA_P384_SHA384_ASN1),
    ("ECDSA P-384 with SHA-384", &scheme::ECDSA_P384_SHA384_FIXED),
    ("ECDSA P-384 with SHA-256", &scheme::ECDSA_P384_SHA256_ASN1),
];
static RSA: [Scheme; 6] = [
    ("RSA PKCS#1 v1.5 with SHA-256", &scheme::RSA_PKCS1_2048_8192_SHA256),
    ("RSA-PSS with SHA-256", &scheme::RSA_PSS_2048_8192_SHA256),
    ("RSA PKCS#1 v1.5 with SHA-384", &scheme::RSA_PKCS1_2048_8192_SHA384),
    ("RSA-PSS with SHA-384", &scheme::RSA_PSS_2048_8192_SHA384),
    ("RSA PKCS#1 v1.5 with SHA-512", &scheme::RSA_PKCS1_2048_8192_SHA512),
    ("RSA-PSS with SHA-512", &scheme::RSA_PSS_2048_8192_SHA512),
];
static ED25519: [Scheme; 1] = [("Ed25519", &scheme::ED25519)];

impl PublicKey {
    /// Parses a `PUBLIC KEY` in PEM. A key of an unsupported type parses, but verifies nothing.
    pub fn from_pem(text: &str) -> Result<Self, String> {
        let blocks = pem::parse_many(text).map_err(|error| format!("not a PEM key: {error}"))?;
        match blocks.as_slice() {
            [block] if block.tag() == "PUBLIC KEY" => Self::from_der(block.contents()),
            [block] if block.tag().contains("PRIVATE") => {
                Err("this is a private key: give the public one".to_owned())
            }
            [block] => Err(format!("expected a `PUBLIC KEY`, found a `{}`", block.tag())),
            [] => Err("not a PEM key: it has no `BEGIN PUBLIC KEY` line".to_owned()),
            _ => Err("the file holds several keys: give each a file of its own".to_owned()),
        }
    }

    /// Reads a SubjectPublicKeyInfo.
    pub(crate) fn from_der(der: &[u8]) -> Result<Self, String> {
        let Ok(([], info)) = SubjectPublicKeyInfo::from_der(der) else {
            return Err("not a valid public key".to_owned());
        };
        let material = info.subject_public_key.data.to_vec();
        let curve = info.algorithm.parameters.as_ref().and_then(|any| any.as_oid().ok());
        let curve = curve.map(|oid| oid.to_id_string());
        let lacking = |what: &str| Family::Unsupported(what.to_owned());
        let family = match (info.algorithm.algorithm.to_id_string().as_str(), curve.as_deref()) {
            ("1.3.101.112", _) => Family::Ed25519,
            ("1.2.840.10045.2.1", _) if material.first() != Some(&4) => {
                lacking("a compressed ECDSA key")
            }
            ("1.2.840.10045.2.1", Some("1.2.840.10045.3.1.7")) => Family::P256,
            ("1.2.840.10045.2.1", Some("1.3.132.0.34")) => Family::P384,
            ("1.2.840.10045.2.1", Some("1.3.132.0.35")) => lacking("ECDSA P-521"),
            ("1.2.840.10045.2.1", _) => lacking("ECDSA on a curve other than P-256 and P-384"),
            ("1.2.840.113549.1.1.1", _) => rsa_family(&info)?,
            (other, _) => lacking(&format!("the key algorithm {other}")),
        };
        Ok(Self { family, material, der: der.to_vec(), fingerprint: Digest::of(der) })
    }

    /// The SHA-256 of the key in DER.
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    pub(crate) fn der(&self) -> &[u8] {
        &self.der
    }

    pub(super) fn p256_point(&self) -> Option<&[u8]> {
        (self.family == Family::P256).then_some(&self.material)
    }

    /// Whether [`Self::verify_digest`] works with this key.
    pub(crate) fn verifies_digests(&self) -> bool {
        self.family == Family::P256
    }

    /// Checks a signature from the SHA-256 of its message.
    pub(crate) fn verify_digest(
        &self,
        digest: Digest,
        signature: &[u8],
    ) -> Result<&'static str, SignatureError> {
        if !self.verifies_digests() {
            let what = self.unsupported().unwrap_or(
                "checking a plain signature without its artifact, except with a P-256 key",
            );
            return Err(SignatureError::Unsupported(what.to_owned()));
        }
        let [(scheme, _), _] = P256;
        p256_signed_digest(&self.material, digest.bytes(), signature)
            .then_some(scheme)
            .ok_or_else(SignatureError::mismatch)
    }

    /// The key's algorithm, if it is not supported.
    pub fn unsupported(&self) -> Option<&str> {
        match &self.family {
            Family::Unsupported(what) => Some(what),
            _ => None,
        }
    }

    /// Checks one signature, and names the scheme that it was made with.
    pub fn verify(&self, message: &[u8], signature: &[u8]) -> Result<&'static str, SignatureError> {
        let schemes: &[Scheme] = match &self.family {
            Family::Ed25519 => &ED25519,
            Family::P256 => &P256,
            Family::P384 => &P384,
            Family::Rsa { .. } => &RSA,
            Family::Unsupported(what) => return Err(SignatureError::Unsupported(what.clone())),
        };
        let verifies = |(_, algorithm): &&Scheme| {
            UnparsedPublicKey::new(*algorithm, &self.material).verify(message, signature).is_ok()
        };
        if let Some((name, _)) = schemes.iter().find(verifies) {
            return Ok(name);
        }
        match self.pss_salt_length(signature) {
            Some(length) if length != 32 => Err(SignatureError::Unsupported(format!(
                "RSA-PSS with a salt of {length} bytes; sign with a salt as long as the hash"
            ))),
            _ => Err(SignatureError::mismatch()),
        }
    }

    /// The salt's length, if the signature has the form of RSA-PSS with SHA-256 (RFC 8017, 9.1.2).
    /// ring reports an unusual length as a bad signature. This is used only for a better error
    /// message.
    fn pss_salt_length(&self, signature: &[u8]) -> Option<usize> {
        let Family::Rsa { modulus, exponent } = &self.family else { return None };
        let size = usize::try_from(modulus.bits().div_ceil(8)).ok()?;
        if signature.len() != size {
            return None;
        }
        let mut encoded = BigUint::from_bytes_be(signature).modpow(exponent, modulus).to_bytes_le();
        encoded.resize(size, 0);
        encoded.reverse();
        let (masked, seed) = encoded.strip_suffix(&[0xbc])?.split_last_chunk::<32>()?;
        let mask = (0_u32..).flat_map(|block| {
            Digest::of(&[seed.as_slice(), &block.to_be_bytes()].concat()).bytes().to_vec()
        });
        let mut block: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
        *block.first_mut()? &= 0x7f;
        let mut after_padding = block.iter().skip_while(|byte| **byte == 0);
        (after_padding.next() == Some(&1)).then(|| after_padding.count())
    }
}

/// ring cannot start from a digest, and an artifact may be far larger than memory.
pub(crate) fn p256_signed_digest(point: &[u8], digest: &[u8], signature: &[u8]) -> bool {
    let readings = [ecdsa::Signature::from_der(signature), ecdsa::Signature::from_slice(signature)];
    ecdsa::VerifyingKey::from_sec1_bytes(point).is_ok_and(|key| {
        readings.iter().flatten().any(|signature| key.verify_prehash(digest, signature).is_ok())
    })
}

fn rsa_family(info: &SubjectPublicKeyInfo<'_>) -> Result<Family, String> {
    let Ok(Parsed::RSA(key)) = info.parsed() else {
        return Err("not a valid RSA key".to_owned());
    };
    let (modulus, exponent) =
        (BigUint::from_bytes_be(key.modulus), BigUint::from_bytes_be(key.exponent));
    Ok(match (modulus.bits(), exponent.bits()) {
        (2048..=8192, ..=33) => Family::Rsa { modulus, exponent },
        (2048..=8192, _) => Family::Unsupported("RSA with a very large exponent".to_owned()),
        (bits, _) => Family::Unsupported(format!("RSA with {bits} bits")),
    })
}
