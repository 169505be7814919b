//! Slurm's records of the node.

use poolproof_engine::evidence::{
    Body, Evidence, Grant, Grants, Kind, Occupancy, Sharing, SlurmConfig, WorkloadId,
};

use crate::host::Host;
use crate::settings::Settings;
use crate::sighting::{Round, output};

/// `earlier` has the grants of the last listing. Slurm forgets a job's as soon as that starts to end.
pub(super) fn list(host: &Host, settings: &Settings, round: &mut Round, earlier: &mut Vec<Grant>) {
    let queue = host.run(&["squeue", "--all", "--json", "--nodelist", settings.node.as_str()]);
    round.read(&[Occupancy::KIND, Grants::KIND], "slurm", output("squeue", queue));
    let (Some(occupancy), Some(listed)) = (round.get::<Occupancy>(), round.get::<Grants>()) else {
        return;
    };
    let is_listed = |id: &WorkloadId| listed.grants.iter().any(|grant| grant.workload == *id);
    earlier.retain(|grant| {
        !is_listed(&grant.workload) && occupancy.occupants.iter().any(|it| it.id == grant.workload)
    });
    earlier.extend(listed.grants.iter().cloned());
    if let Some(Evidence::Grants(grants)) = round.evidence_mut(&Grants::KIND) {
        earlier.sort_by(|one, other| one.workload.cmp(&other.workload));
        grants.grants.clone_from(earlier);
    }
}

pub(super) fn read_settings(
    host: &Host,
    settings: &Settings,
    round: &mut Round,
    wants: &dyn Fn(&Kind) -> bool,
) {
    let questions: [(_, &[&str]); 2] = [
        (Sharing::KIND, &["scontrol", "--all", "show", "node", settings.node.as_str()]),
        (SlurmConfig::KIND, &["scontrol", "show", "config"]),
    ];
    for (kind, command) in questions.into_iter().filter(|(kind, _)| wants(kind)) {
        round.read(&[kind], "slurm", output("scontrol", host.run(command)));
    }
}
