//! Wiring, storage, spares and maintenance.

use poolproof_engine::evidence::Basis;
use serde_json::{Value, json};

use super::{DAY, NODE, POOL, pool_with};
use crate::fleet::{Doc, Fleet, at};

fn switch(id: &str, hosts: &str, switches: &[&str]) -> Value {
    let links =
        |names: &[&str]| Value::from_iter(names.iter().map(|to| json!({ "to": to, "gbps": 800 })));
    json!({ "id": id, "complete": true, "hosts": links(&[hosts]), "switches": links(switches) })
}

#[test]
fn strangers_count_on_the_switches_that_carry_the_pool_and_on_no_others() {
    const RULE: &str = "network.dedicated";
    let fleet = pool_with(&["fabric.topology"]);
    assert_eq!(fleet.finding(NODE, RULE).terms[1].basis, Some(Basis::Declared));
    let with = |more: &[Value]| {
        more.iter().fold(fleet.clone(), |fleet, it| {
            fleet.set("fabric.topology", POOL, "/switches/-", it.clone())
        })
    };
    let on_leaf =
        fleet.set("fabric.topology", POOL, "/switches/1/hosts/-", json!({ "to": "x-[1-2]" }));
    on_leaf.fails(NODE, RULE, "`x-[1-2]` on `leaf-2`");
    on_leaf
        .set("inventory", POOL, "/other_hosts/-", json!("X-[1-2].example.com"))
        .passes(NODE, RULE);
    with(&[switch("leaf-9", "x", &["spine"])]).fails(NODE, RULE, "and so on `spine`");
    let core = switch("core", "", &["spine", "spine-9"]);
    with(&[core, switch("leaf-9", "x", &["spine-9"])]).passes(NODE, RULE);

    let change = |pointer, value| fleet.set("fabric.topology", POOL, pointer, value);
    change("/switches/2/complete", json!(false)).is_missing(RULE, "every link of `spine`");
    change("/switches/2/switches", json!([{ "to": "unseen" }])).is_missing(RULE, "`unseen`");
    change("/switches/0/hosts/0/to", json!(NODE))
        .is_missing(RULE, "no switch in it has training-2");
    fleet.set("architecture", POOL, "/network/overlay", json!(true)).fails(NODE, RULE, "overlay");
}

#[test]
fn each_leaf_needs_as_much_up_as_down() {
    const RULE: &str = "network.non-blocking";
    let fleet = pool_with(&["fabric.topology"]);
    let uplinks = |value| fleet.set("fabric.topology", POOL, "/switches/0/switches", value);
    uplinks(json!([{ "to": "spine", "gbps": 1600 }])).passes(NODE, RULE);
    uplinks(json!([{ "to": "spine", "gbps": 1599 }])).fails(
        NODE,
        RULE,
        "1600 Gb/s down and 1599 Gb/s up",
    );
    uplinks(json!([{ "to": "spine" }])).is_missing(RULE, "rates");
    uplinks(json!([])).passes(NODE, RULE);
    uplinks(json!([])).fails(NODE, "recovery.spares", "apart from the pool");
    let islands = json!([switch("a", NODE, &[]), switch("b", "training-2", &[])]);
    fleet.set("fabric.topology", POOL, "/switches", islands).fails(NODE, RULE, "0 Gb/s up");
}

