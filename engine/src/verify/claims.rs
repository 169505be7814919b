//! What a document of attestation claims. It is parsed once, since that verifies signatures.

use poolproof_evidence::hardware::nvidia::Device;
use poolproof_evidence::hardware::{Check, ChipId, Nonce, tpm};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Evidence, NvlinkPartition};

#[derive(Debug)]
pub(crate) enum HardwareClaims {
    Gpus(Vec<Result<Device, Check>>),
    Tpm(Box<tpm::Appraisal>),
    /// A VM's report is appraised with the references, so only its nonce is kept here.
    Vm(Nonce),
}

/// Hardware that several nodes' evidence can name. A chip or a TPM should belong to one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum HardwareId {
    Chip(ChipId),
    Tpm(Digest),
    /// Nodes can share it, but their facts then depend on one another.
    NvlinkPartition(Digest),
}

impl From<&NvlinkPartition> for HardwareId {
    fn from(id: &NvlinkPartition) -> Self {
        Self::NvlinkPartition(Digest::of(id.as_str().as_bytes()))
    }
}

impl HardwareClaims {
    pub(super) fn read(evidence: &Evidence) -> Option<Self> {
        match evidence {
            Evidence::GpuAttestation(reports) => {
                Some(Self::Gpus(reports.devices.iter().map(Device::read).collect()))
            }
            Evidence::TpmAttestation(quote) => Some(Self::Tpm(Box::new(quote.appraise()))),
            Evidence::VmAttestation(report) => Some(Self::Vm(report.nonce)),
            _ => None,
        }
    }

    pub(crate) fn devices(&self) -> &[Result<Device, Check>] {
        match self {
            Self::Gpus(devices) => devices,
            Self::Tpm(_) | Self::Vm(_) => &[],
        }
    }

    pub(crate) fn quote(&self) -> Option<&tpm::Attested> {
        match self {
            Self::Gpus(_) | Self::Vm(_) => None,
            Self::Tpm(appraisal) => appraisal.attested.as_ref(),
        }
    }

    /// Whether any report or quote has this nonce.
    pub(crate) fn has_nonce(&self, nonce: &[u8]) -> bool {
        let mut devices = self.devices().iter().flatten();
        devices.any(|device| device.identity().nonce.0 == nonce)
            || self.quote().is_some_and(|quote| quote.nonce == nonce)
            || matches!(self, Self::Vm(own) if own.0 == nonce)
    }

    pub(super) fn hardware_ids(&self) -> impl Iterator<Item = HardwareId> {
        let chips = self
            .devices()
            .iter()
            .flatten()
            .map(|device| HardwareId::Chip(device.identity().chip_id));
        chips.chain(self.quote().map(|quote| HardwareId::Tpm(quote.key)))
    }
}
