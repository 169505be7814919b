//! What was acknowledged stays, and what was replaced stays replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::Duration;

use jiff::Timestamp;
use poolproof_store::Entry;
use poolproof_testkit::fleet::{Fleet, OWN};
use poolproof_testkit::shell::Shell;
use serde_json::{Value, json};

use super::live::{self, devtools, signed_at};
use crate::daemon::{Gate, eventually};

const CLINICAL: &str = "/v1/pools/clinical";

pub(super) fn stored_lines(fleet: &Fleet) -> BTreeSet<String> {
    let log = fleet.shell.run("cat evidence/gate/*.jsonl").exits(0).out;
    log.lines().map(|line| Entry::in_log(line.as_bytes())[0].to_line()).collect()
}

#[test]
fn a_replay_changes_nothing_even_after_a_restart() {
    let fleet = live::site();
    let (older, newer) = (devtools(&fleet, OWN, false), devtools(&fleet, OWN, true));
    let gate = Gate::start(&fleet.shell, "");
    assert_eq!(
        [gate.send(&newer), gate.send(&older), gate.send(&newer)],
        ["stored", "outdated", "known"]
    );
    drop(gate);
    // As a crash in the middle of a write leaves it.
    fleet
        .shell
        .run("for file in evidence/gate/*.jsonl; do printf '{\"payload' >>$file; done")
        .exits(0);
    let gate = Gate::start(&fleet.shell, "");
    assert_eq!([gate.send(&older), gate.send(&newer)], ["outdated", "known"]);
    assert!(!gate.allows(CLINICAL));
    assert_eq!(stored_lines(&fleet), [newer].into());
}

#[test]
fn fifty_kills_under_load_lose_nothing() {
    let fleet = Fleet::in_folder(Shell::with_current_demo(&["clinical"]));
    fifty_kills(&fleet, "", "true");
}

/// `gather` is the command that then puts all that is stored into the site's own store.
pub(super) fn fifty_kills(fleet: &Fleet, options: &str, gather: &str) {
    let mut acknowledged = BTreeSet::new();
    // The ids of the documents that an acknowledged one has replaced.
    let (mut replaced, mut newest) = (Vec::<Value>::new(), BTreeMap::new());
    for round in 0..=50 {
        let gate = Gate::start(&fleet.shell, options);
        let verdict = gate.get(CLINICAL).is(200, "driver.debug-off").text;
        assert!(
            replaced.iter().all(|id| !verdict.contains(id.as_str().unwrap())),
            "round {round} went back"
        );
        if round == 50 {
            break;
        }
        let (caller, (sender, receiver)) = (gate.caller.clone(), mpsc::channel());
        let mut received = Vec::new();
        std::thread::scope(|scope| {
            for kind in ["driver.devtools", "driver.parameters", "assignment.sharing"] {
                let (caller, sender) = (&caller, sender.clone());
                scope.spawn(move || {
                    loop {
                        let line = signed_at(fleet, fleet.doc(kind, OWN), Timestamp::now());
                        let Some(reply) = caller.call("POST", "/v1/evidence", &line) else {
                            return;
                        };
                        let id = reply.is(200, "stored").json()["documents"][0]["id"].take();
                        sender.send((kind, id, line)).unwrap();
                    }
                });
            }
            drop(sender);
            received.extend(receiver.iter().take(4));
            std::thread::sleep(Duration::from_micros(round * 137));
            drop(gate);
        });
        for (kind, id, line) in received.into_iter().chain(receiver) {
            replaced.extend(newest.insert(kind, id));
            acknowledged.insert(line);
        }
    }
    fleet.shell.run(gather).exits(0);
    assert!(acknowledged.len() >= 200 && stored_lines(fleet).is_superset(&acknowledged));
    let report = fleet.shell.run("poolproof check --format json").json();
    assert_eq!(report["rejected"], json!([]));
    assert!(
        report.to_string().contains("sha256:")
            && replaced.iter().all(|id| !report.to_string().contains(id.as_str().unwrap()))
    );
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_is_an_error_to_the_sender() {
    let fleet = live::site();
    let script = "mkdir disk; mount -t tmpfs -o size=64k none disk; head -c 48k /dev/zero >disk/ballast; \
                  exec poolproof serve --listen 127.0.0.1:0 --store disk/store";
    let gate = Gate::run(&fleet.shell, "gate", &format!("unshare --mount sh -ec '{script}'"));
    let fills = (0..20).map(|_| gate.post("/v1/evidence", devtools(&fleet, OWN, false)));
    fills.into_iter().find(|reply| reply.status != 200).unwrap().is(507, "nothing was stored");
    let line = devtools(&fleet, OWN, true);
    gate.post("/v1/evidence", &line).is(507, "no space left");
    assert!(gate.allows(CLINICAL));
    gate.get("/metrics").is(200, "poolproof_store_failures_total 2");

    let disk = format!("/proc/{}/cwd/disk", gate.daemon.child.id());
    fleet.shell.run(&format!("rm {disk}/ballast")).exits(0);
    assert_eq!(gate.send(&line), "stored");
    assert!(!gate.allows(CLINICAL));
    let stored = fleet.shell.run(&format!("cat {disk}/store/*.jsonl")).out;
    assert!(
        stored.lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
            && stored.contains(line.trim_start_matches('{'))
    );
}

#[test]
fn a_revocation_needs_nothing_from_the_store() {
    let fleet = live::site();
    let gate = Gate::start(&fleet.shell, "--store store");
    assert_eq!(gate.send(&devtools(&fleet, OWN, false)), "stored");
    fleet.shell.run("mkdir store/2020-01-01T00.0000.jsonl").exits(0);
    live::edit(&fleet, |config| format!("{config}\n[revoked]\nkeys = ['keys/nodes/{OWN}.pem']"));
    eventually("it is done", || gate.daemon.log().matches("loaded the configuration").count() == 2);
    assert!(!gate.allows(CLINICAL) && gate.allows("/v1/pools/serving"));
    assert_eq!(gate.send(&devtools(&fleet, OWN, false)), "rejected");
    assert_eq!(gate.send(&devtools(&fleet, "serving-1", true)), "stored");

    assert!(!gate.allows("/v1/pools/serving"));
}
