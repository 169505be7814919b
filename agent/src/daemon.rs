//! Running rounds, and seeing each one off.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use poolproof_engine::evidence::{Document, Evidence, Header, Kind, Kinds, Unseen};
use poolproof_gate::log::{self, Complaints, Severity};
use poolproof_gate::protocol::Briefing;

use crate::clearing;
use crate::collector::{Collector, Harvest};
use crate::courier::Courier;
use crate::epilog;
use crate::host::Host;
use crate::liaison::Liaison;
use crate::memory::{BRIEFING, Kept};
use crate::outbox::Outbox;
use crate::settings::{self, Delivery, Schedule, Settings};
use crate::sighting::Sighting;

/// While nothing changes on the node, the gate is asked in one of so many rounds.
const ROUNDS_A_BRIEFING: u32 = 4;
/// For how long an epilog, or a single round, waits for the gates.
const WAIT_FOR_GATES: Duration = Duration::from_secs(10);

struct Agent<'a> {
    settings: &'a Settings,
    host: &'a Host,
    delivery: &'a Delivery,
    collector: Collector<'a>,
    liaison: Liaison<'a>,
    couriers: Vec<Courier>,
    /// The last, so that a node which restarts while the gate is away goes on collecting.
    briefing: Kept<Option<Briefing>>,
    rounds_to_briefing: u32,
    /// Why each kind is unseen, as it was last logged.
    unseen: std::collections::BTreeMap<Kind, String>,
    complaints: Complaints,
}

/// Collects once, and gives the kinds that were unseen; or else for ever.
pub fn run(settings: &Settings, schedule: &Schedule) -> Result<Vec<Kind>, String> {
    let state = &schedule.state;
    let _lock = lock(state).map_err(|why| {
        format!("{}: {why}; --state names the agent's own folder", state.display())
    })?;
    let host = Host::new(&settings.root, settings.patience)?;
    let mut agent = Agent::new(settings, &host, schedule)?;
    let Some(period) = schedule.period else {
        agent.round(true)?;
        agent.await_gates()?;
        return Ok(agent.unseen.into_keys().collect());
    };
    let epilogs = epilog::listen(state).map_err(|error| format!("{}: {error}", state.display()))?;
    log::event(Severity::Info, &format!("collecting on {} every {period:?}", settings.node));
    let (mut waiting, mut complaints) = (Vec::<epilog::Caller>::new(), Complaints::default());
    loop {
        let (start, harvest) = (Instant::now(), agent.round(!waiting.is_empty()));
        if !waiting.is_empty() {
            // A GPU that is not cleared is safe once every gate knows of its use.
            let outcome = harvest.as_ref().map_err(String::clone).and_then(|harvest| {
                agent
                    .await_gates()
                    .or_else(|why| if harvest.owes_clearing { Err(why) } else { Ok(()) })?;
                let is_unguarded = harvest.owes_clearing && agent.couriers.is_empty();
                if is_unguarded {
                    Err("a GPU is not cleared; the agent's log says why".to_owned())
                } else {
                    Ok(())
                }
            });
            waiting.drain(..).for_each(|caller| caller.answer(&outcome));
        }
        // The jitter keeps a fleet that started together from reporting together.
        let share = if harvest.as_ref().is_ok_and(|it| it.is_unsettled) { 0.5 } else { 1.0 };
        let pause = period.mul_f64(share - 0.1 * fastrand::f64()).saturating_sub(start.elapsed());
        complaints.hear("cannot report", harvest.map(drop));
        for (job, caller) in epilogs.recv_timeout(pause).into_iter().chain(epilogs.try_iter()) {
            let tenures = &mut agent.collector.janitor.tenures;
            tenures.value.end(job);
            match tenures.save() {
                Ok(()) => waiting.push(caller),
                unsaved => caller.answer(&unsaved),
            }
        }
    }
}

fn lock(state: &Path) -> Result<File, String> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(state);
    let folder = made.and_then(|()| File::open(state)).map_err(|error| error.to_string())?;
    folder.try_lock().map_err(|_| "another agent is using it")?;
    Ok(folder)
}

impl<'a> Agent<'a> {
    fn new(settings: &'a Settings, host: &'a Host, schedule: &'a Schedule) -> Result<Self, String> {
        let (state, delivery) = (&schedule.state, &schedule.delivery);
        let mut briefing = Kept::<Option<Briefing>>::open(state, BRIEFING);
        let couriers = match delivery {
            Delivery::Gates(gates) => gates
                .replicas
                .iter()
                .map(|gate| Courier::start(gate, state))
                .collect::<Result<_, _>>()?,
            Delivery::Folder { pool, nonce, .. } => {
                briefing.value = Some(settings::default_briefing(pool.clone(), *nonce)?);
                briefing.save()?;
                Vec::new()
            }
        };
        let (collector, liaison) =
            (Collector::new(settings, host, state), Liaison::new(settings, host, schedule)?);
        let (rounds_to_briefing, unseen, complaints) = Default::default();
        Ok(Self {
            settings,
            host,
            delivery,
            collector,
            liaison,
            couriers,
            briefing,
            rounds_to_briefing,
            unseen,
            complaints,
        })
    }

