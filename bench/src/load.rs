//! Sends a fleet's documents to gates. All signing is done before timing starts.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use poolproof_evidence::envelope::Signed;
use poolproof_store::Label;
use rayon::prelude::*;

use crate::Outcome;
use crate::fleet::{self, Fleet};

const CONNECTIONS: usize = 8;

struct Gate<'a> {
    url: &'a str,
    agent: ureq::Agent,
}

impl<'a> Gate<'a> {
    fn new(url: &'a str) -> Self {
        Self {
            url,
            agent: ureq::Agent::config_builder()
                .http_status_as_error(false)
                .proxy(None)
                .build()
                .into(),
        }
    }

    /// It fails unless each line is new, and stored.
    fn send(&self, lines: &str) -> Outcome {
        let answer = self
            .agent
            .post(format!("{}/v1/evidence", self.url))
            .send(lines)?
            .body_mut()
            .read_to_string()?;
        if answer.matches("\"stored\"").count() == lines.lines().count() {
            Ok(())
        } else {
            Err(answer.into())
        }
    }

    fn verdict(&self, node: u32) -> Outcome<String> {
        Ok(self
            .agent
            .get(format!("{}/v1/nodes/{}", self.url, fleet::name(node)))
            .call()?
            .body_mut()
            .read_to_string()?)
    }

    fn allows(&self, node: u32) -> Outcome {
        let verdict = self.verdict(node)?;
        if verdict.contains("\"decision\":\"allow\"") { Ok(()) } else { Err(verdict.into()) }
    }
}

/// A request for each of some nodes, with its kinds whose names have `part`.
fn round(
    fleet: &Fleet,
    nodes: impl IntoParallelIterator<Item = u32>,
    part: &str,
) -> Outcome<Vec<String>> {
    let at = Some(Timestamp::now());
    nodes.into_par_iter().map(|node| Ok(fleet.documents(node, part, at)?.concat())).collect()
}

fn timed(work: impl FnOnce() -> Outcome) -> Outcome<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// Sends each node's round, and times the gate's next decision on that node.
pub(crate) fn decide_after<'a>(
    url: &str,
    rounds: impl Iterator<Item = (u32, &'a Vec<(Label, String)>)>,
) -> Outcome<Vec<Duration>> {
    let gate = Gate::new(url);
    let decisions = rounds.map(|(node, round)| {
        gate.send(&String::from_iter(round.iter().flat_map(|(_, line)| [line, "\n"])))?;
        timed(|| gate.allows(node))
    });
    decisions.collect()
}

pub(crate) fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |share: usize| {
        times
            .get(times.len().saturating_sub(1) * share / 100)
            .map_or(0.0, |duration| 1e3 * duration.as_secs_f64())
    };
    println!(
        "  {what}: median {:.2} ms, mean {:.2} ms, p99 {:.2} ms, most {:.2} ms, of {}",
        at(50),
        1e3 * times.iter().sum::<Duration>().as_secs_f64() / times.len() as f64,
        at(99),
        at(100),
        times.len()
    );
}

pub(crate) fn ingest(fleet: &Fleet, url: &str) -> Outcome {
    for (part, turns) in [("", 3), ("assignment.", 5), ("occupancy", 10)] {
        let rounds =
            (0..turns).map(|_| round(fleet, 1..=fleet.nodes, part)).collect::<Outcome<Vec<_>>>()?;
        let documents = rounds.iter().flatten().map(|batch| batch.lines().count()).sum::<usize>();
        // Each node uses one connection, so that its documents arrive in order.
        let sender = |index| {
            let gate = Gate::new(url);
            rounds
                .iter()
                .flat_map(|round| round.iter().skip(index).step_by(CONNECTIONS))
                .try_for_each(|batch| gate.send(batch))
        };
        let sent = timed(|| {
            thread::scope(|scope| {
                let senders = Vec::from_iter(
                    (0..CONNECTIONS).map(|index| scope.spawn(move || sender(index))),
                );
                senders
                    .into_iter()
                    .try_for_each(|thread| thread.join().map_err(|_| "a sender broke")?)
            })
        })?;
        let mut file = tempfile::tempfile_in(&fleet.site)?;
        let written = timed(|| {
            Ok(rounds.iter().flatten().try_for_each(|batch| {
                file.write_all(batch.as_bytes()).and_then(|()| file.sync_data())
            })?)
        })?;
        let rate = |time: Duration| documents as f64 / time.as_secs_f64();
        let each = documents / rounds.iter().flatten().count();
        println!(
            "  {each} to a request: {:.0} documents a second; only writing and syncing each request, {:.0}",
            rate(sent),
            rate(written)
        );
    }
    Ok(())
}

/// Meanwhile the other half of the fleet reports to the first replica, fifty nodes a second.
pub(crate) fn agree(fleet: &Fleet, url: &str, other: &str) -> Outcome {
    let half = fleet.nodes / 2;
    let (probes, load) =
        (round(fleet, 1..=half, "driver.devtools")?, round(fleet, half + 1..=fleet.nodes, "")?);
    let (first, second, is_over) = (Gate::new(url), Gate::new(other), AtomicBool::new(false));
    let probe = |(node, line): (u32, &String)| {
        let id = Signed::parse(line)?.into_envelope()?.id().to_string();
        first.send(line)?;
        timed(|| {
            while !second.verdict(node)?.contains(&id) {
                thread::sleep(Duration::from_millis(2));
            }
            Ok(())
        })
    };
    thread::scope(|scope| {
        let loader = scope.spawn(|| {
            let sent = load.iter().try_for_each(|batch| {
                first.send(batch).map(|()| thread::sleep(Duration::from_millis(20)))
            });
            is_over.store(true, Ordering::Relaxed);
            sent
        });
        let probes = (1..).zip(&probes).take_while(|_| !is_over.load(Ordering::Relaxed));
        report(
            "from one's acknowledgement to the other's verdict",
            probes.map(probe).collect::<Outcome<_>>()?,
        );
        loader.join().map_err(|_| "the loader broke")?
    })
}

/// Alternate between the gates, so that other load on the machine affects them equally.
pub(crate) fn costs(gates: &[(Fleet, &str)]) -> Outcome {
    const SAMPLES: u32 = 1000;
    const STEPS: [&str; 3] =
        ["a node's new document", "the next decision on that node", "the one after"];
    let mut trials = Vec::new();
    for (fleet, url) in gates {
        let nodes = Vec::from_iter((0..SAMPLES).map(|sample| 1 + sample * fleet.nodes / SAMPLES));
        let lines = round(fleet, nodes.clone(), "assignment.processes")?;
        trials.push((Gate::new(url), nodes.into_iter().zip(lines), STEPS.map(|_| Vec::new())));
    }
    for _ in 0..SAMPLES {
        for (gate, documents, [sent, first, again]) in &mut trials {
            let (node, line) = documents.next().ok_or("a document is lacking")?;
            sent.push(timed(|| gate.send(&line))?);
            first.push(timed(|| gate.allows(node))?);
            again.push(timed(|| gate.allows(node))?);
        }
    }
    for ((fleet, _), (.., times)) in gates.iter().zip(trials) {
        println!("a gate with {} nodes:", fleet.nodes);
        STEPS.into_iter().zip(times).for_each(|(step, times)| report(step, times));
    }
    Ok(())
}
