//! Jobs and nodes as `squeue`, `sinfo`, `scontrol` and the REST API give them in JSON.

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_engine::evidence::{NodeName, Workload};
use poolproof_engine::syntax::wording::quoted;
use serde::Deserialize;
use serde_json::Value;

use super::gres::{self, Held};
use super::job::{self, Identity, Job, Start};
use super::sharing::Nodes;
use crate::reader::{Context, ReadError, Reader, Reading};
use crate::scheduler::document;

pub(in crate::scheduler) const READER: Reader =
    Reader { format: "slurm", source: "squeue --all --json, or sinfo --json", recognises, read };

const HINT: &str = "run `squeue --all --json` or `sinfo --all --json`";

#[derive(Deserialize)]
struct Response {
    #[serde(default)]
    errors: Vec<Value>,
    jobs: Option<Vec<JobInfo>>,
    nodes: Option<Vec<NodeInfo>>,
    /// `sinfo` groups like nodes since 23.02.
    sinfo: Option<Vec<Group>>,
}

#[derive(Deserialize)]
struct JobInfo {
    job_id: u32,
    job_state: States,
    user_id: u32,
    account: Option<String>,
    nodes: Option<String>,
    #[serde(flatten)]
    text: JobText,
    #[serde(default)]
    gres_detail: Vec<String>,
    job_resources: Option<Allocation>,
    start_time: Option<Number>,
    /// In minutes.
    time_limit: Option<Number>,
    priority: Option<Number>,
    array_job_id: Option<Number>,
    array_task_id: Option<Number>,
}

/// A job, with what the controller's hooks need beyond its workload.
pub struct Queued {
    pub id: u32,
    /// What names it alone to `scontrol`. For a part of an array, its id may name the whole.
    pub address: String,
    pub workload: Workload,
    pub partitions: Vec<String>,
    pub qos: String,
    /// How many GPUs it holds on each of its nodes.
    pub nodes: BTreeMap<NodeName, u32>,
    /// A host list.
    pub excluded_nodes: String,
    pub admin_comment: String,
    pub is_pending: bool,
    pub is_held: bool,
    pub is_running: bool,
    /// It has its nodes, and does not run yet.
    pub is_starting: bool,
}

