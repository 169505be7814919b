//! Works out a process's owner from its cgroups.
//!
//! Users choose the names below a delegated cgroup. So every pattern here starts at the root, and
//! passes only through directories that root created.

use poolproof_evidence::WorkloadId;

/// The owner of a process.
#[derive(Debug, PartialEq, Eq)]
pub enum Owner {
    /// The system, outside any container.
    Host,
    Workload(WorkloadId),
    /// A Slurm job whose id is unknown. From Slurm 26.05 on, cgroup names omit it by default.
    UnnumberedJob,
    /// A container or a user's session. An executable's path there cannot be trusted.
    Unknown,
}

impl Owner {
    /// The advice for an [`Self::UnnumberedJob`].
    pub const NUMBER_THE_JOBS: &str =
        "this Slurm's cgroups do not name their jobs: set CgroupJobIdPaths=yes in cgroup.conf";

    /// The job id in a cgroup of a slurmd that runs in a pod. A privileged pod can fake such a
    /// path, so use this only on Slurm nodes.
    pub fn job_in_pod(cgroups: &str) -> Option<WorkloadId> {
        let path = cgroups.lines().find_map(|entry| entry.strip_prefix("0::/"))?;
        let path = Vec::from_iter(path.split('/'));
        pod(&path)?;
        let scope = path.iter().position(|name| is_step_scope(name))?;
        job(&[&["system.slice"], path.get(scope..)?].concat())
    }

    /// Reads `/proc/PID/cgroup`. `None` if the reader's own cgroup namespace hides the path.
    pub fn from_proc(cgroups: &str) -> Option<Self> {
        let mut found = Self::Host;
        for entry in cgroups.lines() {
            match owner(entry) {
                owner @ (Self::Workload(_) | Self::UnnumberedJob) => return Some(owner),
                Self::Unknown => found = Self::Unknown,
                Self::Host => {}
            }
        }
        let is_hidden = |entry: &str| {
            entry.split_once(":/").is_none_or(|(_, path)| path.split('/').next() == Some(".."))
        };
        (!cgroups.is_empty() && !cgroups.lines().any(is_hidden)).then_some(found)
    }
}

/// Whether the text starts like a cgroup entry, such as `4:memory:/` or `0::/`.
pub(super) fn starts_entry(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let in_controllers = |c: char| c.is_ascii_alphanumeric() || "_,=.-".contains(c);
    let controllers = text.trim_start_matches(is_digit).strip_prefix(':');
    text.starts_with(is_digit)
        && controllers.is_some_and(|rest| rest.trim_start_matches(in_controllers).starts_with(":/"))
}

/// Reads `-`, which means the root of every hierarchy, or entries joined by commas.
pub(super) fn owner(column: &str) -> Owner {
    if column == "-" {
        return Owner::Host;
    }
    let mut owner = Owner::Host;
    let mut rest = column;
    while !rest.is_empty() {
        let mut separators = rest.match_indices([',', ';']).map(|(at, _)| at);
        let end = separators.find(|at| rest.get(at + 1..).is_some_and(starts_entry));
        let (entry, after) = rest.split_at(end.unwrap_or(rest.len()));
        let Some((_, path)) = entry.split_once(":/") else { return Owner::Unknown };
        let path: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        if let Some(id) = pod(&path).or_else(|| job(&path)) {
            return Owner::Workload(id);
        }
        if is_unnumbered_job(&path) {
            return Owner::UnnumberedJob;
        }
        if !is_system(&path) {
            owner = Owner::Unknown;
            // Under cgroup v1, a job stays in its daemon's or login's cgroup in some hierarchies,
            // so keep reading. But stop after a delegated path: the next entry could be part of a
            // directory name that a user chose.
            if !is_undelegated(&path) {
                break;
            }
        }
        rest = after.get(1..).unwrap_or_default();
        // The kernel prints the unified hierarchy last.
        if entry.starts_with("0:") && !rest.is_empty() {
            return Owner::Unknown;
        }
    }
    owner
}

