//! Everything that the agent reads from NVIDIA's driver and tools.

pub(crate) mod driver;
pub(crate) mod kernel;
pub(crate) mod links;
mod location;
pub(crate) mod samples;
mod toolkit;

use poolproof_evidence::{Body, Confidential, Devices, Processes};

pub(crate) use self::location::Driver;
use crate::host::{Failure, Host};
use crate::observation::{Round, output};

fn run_smi(host: &Host, command: &[&str]) -> Result<Vec<u8>, Failure> {
    Driver::find(host).run_tool(host, command, host.timeout)
}

/// Collects `driver.devices` and `assignment.processes`.
pub(super) fn read_gpus(host: &Host, round: &mut Round) {
    let report = output("nvidia-smi", run_smi(host, &["nvidia-smi", "-q", "-x"]));
    round.read(&[Devices::KIND, Processes::KIND], "nvidia-smi", report);
}

/// The files of the driver and the toolkit that are hashed until a baseline lists others.
pub(crate) fn default_files(host: &Host) -> Vec<String> {
    let mut files = Vec::from_iter(Driver::find(host).files());
    files.push("/usr/bin/nvidia-container-runtime".to_owned());
    files.extend(toolkit::in_copies(host, "nvidia-container-runtime.real"));
    files.extend(toolkit::configs(host));
    files.retain(|path| host.has(path));
    files
}

/// Checks that the GPUs can give attestation reports.
pub(crate) fn can_attest(host: &Host, round: &Round) -> Result<(), String> {
    let mode = round.need::<Confidential>()?;
    if ![mode.enabled, mode.protected_pcie].contains(&Some(true)) {
        return Err("the GPUs are not in a confidential mode".to_owned());
    }
    Ok(host.run(&["nvattest", "version"]).map(drop)?)
}
