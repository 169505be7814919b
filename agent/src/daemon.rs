//! The main loop: collect, sign and upload.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use poolproof_evidence::envelope::{SigningIdentity, Subject};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Body, Document, Evidence, Header, Kind, Kinds, NodeName, Record, Unseen};
use poolproof_protocol::{AgentConfig, LogThrottle};

use crate::chain::Chain;
use crate::clearing::ScrubNotice;
use crate::collector::{Collector, RoundResult};
use crate::epilog::Wake;
use crate::error::AgentError;
use crate::host::Host;
use crate::job_tokens::TokenRelay;
use crate::observation::Observation;
use crate::outbox::Outbox;
use crate::persisted::{CONFIG_FILE, Persisted};
use crate::session::GateSession;
use crate::settings::{self, Delivery, Gates, Schedule, Settings};
use crate::uploader::Uploader;
use crate::{clearing, epilog};

/// While nothing changes on the node, its configuration is fetched once in this many rounds.
const ROUNDS_PER_CONFIG_FETCH: u32 = 4;
/// For how long an epilog, or a single round, waits for the gates.
const WAIT_FOR_GATES: Duration = Duration::from_secs(10);

struct Agent<'a> {
    settings: &'a Settings,
    host: &'a Host,
    delivery: &'a Delivery,
    collector: Collector<'a>,
    session: GateSession<'a>,
    uploaders: Vec<Uploader>,
    chain: Chain,
    /// A single round comes with no record, unless the pool requires one. The pauses between such
    /// rounds would count against the node.
    is_single_round: bool,
    /// Saved, so that an agent that restarts during a gate outage keeps collecting.
    config: Persisted<Option<AgentConfig>>,
    rounds_to_config_fetch: u32,
    /// The last logged reason for each kind that cannot be collected.
    unseen: std::collections::BTreeMap<Kind, String>,
    throttle: LogThrottle,
}

/// Runs the agent for ever. If the schedule has no period, runs one round and returns the kinds
/// that could not be collected.
pub fn run(settings: &Settings, schedule: &Schedule) -> Result<Vec<Kind>, AgentError> {
    let state = &schedule.state;
    let _lock = lock(state)?;
    let host = Host::of(settings)?;
    let mut agent = Agent::new(settings, &host, schedule).map_err(AgentError::Start)?;
    let Some(period) = schedule.period else {
        agent.round(true).map_err(AgentError::Round)?;
        agent.await_gates()?;
        return Ok(agent.unseen.into_keys().collect());
    };
    let (main_loop, wakes) = mpsc::channel();
    epilog::listen(state, main_loop.clone())
        .map_err(|source| AgentError::State { folder: state.clone(), source })?;
    if let Delivery::Gates(Gates { replicas, token_socket: Some(socket), .. }) = &schedule.delivery
    {
        let (node, gates, key_files) =
            (settings.node.clone(), replicas.clone(), agent.session.key_files.clone());
        let listening = TokenRelay { node, gates, key_files, main_loop }.listen(socket);
        listening.map_err(|source| AgentError::TokenSocket { socket: socket.clone(), source })?;
    }
    agent.collector.notice.is_wanted = !agent.uploaders.is_empty();
    tracing::info!("collecting on {} every {period:?}", settings.node);
    let (mut waiting, mut throttle) = (Vec::<epilog::Caller>::new(), LogThrottle::default());
    let mut has_new_job = false;
    loop {
        let must_list = std::mem::take(&mut has_new_job) || !waiting.is_empty();
        let (start, round_result) = (Instant::now(), agent.round(must_list));
        if !waiting.is_empty() {
            // A GPU that is not cleared is safe once every gate knows of its use.
            let outcome = round_result.as_ref().map_err(String::clone).and_then(|round_result| {
                agent.await_gates().or_else(|why| {
                    if round_result.is_clearing_pending { Err(why.to_string()) } else { Ok(()) }
                })?;
                let is_unguarded = round_result.is_clearing_pending && agent.uploaders.is_empty();
                if is_unguarded {
                    Err("a GPU is not cleared; the agent's log says why".to_owned())
                } else {
                    Ok(())
                }
            });
            waiting.drain(..).for_each(|caller| caller.answer(&outcome));
        }
        // The jitter keeps a fleet that started together from reporting together.
        let share =
            if round_result.as_ref().is_ok_and(|result| result.is_unsettled) { 0.5 } else { 1.0 };
        let mut pause =
            period.mul_f64(share - 0.1 * fastrand::f64()).saturating_sub(start.elapsed());
        if agent.collector.notice.to_send().is_some() {
            // A gate that does not answer admits no pod either.
            agent.await_gates().ok();
            pause = ScrubNotice::SPREAD;
        }
        throttle.report("cannot report", round_result.map(drop));
        for wake in wakes.recv_timeout(pause).into_iter().chain(wakes.try_iter()) {
            let Wake::Epilog(job, caller) = wake else {
                has_new_job = true;
                continue;
            };
            let allocations = &mut agent.collector.clearer.allocations;
            allocations.value.end(*job);
            match allocations.save() {
                Ok(()) => waiting.push(caller),
                unsaved => caller.answer(&unsaved),
            }
        }
    }
}

