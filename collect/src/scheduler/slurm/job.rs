//! A job, however it was printed, and the evidence that a listing of jobs gives.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::DateTime;
use poolproof_engine::evidence::{
    Artifact, ArtifactForm, Device, Escape, Grant, Grants, NodeName, Occupancy, Occupant,
    Scheduler, Workload, WorkloadId,
};
use poolproof_engine::syntax::hostlist;
use poolproof_engine::syntax::wording::{first_of, quoted};

use super::gres::{self, Held};
use super::set;
use crate::reader::{About, Context, ReadError, Reading};
use crate::scheduler::{image, reading};

const CLASS: &str = "poolproof/class=";
const ARTIFACTS: [(&str, ArtifactForm); 3] = [
    ("poolproof/image=", ArtifactForm::Image),
    ("poolproof/tree=", ArtifactForm::ReadOnlyTree),
    ("poolproof/model=", ArtifactForm::Model),
];
const HOLDING: &[&str] =
    &["RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED", "SIGNALING", "RESIZING"];
const NOT_HOLDING: &[&str] = &[
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PENDING",
    "PREEMPTED",
    "REQUEUED",
    "REQUEUE_HOLD",
    "REVOKED",
    "SPECIAL_EXIT",
    "TIMEOUT",
];

pub(in crate::scheduler) struct Job {
    pub(super) id: u32,
    pub(super) workload: Workload,
    /// What it holds on each node. Empty when it waits or has ended.
    pub(super) nodes: Vec<(NodeName, Held)>,
    /// Slurm may have forgotten its indices by then.
    pub(super) is_ending: bool,
    pub(super) start: Option<Start>,
    pub(super) time_limit_seconds: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) enum Start {
    Local(DateTime),
    At(Timestamp),
}

/// The fields that make a job's workload, as Slurm prints them.
pub(super) struct Identity<'a> {
    pub(super) name: &'a str,
    pub(super) user: &'a str,
    pub(super) uid: Option<u32>,
    pub(super) account: &'a str,
    /// The owner can edit `Comment`, even while the job runs, but not this.
    pub(super) admin_comment: &'a str,
    pub(super) container: &'a str,
}

impl Identity<'_> {
    pub(super) fn workload(&self) -> Result<Workload, ReadError> {
        let user = set(self.user).map(str::to_owned).or(self.uid.map(|uid| uid.to_string()));
        if user.is_none() && set(self.account).is_none() {
            return Err(ReadError::new("a job has neither an account nor a user"));
        }
        let root = self.uid.map_or(self.user == "root", |uid| uid == 0);
        Ok(Workload {
            name: self.name.to_owned(),
            scheduler: Scheduler::Slurm,
            owner: job_owner(self.account, &user.unwrap_or_default()),
            service_account: None,
            class: self.class(),
            artifacts: self.artifacts(),
            escapes: root.then_some(Escape::Root).into_iter().collect(),
            gpu_memory_mib: None,
            mig_profile: None,
        })
    }

    fn tagged(&self, tag: &'static str) -> impl Iterator<Item = &str> {
        let words = self.admin_comment.split(|c: char| c.is_whitespace() || ",;\"'".contains(c));
        words.filter_map(move |word| word.strip_prefix(tag))
    }

    /// Slurm knows no digests. The site's submit hook, which has hashed or chosen what the job
    /// runs, records them in the admin comment.
    fn artifacts(&self) -> Vec<Artifact> {
        let recorded = ARTIFACTS.into_iter().flat_map(|(tag, form)| {
            self.tagged(tag).map(move |reference| Artifact {
                form,
                name: reference.rsplit_once('@').map_or(reference, |(name, _)| name).to_owned(),
                digest: image::digest(reference),
                running_digest: None,
            })
        });
        let mut artifacts: Vec<Artifact> = recorded.collect();
        let container = set(self.container)
            .filter(|container| !artifacts.iter().any(|known| known.name == *container));
        // It is a folder of the owner's choosing, whatever its name says.
        artifacts
            .extend(container.map(|it| Artifact { digest: None, ..image::artifact(it, None) }));
        artifacts
    }

    /// Two classes make an unknown one. That refuses this job, and leaves the rest readable.
    fn class(&self) -> Option<String> {
        let classes: BTreeSet<&str> = self.tagged(CLASS).collect();
        set(&Vec::from_iter(classes).join("+")).map(str::to_owned)
    }
}