fn pod(path: &[&str]) -> Option<WorkloadId> {
    let uid = match path {
        ["kubepods", rest @ ..] | ["kubelet", "kubepods", rest @ ..] => match rest {
            ["burstable" | "besteffort", pod, ..] | [pod, ..] => pod.strip_prefix("pod")?,
            [] => return None,
        },
        ["kubepods.slice", rest @ ..] | ["kubelet.slice", "kubelet-kubepods.slice", rest @ ..] => {
            rest.iter().take(2).find_map(|slice| pod_slice(slice))?
        }
        // containerd's cgroupfs driver under a kubelet that uses systemd's.
        ["system.slice", "containerd.service", name, ..] | [name, ..] => {
            pod_slice(name.split_once(":cri-containerd:")?.0)?
        }
        [] => return None,
    };
    let uid = uid.replace('_', "-");
    // A static pod's UID is a hash without dashes. Any other length means that it was truncated.
    let whole = matches!((uid.len(), uid.matches('-').count()), (36, 4) | (32, 0));
    let hex = uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    uid.parse().ok().filter(|_| whole && hex)
}

/// The UID in `kubepods-burstable-podUID.slice`.
fn pod_slice(name: &str) -> Option<&str> {
    let name = name.strip_prefix("kubelet-").unwrap_or(name).strip_suffix(".slice")?;
    ["kubepods-pod", "kubepods-burstable-pod", "kubepods-besteffort-pod"]
        .iter()
        .find_map(|start| name.strip_prefix(start))
}

