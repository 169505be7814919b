//! The hash algorithms of a TPM. It keeps a bank of PCRs for each.

use std::fmt;

use ring::digest;
use serde::{Deserialize, Serialize};

/// A hash algorithm, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bank {
    /// SHA-1.
    Sha1,
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
}

impl Bank {
    /// Every bank, weakest first.
    pub const ALL: [Self; 4] = [Self::Sha1, Self::Sha256, Self::Sha384, Self::Sha512];

    /// From a `TPM_ALG_ID`.
    pub fn from_id(id: u16) -> Option<Self> {
        match id {
            0x04 => Some(Self::Sha1),
            0x0b => Some(Self::Sha256),
            0x0c => Some(Self::Sha384),
            0x0d => Some(Self::Sha512),
            _ => None,
        }
    }

    pub(super) fn of_size(size: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|bank| bank.size() == size)
    }

    /// The length of a digest, in bytes.
    pub fn size(self) -> usize {
        self.algorithm().output_len()
    }

    pub(super) fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm(), bytes).as_ref().to_vec()
    }

    /// What a TPM does to a PCR when it is given a measurement.
    pub(in crate::hardware) fn extend(self, value: &mut Vec<u8>, measurement: &[u8]) {
        value.extend(measurement);
        *value = self.hash(value);
    }

    fn algorithm(self) -> &'static digest::Algorithm {
        match self {
            Self::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
            Self::Sha512 => &digest::SHA512,
        }
    }
}

impl fmt::Display for Bank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha384 => "sha384",
            Self::Sha512 => "sha512",
        })
    }
}