#[test]
fn what_the_nodes_show_can_contradict_the_provider() {
    let fleet = pool_with(&["fabric.config", "storage.layout", "driver.devices"]);
    let port = |node, trust| json!({ "node": node, "port": "a", "trusts_dscp": trust, "pfc_priorities": [3] });
    let qos = |ports| fleet.plus(Doc::new("fabric.qos", POOL, json!({ "ports": ports })));
    qos(json!([port(NODE, true), port("training-2", true)])).passes(NODE, "network.lossless");
    qos(json!([port(NODE, true)])).is_missing("network.lossless", "lacks training-2");
    qos(json!([port(NODE, false)])).fails(NODE, "network.lossless", "does not trust DSCP");
    let marking = |kib| fleet.set("fabric.config", POOL, "/ecn_threshold_kib", json!(kib));
    marking(1499).passes(NODE, "network.lossless");
    marking(1500).fails(NODE, "network.lossless", "marking starts at 1500 KiB");

    let open = [("partitions.conf", "Default=0x7fff : ALL=full ;".to_owned())];
    fleet.importing("auto --observed-at $AT", &open).fails(NODE, "network.segmented", "`Default`");
    let guest = fleet.set("driver.devices", NODE, "/gpus/0/virtualization", json!("pass-through"));
    guest.fails(NODE, "tenancy.bare-metal", "hypervisor");

    let layout = |pointer, value| fleet.set("storage.layout", POOL, pointer, value);
    layout("/nodes/1/mounts/1/source", json!("shared:/all")).fails(
        NODE,
        "storage.dedicated",
        "on training-2",
    );
    layout("/nodes/0/disks/0/model", json!("Amazon Elastic Block Store")).fails(
        NODE,
        "storage.dedicated",
        "Amazon",
    );
    layout("/nodes/0/disks", Value::Null)
        .is_missing("storage.dedicated", "no `lsblk` of training-1");
    layout("/nodes/0/mounts/0/target", json!("/x"))
        .is_missing("storage.dedicated", "only some mounts");
    layout("/nodes/2/mounts/1/source", json!("other:/data")).fails(
        NODE,
        "recovery.checkpoint-path",
        "training-3",
    );
}

#[test]
fn a_replacement_must_have_been_a_spare_of_this_pool() {
    const RULE: &str = "recovery.drill";
    let fleet = pool_with(&["fabric.topology"]);
    fleet.set("drill", POOL, "/replacement_node", json!("lent-9")).fails(
        NODE,
        RULE,
        "not enrolled as a spare",
    );
    fleet.set("drill", POOL, "/same_fabric", json!(false)).fails(NODE, RULE, "another fabric");
    let aged = |minutes: i64| fleet.set("drill", POOL, "/tested_at", json!(at(-minutes)));
    aged(365 * DAY - 1).passes(NODE, RULE);
    aged(365 * DAY).fails(NODE, RULE, "drill_age_days");

    let promoted = fleet.set("inventory", POOL, "/nodes/2/status", json!("in-service"));
    promoted.is_missing(RULE, "keep old inventories");
    promoted.fails(NODE, "recovery.spares", "least_spares");
    promoted.plus(fleet.doc("inventory", POOL).dated(-6 * DAY)).passes(NODE, RULE);
    let lent = fleet.set(
        "inventory",
        POOL,
        "/nodes/-",
        json!({ "name": "lent-9", "status": "spare", "gpus": [] }),
    );
    lent.fails(NODE, "recovery.spares", "not among the pool's `nodes`");
}

#[test]
fn ninety_days_of_maintenance_are_judged() {
    const RULE: &str = "maintenance.no-shared-path";
    let fleet = pool_with(&[]);
    let event = |changes: Value| -> Fleet {
        let changes = changes.as_object().unwrap().iter();
        changes.fold(fleet.clone(), |fleet, (key, it)| {
            fleet.set("maintenance", POOL, &format!("/events/0/{key}"), it.clone())
        })
    };
    let shared = |ago: i64| {
        event(json!({ "shared_path": true, "planned": false, "start": at(-ago), "end": at(-ago) }))
    };
    shared(90 * DAY).fails(NODE, RULE, "used a shared path");
    shared(90 * DAY + 1).passes(NODE, RULE);
    event(json!({ "notified_at": null })).fails(NODE, RULE, "without notice");
    event(json!({ "notified_at": null, "planned": false })).passes(NODE, RULE);
    event(json!({ "type": "replacement", "replacement_node": "training-3" })).passes(NODE, RULE);
    event(json!({ "type": "replacement", "replacement_node": "lent-9" }))
        .fails(NODE, RULE, "lent-9");
    fleet.set("maintenance", POOL, "/since", json!(at(-89 * DAY))).is_missing(RULE, "not 90 days");
    let silent = fleet.set("architecture", POOL, "/maintenance/advance_notice", json!(false));
    silent.fails(NODE, "maintenance.protocol", "maintenance.advance_notice");
}
