//! The security versions of a chip's firmware.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hardware::vm::SnpFloor;
use crate::hardware::vm::x509::Certificate;

/// A generation of EPYC processors. Each has its own root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Generation {
    /// The third.
    Milan,
    /// The fourth, with Bergamo and Siena.
    Genoa,
    /// The fifth.
    Turin,
}

impl Generation {
    /// Every generation that is supported.
    pub const ALL: [Self; 3] = [Self::Milan, Self::Genoa, Self::Turin];

    /// The lowest SNP firmware that is accepted by default: the fix of bulletin AMD-SB-3019.
    pub fn default_snp_floor(self) -> u8 {
        match self {
            Self::Milan => 0x18,
            Self::Genoa => 0x17,
            Self::Turin => 0,
        }
    }

    pub(super) fn of_cpu(family: u8, model: u8) -> Option<Self> {
        match (family, model) {
            (0x19, 0x00..=0x0f) => Some(Self::Milan),
            (0x19, 0x10..=0x1f | 0xa0..=0xaf) => Some(Self::Genoa),
            (0x1a, 0x00..=0x1f) => Some(Self::Turin),
            _ => None,
        }
    }

    pub(super) fn of_root(root: &Certificate) -> Option<Self> {
        Self::ALL.into_iter().find(|generation| root.name == format!("ARK-{generation}"))
    }

    /// How much of a report's chip id is used.
    pub(super) fn id_bytes(self) -> usize {
        if self == Self::Turin { 8 } else { 64 }
    }
}

/// As AMD's certificates and service spell it.
impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One component of a TCB version.
pub(super) struct Level {
    name: &'static str,
    /// Its name in a request for a VCEK.
    parameter: &'static str,
    /// The last arc of its extension in a certificate.
    arc: u8,
    floor: fn(&SnpFloor) -> Option<u8>,
    value: u8,
}

pub(super) struct Tcb(Vec<Level>);

impl Tcb {
    pub(super) fn read(bytes: [u8; 8], generation: Generation) -> Self {
        let (fmc, boot_loader, tee, snp, microcode) = match (generation, bytes) {
            (Generation::Turin, [fmc, boot_loader, tee, snp, .., microcode]) => {
                (Some(fmc), boot_loader, tee, snp, microcode)
            }
            (_, [boot_loader, tee, .., snp, microcode]) => (None, boot_loader, tee, snp, microcode),
        };
        let level =
            |name, parameter, arc, floor, value| Level { name, parameter, arc, floor, value };
        let mut levels =
            Vec::from_iter(fmc.map(|fmc| level("fmc", "fmcSPL", 9, |floor| floor.fmc, fmc)));
        levels.extend([
            level("boot_loader", "blSPL", 1, |floor| floor.boot_loader, boot_loader),
            level("tee", "teeSPL", 2, |floor| floor.tee, tee),
            level("snp", "snpSPL", 3, |floor| floor.snp, snp),
            level("microcode", "ucodeSPL", 8, |floor| floor.microcode, microcode),
        ]);
        Self(levels)
    }

    /// Whether a certificate was issued for exactly this firmware.
    pub(super) fn is_certified_by(&self, certificate: &Certificate) -> bool {
        self.0.iter().all(|level| {
            let extension = certificate.amd_extensions.get([3, level.arc].as_slice());
            extension.and_then(|der| yasna::parse_der(der, |reader| reader.read_u8()).ok())
                == Some(level.value)
        })
    }

    /// The components that are below the floor. The versions are not ordered as whole numbers.
    pub(super) fn shortfalls(&self, floor: &SnpFloor) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|Level { name, value, floor: of, .. }| {
            of(floor)
                .filter(|least| value < least)
                .map(|least| format!("{name} {value} is below {least}"))
        })
    }

    pub(super) fn query(&self) -> String {
        Vec::from_iter(self.0.iter().map(|level| format!("{}={:02}", level.parameter, level.value)))
            .join("&")
    }
}

impl fmt::Display for Tcb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &Vec::from_iter(self.0.iter().map(|level| format!("{} {}", level.name, level.value)))
                .join(", "),
        )
    }
}