/// Whose a job is: its account's or, if it has none, `user:NAME`'s.
pub fn job_owner(account: &str, user: &str) -> String {
    set(account).map_or_else(|| format!("user:{user}"), str::to_owned)
}

/// The nodes that a job in these states holds. A state that is not known holds them.
pub(super) fn held_nodes(states: &[&str], list: &str) -> Result<Vec<NodeName>, ReadError> {
    let any_of = |names: &[&str]| states.iter().any(|state| names.contains(state));
    if any_of(NOT_HOLDING) && !any_of(HOLDING) {
        return Ok(Vec::new());
    }
    if states == ["RUNNING"] && set(list).is_none() {
        return Err(ReadError::new("a running job has no nodes"));
    }
    super::nodes(list)
}

/// What a job holds on each node when only its requests or totals are known.
pub(super) fn estimate(per_node: &str, totals: &[&str], nodes: usize) -> Held {
    let total = totals.iter().map(|tres| gres::in_tres(tres)).max().unwrap_or(0);
    let share = total.div_ceil(u32::try_from(nodes).unwrap_or(u32::MAX).max(1));
    Held { count: gres::in_tres(per_node).max(share), indices: None }
}

pub(super) fn parse_id(text: &str) -> Result<u32, ReadError> {
    text.parse().map_err(|_| ReadError::new(format!("{} is not a job's number", quoted(text))))
}

pub(super) fn parse_start(text: &str) -> Result<Option<Start>, ReadError> {
    if matches!(set(text), None | Some("Unknown" | "None")) {
        return Ok(None);
    }
    text.parse().map(|time| Some(Start::Local(time))).map_err(|_| {
        ReadError::new(format!("{} is not a time", quoted(text)))
            .with_hint("unset `SLURM_TIME_FORMAT`")
    })
}

/// Reads `[days-][hours:]minutes:seconds`.
pub(super) fn parse_limit(text: &str) -> Result<Option<u64>, ReadError> {
    if matches!(set(text), None | Some("UNLIMITED" | "Partition_Limit" | "INVALID")) {
        return Ok(None);
    }
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts = clock.rsplit(':').zip([1, 60, 3600]).chain([(days, 86_400)]);
    let seconds = parts.map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit));
    let total =
        seconds.sum::<Option<u64>>().filter(|_| (1..=2).contains(&clock.matches(':').count()));
    total.map(Some).ok_or_else(|| ReadError::new(format!("{} is not a time limit", quoted(text))))
}

pub(in crate::scheduler) fn only_workload(jobs: Vec<Job>) -> Result<Workload, ReadError> {
    let count = jobs.len();
    let [only] = <[Job; 1]>::try_from(jobs).map_err(|_| {
        ReadError::new(format!("expected one job, found {count}"))
            .with_hint("run `scontrol show job ID`")
    })?;
    Ok(only.workload)
}

/// Each node's occupancy and, where every job's indices are known, its grants.
pub(super) fn readings(jobs: &[Job], context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    if jobs.len() == 1 {
        context.note("the file shows one job, and is taken to show every job of the cluster");
    }
    let mut readings = occupancy(jobs, false, context)?;
    let mut unindexed = BTreeSet::new();
    for (node, holders) in by_node(jobs, context.nodes) {
        let mut grants = Vec::new();
        let mut known = true;
        for (job, held) in holders {
            let workload = job.workload_id()?;
            // The rules notice such a job, whose end must not hide the grants of the others.
            if held.indices.is_none() && !(job.is_ending && held.count > 0) {
                known = false;
                unindexed.insert(job.id);
            }
            grants.extend(held.indices.iter().flatten().map(|index| Grant {
                workload: workload.clone(),
                device: Device::Index(*index),
                memory_mib: None,
            }));
        }
        if known {
            readings
                .push(reading(About::Node(node), Grants { scheduler: Scheduler::Slurm, grants }));
        }
    }
    if !unindexed.is_empty() {
        context.note(format!(
            "no grants for the nodes of job {}: the file has no GPU indices, which `scontrol show \
             job -d` prints",
            first_of(&Vec::from_iter(unindexed), 5)
        ));
    }
    Ok(readings)
}

