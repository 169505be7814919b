//! AMD's and Intel's certificates and revocation lists. TLS validators reject AMD's.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ring::signature::{self as scheme, UnparsedPublicKey, VerificationAlgorithm};
use x509_parser::prelude::{
    ASN1Time, CertificateRevocationList, FromDer, X509Certificate, X509Name,
};

use crate::bounds::{self, CLOCK_SKEW};
use crate::envelope::certificates_in;
use crate::syntax::wording::quoted;
use crate::syntax::{Blob, text};

/// 1.3.6.1.4.1.3704.1
const AMD_ARC: &[u8] = b"\x2b\x06\x01\x04\x01\x9c\x78\x01";
const HARDWARE_ID: &[u8] = &[4];
pub(super) const SEQUENCE: u8 = 0x30;

/// Reads one certificate in DER, or several in PEM.
pub fn read_certificates(bytes: &[u8]) -> Result<Vec<Blob>, String> {
    let all = match bytes {
        [SEQUENCE, 0x81 | 0x82, ..] => vec![bytes.to_vec()],
        _ => certificates_in(&text::decode(bytes))?,
    };
    all.into_iter().map(|der| Certificate::parse(&der).map(|_| Blob(der))).collect()
}

/// The certificates in an SNP host's table, whose entries have a GUID, an offset and a length.
pub fn read_certificate_table(table: &[u8]) -> Vec<Blob> {
    let entries = table.as_chunks::<24>().0.iter().take_while(|entry| **entry != [0; 24]).take(8);
    let contents = entries.filter_map(|[.., a, b, c, d, e, f, g, h]| {
        let [offset, length] =
            [[*a, *b, *c, *d], [*e, *f, *g, *h]].map(|field| u32::from_le_bytes(field) as usize);
        table.get(offset..)?.get(..length)
    });
    // Hosts also put other things there, such as a revocation list.
    contents.filter_map(|content| read_certificates(content).ok()).flatten().collect()
}

/// The part of a certificate or a list that its issuer signed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Issued {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) issuer: Vec<u8>,
    pub(super) issuer_name: String,
    signed: Vec<u8>,
    signature: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Certificate {
    pub(super) der: Vec<u8>,
    pub(super) issued: Issued,
    /// The subject's common name.
    pub(super) name: String,
    pub(super) subject: Vec<u8>,
    pub(super) serial: Vec<u8>,
    /// In the form that ring takes.
    pub(super) key: Vec<u8>,
    pub(super) is_ca: bool,
    /// By the rest of the OID after AMD's arc.
    pub(super) amd_extensions: BTreeMap<Vec<u8>, Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Crl {
    pub(super) issued: Issued,
    pub(super) der: Vec<u8>,
    pub(super) revoked: Vec<Vec<u8>>,
}

fn common_name(name: &X509Name<'_>) -> String {
    name.iter_common_name().find_map(|name| name.as_str().ok()).unwrap_or_default().to_owned()
}

fn timestamp(time: ASN1Time) -> Timestamp {
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}

impl Certificate {
    pub(super) fn parse(der: &[u8]) -> Result<Self, String> {
        let Ok(([], parsed)) = X509Certificate::from_der(der) else {
            return Err("it is not an X.509 certificate".to_owned());
        };
        let amd_extensions = parsed.extensions().iter().filter_map(|extension| {
            Some((
                extension.oid.as_bytes().strip_prefix(AMD_ARC)?.to_vec(),
                extension.value.to_vec(),
            ))
        });
        Ok(Self {
            der: der.to_vec(),
            issued: Issued {
                start: timestamp(parsed.validity().not_before),
                end: timestamp(parsed.validity().not_after),
                issuer: parsed.issuer().as_raw().to_vec(),
                issuer_name: common_name(parsed.issuer()),
                signed: parsed.tbs_certificate.as_ref().to_vec(),
                signature: parsed.signature_value.data.to_vec(),
            },
            name: common_name(parsed.subject()),
            subject: parsed.subject().as_raw().to_vec(),
            serial: parsed.raw_serial().to_vec(),
            key: parsed.public_key().subject_public_key.data.to_vec(),
            is_ca: parsed.is_ca(),
            amd_extensions: amd_extensions.collect(),
        })
    }

    pub(super) fn parse_all<'a>(
        all: impl ExactSizeIterator<Item = &'a Vec<u8>>,
    ) -> Result<Vec<Self>, String> {
        if all.len() > bounds::CERTIFICATES {
            return Err(format!("there are more than {} certificates", bounds::CERTIFICATES));
        }
        let parse = |(der, number): (&Vec<u8>, u8)| {
            Self::parse(der).map_err(|why| format!("certificate {number}: {why}"))
        };
        all.zip(1..).map(parse).collect()
    }

    /// The id of the chip that a VCEK belongs to.
    pub(super) fn hardware_id(&self) -> Option<&[u8]> {
        self.amd_extensions.get(HARDWARE_ID).map(Vec::as_slice)
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.subject == self.issued.issuer
    }

    /// The key decides the algorithm. Both vendors use one for each type of key.
    pub(super) fn has_issued(&self, issued: &Issued) -> bool {
        let algorithm: &dyn VerificationAlgorithm = match self.key.len() {
            65 => &scheme::ECDSA_P256_SHA256_ASN1,
            97 => &scheme::ECDSA_P384_SHA384_ASN1,
            _ => &scheme::RSA_PSS_2048_8192_SHA384,
        };
        self.is_ca
            && self.subject == issued.issuer
            && verifies(algorithm, &self.key, &issued.signed, &issued.signature)
    }

    pub(super) fn in_force(&self, at: Timestamp) -> Result<(), String> {
        let (name, Issued { start, end, .. }) = (quoted(&self.name), &self.issued);
        if start.duration_since(at) > CLOCK_SKEW {
            Err(format!("the certificate {name} is not valid before {start}"))
        } else if *end < at {
            Err(format!("the certificate {name} ended at {end}"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn verifies(
    algorithm: &'static dyn VerificationAlgorithm,
    key: &[u8],
    message: &[u8],
    signature: &[u8],
) -> bool {
    UnparsedPublicKey::new(algorithm, key).verify(message, signature).is_ok()
}

impl Crl {
    pub(super) fn parse(der: &[u8]) -> Result<Self, String> {
        let Ok(([], parsed)) = CertificateRevocationList::from_der(der) else {
            return Err("it is not a revocation list".to_owned());
        };
        Ok(Self {
            issued: Issued {
                start: timestamp(parsed.last_update()),
                end: timestamp(parsed.next_update().ok_or("the revocation list has no end")?),
                issuer: parsed.issuer().as_raw().to_vec(),
                issuer_name: common_name(parsed.issuer()),
                signed: parsed.tbs_cert_list.as_ref().to_vec(),
                signature: parsed.signature_value.data.to_vec(),
            },
            der: der.to_vec(),
            revoked: parsed
                .iter_revoked_certificates()
                .map(|one| one.raw_serial().to_vec())
                .collect(),
        })
    }
}
