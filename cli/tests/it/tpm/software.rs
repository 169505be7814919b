//! A TPM and a measuring kernel in software. It shares no code with the verifier.

use std::collections::BTreeMap;

use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Blob, TpmAttestation};
use poolproof_testkit::shell::Shell;
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use ring::digest::{self, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};
use serde_json::{Value, json};

/// One entry of an IMA log, in the template `ima-ng`.
#[derive(Clone)]
pub(crate) struct Measurement {
    path: String,
    /// A violation has none.
    digest: Option<Digest>,
}

impl Measurement {
    pub(crate) fn file(path: &str, digest: Digest) -> Self {
        Self { path: path.to_owned(), digest: Some(digest) }
    }

    pub(crate) fn violation(path: &str) -> Self {
        Self { path: path.to_owned(), digest: None }
    }

    /// What the kernel extends the SHA-256 bank with.
    pub(super) fn sha256(&self) -> Vec<u8> {
        self.digest.map_or(vec![0xff; 32], |_| hash(&SHA256, &self.fields()))
    }

    pub(super) fn sha1(&self) -> Vec<u8> {
        self.digest.map_or(vec![0; 20], |_| hash(&SHA1, &self.fields()))
    }

    pub(super) fn line(&self) -> String {
        format!("10 {} ima-ng sha256:{} {}\n", hex::encode(self.sha1()), self.hex(), self.path)
    }

    pub(super) fn record(&self) -> Vec<u8> {
        [vec![10, 0, 0, 0], self.sha1(), sized_le(b"ima-ng"), sized_le(&self.fields())].concat()
    }

    fn hex(&self) -> String {
        self.digest.map_or("00".repeat(32), |digest| digest.hex())
    }

    fn fields(&self) -> Vec<u8> {
        let digest = [b"sha256:\0".to_vec(), hex::decode(self.hex()).unwrap()].concat();
        [sized_le(&digest), sized_le(format!("{}\0", self.path).as_bytes())].concat()
    }
}

/// It has a P-256 key and a SHA-256 bank, and quotes every PCR that has been extended.
pub(crate) struct SoftwareTpm {
    key: KeyPair,
    pcrs: BTreeMap<u8, Vec<u8>>,
    boot_log: Vec<u8>,
    pub(super) measurements: Vec<Measurement>,
}

impl SoftwareTpm {
    /// A machine with a new key that has booted, and has the same PCRs 0, 4 and 7 as any other.
    pub(crate) fn new() -> Self {
        let header =
            [&b"Spec ID Event03\0"[..], &[0; 8], &[1, 0, 0, 0, 0x0b, 0, 32, 0, 0]].concat();
        let mut tpm = Self {
            key: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
            pcrs: BTreeMap::new(),
            boot_log: [vec![0, 0, 0, 0, 3, 0, 0, 0], vec![0; 20], sized_le(&header)].concat(),
            measurements: Vec::new(),
        };
        tpm.boot(0, "firmware").boot(4, "loader").boot(7, "secure boot");
        tpm
    }

    /// Measures an event as firmware does.
    pub(crate) fn boot(&mut self, index: u8, event: &str) -> &mut Self {
        let digest = hash(&SHA256, event.as_bytes());
        self.boot_log.extend([index, 0, 0, 0, 5, 0, 0, 0, 1, 0, 0, 0, 0x0b, 0]);
        self.boot_log.extend([digest.clone(), sized_le(event.as_bytes())].concat());
        self.extend(index, &digest)
    }

    /// Measures a file as the kernel does.
    pub(crate) fn measure(&mut self, measurement: Measurement) -> &mut Self {
        self.measurements.push(measurement.clone());
        self.extend(10, &measurement.sha256())
    }

    /// Extends a PCR, and logs nothing.
    pub(super) fn extend(&mut self, index: u8, digest: &[u8]) -> &mut Self {
        let value = self.pcrs.entry(index).or_insert(vec![0; 32]);
        *value = hash(&SHA256, &[value, digest].concat());
        self
    }

    /// What an inventory's `tpm_key` takes.
    pub(crate) fn fingerprint(&self) -> Digest {
        Digest::of(&self.key.subject_public_key_info())
    }

    /// One of the sets that a baseline's `pcrs` takes.
    pub(crate) fn boot_pcrs(&self) -> Value {
        self.values(|index| index != 10)
    }

    /// `json!` makes the body of an `attestation.tpm` of it.
    pub(crate) fn quote(&self, nonce: &[u8]) -> TpmAttestation {
        let bitmap = self.pcrs.keys().fold(0_u32, |bits, index| bits | 1 << index).to_le_bytes();
        let quote = [
            &b"\xffTCG\x80\x18"[..],
            &sized_be(b"signer"),
            &sized_be(nonce),
            &[0; 25],
            &[0, 0, 0, 1, 0, 0x0b, 3],
            &bitmap[..3],
            &sized_be(&hash(&SHA256, &self.bare_values())),
        ]
        .concat();
        let (x, y) = self.key.public_key_raw()[1..].split_at(32);
        let head =
            [0, 0x23, 0, 0x0b, 0, 5, 0, 0x72, 0, 0, 0, 0x10, 0, 0x18, 0, 0x0b, 0, 3, 0, 0x10];
        let ima_log: Vec<u8> = self.measurements.iter().flat_map(Measurement::record).collect();
        TpmAttestation {
            signature: self.sign(&quote),
            quote: Blob(quote),
            key: Blob(sized_be(&[head.to_vec(), sized_be(x), sized_be(y)].concat())),
            pcrs: serde_json::from_value(self.values(|_| true)).unwrap(),
            boot_log: Some(Blob(self.boot_log.clone())),
            ima_log: (!ima_log.is_empty()).then_some(Blob(ima_log)),
        }
    }

    /// Writes a quote's files, and nothing else, into `folder`.
    pub(crate) fn write_quote(&self, shell: &Shell, folder: &str, nonce: &[u8]) {
        let TpmAttestation { quote, signature, key, boot_log, ima_log, .. } = self.quote(nonce);
        for (name, file) in [
            ("quote.msg", Some(quote)),
            ("quote.sig", Some(signature)),
            ("quote.pcrs", Some(Blob(self.bare_values()))),
            ("ak.pub", Some(key)),
            ("boot.log", boot_log),
            ("ima.log", ima_log),
        ] {
            if let Some(Blob(bytes)) = file {
                shell.write(&format!("{folder}/{name}"), bytes);
            }
        }
    }

    /// Signs anything, as no real attestation key would.
    pub(super) fn sign(&self, message: &[u8]) -> Blob {
        Blob(self.key.sign(message).unwrap())
    }

    pub(super) fn key_in_pem(&self) -> String {
        self.key.public_key_pem()
    }

    fn values(&self, wanted: fn(u8) -> bool) -> Value {
        let values = self.pcrs.iter().filter(|(index, _)| wanted(**index));
        let values: BTreeMap<_, _> = values.map(|(at, value)| (at, hex::encode(value))).collect();
        json!({ "sha256": values })
    }

    fn bare_values(&self) -> Vec<u8> {
        self.pcrs.values().flatten().copied().collect()
    }
}

pub(super) fn hash(algorithm: &'static digest::Algorithm, bytes: &[u8]) -> Vec<u8> {
    digest::digest(algorithm, bytes).as_ref().to_vec()
}

pub(super) fn sized_be(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

pub(super) fn sized_le(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len()).unwrap().to_le_bytes(), bytes].concat()
}
