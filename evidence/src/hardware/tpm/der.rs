//! Converts a TPM's keys and signatures to DER.

use yasna::models::ObjectIdentifier;

const OID_RSA: &[u64] = &[1, 2, 840, 113_549, 1, 1, 1];
const OID_EC: &[u64] = &[1, 2, 840, 10_045, 2, 1];
pub(super) const OID_P256: &[u64] = &[1, 2, 840, 10_045, 3, 1, 7];
pub(super) const OID_P384: &[u64] = &[1, 3, 132, 0, 34];

/// Two unsigned numbers, as in an RSA key and an ECDSA signature.
pub(super) fn integer_pair(first: &[u8], second: &[u8]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|pair| {
            pair.next().write_bigint_bytes(first, true);
            pair.next().write_bigint_bytes(second, true);
        });
    })
}

pub(in crate::hardware) fn rsa_key_info(modulus: &[u8], exponent: &[u8]) -> Vec<u8> {
    key_info(None, &integer_pair(modulus, exponent))
}

/// A SubjectPublicKeyInfo for a point on `curve`, or for an RSA key if there is no curve.
pub(super) fn key_info(curve: Option<&[u64]>, material: &[u8]) -> Vec<u8> {
    let oid = ObjectIdentifier::from_slice;
    yasna::construct_der(|writer| {
        writer.write_sequence(|info| {
            info.next().write_sequence(|algorithm| match curve {
                Some(curve) => {
                    algorithm.next().write_oid(&oid(OID_EC));
                    algorithm.next().write_oid(&oid(curve));
                }
                None => {
                    algorithm.next().write_oid(&oid(OID_RSA));
                    algorithm.next().write_null();
                }
            });
            info.next().write_bitvec_bytes(material, material.len() * 8);
        });
    })
}
