//! Hardware attestation: reports and quotes, tied to nodes by challenges and the inventory.

pub(crate) mod commands;
mod fetching;
mod gpus;
mod hosts;
pub(crate) mod manual;

use poolproof_demo::chips::{Chip, Firmware, Maker};
use poolproof_evidence::hardware::{ChipId, Nonce};
use poolproof_testkit::fleet::{Fleet, at};
use serde_json::{Value, json};

pub(crate) const RULE: &str = "attestation.hardware";
pub(crate) const POOL: &str = "serving";
const NODES: [&str; 2] = ["serving-1", "serving-2"];
pub(crate) const FIRST: &str = NODES[0];
pub(crate) const SECOND: &str = NODES[1];
pub(crate) const APPROVED: Firmware<'_> =
    Firmware { driver: "580.178.04", vbios: "96.00.99.00.01" };

/// The demo's shared pool, with chips whose keys the test holds.
pub(crate) struct Rig {
    pub(crate) fleet: Fleet,
    maker: Maker,
    /// Eight for each node.
    chips: Vec<Chip>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let (demo, maker) = (Fleet::of(&[POOL]), Maker::new().unwrap());
        demo.shell.write("keys/test-root.pem", maker.root_pem());
        let inventory = demo.doc("inventory", POOL).fields;
        let gpus = inventory["nodes"].as_array().unwrap().iter();
        let ids = gpus
            .flat_map(|node| node["gpus"].as_array().unwrap())
            .map(|gpu| gpu["chip_id"].as_str().unwrap().parse::<ChipId>().unwrap());
        let chips = ids.map(|id| maker.chip(id).unwrap()).collect();
        let mut rig = Self { fleet: demo.configured(""), maker, chips };
        rig.fleet.references = [rig.manifests(APPROVED), rig.replies(0)].concat();
        for node in NODES {
            rig.fleet = rig.presenting(node, rig.reports(node, rig.nonce(node), [APPROVED; 2]));
        }
        rig
    }

    fn manifests(&self, firmware: Firmware<'_>) -> Vec<Vec<u8>> {
        self.maker.manifests(firmware).unwrap().map(|(_, xml)| xml.into()).into()
    }

    /// Replies on every certificate, made at some minute.
    fn replies(&self, minute: i64) -> Vec<Vec<u8>> {
        let chips =
            self.chips.iter().map(|chip| self.maker.reply_on(chip, at(minute), false).unwrap());
        chips.chain(self.maker.replies(at(minute)).unwrap()).collect()
    }

    pub(crate) fn nonce(&self, node: &str) -> Nonce {
        self.fleet.doc("challenge", POOL).fields["nonces"][node].as_str().unwrap().parse().unwrap()
    }

    /// The answers of a node's own chips.
    pub(crate) fn reports(
        &self,
        node: &str,
        nonce: Nonce,
        firmware: [Firmware<'_>; 2],
    ) -> Vec<Value> {
        let chips = self.chips.iter().skip(if node == FIRST { 0 } else { 8 }).take(8);
        chips.map(|chip| json!(self.maker.report(chip, nonce, firmware).unwrap())).collect()
    }

    fn presenting(&self, node: &str, reports: Vec<Value>) -> Fleet {
        self.fleet.set("attestation.gpu", node, "/devices", json!(reports))
    }

    fn with_references(&self, references: &[Vec<Vec<u8>>]) -> Fleet {
        let mut fleet = self.fleet.clone();
        fleet.references = references.concat();
        fleet
    }
}
