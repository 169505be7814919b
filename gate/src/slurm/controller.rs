//! Slurm's own commands. Each is run directly: no job's text ever meets a shell.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};

use poolproof_collect::{Queued, read_queue};
use poolproof_engine::evidence::NodeName;
use poolproof_engine::syntax::hostlist;

fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // These are filters, and would hide jobs.
    let filters = std::env::vars_os().map(|(name, _)| name);
    for name in filters.filter(|name| {
        ["SQUEUE_", "SINFO_"].iter().any(|it| name.to_string_lossy().starts_with(it))
    }) {
        command.env_remove(name);
    }
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(super) fn queue() -> Result<Vec<Queued>, String> {
    read_queue(&run("squeue", &["--all", "--json"])?).map_err(|why| format!("squeue: {why}"))
}

pub(super) fn partitions() -> Result<BTreeMap<String, BTreeSet<NodeName>>, String> {
    let mut partitions = BTreeMap::<_, BTreeSet<_>>::new();
    for line in run("sinfo", &["--all", "--noheader", "--format=%R %N"])?.lines() {
        let (name, list) = line.split_once(' ').unwrap_or((line, ""));
        let nodes: Result<Vec<_>, _> =
            hostlist::expand(list.trim())?.iter().map(|node| node.parse()).collect();
        partitions.entry(name.to_owned()).or_default().extend(nodes?);
    }
    Ok(partitions)
}

/// Sets one field of a job.
pub(super) fn set(job: u32, field: &str, value: &str) -> Result<(), String> {
    run("scontrol", &["update", &format!("JobId={job}"), &format!("{field}={value}")]).map(drop)
}

pub(super) fn set_held(job: u32, is_held: bool) -> Result<(), String> {
    run("scontrol", &[if is_held { "hold" } else { "release" }, &job.to_string()]).map(drop)
}

/// Only a waiting `srun` or `salloc` shows it.
pub(super) fn notify(job: u32, message: &str) {
    run("scontrol", &["notify", &job.to_string(), &message.replace(char::is_control, " ")]).ok();
}