    fn round(&mut self, must_list: bool) -> Result<Harvest, String> {
        let briefing = self.brief()?;
        let mut harvest = self.collector.collect(&briefing, must_list);
        if harvest.has_changed {
            self.rounds_to_briefing = 0;
        }
        let mut lines = self.liaison.identity.take().unwrap_or_default();
        let (kinds, boot_id) = (Kinds::built_in(), self.host.boot_id());
        for sighting in std::mem::take(&mut harvest.sightings) {
            self.mention(&sighting);
            let Sighting { at, evidence, sources, .. } = sighting;
            let (pool, node) = (briefing.pool.clone(), Some(self.settings.node.clone()));
            let (kind, header) =
                (evidence.kind(), Header { pool, node, observed_at: at, boot_id: boot_id.clone() });
            let document = Document::new(header.clone(), evidence, &kinds).or_else(|reason| {
                Document::new(header, Evidence::Unseen(Unseen { kind, reason }), &kinds)
            })?;
            lines +=
                &(document.sign(sources, &self.liaison.signer.key, &self.liaison.signer.chain)?
                    + "\n");
        }
        if !lines.is_empty() {
            // What did not get out must not be taken for sent.
            self.deliver(&lines).inspect_err(|_| self.collector.outbox = Outbox::default())?;
        }
        Ok(harvest)
    }

    fn brief(&mut self) -> Result<Briefing, String> {
        if let (Delivery::Gates(gates), 0) = (self.delivery, self.rounds_to_briefing) {
            match (self.liaison.brief(gates), &mut self.briefing.value) {
                (Ok(new), old) => {
                    if old.as_ref().is_some_and(|old| old.pool != new.pool) {
                        self.collector.outbox = Outbox::default();
                    }
                    let is_thorough = clearing::can_be_thorough(self.settings);
                    if old.is_none() && new.is_dedicated && !is_thorough {
                        log::event(
                            Severity::Warning,
                            "a dedicated pool needs each GPU reset or overwritten once, which this --clear does not do",
                        );
                    }
                    *old = Some(new);
                    self.rounds_to_briefing = ROUNDS_A_BRIEFING;
                    self.complaints.hear("cannot keep the briefing", self.briefing.save());
                }
                (Err(why), None) => return Err(why),
                (Err(why), Some(old)) => {
                    // An answer to a challenge that has ended would count as a replay.
                    old.nonce = None;
                    self.complaints.hear("going on by the last briefing", Err(why));
                }
            }
        }
        self.rounds_to_briefing = self.rounds_to_briefing.saturating_sub(1);
        self.briefing.value.clone().ok_or("there is no briefing".to_owned())
    }

    fn mention(&mut self, sighting: &Sighting) {
        let kind = sighting.evidence.kind();
        match sighting.unseen() {
            Some(why) if self.unseen.get(&kind).is_some_and(|told| told == why) => {}
            Some(why) => {
                log::event(Severity::Warning, &format!("{kind} is unseen: {why}"));
                self.unseen.insert(kind, why.to_owned());
            }
            None if self.unseen.remove(&kind).is_some() => {
                log::event(Severity::Info, &format!("{kind} is seen again"))
            }
            None => {}
        }
    }

    fn deliver(&mut self, lines: &str) -> Result<(), String> {
        if let Delivery::Folder { folder, .. } = self.delivery {
            let name = format!(
                "{}.{}.jsonl",
                self.settings.node,
                Timestamp::now().strftime("%Y-%m-%dT%H%M%S%.3fZ")
            );
            return poolproof_site::write_whole(&folder.join(name), lines.as_bytes())
                .map_err(|it| it.to_string());
        }
        let posted: Vec<_> = self.couriers.iter_mut().map(|courier| courier.post(lines)).collect();
        posted.into_iter().collect::<Result<(), _>>().map_err(|why| format!("the spool: {why}"))
    }

    fn await_gates(&self) -> Result<(), String> {
        let deadline = Instant::now() + WAIT_FOR_GATES;
        if self.couriers.iter().all(|courier| courier.is_done_by(deadline)) {
            return Ok(());
        }
        Err("a gate has not acknowledged the evidence, or does not count it".to_owned())
    }
}
