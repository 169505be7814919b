//! The kernel's configfs-tsm interface, for SEV-SNP and TDX.

use std::{fs, io};

use poolproof_evidence::Blob;
use poolproof_evidence::hardware::vm::{self, Cpu, VmEvidence};

use crate::host::Host;

pub(super) const FOLDER: &str = "/sys/kernel/config/tsm/report";
const CCEL: &str = "/sys/firmware/acpi/tables/data/CCEL";

pub(super) fn report(host: &Host, data: &[u8]) -> Result<VmEvidence, String> {
    let entry = format!("{FOLDER}/poolproof");
    // An agent that was killed leaves its entry behind.
    if let Err(error) = fs::create_dir(host.locate(&entry))
        && error.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(format!("{entry}: {error}"));
    }
    let evidence = ask(host, &entry, data);
    fs::remove_dir(host.locate(&entry)).ok();
    evidence
}

fn ask(host: &Host, entry: &str, data: &[u8]) -> Result<VmEvidence, String> {
    let path = |name| format!("{entry}/{name}");
    let text = |name| host.read_text(&path(name)).map(|text| text.trim().to_owned());
    let write = |name, bytes: &[u8]| {
        fs::write(host.locate(path(name)), bytes)
            .map_err(|error| format!("{}: {error}", path(name)))
    };
    let generation = || {
        text("generation")?
            .parse::<u64>()
            .map_err(|_| format!("{} is no number", path("generation")))
    };

    let cpu = match text("provider")?.as_str() {
        "sev_guest" => Cpu::Snp,
        "tdx_guest" => Cpu::Tdx,
        other => {
            return Err(format!(
                "the kernel's provider of reports is `{other}`, and neither SEV-SNP nor TDX"
            ));
        }
    };
    // Under an SVSM the kernel runs at a lower privilege level than the default, 0.
    if let Some(floor) =
        text("privlevel_floor").ok().filter(|floor| cpu == Cpu::Snp && floor != "0")
    {
        write("privlevel", floor.as_bytes())?;
    }
    let before = generation()?;
    write("inblob", data)?;
    let report = Blob(host.read(path("outblob"))?);
    let (certificates, event_log) = match cpu {
        Cpu::Snp => {
            (vm::read_certificate_table(&host.read(path("auxblob")).unwrap_or_default()), None)
        }
        Cpu::Tdx => {
            (Vec::new(), host.read(CCEL).ok().map(|log| Blob(vm::without_padding(&log).to_vec())))
        }
    };
    if generation()?.checked_sub(before) != Some(1) {
        return Err(format!("another program wrote to {entry} at the same time"));
    }
    Ok(VmEvidence { cpu, report, certificates, event_log, vtpm: None })
}