/// Reads `squeue --json`.
pub fn read_queue(text: &str) -> Result<Vec<Queued>, String> {
    let read = || -> Result<_, ReadError> {
        let jobs = document::parse::<Response>(text)?.successful()?.jobs;
        jobs.ok_or(ReadError::new("it lists no jobs"))?.iter().map(JobInfo::queued).collect()
    };
    read().map_err(|error| error.message)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobText {
    name: String,
    user_name: String,
    admin_comment: String,
    array_task_string: String,
    container: String,
    partition: String,
    qos: String,
    excluded_nodes: String,
    tres_alloc_str: String,
    tres_per_job: String,
    tres_per_node: String,
    tres_per_socket: String,
    tres_per_task: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a state or a list of states")]
enum States {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, or `set`, `infinite` and `number`")]
enum Number {
    Plain(i64),
    Wrapped { set: bool, infinite: bool, number: i64 },
}

#[derive(Deserialize)]
struct Allocation {
    nodes: Option<AllocatedNodes>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a host list")]
enum AllocatedNodes {
    Plain(String),
    Detailed { list: Option<String> },
}

#[derive(Deserialize)]
struct NodeInfo {
    name: NodeName,
    gres: String,
}

#[derive(Deserialize)]
struct Group {
    nodes: GroupNodes,
    gres: GroupGres,
}

#[derive(Deserialize)]
struct GroupNodes {
    nodes: Vec<NodeName>,
}

#[derive(Deserialize)]
struct GroupGres {
    total: String,
}

fn recognises(text: &str) -> bool {
    // fio's JSON has `jobs` too, so a word of Slurm's own is asked for.
    let marks = ["\"job_state\"", "\"gres\"", "\"Slurm\"", "\"slurm\"", "\"last_backfill\""];
    let keys = ["meta", "jobs", "nodes", "sinfo", "errors", "warnings", "last_backfill"];
    document::is_json(text)
        && document::first_key(text).is_some_and(|key| keys.contains(&key))
        && marks.iter().any(|mark| text.contains(mark))
}

fn read(text: &str, context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    read_response(text, context).map_err(|error| document::or_hint(error, HINT))
}

fn read_response(text: &str, context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    let response = document::parse::<Response>(text)?.successful()?;
    if let Some(jobs) = response.jobs {
        let jobs: Vec<Job> = jobs.iter().map(JobInfo::job).collect::<Result<_, _>>()?;
        return job::readings(&jobs, context);
    }
    let mut nodes = Nodes::default();
    for node in response.nodes.into_iter().flatten() {
        nodes.add([node.name], &node.gres)?;
    }
    for group in response.sinfo.into_iter().flatten() {
        nodes.add(group.nodes.nodes, &group.gres.total)?;
    }
    nodes.readings()
}

pub(in crate::scheduler) fn jobs(response: &Value) -> Result<Vec<Job>, ReadError> {
    let response = document::typed::<Response>(response)?.successful()?;
    response.jobs.iter().flatten().map(JobInfo::job).collect()
}

pub(in crate::scheduler) fn job(value: &Value) -> Result<Job, ReadError> {
    document::typed::<JobInfo>(value)?.job()
}

impl Response {
    /// A failed query still prints an empty list, which must not pass for an idle cluster.
    fn successful(self) -> Result<Self, ReadError> {
        let Some(error) = self.errors.first() else { return Ok(self) };
        Err(ReadError::new(format!("the query failed with {}", quoted(&error.to_string()))))
    }
}

impl Number {
    fn positive(&self) -> Option<i64> {
        self.stated().filter(|number| *number > 0)
    }

    fn stated(&self) -> Option<i64> {
        match *self {
            Self::Plain(number) | Self::Wrapped { set: true, infinite: false, number } => {
                // The two highest values are Slurm's "not set" and "infinite".
                Some(number).filter(|number| (0..0xffff_fffe).contains(number))
            }
            Self::Wrapped { .. } => None,
        }
    }
}

impl JobInfo {
    fn job(&self) -> Result<Job, ReadError> {
        let identity = Identity {
            name: &self.text.name,
            user: &self.text.user_name,
            uid: Some(self.user_id),
            account: self.account.as_deref().unwrap_or_default(),
            admin_comment: &self.text.admin_comment,
            container: &self.text.container,
        };
        let named =
            |error: ReadError| ReadError::new(format!("job {}: {}", self.job_id, error.message));
        let start = self.start_time.as_ref().and_then(Number::positive);
        let minutes = self.time_limit.as_ref().and_then(Number::positive);
        Ok(Job {
            id: self.job_id,
            workload: identity.workload().map_err(named)?,
            nodes: self.holdings().map_err(named)?,
            is_ending: self.states().contains(&"COMPLETING"),
            start: start.and_then(|second| Timestamp::from_second(second).ok()).map(Start::At),
            time_limit_seconds: minutes.map(|minutes| minutes.unsigned_abs() * 60),
        })
    }

    fn queued(&self) -> Result<Queued, ReadError> {
        let Job { id, workload, nodes, .. } = self.job()?;
        let array = self.array_job_id.as_ref().and_then(Number::positive);
        // After `%` comes how many may run at once.
        let waiting = self.text.array_task_string.split('%').next().filter(|it| !it.is_empty());
        let tasks = waiting.map(|it| format!("[{it}]")).or(self
            .array_task_id
            .as_ref()
            .and_then(Number::stated)
            .map(|it| it.to_string()));
        Ok(Queued {
            id,
            address: array
                .zip(tasks)
                .map_or(id.to_string(), |(array, tasks)| format!("{array}_{tasks}")),
            workload,
            partitions: self.text.partition.split(',').map(str::to_owned).collect(),
            qos: self.text.qos.clone(),
            nodes: nodes.into_iter().map(|(node, held)| (node, held.count)).collect(),
            excluded_nodes: self.text.excluded_nodes.clone(),
            admin_comment: self.text.admin_comment.clone(),
            is_pending: self.states().contains(&"PENDING"),
            is_held: self.priority.as_ref().is_some_and(|it| it.positive().is_none()),
            is_running: self.states() == ["RUNNING"] || self.states() == ["SUSPENDED"],
            is_starting: self.states().contains(&"CONFIGURING"),
        })
    }

    fn states(&self) -> Vec<&str> {
        match &self.job_state {
            States::One(state) => vec![state],
            States::Many(states) => states.iter().map(String::as_str).collect(),
        }
    }

    fn holdings(&self) -> Result<Vec<(NodeName, Held)>, ReadError> {
        let nodes = job::held_nodes(&self.states(), self.nodes.as_deref().unwrap_or_default())?;
        // The detail has one entry for each node of the allocation, of which a completing job
        // still holds only some.
        let allocation =
            match self.job_resources.as_ref().and_then(|r| r.nodes.as_ref()) {
                Some(
                    AllocatedNodes::Plain(list) | AllocatedNodes::Detailed { list: Some(list) },
                ) if self.gres_detail.len() != nodes.len() => super::nodes(list)?,
                _ => nodes.clone(),
            };
        let aligned = allocation.len() == self.gres_detail.len();
        let detail: BTreeMap<_, _> =
            allocation.iter().zip(&self.gres_detail).filter(|_| aligned).collect();
        let fallback = self.without_detail(allocation.len());
        let held = |node: NodeName| {
            let held = detail.get(&node).map_or(Ok(fallback.clone()), |gres| Held::parse(gres))?;
            Ok((node, held))
        };
        nodes.into_iter().map(held).collect()
    }

    fn without_detail(&self, nodes: usize) -> Held {
        let text = &self.text;
        let held =
            job::estimate(&text.tres_per_node, &[&text.tres_alloc_str, &text.tres_per_job], nodes);
        let others = gres::in_tres(&text.tres_per_socket).max(gres::in_tres(&text.tres_per_task));
        match held.count.max(others) {
            0 if self.gres_detail.is_empty() => Held::nothing(),
            count => Held { count, indices: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use poolproof_engine::evidence::{Escape, Occupancy, Sharing};

    use super::*;
    use crate::scheduler::testing::{assert_refused, fixture, run};
    use crate::testing::{corpus_cases, corpus_file};

    #[test]
    fn reads_old_and_new_jobs() {
        let read = run(&READER, &fixture("squeue.json"), &["idle"]).unwrap();
        assert_eq!(read.grants("n1").unwrap(), ["1 GPU index 0", "1 GPU index 1"]);
        assert_eq!(read.grants("n2").unwrap(), ["1 GPU index 3", "2 GPU index 5"]);
        assert_eq!(read.grants("idle").unwrap(), [""; 0]);
        assert!(read.grants("n3").is_none() && read.noted("job 4:"));
        let [old, new, cpu] = &read.on::<Occupancy>("n2").unwrap().occupants[..] else { panic!() };
        assert_eq!((old.gpus, old.time_limit_seconds), (1, None));
        assert_eq!(old.started_at.unwrap().as_second(), 1_770_000_000);
        assert_eq!(old.workload.class.as_deref(), Some("sensitive"));
        assert_eq!((new.time_limit_seconds, &new.workload.class), (Some(5400), &None));
        assert_eq!((cpu.gpus, &cpu.workload.escapes), (0, &[Escape::Root].into()));
        assert_eq!(read.on::<Occupancy>("n3").unwrap().occupants[0].gpus, 2);
    }

    #[test]
    fn a_failed_query_is_not_an_idle_cluster() {
        assert_refused(&READER, r#"{"jobs": [], "errors": [{"error": "down"}]}"#, "query failed");
        assert_refused(&READER, r#"{"jobs": [{"job_id": 1, "state": {}}]}"#, "job_state");
        assert_eq!(
            run(&READER, r#"{"jobs": [], "errors": []}"#, &["n1"]).unwrap().readings.len(),
            2
        );
    }

    #[test]
    fn reads_nodes_and_groups() {
        let nodes = r#"{"nodes": [{"name": "n1", "gres": "gpu:2,shard:8"}]}"#;
        let groups =
            r#"{"sinfo": [{"nodes": {"nodes": ["n1"]}, "gres": {"total": "gpu:2,shard:8"}}]}"#;
        for text in [nodes, groups] {
            let read = run(&READER, text, &[]).unwrap();
            assert_eq!(read.on::<Sharing>("n1").unwrap().mechanisms[0].replicas, Some(4));
        }
    }

    #[test]
    #[ignore = "needs POOLPROOF_CORPUS"]
    fn corpus_responses() {
        for (file, text, expected) in corpus_cases("slurm-json") {
            let read = run(&READER, &text, &[]).unwrap();
            let Some(list) = expected["nodes"].as_str() else {
                let sharing = read.on::<Sharing>(expected["name"].as_str().unwrap()).unwrap();
                assert_eq!(sharing.mechanisms, [], "{file}");
                continue;
            };
            for (at, node) in super::super::nodes(list).unwrap().iter().enumerate() {
                let held = Held::parse(expected["gres_detail"][at].as_str().unwrap()).unwrap();
                let grant = |index| format!("{} GPU index {index}", expected["job_id"]);
                let grants: Vec<_> = held.indices.unwrap().into_iter().map(grant).collect();
                assert_eq!(read.grants(node.as_str()), Some(grants), "{file}");
                let occupant = &read.on::<Occupancy>(node.as_str()).unwrap().occupants[0];
                assert_eq!(occupant.workload.name, expected["name"], "{file}");
            }
        }
        let read = |name| {
            run(&READER, &corpus_file(&format!("schedulers/slurm/{name}.json")), &[]).unwrap()
        };
        assert_eq!(read("squeue-one-job").grants("n1").unwrap(), ["15 GPU index 0"]);
        assert_eq!(read("sinfo").readings.len(), 2);
    }
}
