//! Samples a host once for `poolproof doctor`, without changing it.

use crate::collector::Collector;
use crate::error::AgentError;
use crate::host::Host;
use crate::observation::Observation;
use crate::probes::tpm::IMA_LOG;
use crate::settings::{self, Attest, Settings};

pub struct HostReport {
    pub observations: Vec<Observation>,
    /// Each form of attestation, with the reason that it is unavailable, if it is.
    pub attestation: Vec<(Attest, Option<String>)>,
}

pub fn inspect(settings: &Settings) -> Result<HostReport, AgentError> {
    let host = Host::of(settings)?;
    let state = tempfile::tempdir()
        .map_err(|source| AgentError::State { folder: std::env::temp_dir(), source })?;
    let config = "any"
        .parse()
        .and_then(|pool| settings::default_config(pool, None))
        .map_err(AgentError::Start)?;
    let mut collector = Collector::new(settings, &host, state.path());
    let mut round = collector.sample(&config, true);
    collector.probe(&mut round, &config);

    let tpm = host.run(&["tpm2_pcrread", "sha256:0"]).map(drop).map_err(|failure| {
        if host.has("/dev/tpmrm0") {
            failure.into()
        } else {
            "the host has no /dev/tpmrm0".to_owned()
        }
    });
    let ima = tpm.clone().and_then(|()| {
        if host.has(IMA_LOG) { Ok(()) } else { Err("the kernel keeps no IMA log".to_owned()) }
    });
    let ways = [
        (Attest::Tpm, tpm),
        (Attest::Ima, ima),
        (Attest::Gpu, crate::probes::nvidia::can_attest(&host, &round)),
        (Attest::Vm, crate::probes::vm::can_attest(&host)),
    ];
    Ok(HostReport {
        attestation: ways.map(|(way, can)| (way, can.err())).into(),
        observations: round.observations.into_values().collect(),
    })
}
