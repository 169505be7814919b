//! The files that the chips' vendors publish, which a site keeps in `references/`.

use super::{nvidia, vm};

/// The content of one file.
#[derive(Debug)]
pub enum Reference {
    /// A manifest or an OCSP reply.
    Gpu(nvidia::Reference),
    /// AMD's or Intel's certificates, revocation lists and TCB levels.
    Vm(Vec<vm::Endorsement>),
}

impl Reference {
    /// Recognises a file by its content.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        match vm::Endorsement::read(bytes) {
            Some(endorsements) => endorsements.map(Self::Vm),
            None => nvidia::Reference::read(bytes).map(Self::Gpu),
        }
    }
}

/// A collection of references. Each is verified when it is used.
#[derive(Debug, Default)]
pub struct References {
    /// NVIDIA's.
    pub gpus: nvidia::References,
    /// AMD's and Intel's.
    pub vms: vm::Collateral,
}

impl References {
    /// Adds the content of a file.
    pub fn add(&mut self, reference: Reference) {
        match reference {
            Reference::Gpu(reference) => self.gpus.add(reference),
            Reference::Vm(all) => all.into_iter().for_each(|one| self.vms.add(one)),
        }
    }
}
