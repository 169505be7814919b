//! Made-up makers of confidential VMs, whose reports and collateral are laid out as AMD's and
//! Intel's are. They share no code with the verifier.

mod amd;
mod intel;

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertificateRevocationListParams,
    CustomExtension, DistinguishedName, DnType, IsCa, Issuer, KeyIdMethod, KeyPair,
    RevokedCertParams, SerialNumber,
};
use ring::rand::SystemRandom;
use ring::signature::{self as scheme, EcdsaKeyPair};

pub use self::amd::{Amd, SnpGuest};
pub use self::intel::{Intel, TdxGuest};

/// A certificate with its key.
pub struct Certified {
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
    serial: SerialNumber,
}

impl Certified {
    /// It is a CA unless it is given extensions, even none.
    fn new(
        name: &str,
        key: KeyPair,
        extensions: Option<Vec<CustomExtension>>,
        parent: Option<&Self>,
    ) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        let serial = SerialNumber::from(vec![1, name.len() as u8]);
        params.serial_number = Some(serial.clone());
        match extensions {
            None => params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained),
            Some(extensions) => params.custom_extensions = extensions,
        }
        let certificate = match parent {
            Some(parent) => params.signed_by(&key, &parent.issuer),
            None => params.self_signed(&key),
        };
        Self { certificate: certificate.unwrap(), issuer: Issuer::new(params, key), serial }
    }

    pub fn der(&self) -> Vec<u8> {
        self.certificate.der().to_vec()
    }

    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    /// A revocation list that lasts for 30 days.
    pub fn crl(&self, start: Timestamp, revoked: &[&Self]) -> Vec<u8> {
        let this_update =
            rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(start.as_second() as u64);
        let revoked = revoked.iter().map(|one| RevokedCertParams {
            serial_number: one.serial.clone(),
            revocation_time: this_update,
            reason_code: None,
            invalidity_date: None,
        });
        let params = CertificateRevocationListParams {
            this_update,
            next_update: this_update + Duration::from_hours(30 * 24),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        params.signed_by(&self.issuer).unwrap().der().to_vec()
    }

    /// A signature as r and then s.
    fn sign(&self, message: &[u8]) -> Vec<u8> {
        let (key, random) = (self.issuer.key(), SystemRandom::new());
        let schemes =
            [&scheme::ECDSA_P256_SHA256_FIXED_SIGNING, &scheme::ECDSA_P384_SHA384_FIXED_SIGNING];
        let key = schemes
            .iter()
            .find_map(|one| EcdsaKeyPair::from_pkcs8(one, &key.serialize_der(), &random).ok());
        key.unwrap().sign(&random, message).unwrap().as_ref().to_vec()
    }
}

fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..offset + value.len()].copy_from_slice(value);
}

fn sha384(bytes: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA384, bytes).as_ref().to_vec()
}
