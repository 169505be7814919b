//! The layout of an attestation report, from AMD's publication 56860.

use std::fmt;

use ring::signature::ECDSA_P384_SHA384_FIXED;
use serde::Serialize;

use super::tcb::{Generation, Tcb};
use crate::hardware::Status;
use crate::hardware::vm::appraisal::{Failure, invalid};
use crate::hardware::vm::x509::{Certificate, verifies};

pub(in crate::hardware::vm) const REPORT_BYTES: usize = 1184;
const SIGNED_BYTES: usize = 0x2a0;
/// r and s are little-endian, each in a field of this size.
const COMPONENT_BYTES: usize = 72;

/// The kind of key that signs a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SigningKeyKind {
    /// It belongs to one chip.
    Vcek,
    /// It belongs to a cloud.
    Vlek,
}

impl fmt::Display for SigningKeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Vcek { "VCEK" } else { "VLEK" })
    }
}

pub(super) struct Report<'a> {
    bytes: &'a [u8],
    pub(super) version: u32,
    pub(super) policy: u64,
    pub(super) vmpl: u32,
    pub(super) platform_info: u64,
    pub(super) key: SigningKeyKind,
    pub(super) report_data: [u8; 64],
    pub(super) measurement: [u8; 48],
    pub(super) host_data: [u8; 32],
    pub(super) chip_id: [u8; 64],
    /// Version 2 does not say.
    pub(super) generation: Option<Generation>,
    pub(super) current_tcb: [u8; 8],
    pub(super) reported_tcb: [u8; 8],
    pub(super) committed_tcb: [u8; 8],
    pub(super) launch_tcb: [u8; 8],
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Failure> {
    let found = bytes.get(offset..).and_then(<[u8]>::first_chunk).copied();
    found.ok_or_else(|| wrong_size(bytes))
}

fn wrong_size(bytes: &[u8]) -> Failure {
    invalid(format!("it has {} bytes, and an SNP report has {REPORT_BYTES}", bytes.len()))
}

impl<'a> Report<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Failure> {
        let unsupported = |what: String| (Status::Unsupported, what);
        let word = |offset| field(bytes, offset).map(u32::from_le_bytes);
        if bytes.starts_with(b"HCLA") {
            return Err(invalid(
                "it is Azure's HCL report: `poolproof verify azure` reads that with its quote",
            ));
        } else if bytes.len() != REPORT_BYTES {
            return Err(wrong_size(bytes));
        }
        let version = word(0)?;
        if !(2..=5).contains(&version) {
            return Err(unsupported(format!("its version is {version}, and 2 to 5 are known")));
        } else if word(0x34)? != 1 {
            return Err(unsupported("it is not signed with ECDSA P-384".to_owned()));
        }
        let key = match word(0x48)? >> 2 & 7 {
            0 => SigningKeyKind::Vcek,
            1 => SigningKeyKind::Vlek,
            _ => return Err(invalid("it is signed by neither a VCEK nor a VLEK")),
        };
        let [family, model] = field(bytes, 0x188)?;
        let generation = (version > 2).then(|| {
            Generation::of_cpu(family, model).ok_or_else(|| {
                unsupported(format!("its CPU, of family {family:#x} and model {model:#x}, is not Milan, Genoa or Turin"))
            })
        });
        Ok(Self {
            bytes,
            version,
            policy: u64::from_le_bytes(field(bytes, 0x08)?),
            vmpl: word(0x30)?,
            platform_info: u64::from_le_bytes(field(bytes, 0x40)?),
            key,
            report_data: field(bytes, 0x50)?,
            measurement: field(bytes, 0x90)?,
            host_data: field(bytes, 0xc0)?,
            chip_id: field(bytes, 0x1a0)?,
            generation: generation.transpose()?,
            current_tcb: field(bytes, 0x38)?,
            reported_tcb: field(bytes, 0x180)?,
            committed_tcb: field(bytes, 0x1e0)?,
            launch_tcb: field(bytes, 0x1f0)?,
        })
    }

    /// Version 2 is older than Turin.
    pub(super) fn possible_generations(&self) -> Vec<Generation> {
        self.generation.map_or(vec![Generation::Milan, Generation::Genoa], |own| vec![own])
    }

    /// The firmware that its key is derived from. Milan and Genoa lay that out alike.
    pub(super) fn signing_tcb(&self) -> Tcb {
        Tcb::read(self.reported_tcb, self.generation.unwrap_or(Generation::Milan))
    }

    /// `None` if the host has masked it, or under a VLEK, whose certificate vouches for no chip.
    pub(super) fn hardware_id(&self) -> Option<&[u8]> {
        let length = self.generation.map_or(64, Generation::id_bytes);
        self.chip_id
            .get(..length)
            .filter(|_| self.key == SigningKeyKind::Vcek && self.chip_id != [0; 64])
    }

    pub(super) fn is_signed_by(&self, certificate: &Certificate) -> bool {
        let (signed, rest) = self.bytes.split_at_checked(SIGNED_BYTES).unwrap_or_default();
        let (mut signature, mut padding) = (Vec::new(), Vec::new());
        for (place, component) in rest.chunks(COMPONENT_BYTES).enumerate() {
            let (number, zeros) =
                component.split_at_checked(if place < 2 { 48 } else { 0 }).unwrap_or_default();
            signature.extend(number.iter().rev());
            padding.extend(zeros);
        }
        padding.iter().all(|byte: &u8| *byte == 0)
            && verifies(&ECDSA_P384_SHA384_FIXED, &certificate.key, signed, &signature)
    }
}