/// The part of a path below the system's slices, any of which can be Slurm's `CgroupSlice`. Empty
/// for other paths.
fn below_slices<'a>(path: &'a [&'a str]) -> &'a [&'a str] {
    let is_systems = |name: &&&str| name.ends_with(".slice") && **name != "user.slice";
    let slices = path.iter().take_while(is_systems).count();
    path.get(slices..).filter(|_| slices > 0).unwrap_or_default()
}

fn is_step_scope(name: &str) -> bool {
    name == "slurmstepd.scope" || name.ends_with("_slurmstepd.scope")
}

fn job(path: &[&str]) -> Option<WorkloadId> {
    // Require a step after the job, or the job id may have been truncated.
    let job = match (below_slices(path), path) {
        ([scope, job, _, ..], _) if is_step_scope(scope) => job,
        (_, [root, user, job, _, ..])
            if (*root == "slurm" || root.starts_with("slurm_")) && user.starts_with("uid_") =>
        {
            job
        }
        _ => return None,
    };
    job.strip_prefix("job_")?.parse::<u64>().ok()?.to_string().parse().ok()
}

/// Such a job's folder is named by an id that starts with `s`.
fn is_unnumbered_job(path: &[&str]) -> bool {
    matches!(below_slices(path), [scope, job, _, ..]
        if is_step_scope(scope) && job.starts_with('s') && *job != "system")
}

/// Whether only the system's own services and root's logins run here.
fn is_system(path: &[&str]) -> bool {
    // Without cgroup tracking, jobs and logins stay in the service that started them.
    const RUN_USERS_CODE: [&str; 6] = ["atd", "cron", "crond", "slurmd", "ssh", "sshd"];
    let is_service = |name: &str| {
        let unit = name.strip_suffix(".service").and_then(|unit| unit.split('@').next());
        unit.is_some_and(|unit| !RUN_USERS_CODE.contains(&unit))
    };
    match path {
        [] | ["init.scope" | "system.slice"] => true,
        ["system.slice", service] => is_service(service),
        ["system.slice", scope, "system"] => is_step_scope(scope),
        ["system.slice", slice, service] => slice.ends_with(".slice") && is_service(service),
        ["user.slice", "user-0.slice", session] => session.starts_with("session-"),
        _ => false,
    }
}

/// Whether root chose every name in the path.
fn is_undelegated(path: &[&str]) -> bool {
    match path {
        ["user.slice"] | ["user.slice", _] | ["system.slice", _] | ["slurm", ..] => true,
        ["user.slice", _, session] => session.starts_with("session-"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0b5e7c1a-1111-4222-8333-444455556666";

    fn of(column: &str) -> Owner {
        owner(&column.replace("U_ID", &UID.replace('-', "_")).replace("UID", UID))
    }

    #[test]
    fn a_path_that_a_namespace_hides_is_nobodys_and_no_strangers() {
        let job = "4:memory:/elsewhere\n3:devices:/slurm/uid_7/job_12/step_0\n0::/\n";
        assert_eq!(Owner::from_proc(job), Some(Owner::Workload("12".parse().unwrap())));
        assert_eq!(Owner::from_proc("0::/system.slice/a.service\n"), Some(Owner::Host));
        assert_eq!(Owner::from_proc("0::/docker/a\n"), Some(Owner::Unknown));
        assert_eq!(Owner::from_proc("0::/../../kubepods-pod1.slice/a\n"), None);
        assert_eq!(Owner::from_proc(""), None);
    }

    #[test]
    fn pods_and_jobs_are_found_under_every_driver() {
        for (column, id) in [
            ("0::/kubepods.slice/kubepods-podU_ID.slice/crio-ab.scope", UID),
            ("0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/a", UID),
            ("0::/kubepods/besteffort/podUID/ab", UID),
            ("5:cpu,cpuacct:/kubepods/podUID/ab,1:name=systemd:/kubepods/podUID/ab", UID),
            ("0::/system.slice/containerd.service/kubepods-podU_ID.slice:cri-containerd:ab", UID),
            ("0::/system.slice/slurmstepd.scope/job_123/step_0/user/task_0", "123"),
            ("0::/hpc.slice/hpc-jobs.slice/slurmstepd.scope/job_123/step_0/user/task_0", "123"),
            ("0::/system.slice/n1_slurmstepd.scope/job_123/step_0/user/job_9/step_0", "123"),
            ("9:pids:/system.slice/slurmd.service,4:devices:/slurm/uid_5/job_123/step_0", "123"),
        ] {
            assert_eq!(of(column), Owner::Workload(id.parse().unwrap()), "{column}");
        }
    }

    #[test]
    fn a_job_without_its_number_is_told_from_a_stranger() {
        let job = "0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0\n";
        assert_eq!(Owner::from_proc(job), Some(Owner::UnnumberedJob));
        assert_eq!(of("0::/system.slice/slurmstepd.scope/system"), Owner::Host);
    }

    #[test]
    fn a_job_is_found_inside_the_pod_that_runs_slurmd() {
        let pod = format!("0::/kubepods/pod{UID}/ab");
        let job = format!("{pod}/system.slice/slurmstepd.scope/job_123/step_0/user/task_0");
        assert_eq!(Owner::job_in_pod(&job), "123".parse().ok());
        assert_eq!(Owner::job_in_pod(&pod), None);
    }

    #[test]
    fn only_the_system_is_the_host() {
        for column in ["-", "0::/init.scope", "2:pids:/system.slice,0::/system.slice/a.service"] {
            assert_eq!(of(column), Owner::Host, "{column}");
        }
    }

    #[test]
    fn containers_and_imitations_are_nobodys() {
        let user = "/user.slice/user-1000.slice/user@1000.service";
        for column in [
            "0::/system.slice/docker-ab.scope".to_owned(),
            "0::/machine.slice/libpod-ab.scope".to_owned(),
            "4:memory:/docker/ab/kubepods/podUID,0::/system.slice/containerd.service".to_owned(),
            "0::/user.slice/user-1000.slice/session-3.scope".to_owned(),
            "0::/../../kubepods/podUID/ab".to_owned(),
            "0::/kubepods/pod0b5e7c1a-1111".to_owned(),
            "0::/system.slice/slurmstepd.scope/job_12".to_owned(),
            "0::/system.slice/slurmd.service".to_owned(),
            "0::/system.slice/system-sshd.slice/sshd@3-4100.service".to_owned(),
            format!("0::{user}/kubepods/podUID/ab"),
            format!("0::{user}/system.slice/slurmstepd.scope/job_1/step_0"),
            format!("1:name=systemd:{user}/x,4:devices:/kubepods/podUID/ab"),
        ] {
            assert_eq!(of(&column), Owner::Unknown, "{column}");
        }
    }
}
