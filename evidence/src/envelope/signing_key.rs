use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{
    self as scheme, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair,
};

use super::PublicKey;

/// The kinds of key that poolproof can make. It can also sign with RSA keys made elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Ed25519.
    Ed25519,
    /// ECDSA on P-256.
    P256,
    /// ECDSA on P-384.
    P384,
}

// Each key's DER AlgorithmIdentifier.
const ED25519_ID: &[u8] = b"\x30\x05\x06\x03\x2b\x65\x70";
const P256_ID: &[u8] =
    b"\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384_ID: &[u8] = b"\x30\x10\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x05\x2b\x81\x04\x00\x22";
const RSA_ID: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";

static P256: &EcdsaSigningAlgorithm = &scheme::ECDSA_P256_SHA256_ASN1_SIGNING;
static P384: &EcdsaSigningAlgorithm = &scheme::ECDSA_P384_SHA384_ASN1_SIGNING;

enum Pair {
    Ed25519(Ed25519KeyPair),
    Ecdsa(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

/// A private key.
pub struct SigningKey {
    pair: Pair,
    public_der: Vec<u8>,
    public: PublicKey,
    secret: hmac::Key,
}

const NO_RANDOMNESS: &str = "the system gave no random numbers";

/// A private key, with the certificates that go into each envelope that it signs.
pub struct SigningIdentity {
    /// The private key.
    pub key: SigningKey,
    /// The key's certificate and any intermediates. Empty if the site lists the key itself.
    pub chain: super::Chain,
}

impl SigningKey {
    /// Makes a key, as PKCS#8 in PEM.
    pub fn generate_pem(algorithm: Algorithm) -> Result<String, String> {
        let random = SystemRandom::new();
        let ecdsa =
            |curve| EcdsaKeyPair::generate_pkcs8(curve, &random).map(|der| der.as_ref().to_vec());
        let der = match algorithm {
            // ring would write PKCS#8 version 2, which OpenSSL 3.0 cannot read.
            Algorithm::Ed25519 => {
                let mut seed = [0; 32];
                random.fill(&mut seed).map(|()| {
                    let secret = tagged(0x04, &tagged(0x04, &seed));
                    tagged(0x30, &[b"\x02\x01\x00", ED25519_ID, &secret].concat())
                })
            }
            Algorithm::P256 => ecdsa(P256),
            Algorithm::P384 => ecdsa(P384),
        };
        Ok(armour("PRIVATE KEY", &der.map_err(|_| NO_RANDOMNESS)?))
    }

    /// Reads an unencrypted PKCS#8 key in PEM.
    pub fn from_pem(text: &str) -> Result<Self, String> {
        let blocks = pem::parse_many(text).map_err(|error| format!("not a PEM key: {error}"))?;
        let Some(block) = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY")) else {
            return Err("not a private key: it has no `BEGIN PRIVATE KEY` line".to_owned());
        };
        match block.tag() {
            "PRIVATE KEY" => Self::from_pkcs8(block.contents()),
            "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY" => {
                Err("this is cosign's own key format: sign with `cosign attest-blob`".to_owned())
            }
            other => Err(format!(
                "expected unencrypted PKCS#8, found `{other}`: convert it with `openssl pkcs8 \
                 -topk8 -nocrypt`"
            )),
        }
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self, String> {
        let random = SystemRandom::new();
        let ecdsa = |curve, id| {
            EcdsaKeyPair::from_pkcs8(curve, der, &random).map(|pair| (Pair::Ecdsa(pair), id))
        };
        let (pair, id) = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der)
            .map(|pair| (Pair::Ed25519(pair), ED25519_ID))
            .or_else(|_| ecdsa(P256, P256_ID))
            .or_else(|_| ecdsa(P384, P384_ID))
            .or_else(|_| RsaKeyPair::from_pkcs8(der).map(|pair| (Pair::Rsa(pair), RSA_ID)))
            .map_err(
                |_| "unsupported key: use Ed25519, P-256, P-384, or RSA of 2048 to 4096 bits",
            )?;
        let material = match &pair {
            Pair::Ed25519(pair) => pair.public_key().as_ref(),
            Pair::Ecdsa(pair) => pair.public_key().as_ref(),
            Pair::Rsa(pair) => pair.public_key().as_ref(),
        };
        let public_der = tagged(0x30, &[id, &tagged(0x03, &[&[0], material].concat())].concat());
        let secret = hmac::Key::new(hmac::HMAC_SHA256, der);
        Ok(Self { public: PublicKey::from_der(&public_der)?, pair, public_der, secret })
    }

    /// The matching public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// The public half, in PEM.
    pub fn public_pem(&self) -> String {
        armour("PUBLIC KEY", &self.public_der)
    }

    /// Derives a secret from the key and `context`, so that replicas compute the same value without
    /// coordination.
    pub fn derive(&self, context: &str) -> [u8; 32] {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(hmac::sign(&self.secret, context.as_bytes()).as_ref());
        bytes
    }

    /// Signs in the form that cosign also reads: ECDSA in DER, RSA as PKCS#1 v1.5.
    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, String> {
        let random = SystemRandom::new();
        let signed = match &self.pair {
            Pair::Ed25519(pair) => Ok(pair.sign(message).as_ref().to_vec()),
            Pair::Ecdsa(pair) => pair.sign(&random, message).map(|made| made.as_ref().to_vec()),
            Pair::Rsa(pair) => {
                let mut made = vec![0; pair.public().modulus_len()];
                pair.sign(&scheme::RSA_PKCS1_SHA256, &random, message, &mut made).map(|()| made)
            }
        };
        signed.map_err(|_| NO_RANDOMNESS.to_owned())
    }
}

/// One DER element.
pub(super) fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    let digits: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|b| *b == 0).collect();
    let mut element = vec![tag];
    if content.len() >= 0x80 || digits.is_empty() {
        element.push(if digits.is_empty() { 0 } else { 0x80 | digits.len() as u8 });
    }
    [element, digits, content.to_vec()].concat()
}

pub(super) fn armour(label: &str, der: &[u8]) -> String {
    let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), unix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_algorithm_signs_what_its_public_key_verifies() {
        for algorithm in [Algorithm::Ed25519, Algorithm::P256, Algorithm::P384] {
            let key = SigningKey::from_pem(&SigningKey::generate_pem(algorithm).unwrap()).unwrap();
            let public = PublicKey::from_pem(&key.public_pem()).unwrap();
            let signature = key.sign(b"message").unwrap();
            assert!(public.verify(b"message", &signature).is_ok());
            assert!(public.verify(b"massage", &signature).is_err());
        }
    }
}