pub(super) fn occupancy(
    jobs: &[Job],
    partial: bool,
    context: &mut Context<'_>,
) -> Result<Vec<Reading>, ReadError> {
    let mut ids = BTreeSet::new();
    if let Some(job) = jobs.iter().find(|job| !ids.insert(job.id)) {
        return Err(ReadError::new(format!("job {} is listed twice", job.id))
            .with_hint("import one run of `squeue --all --json`"));
    }
    let nodes = by_node(jobs, context.nodes);
    mention_idle(&nodes, context)?;
    let mut readings = Vec::new();
    for (node, holders) in nodes {
        let occupants = holders.into_iter().map(|(job, held)| job.occupant(held, context));
        let occupants = occupants.collect::<Result<_, _>>()?;
        let scheduler = Scheduler::Slurm;
        readings.push(reading(About::Node(node), Occupancy { scheduler, partial, occupants }));
    }
    Ok(readings)
}

/// A node with no job looks just like a misspelt one, so say which were taken to be idle.
fn mention_idle<T>(
    nodes: &BTreeMap<NodeName, Vec<T>>,
    context: &mut Context<'_>,
) -> Result<(), ReadError> {
    let short =
        |node: &NodeName| node.as_str().split('.').next().unwrap_or_default().to_lowercase();
    let busy: BTreeMap<_, _> = nodes
        .iter()
        .filter(|(_, jobs)| !jobs.is_empty())
        .map(|(node, _)| (short(node), node))
        .collect();
    let idle: Vec<_> =
        nodes.iter().filter(|(_, jobs)| jobs.is_empty()).map(|(node, _)| node).collect();
    let unwanted_twin = |node| busy.get(&short(node)).filter(|twin| !context.nodes.contains(twin));
    if let Some((node, twin)) = idle.iter().find_map(|node| Some((node, unwanted_twin(node)?))) {
        return Err(ReadError::new(format!("no job is on `{node}`, and some are on `{twin}`"))
            .with_hint("spell the node as Slurm does"));
    }
    if !idle.is_empty() {
        let idle = hostlist::compress(idle.iter().map(|node| node.as_str()));
        context.note(format!("no job is on {idle}, which is recorded as idle"));
    }
    Ok(())
}

fn by_node<'a>(
    jobs: &'a [Job],
    wanted: &[NodeName],
) -> BTreeMap<NodeName, Vec<(&'a Job, &'a Held)>> {
    let mut nodes: BTreeMap<_, Vec<_>> = wanted.iter().map(|n| (n.clone(), Vec::new())).collect();
    for job in jobs {
        for (node, held) in &job.nodes {
            nodes.entry(node.clone()).or_default().push((job, held));
        }
    }
    nodes
}

impl Job {
    fn workload_id(&self) -> Result<WorkloadId, ReadError> {
        self.id.to_string().parse().map_err(ReadError::new)
    }

    fn occupant(&self, held: &Held, context: &mut Context<'_>) -> Result<Occupant, ReadError> {
        Ok(Occupant {
            has_claims: false,
            id: self.workload_id()?,
            workload: self.workload.clone(),
            gpus: held.count,
            shares: Vec::new(),
            started_at: match self.start {
                Some(Start::Local(time)) => Some(context.local_time(time)?),
                Some(Start::At(time)) => Some(time),
                None => None,
            },
            time_limit_seconds: self.time_limit_seconds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::slurm::json::READER;
    use crate::scheduler::testing::{fixture, run};

    #[test]
    fn the_admin_comment_pins_what_a_job_runs() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let admin_comment =
            &format!("poolproof/image=/opt/bundle@{digest} poolproof/tree=/apps@{digest}");
        let pins = |container: &str| {
            let job = Identity {
                name: "j",
                user: "u",
                uid: None,
                account: "a",
                admin_comment,
                container,
            };
            job.artifacts()
                .iter()
                .map(|artifact| (artifact.form, artifact.digest.is_some()))
                .collect::<Vec<_>>()
        };
        let recorded = [(ArtifactForm::Image, true), (ArtifactForm::ReadOnlyTree, true)];
        assert_eq!(pins("/opt/bundle"), recorded);
        for own in
            ["/opt/other", &format!("mine@{digest}"), &format!("a poolproof/class=x b@{digest}")]
        {
            assert_eq!(pins(own), [&recorded[..], &[(ArtifactForm::Image, false)]].concat());
        }
    }

    #[test]
    fn another_spelling_of_a_busy_node_is_not_an_idle_one() {
        let error = run(&READER, &fixture("squeue.json"), &["n1.example.com"]).unwrap_err();
        assert_eq!(error.message, "no job is on `n1.example.com`, and some are on `n1`");
    }
}