fn lock(state: &Path) -> Result<File, AgentError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(state);
    let folder = made
        .and_then(|()| File::open(state))
        .map_err(|source| AgentError::State { folder: state.to_owned(), source })?;
    folder.try_lock().map_err(|_| AgentError::Locked(state.to_owned()))?;
    Ok(folder)
}

/// A document's id and its line. Evidence that is not valid is reported as unseen.
fn signed(
    header: Header,
    evidence: Evidence,
    sources: Vec<Subject>,
    kinds: &Kinds,
    SigningIdentity { key, chain }: &SigningIdentity,
) -> Result<(Digest, String), Box<dyn std::error::Error>> {
    let kind = evidence.kind();
    let document = Document::new(header.clone(), evidence, kinds).or_else(|reason| {
        Document::new(header, Evidence::Unseen(Unseen { kind, reason: reason.to_string() }), kinds)
    })?;
    let envelope = document.envelope(sources, key, chain)?;
    Ok((envelope.id(), envelope.to_json()? + "\n"))
}

/// `sequence` is the number of the record among `lines`, if there is one.
fn deliver(
    delivery: &Delivery,
    node: &NodeName,
    uploaders: &mut [Uploader],
    lines: &str,
    sequence: Option<u64>,
) -> Result<(), String> {
    if let Delivery::Folder { folder, .. } = delivery {
        let name = format!("{node}.{}.jsonl", Timestamp::now().strftime("%Y-%m-%dT%H%M%S%.6fZ"));
        return poolproof_files::write_whole(&folder.join(name), lines.as_bytes())
            .map_err(|problem| problem.to_string());
    }
    let posted: Vec<_> =
        uploaders.iter_mut().map(|uploader| uploader.post(lines, sequence)).collect();
    posted.into_iter().collect::<Result<(), _>>().map_err(|why| format!("the spool: {why}"))
}

impl<'a> Agent<'a> {
    fn new(settings: &'a Settings, host: &'a Host, schedule: &'a Schedule) -> Result<Self, String> {
        let (state, delivery) = (&schedule.state, &schedule.delivery);
        let mut config = Persisted::<Option<AgentConfig>>::open(state, CONFIG_FILE);
        let uploaders = match delivery {
            Delivery::Gates(gates) => gates
                .replicas
                .iter()
                .map(|gate| Uploader::start(gate, state))
                .collect::<Result<_, _>>()?,
            Delivery::Folder { pool, nonce, .. } => {
                config.value = Some(settings::default_config(pool.clone(), *nonce)?);
                config.save()?;
                Vec::new()
            }
        };
        let (collector, session) =
            (Collector::new(settings, host, state), GateSession::new(settings, host, schedule)?);
        let (rounds_to_config_fetch, unseen, throttle) = Default::default();
        Ok(Self {
            settings,
            host,
            delivery,
            collector,
            session,
            uploaders,
            chain: Chain::open(state, &settings.node),
            is_single_round: schedule.period.is_none(),
            config,
            rounds_to_config_fetch,
            unseen,
            throttle,
        })
    }

    fn round(&mut self, must_list: bool) -> Result<RoundResult, String> {
        let config = self.fetch_config();
        // The gate may have rejected the last records, as under a certificate that had expired.
        if std::mem::take(&mut self.session.has_enrolled) {
            self.chain.restart();
        }
        if self.chain.must_wait(Timestamp::now()) {
            return Err(
                "the clock was set back: waiting until it passes the last record".to_owned()
            );
        }
        let config = config?;
        let key = self.session.signer.key.public_key().fingerprint();
        let mut round_result = self.collector.collect(&config, must_list, key);
        if round_result.has_changed {
            self.rounds_to_config_fetch = 0;
        }
        let observations = std::mem::take(&mut round_result.observations);
        observations.iter().for_each(|observation| self.log_availability(observation));
        // Reset the outbox after a failure, so that these documents are sent again.
        self.sign_and_deliver(observations, &config)
            .inspect_err(|_| self.collector.outbox = Outbox::default())?;
        Ok(round_result)
    }

