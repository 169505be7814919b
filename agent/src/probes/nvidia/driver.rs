//! The driver's and the container toolkit's settings.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use poolproof_collect::Input;
use poolproof_evidence::envelope::Subject;
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::{
    Body, Confidential, DevTools, Devices, Evidence, GpuAttestation, Kind, Listing, Module,
    Parameters, Registered, Runtime, Toolkit,
};

use super::{Driver, toolkit};
use crate::host::{Failure, Host};
use crate::observation::{Round, output};

/// Reads the settings that are in files, which is cheap enough for every round.
pub(crate) fn read_files(host: &Host, round: &mut Round) {
    for (kind, format, path) in [
        (Parameters::KIND, "nvidia-params", "/proc/driver/nvidia/params"),
        (Module::KIND, "nvidia-version", "/proc/driver/nvidia/version"),
    ] {
        round.read(&[kind], format, output(path, host.read(path)));
    }
    let mode = profiler_file_mode(host).and_then(|mode| format!("{mode:o}").parse().ok());
    if let Some((Evidence::Parameters(all), mode)) = round.evidence_mut(&Parameters::KIND).zip(mode)
    {
        all.parameters.insert(Parameters::PROFILER_FILE_MODE.to_owned(), mode);
    }
    let configs = toolkit::configs(host).into_iter().map(|path| output(&path, host.read(&path)));
    read_worst(round, configs, |one: &Runtime, other| {
        let openings = |runtime: &Runtime| {
            (runtime.envvar_when_unprivileged || runtime.no_cgroups, runtime.volume_mounts)
        };
        openings(one) >= openings(other)
    });
}

/// Reads each copy of the toolkit's output, and keeps the worst. One that cannot be read is worst.
fn read_worst<T: Registered + Clone>(
    round: &mut Round,
    copies: impl Iterator<Item = Result<Vec<Input>, String>>,
    is_as_bad: fn(&T, &T) -> bool,
) {
    let mut worst: Option<(T, Vec<Subject>)> = None;
    for copy in copies {
        round.read(&[T::KIND], "container-toolkit", copy);
        let Some((seen, observation)) = round.get::<T>().zip(round.observations.get(&T::KIND))
        else {
            return;
        };
        if worst.as_ref().is_none_or(|(worst, _)| !is_as_bad(worst, seen)) {
            worst = Some((seen.clone(), observation.sources.clone()));
        }
    }
    if let Some((worst, sources)) = worst {
        round.put(Ok(worst)).sources = sources;
    }
}

/// The permissions of the device file that grants profiling, on drivers that have one. An ACL
/// shows among the group's.
fn profiler_file_mode(host: &Host) -> Option<u32> {
    let capability = host.read_text("/proc/driver/nvidia/capabilities/profiler-device").ok()?;
    let minor = capability.lines().find_map(|line| line.strip_prefix("DeviceFileMinor:"))?;
    let file = format!("/dev/nvidia-caps/nvidia-cap{}", minor.trim().parse::<u32>().ok()?);
    let copies = [format!("{}{file}", Driver::find(host).root()), file];
    let modes = copies.iter().filter_map(|path| host.locate(path).metadata().ok());
    modes.map(|metadata| metadata.permissions().mode() & 0o777).reduce(|one, other| one | other)
}

pub(crate) fn run_tools(host: &Host, round: &mut Round, wants: &dyn Fn(&Kind) -> bool) {
    let questions: [(_, _, &[&str]); 3] = [
        (Listing::KIND, "nvidia-smi", &["nvidia-smi", "-L"]),
        (Confidential::KIND, "conf-compute", &["nvidia-smi", "conf-compute", "-q"]),
        (DevTools::KIND, "conf-compute", &["nvidia-smi", "conf-compute", "-d"]),
    ];
    for (kind, format, command) in questions.into_iter().filter(|(kind, ..)| wants(kind)) {
        // Skip the call if `nvidia-smi` has just failed, or each call would wait for its own
        // timeout.
        let answer = round.need::<Devices>().and_then(|_| Ok(super::run_smi(host, command)?));
        round.read(&[kind], format, output("nvidia-smi", answer));
    }
    if wants(&Toolkit::KIND) {
        round.put(Ok(Toolkit { installed: false, version: None, configured: None }));
        let copies = toolkit::in_copies(host, "nvidia-ctk");
        let answers = copies.iter().map(String::as_str).chain(["nvidia-ctk"]).filter_map(
            |program| match host.run(&[program, "--version"]) {
                Err(Failure::Absent(_)) => None,
                answer => Some(output(program, answer)),
            },
        );
        read_worst(round, answers, |one: &Toolkit, other| match (&one.version, &other.version) {
            (Some(one), Some(other)) => one.compare(other).is_le(),
            (one, _) => one.is_none(),
        });
        if let Some(Evidence::Toolkit(absent @ Toolkit { installed: false, .. })) =
            round.evidence_mut(&Toolkit::KIND)
        {
            absent.configured = toolkit::is_configured(host);
        }
    }
}

pub(crate) fn attest(host: &Host, state: &Path, round: &mut Round, nonce: Nonce) {
    let mode = output("nvidia-smi", super::run_smi(host, &["nvidia-smi", "conf-compute", "-q"]));
    let mode = round.extract::<Confidential>("conf-compute", mode);
    // In protected PCIe mode, the GPUs' traffic passes through the NVSwitches.
    let has_switches = mode.is_ok_and(|mode| mode.protected_pcie == Some(true));
    let nonce = nonce.to_string();
    let answers = ["gpu"].into_iter().chain(has_switches.then_some("nvswitch")).map(|device| {
        let command = [
            "nvattest",
            "collect-evidence",
            "--device",
            device,
            "--nonce",
            &nonce,
            "--format",
            "json",
        ];
        let invocation =
            Driver::find(host).for_host_program(host, state, &command, host.timeout)?;
        output("nvattest", host.run_in("/", invocation))
    });
    let inputs =
        answers.collect::<Result<Vec<_>, _>>().map(|all| all.into_iter().flatten().collect());
    round.read(&[GpuAttestation::KIND], "nvattest", inputs);
}
