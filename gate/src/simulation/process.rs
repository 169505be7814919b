//! One run of a gate. Dropping it is a kill.

use std::sync::Arc;

use poolproof_engine::verdict::Question;
use poolproof_evidence::envelope::{Chain, SigningIdentity, SigningKey};
use poolproof_protocol::Receipts;
use poolproof_testkit::shell::Shell;

use crate::checkpoints::{Checkpointer, Sealer};
use crate::clock::Clock;
use crate::incidents::work::Running;
use crate::incidents::{IncidentController, OpenIncidents};
use crate::ingestor::{Ingestor, Sender, StoreAddress};
use crate::journal::Journal;
use crate::metrics::Metrics;

pub(super) struct Process {
    pub(super) ingestor: Arc<Ingestor>,
    pub(super) incidents: Arc<OpenIncidents>,
    controller: IncidentController,
    journal: Journal,
    checkpointer: Checkpointer,
    sealer: Sealer,
}

pub(super) fn key(shell: &Shell, name: &str) -> SigningKey {
    SigningKey::from_pem(&shell.read(&format!("keys/{name}.key"))).unwrap()
}

pub(super) fn identity(shell: &Shell) -> crate::signer::SharedIdentity {
    Arc::new(Arc::new(SigningIdentity { key: key(shell, "gate"), chain: Chain::default() }).into())
}

pub(super) fn send(ingestor: &Ingestor, lines: &[String]) -> Receipts {
    let items = Vec::from_iter(lines.iter().map(String::as_str).enumerate());
    ingestor.submit(&items, Sender::Other).unwrap()
}

impl Process {
    pub(super) fn start(shell: &Shell, store: &StoreAddress, clock: Clock) -> Self {
        let (ingestor, site) =
            Ingestor::open(shell.path(""), store, clock, Arc::new(Metrics::new())).unwrap();
        let (ingestor, incidents) = (Arc::new(ingestor), Arc::<OpenIncidents>::default());
        let mut journal = Journal::new(&ingestor, identity(shell), Vec::new());
        let controller = IncidentController::new(Arc::clone(&incidents), journal.resume().unwrap());
        ingestor.load(site).unwrap();
        let (checkpointer, sealer) = Checkpointer::new(&ingestor, identity(shell));
        Self { ingestor, incidents, controller, journal, checkpointer, sealer }
    }

    /// Follows the site and the database. A change to the site takes two polls.
    pub(super) fn poll(&self) {
        self.ingestor.load_from_replicas().ok();
        self.ingestor.follow().and_then(|()| self.ingestor.follow()).unwrap();
    }

    /// Looks for incidents, and writes the summary.
    pub(super) fn look(&mut self) {
        let Some(snapshot) = self.ingestor.clock.steady().and(self.ingestor.snapshot()) else {
            return;
        };
        self.controller.check(&snapshot, Running::new());
        self.journal.observe(&snapshot, Running::new(), Some(&self.incidents.current()));
        self.journal.write_if_due(&snapshot).unwrap();
    }

    /// Frees memory, writes a checkpoint, and seals the log.
    pub(super) fn save(&mut self) {
        self.ingestor.clock.steady().inspect(|_| self.ingestor.free_memory());
        self.checkpointer.run().and_then(|()| self.sealer.run()).unwrap();
    }

    pub(super) fn stop(mut self) {
        self.journal.finish().unwrap();
    }

    pub(super) fn closed_nodes(&self) -> Vec<String> {
        let snapshot = self.ingestor.snapshot().unwrap();
        let verdict =
            snapshot.decide(&Question::default(), snapshot.now()).unwrap().verdicts.remove(0);
        let closed =
            verdict.judged_nodes.iter().filter(|node| !verdict.eligible_nodes.contains(node));
        closed.map(ToString::to_string).collect()
    }
}