    fn sign_and_deliver(
        &mut self,
        observations: Vec<Observation>,
        config: &AgentConfig,
    ) -> Result<(), String> {
        // A gate rejects what is dated ahead of its clock, and that would break the chain.
        let is_chained = config.kinds.contains_key(Record::KIND.as_str())
            && (config.requires_chain || !self.is_single_round)
            && !self.session.is_clock_in_doubt;
        let (kinds, boot_id) = (Kinds::built_in(), self.host.boot_id());
        let sign = |observed_at, evidence, sources| {
            let (pool, node) = (config.pool.clone(), Some(self.settings.node.clone()));
            let header = Header { pool, node, observed_at, boot_id: boot_id.clone() };
            signed(header, evidence, sources, &kinds, &self.session.signer)
                .map_err(|error| error.to_string())
        };
        let (mut lines, mut listed, mut listed_at) = (String::new(), Vec::new(), None);
        for Observation { at, evidence, sources, .. } in observations {
            let is_listed = is_chained
                && Record::LISTS.contains(&evidence.kind())
                && *listed_at.get_or_insert(at) == at;
            let (id, line) = sign(at, evidence, sources)?;
            listed.extend(is_listed.then_some(id));
            lines += &line;
        }
        let uptime = |at: Timestamp| {
            let since_round = Timestamp::now().duration_since(at).unsigned_abs();
            u32::try_from(self.host.uptime().ok()?.saturating_sub(since_round).as_secs()).ok()
        };
        let record = listed_at
            .map(|at| sign(at, self.chain.next_record(listed, uptime(at)).into(), Vec::new()));
        let record = record.transpose()?;
        lines.insert_str(0, &self.session.identity.take().unwrap_or_default());
        if let Some(((id, line), at)) = record.zip(listed_at) {
            self.chain.add(id, at, std::mem::take(&mut lines) + &line)?;
        }
        let Self { chain, uploaders, settings, delivery, .. } = self;
        let mut send =
            |lines: &str, sequence| deliver(delivery, &settings.node, uploaders, lines, sequence);
        chain.deliver(|round| send(&round.lines, Some(round.sequence)))?;
        if lines.is_empty() { Ok(()) } else { send(&lines, None) }
    }

    fn fetch_config(&mut self) -> Result<AgentConfig, String> {
        if let (Delivery::Gates(gates), 0) = (self.delivery, self.rounds_to_config_fetch) {
            match (self.session.fetch_config(gates), &mut self.config.value) {
                (Ok(new), old) => {
                    if old.as_ref().is_some_and(|old| old.pool != new.pool) {
                        self.collector.outbox = Outbox::default();
                    }
                    let is_thorough = clearing::can_be_thorough(self.settings);
                    if old.is_none() && new.is_dedicated && !is_thorough {
                        tracing::warn!(
                            "a dedicated pool needs each GPU reset or overwritten once, which this --clear does not do"
                        );
                    }
                    *old = Some(new);
                    self.rounds_to_config_fetch = ROUNDS_PER_CONFIG_FETCH;
                    self.throttle
                        .report("cannot save the configuration from the gate", self.config.save());
                }
                (Err(why), None) => return Err(why),
                (Err(why), Some(old)) => {
                    // Drop the nonce: an answer to an expired challenge would look like a replay.
                    old.nonce = None;
                    self.throttle.report("using the last configuration from the gate", Err(why));
                }
            }
        }
        self.rounds_to_config_fetch = self.rounds_to_config_fetch.saturating_sub(1);
        self.config.value.clone().ok_or("the gate has not sent a configuration yet".to_owned())
    }

    fn log_availability(&mut self, observation: &Observation) {
        let kind = observation.evidence.kind();
        match observation.unseen() {
            Some(why) if self.unseen.get(&kind).is_some_and(|reported| reported == why) => {}
            Some(why) => {
                tracing::warn!("{kind} is unseen: {why}");
                self.unseen.insert(kind, why.to_owned());
            }
            None if self.unseen.remove(&kind).is_some() => {
                tracing::info!("{kind} is seen again")
            }
            None => {}
        }
    }

    fn await_gates(&self) -> Result<(), AgentError> {
        let deadline = Instant::now() + WAIT_FOR_GATES;
        if self.uploaders.iter().all(|uploader| uploader.is_done_by(deadline)) {
            return Ok(());
        }
        Err(AgentError::Unacknowledged)
    }
}
