//! Keeping jobs away from nodes that would refuse them. Slurm would only try those again.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use poolproof_collect::Queued;

use super::note::Note;
use super::table::{Advice, Answer, Request, Table};
use super::{Hooks, Job, controller};
use crate::log::Complaints;

const TABLE: &str = "steering.json";
const TABLE_FOR_LUA: &str = "steering.tsv";

impl Hooks {
    /// Steers again after each pause, for ever.
    pub fn keep_steering(&self, pause: Duration) -> ! {
        let mut complaints = Complaints::default();
        loop {
            complaints.hear("cannot steer", self.steer());
            std::thread::sleep(pause);
        }
    }

    /// Writes the table for new jobs, and brings those that wait up to date.
    pub fn steer(&self) -> Result<(), String> {
        let (partitions, queue) = (controller::partitions()?, controller::queue()?);
        let mut sorts = BTreeMap::<String, (Job, Vec<&Queued>)>::new();
        for waiting in queue.iter().filter(|job| job.is_pending && job.nodes.is_empty()) {
            let mut job = Job { id: 0, ..waiting.into() };
            job.workload.name = "job".to_owned();
            let sort = serde_json::to_string(&job).map_err(|it| it.to_string())?;
            sorts.entry(sort).or_insert((job, Vec::new())).1.push(waiting);
        }
        let (jobs, waiting): (Vec<_>, Vec<_>) = sorts.into_values().unzip();
        let answer: Answer = self.gate.post(
            "/v1/slurm/steering",
            &Request { partitions, jobs },
            Duration::from_mins(1),
        )?;
        self.keep(&answer.table)?;
        let advised = waiting
            .iter()
            .zip(&answer.jobs)
            .flat_map(|(jobs, advice)| jobs.iter().map(move |job| (job, advice)));
        // A job that has started meanwhile cannot be changed, and must not keep the others waiting.
        let outcomes: Vec<_> = advised
            .map(|(job, advice)| {
                follow(job, advice).map_err(|why| format!("job {}: {why}", job.id))
            })
            .collect();
        outcomes.into_iter().collect()
    }

    fn keep(&self, table: &Table) -> Result<(), String> {
        let json = serde_json::to_string(table).map_err(|it| it.to_string())?;
        for (name, text) in [(TABLE, json), (TABLE_FOR_LUA, table.to_tsv())] {
            let path = self.state.join(name);
            if fs::read_to_string(&path).ok().is_none_or(|old| old != text) {
                poolproof_site::write_whole(&path, text.as_bytes()).map_err(|it| it.to_string())?;
            }
        }
        Ok(())
    }

    pub(super) fn last_table(&self) -> Option<Table> {
        serde_json::from_slice(&fs::read(self.state.join(TABLE)).ok()?).ok()
    }
}

fn follow(job: &Queued, advice: &Advice) -> Result<(), String> {
    let written = Note::read(&job.admin_comment);
    let mut note = written.clone();
    // A reason that the prolog gave is not wiped out by a table that knows of none.
    if advice.message.is_some() || written.is_held {
        note.explain(advice.message.as_deref());
    }
    // Slurm would give up on a job that excludes every node. Somebody else's hold stays theirs.
    note.is_held = advice.is_all && (written.is_held || !job.is_held);
    let excluded =
        (!advice.is_all).then(|| note.close(&advice.closed, &job.excluded_nodes)).flatten();
    // In this order, a hold is never left without its tag.
    if written.is_held && !note.is_held {
        let mut still_held = note.clone();
        still_held.is_held = true;
        controller::annotate(job, &still_held, excluded.as_deref())?;
        controller::set_held(job, false)?;
        return controller::annotate(job, &note, None);
    }
    if note != written || excluded.is_some() {
        controller::annotate(job, &note, excluded.as_deref())?;
    }
    if note.is_held && !job.is_held {
        controller::set_held(job, true)?;
    }
    Ok(())
}
