//! The driver's and the container toolkit's settings.

use poolproof_engine::evidence::{
    Body, Confidential, DevTools, Devices, GpuAttestation, Kind, Listing, Module, Parameters,
    Runtime, Toolkit,
};
use poolproof_engine::hardware::Nonce;

use crate::host::{Failure, Host};
use crate::sighting::{Round, output};

/// The GPU Operator's copy is the one in use wherever it exists.
const TOOLKIT_CONFIGS: [&str; 2] = [
    "/usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml",
    "/etc/nvidia-container-runtime/config.toml",
];
const OPERATORS_TOOLKIT: &str = "/usr/local/nvidia/toolkit/nvidia-ctk";

pub(crate) fn toolkit_config(host: &Host) -> &'static str {
    let [operators, packaged] = TOOLKIT_CONFIGS;
    if host.has(operators) { operators } else { packaged }
}

/// What is in files, and so costs nothing to read in every round.
pub(crate) fn read_files(host: &Host, round: &mut Round) {
    for (kind, format, path) in [
        (Parameters::KIND, "nvidia-params", "/proc/driver/nvidia/params"),
        (Module::KIND, "nvidia-version", "/proc/driver/nvidia/version"),
        (Runtime::KIND, "container-toolkit", toolkit_config(host)),
    ] {
        round.read(&[kind], format, output(path, host.read(path)));
    }
}

pub(crate) fn run_tools(host: &Host, round: &mut Round, wants: &dyn Fn(&Kind) -> bool) {
    let questions: [(_, _, &[&str]); 3] = [
        (Listing::KIND, "nvidia-smi", &["nvidia-smi", "-L"]),
        (Confidential::KIND, "conf-compute", &["nvidia-smi", "conf-compute", "-q"]),
        (DevTools::KIND, "conf-compute", &["nvidia-smi", "conf-compute", "-d"]),
    ];
    for (kind, format, command) in questions.into_iter().filter(|(kind, ..)| wants(kind)) {
        // A tool that has just hung would use up its time once more for each.
        let answer = round.need::<Devices>().and_then(|_| Ok(host.run(command)?));
        round.read(&[kind], format, output("nvidia-smi", answer));
    }
    if wants(&Toolkit::KIND) {
        let program = if host.has(OPERATORS_TOOLKIT) { OPERATORS_TOOLKIT } else { "nvidia-ctk" };
        match host.run(&[program, "--version"]) {
            Err(Failure::Absent(_)) => {
                _ = round.put(Ok(Toolkit { installed: false, version: None }))
            }
            answer => round.read(&[Toolkit::KIND], "container-toolkit", output(program, answer)),
        }
    }
}

pub(crate) fn attest(host: &Host, round: &mut Round, nonce: Nonce) {
    let answer = host.run(&[
        "nvattest",
        "collect-evidence",
        "--nonce",
        &nonce.to_string(),
        "--format",
        "json",
    ]);
    round.read(&[GpuAttestation::KIND], "nvattest", output("nvattest", answer));
}
