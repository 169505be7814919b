//! The report of a confidential VM on itself.

mod azure;
mod tsm;

use std::path::Path;

use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{GpuAttestation, VmAttestation, VmBinding};

use crate::host::Host;
use crate::observation::Round;
use crate::settings::Settings;

enum Interface {
    Tsm,
    Azure,
}

impl Interface {
    /// Azure's guests have the kernel's folder too, with nothing behind it, so they come first.
    fn of(host: &Host) -> Result<Self, String> {
        if azure::has_report(host) {
            Ok(Self::Azure)
        } else if host.has(tsm::FOLDER) {
            Ok(Self::Tsm)
        } else {
            Err(format!(
                "the host has neither {}, which needs Linux 6.7 and the module sev-guest or tdx-guest, nor Azure's vTPM with tpm2-tools",
                tsm::FOLDER
            ))
        }
    }
}

pub(crate) fn can_attest(host: &Host) -> Result<(), String> {
    Interface::of(host).map(drop)
}

/// Collects `attestation.vm`. It must follow the GPUs' reports, which it binds.
pub(crate) fn attest(
    host: &Host,
    (settings, state): (&Settings, &Path),
    round: &mut Round,
    nonce: Nonce,
    key: Digest,
) {
    let gpu_reports = round.get().map(GpuAttestation::digest);
    let binding = VmBinding::new(nonce, key, gpu_reports);
    let vm = Interface::of(host).and_then(|interface| match interface {
        Interface::Tsm => tsm::report(host, binding.for_report()),
        Interface::Azure => {
            azure::report(host, state, &settings.azure_metadata, binding.for_vtpm())
        }
    });
    round.put(vm.map(|vm| VmAttestation { nonce, gpu_reports, vm }));
}
