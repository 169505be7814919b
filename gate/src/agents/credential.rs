//! `TPM2_MakeCredential`, as part 1 of the TPM 2.0 specification has it, for an endorsement key of
//! one of the standard templates.

use aes::cipher::KeyIvInit;
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::hardware::tpm::{EndorsementKey, TpmKeys};
use ring::agreement::{self, EphemeralPrivateKey, UnparsedPublicKey};
use ring::rand::SystemRandom;
use ring::{digest, hmac};
use rsa::sha2::Sha256;
use rsa::{BoxedUint, Oaep};

/// The magic number and version that `tpm2_activatecredential` expects in its file.
const HEAD: [u8; 8] = [0xba, 0xdc, 0xc0, 0xde, 0, 0, 0, 1];
const LABEL: &[u8] = b"IDENTITY\0";

/// A secret that the protecting keys are derived from.
struct Seed {
    hash: hmac::Algorithm,
    secret: Vec<u8>,
    /// What the TPM recovers it from.
    shared: Vec<u8>,
}

/// Seals a secret so that only a TPM which holds both keys gives it back.
pub(super) fn seal(keys: &TpmKeys, secret: &[u8]) -> Result<Vec<u8>, String> {
    let seed = match &keys.endorsement_key {
        EndorsementKey::Rsa { modulus, exponent } => Seed::encrypted(modulus, exponent),
        EndorsementKey::P256(point) => {
            Seed::agreed(&agreement::ECDH_P256, hmac::HMAC_SHA256, point)
        }
        EndorsementKey::P384(point) => {
            Seed::agreed(&agreement::ECDH_P384, hmac::HMAC_SHA384, point)
        }
    };
    let seed = seed.map_err(|why| format!("the endorsement key cannot be used: {why}"))?;

    let mut sealed = sized(secret);
    let storage = |bytes| seed.derive(b"STORAGE", &keys.name, bytes);
    let encrypted = match keys.endorsement_key {
        EndorsementKey::P384(_) => {
            cfb_mode::Encryptor::<aes::Aes256>::new_from_slices(&storage(32), &[0; 16])
                .map(|cipher| cipher.encrypt(&mut sealed))
        }
        _ => cfb_mode::Encryptor::<aes::Aes128>::new_from_slices(&storage(16), &[0; 16])
            .map(|cipher| cipher.encrypt(&mut sealed)),
    };
    encrypted.map_err(|error| error.to_string())?;
    let integrity = seed.derive(b"INTEGRITY", &[], seed.hash.digest_algorithm().output_len());
    let tag =
        hmac::sign(&hmac::Key::new(seed.hash, &integrity), &[&sealed[..], &keys.name].concat());
    Ok([HEAD.to_vec(), sized(&[sized(tag.as_ref()), sealed].concat()), sized(&seed.shared)]
        .concat())
}

impl Seed {
    fn encrypted(modulus: &[u8], exponent: &[u8]) -> Result<Self, String> {
        let Nonce(secret) = Nonce::random()?;
        let number = |bytes: &[u8]| {
            let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
            BoxedUint::from_be_slice_vartime(bytes.get(zeros..).unwrap_or_default())
        };
        let shared = rsa::PublicKey::new(number(modulus), number(exponent))
            .and_then(|key| {
                key.encrypt(&mut getrandom::SysRng, Oaep::<Sha256>::new_with_label(LABEL), &secret)
            })
            .map_err(|error| error.to_string())?;
        Ok(Self { hash: hmac::HMAC_SHA256, secret: secret.to_vec(), shared })
    }

    /// One-pass Diffie-Hellman, and then `KDFe`.
    fn agreed(
        curve: &'static agreement::Algorithm,
        hash: hmac::Algorithm,
        point: &[u8],
    ) -> Result<Self, String> {
        let agree = || {
            let own = EphemeralPrivateKey::generate(curve, &SystemRandom::new()).ok()?;
            let own_point = own.compute_public_key().ok()?;
            let ((own_x, own_y), (x, _)) = (coordinates(own_point.as_ref())?, coordinates(point)?);
            let derive = |z: &[u8]| {
                digest::digest(
                    hash.digest_algorithm(),
                    &[&1_u32.to_be_bytes(), z, LABEL, own_x, x].concat(),
                )
            };
            let secret =
                agreement::agree_ephemeral(own, &UnparsedPublicKey::new(curve, point), derive)
                    .ok()?;
            Some(Self {
                hash,
                secret: secret.as_ref().to_vec(),
                shared: [sized(own_x), sized(own_y)].concat(),
            })
        };
        agree().ok_or_else(|| "it is not a point on its curve".to_owned())
    }

    /// `KDFa`, for keys no longer than one hash.
    fn derive(&self, label: &[u8], context: &[u8], bytes: usize) -> Vec<u8> {
        let input = [&1_u32.to_be_bytes(), label, &[0], context, &(8 * bytes as u32).to_be_bytes()]
            .concat();
        hmac::sign(&hmac::Key::new(self.hash, &self.secret), &input)
            .as_ref()
            .iter()
            .copied()
            .take(bytes)
            .collect()
    }
}

fn coordinates(uncompressed: &[u8]) -> Option<(&[u8], &[u8])> {
    uncompressed.get(1..)?.split_at_checked(uncompressed.len() / 2)
}

/// A `TPM2B`.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}
