//! From signed evidence to each rule's outcome. The rules' own cases start from facts; these
//! show that the facts are derived rightly.

use poolproof_engine::evidence::{Basis, Workload};
use poolproof_engine::policy::Outcome;
use poolproof_engine::verdict::{Decision, Posture};
use poolproof_engine::verify::Cause::{Absent, Incomplete, Unusable};
use serde_json::{Value, json};

use crate::fleet::{Doc, Fleet, OWN, SHARED, at, gpu};

const OTHER_DIGEST: &str =
    "sha256:1111111111111111111111111111111111111111111111111111111111111111";

fn pod(fleet: &Fleet, node: &str, index: usize) -> Value {
    fleet.doc("occupancy", node).fields["occupants"][index].clone()
}

fn running(fleet: &Fleet, node: &str, change: impl FnOnce(&mut Value)) -> Fleet {
    let mut workload = pod(fleet, node, 0)["workload"].take();
    change(&mut workload);
    let workload: Workload = serde_json::from_value(workload).unwrap();
    fleet.asked(|question| question.workload = Some(workload))
}

/// The shared node with no time-slicing, and its two tenants on GPUs 0 and 1.
fn partitioned(fleet: &Fleet) -> Fleet {
    fleet
        .set("assignment.sharing", SHARED, "/mechanisms", json!([]))
        .set("assignment.device-plugin", SHARED, "/configs", json!([]))
        .set("assignment.grants", SHARED, "/grants/1/device", json!(gpu(SHARED, 1)))
}

fn with_intruder(fleet: &Fleet) -> Fleet {
    fleet
        .set(
            "assignment.processes",
            OWN,
            "/gpus/5/processes/-",
            json!({ "pid": 666, "name": "miner" }),
        )
        .set(
            "assignment.owners",
            OWN,
            "/processes/-",
            json!({ "pid": 666, "executable": "/opt/health" }),
        )
}

#[test]
fn a_healthy_dedicated_pool_is_controlled_and_names_its_weakest_basis() {
    let fleet = Fleet::new();
    let verdict = fleet.verdict(OWN);
    assert_eq!(
        (verdict.decision, verdict.posture, verdict.valid_until),
        (Decision::Allow, Posture::Controlled, Some(at(5)))
    );
    assert!(verdict.findings.iter().all(|finding| !finding.outcome.is_unmet()));
    let basis = |rule| fleet.finding(OWN, rule).basis;
    assert_eq!(basis("driver.patched"), Some(Basis::Measured));
    assert_eq!(basis("driver.baseline"), Some(Basis::Declared));
    assert_eq!(basis("network.pen-tested"), Some(Basis::Audited));
    assert_eq!(
        fleet.asked(|question| question.class = Some("general".into())).verdict(OWN).posture,
        Posture::Controlled
    );
}

#[test]
fn neither_restricted_work_nor_attestation_passes_on_anybodys_word() {
    let fleet = Fleet::new();
    let report = Doc::new("attestation.gpu", SHARED, json!({ "nonce": "00", "reports": ["AA=="] }));
    fleet.plus(report).lacks(SHARED, "attestation.hardware", "attestation.gpu", Unusable);

    let lenient = fleet.configured("[levels]\n\"tenancy.class-ceiling\" = \"off\"");
    let verdict = lenient.asked(|question| question.class = Some("phi".into())).verdict(OWN);
    assert_eq!((verdict.decision, verdict.eligible_nodes.len()), (Decision::Deny, 0));
    assert!(verdict.notes.iter().any(|note| note.contains("set `phi = \"sensitive\"`")));
}

#[test]
fn the_inventory_must_match_and_cannot_free_a_node() {
    let fleet = Fleet::new();
    const RULE: &str = "inventory.enrolled";
    fleet.set("driver.devices", OWN, "/gpus/7/uuid", json!("GPU-ffff")).fails(
        OWN,
        RULE,
        "GPU-ffff is not enrolled",
    );
    let by_slot = json!("slot:gpu-001/0000:18:00");
    fleet
        .set("driver.devices", OWN, "/gpus/0/uuid", by_slot.clone())
        .set("inventory", "clinical", "/nodes/0/gpus/0/uuid", by_slot)
        .lacks(OWN, RULE, "driver.devices", Incomplete);
    fleet.set("driver.devices", OWN, "/attached", json!(9)).lacks(
        OWN,
        RULE,
        "driver.devices",
        Incomplete,
    );
    fleet.set("inventory", "clinical", "/nodes", json!([])).lacks(
        OWN,
        RULE,
        "inventory",
        Incomplete,
    );
    let none_in_service = fleet.set("inventory", "clinical", "/nodes/0/status", json!("out"));
    assert_eq!(none_in_service.verdict(OWN).decision, Decision::Deny);
    none_in_service.asked(|question| question.node = OWN.parse().ok()).fails(
        OWN,
        RULE,
        "out of service",
    );
}

#[test]
fn nothing_passes_on_a_node_without_gpus() {
    let empty = Fleet::new().set("driver.devices", OWN, "/gpus", json!([])).set(
        "driver.devices",
        OWN,
        "/attached",
        json!(0),
    );
    for rule in [
        "assignment.proved",
        "driver.baseline",
        "memory.cleared",
        "memory.no-residue",
        "telemetry.continuous",
        "telemetry.unattributed",
        "isolation.strongest-layer",
    ] {
        assert!(empty.finding(OWN, rule).outcome.is_unmet(), "{rule}");
    }
}

#[test]
fn every_process_must_belong_to_a_workload_that_was_granted_its_gpu() {
    let fleet = Fleet::new();
    const RULE: &str = "assignment.proved";
    with_intruder(&fleet).fails(OWN, RULE, "belongs to no pod or job");
    with_intruder(&fleet).configured("[system]\nbinaries = [\"/opt/health\"]").passes(OWN, RULE);
    let wandering =
        fleet.set("assignment.processes", OWN, "/gpus/5/processes/-", json!({ "pid": 4101 }));
    wandering.fails(OWN, RULE, "pod radiology/train, which was not granted it");
    // HAMi's annotation is the pod's own word where HAMi does not run.
    wandering.set("occupancy", OWN, "/occupants/0/shares", json!([{ "gpu": gpu(OWN, 5) }])).fails(
        OWN,
        RULE,
        "not granted",
    );

    fleet.without("assignment.owners", OWN).lacks(OWN, RULE, "assignment.owners", Absent);
    fleet.set("assignment.processes", OWN, "/gpus/3/processes", Value::Null).lacks(
        OWN,
        RULE,
        "assignment.processes",
        Incomplete,
    );
    fleet.set("assignment.processes", OWN, "/partial", json!(true)).lacks(
        OWN,
        RULE,
        "assignment.processes",
        Incomplete,
    );
    fleet.set("assignment.grants", OWN, "/grants", json!([])).lacks(
        OWN,
        RULE,
        "assignment.grants",
        Incomplete,
    );
}

#[test]
fn slurms_indices_count_only_where_they_are_unambiguous() {
    let fleet = Fleet::new().set("assignment.grants", OWN, "/grants/0/device", json!(0)).set(
        "assignment.grants",
        OWN,
        "/grants/1/device",
        json!(1),
    );
    fleet.passes(OWN, "assignment.proved");
    let reordered = fleet.set("driver.devices", OWN, "/gpus/0/minor", json!(9));
    reordered.lacks(OWN, "assignment.proved", "assignment.grants", Incomplete);
    let ordered_by = |order| {
        reordered.reconfigured(|text| {
            text.replace("dedicated_to", &format!("gpu_order = \"{order}\"\ndedicated_to"))
        })
    };
    ordered_by("pci").passes(OWN, "assignment.proved");
    ordered_by("minor").fails(OWN, "assignment.proved", "not granted");
}

#[test]
fn a_stranger_seen_twice_is_an_incident_until_its_hold_ends_or_it_is_waived() {
    let fleet = Fleet::new();
    const RULE: &str = "assignment.no-recent-breach";
    let intruded = with_intruder(&fleet);
    let sighting = |past: &Fleet, minutes| {
        past.plus(intruded.doc("assignment.processes", OWN).dated(minutes))
            .plus(intruded.doc("assignment.owners", OWN).dated(minutes))
            .plus(fleet.doc("occupancy", OWN).dated(minutes))
            .plus(fleet.doc("assignment.grants", OWN).dated(minutes))
    };
    sighting(&fleet, -60).passes(OWN, RULE);
    let twice = sighting(&sighting(&fleet, -60), -59);
    twice.passes(OWN, "assignment.proved");
    twice.fails(OWN, RULE, "the hold ends at 2026-09-02T08:01:00Z");
    sighting(&sighting(&fleet, -1442), -1441).passes(OWN, RULE);
    let clean_between = sighting(&sighting(&fleet, -60), -58)
        .plus(fleet.doc("assignment.processes", OWN).dated(-59));
    clean_between.passes(OWN, RULE);
    // Losing the record of whose it was does not clear the node.
    twice.without("assignment.owners", OWN).plus(fleet.doc("assignment.owners", OWN)).lacks(
        OWN,
        RULE,
        "assignment.owners",
        Incomplete,
    );

    // Lists of processes that came before any owners are cleared by later ones, if those are old enough.
    let early = |minutes: i64| {
        [minutes, minutes + 1].into_iter().fold(fleet.clone(), |past, minute| {
            past.plus(fleet.doc("assignment.processes", OWN).dated(minute))
        })
    };
    early(-30).passes(OWN, RULE);
    early(-120).lacks(OWN, RULE, "assignment.owners", Incomplete);

    let waiver = Doc::new(
        "waiver",
        "clinical",
        json!({ "rule": RULE, "nodes": [OWN], "reason": "our own test", "until": at(60) }),
    );
    assert_eq!(twice.plus(waiver.clone().dated(-30)).verdict(OWN).decision, Decision::Allow);
    assert_eq!(twice.plus(waiver.dated(-90)).verdict(OWN).decision, Decision::Deny);
}

#[test]
fn each_scheduler_must_enforce_its_grants() {
    let fleet = Fleet::new();
    const RULE: &str = "assignment.enforced";
    fleet.set("driver.runtime", OWN, "/envvar_when_unprivileged", json!(true)).fails(
        OWN,
        RULE,
        "NVIDIA_VISIBLE_DEVICES",
    );
    let slurm = fleet.set("assignment.grants", OWN, "/scheduler", json!("slurm"));
    slurm.lacks(OWN, RULE, "assignment.slurm-config", Absent);
    let config = |plugin, constrained| {
        Doc::new(
            "assignment.slurm-config",
            OWN,
            json!({ "task_plugins": [plugin], "constrain_devices": constrained }),
        )
    };
    slurm.plus(config("task/cgroup", true)).passes(OWN, RULE);
    slurm.plus(config("task/cgroup", false)).fails(OWN, RULE, "ConstrainDevices");
    slurm.plus(config("task/affinity", true)).fails(OWN, RULE, "lacks task/cgroup");
}

#[test]
fn tenants_need_whole_gpus_or_separate_instances() {
    let fleet = partitioned(&Fleet::new());
    const RULE: &str = "isolation.strongest-layer";
    fleet.passes(SHARED, RULE);
    let sliced = json!([{ "name": "a", "mechanisms": [{ "method": "mps" }] }, { "name": "b", "mechanisms": [] }]);
    let configured = fleet.set("assignment.device-plugin", SHARED, "/configs", sliced);
    configured
        .set("assignment.sharing", SHARED, "/plugin_config", json!("a"))
        .fails(SHARED, RULE, "mps");
    configured.fails(SHARED, RULE, "mps");
    configured.set("assignment.sharing", SHARED, "/plugin_config", json!("b")).passes(SHARED, RULE);
    fleet
        .set("driver.devices", OWN, "/gpus/0/virtualization", json!("vgpu"))
        .fails(OWN, RULE, "vGPUs");

    let listed =
        |index| json!({ "index": index, "uuid": format!("MIG-000{index}"), "profile": "3g.40gb" });
    let mig = |second_instance: u32| {
        fleet
            .set("driver.devices", SHARED, "/gpus/0/mig_devices", json!([{ "index": 0, "gpu_instance": 1 }, { "index": 1, "gpu_instance": second_instance }]))
            .set("assignment.grants", SHARED, "/grants/0/device", json!("MIG-0000"))
            .set("assignment.grants", SHARED, "/grants/1/device", json!("MIG-0001"))
            .plus(Doc::new("driver.listing", SHARED, json!({ "gpus": [{ "uuid": gpu(SHARED, 0), "mig_devices": [listed(0), listed(1)] }] })))
    };
    mig(2).passes(SHARED, RULE);
    mig(2).without("driver.listing", SHARED).lacks(SHARED, RULE, "driver.listing", Absent);
    mig(1).fails(SHARED, RULE, "compute-instances");
    let in_instance = |first, second| {
        let processes = json!([{ "pid": 4101, "gpu_instance": first }, { "pid": 4102, "gpu_instance": second }]);
        mig(2).set("assignment.processes", SHARED, "/gpus/0/processes", processes)
    };
    in_instance(1, 2).passes(SHARED, "assignment.proved");
    in_instance(1, 1).fails(SHARED, "assignment.proved", "not granted");
}

#[test]
fn tenants_are_counted_by_the_sites_map() {
    let fleet = Fleet::new();
    let owned_by = |owner| fleet.set("occupancy", OWN, "/occupants/0/workload/owner", json!(owner));
    owned_by("ads").fails(OWN, "tenancy.no-strangers", "belongs to the tenant ads");
    // A namespace does not join a tenant by taking its name.
    owned_by("clinical-ai").fails(OWN, "tenancy.no-strangers", "namespace `clinical-ai`");
    let system =
        "[[system.workloads]]\nnamespace = \"ads\"\nservice_accounts = [\"default\"]\nimages = ";
    owned_by("ads")
        .configured(&format!("{system}[\"registry.example.com/*\"]"))
        .passes(OWN, "tenancy.no-strangers");
    owned_by("ads").configured(&format!("{system}[\"nvcr.io/*\"]")).fails(
        OWN,
        "tenancy.no-strangers",
        "ads",
    );

    let two_at_most = fleet.configured("[pools.research.limits]\ntenants_per_node = 2");
    let asking = |tenant: &str| two_at_most.asked(|question| question.tenant = tenant.parse().ok());
    asking("vision").passes(SHARED, "isolation.density");
    asking("newcomer").fails(SHARED, "isolation.density", "\"observed\":3");
    asking("newcomer").fails(OWN, "tenancy.reserved", "dedicated to clinical-ai");
}

#[test]
fn the_driver_must_be_approved_fixed_and_closed() {
    let fleet = Fleet::new();
    fleet.set("driver.module", OWN, "/version", json!("580.173.02")).fails(
        OWN,
        "driver.baseline",
        "580.173.02 is not in the baseline",
    );
    fleet.set("driver.devices", OWN, "/gpus/2/vbios", json!("1")).fails(
        OWN,
        "driver.baseline",
        "firmware",
    );
    fleet.set("driver.devices", OWN, "/gpus/2/mig/pending", json!("enabled")).fails(
        OWN,
        "driver.baseline",
        "MIG mode",
    );
    fleet.set("driver.toolkit", OWN, "/version", json!("1.17.8")).fails(
        OWN,
        "driver.patched",
        "bulletin 5850",
    );
    let none = Doc::new("driver.toolkit", OWN, json!({ "installed": false })).dated(1);
    fleet.plus(none).lacks(OWN, "driver.patched", "driver.toolkit", Incomplete);
    let newer = fleet.set("driver.devices", OWN, "/driver_version", json!("610.50.01"));
    newer.fails(OWN, "driver.patched", "none is listed for branch 610");
    newer.configured("[floors]\nnvidia = [\"610.43.02\"]").passes(OWN, "driver.patched");

    let open = fleet.set("driver.parameters", OWN, "/parameters/RmProfilingAdminOnly", json!(0));
    open.without("driver.devtools", OWN).fails(OWN, "driver.debug-off", "performance counters");
    open.fails(OWN, "driver.baseline", "RmProfilingAdminOnly is `0`");
    fleet.set("driver.devtools", OWN, "/enabled", json!(true)).fails(
        OWN,
        "driver.debug-off",
        "DevTools",
    );
    let unasked = fleet.without("driver.devtools", OWN);
    unasked.lacks(OWN, "driver.debug-off", "driver.devtools", Absent);
    (0..8)
        .fold(unasked, |older, gpu| {
            older.set("driver.devices", OWN, &format!("/gpus/{gpu}/architecture"), json!("Ampere"))
        })
        .passes(OWN, "driver.debug-off");
}

#[test]
fn what_runs_must_have_its_approved_digest() {
    let fleet = Fleet::new();
    const RULE: &str = "runtime.unchanged";
    fleet.set("artifacts", OWN, "/files/0/digest", json!(OTHER_DIGEST)).fails(
        OWN,
        RULE,
        "nvidia-container-runtime",
    );
    fleet.set("artifacts", OWN, "/files", json!([])).lacks(OWN, RULE, "artifacts", Incomplete);
    fleet.set("baseline", "clinical", "/files", json!([])).lacks(OWN, RULE, "baseline", Incomplete);
    fleet
        .set(
            "occupancy",
            OWN,
            "/occupants/0/workload/artifacts/0/running_digest",
            json!(OTHER_DIGEST),
        )
        .fails(OWN, RULE, "is in no release");
    fleet.without("release", "clinical").lacks(OWN, RULE, "release", Absent);
    let unknown = fleet.set("occupancy", OWN, "/occupants/0/workload/artifacts", json!([]));
    unknown.lacks(OWN, RULE, "occupancy", Incomplete);
    unknown
        .set("occupancy", OWN, "/occupants/0/workload/class", json!("general"))
        .passes(OWN, RULE);
}

#[test]
fn memory_must_be_scrubbed_free_of_residue_and_not_overcommitted() {
    let fleet = Fleet::new();
    let dwords =
        |value| fleet.set("driver.parameters", OWN, "/parameters/RegistryDwords", json!(value));
    dwords("A=1; rmdisablescrubonfree=0x1").fails(OWN, "memory.scrub-on", "0x1");
    dwords("RMDisableScrubOnFree=0x0").passes(OWN, "memory.scrub-on");

    let used = |mib| fleet.set("assignment.processes", OWN, "/gpus/6/used_mib", json!(mib));
    used(64).passes(OWN, "memory.no-residue");
    used(65).fails(OWN, "memory.no-residue", "idle with 65 MiB");
    let instances: Value =
        (1..=7).map(|id| json!({ "gpu_instance": id, "used_mib": 13 })).collect();
    used(91)
        .set("assignment.processes", OWN, "/gpus/6/instances", instances)
        .passes(OWN, "memory.no-residue");
    fleet.set("occupancy", OWN, "/occupants/0/id", json!("next")).fails(
        OWN,
        "memory.no-residue",
        "which has ended",
    );
    fleet.set("assignment.owners", OWN, "/processes/0/age_seconds", json!(9000)).fails(
        OWN,
        "memory.no-residue",
        "an earlier job left it",
    );

    let promised = |mib| {
        fleet.set("assignment.grants", SHARED, "/grants/0/memory_mib", json!(mib)).set(
            "assignment.grants",
            SHARED,
            "/grants/1/memory_mib",
            json!(41_559),
        )
    };
    promised(40_000).passes(SHARED, "memory.no-overcommit");
    promised(40_001).fails(SHARED, "memory.no-overcommit", "81560 MiB are promised");
}

#[test]
fn clearing_must_be_done_checked_and_later_than_the_last_tenant() {
    let fleet = partitioned(&Fleet::new());
    const RULE: &str = "memory.cleared";
    let record = |node, field: &str, value| {
        fleet.set("clearing", node, &format!("/records/4/{field}"), value)
    };
    record(OWN, "method", json!("driver-scrub")).fails(OWN, RULE, "no reset or overwrite");
    record(OWN, "check", Value::Null).fails(OWN, RULE, "was not checked");
    record(OWN, "check", json!({ "canary": { "searched_mib": 100, "matches": 1 } })).fails(
        OWN,
        RULE,
        "planted pattern",
    );
    record(SHARED, "method", json!("driver-scrub")).passes(SHARED, RULE);
    record(SHARED, "method", json!("assumed")).fails(SHARED, RULE, "only assumed");
    record(SHARED, "gpu", json!("GPU-ffff")).lacks(SHARED, RULE, "clearing", Incomplete);

    let used = |node, index, tenant| {
        fleet.set(
            "clearing",
            node,
            "/uses/-",
            json!({ "gpu": gpu(node, index), "tenant": tenant, "ended_at": at(-120) }),
        )
    };
    used(OWN, 4, "clinical-ai").passes(OWN, RULE);
    used(OWN, 4, "previous").fails(OWN, RULE, "no reset or overwrite");
    used(SHARED, 0, "vision").passes(SHARED, RULE);
    used(SHARED, 0, "speech").fails(SHARED, RULE, "was not cleared");
    used(SHARED, 4, "speech")
        .asked(|question| question.tenant = "speech".parse().ok())
        .passes(SHARED, RULE);
    used(SHARED, 4, "speech").asked(|question| question.tenant = "vision".parse().ok()).fails(
        SHARED,
        RULE,
        "was not cleared",
    );
    let general =
        used(SHARED, 4, "speech").asked(|question| question.class = Some("general".into()));
    general.fails(SHARED, "tenancy.neighbours", "was not cleared");
    general
        .set("clearing", SHARED, "/uses/0/class", json!("general"))
        .passes(SHARED, "tenancy.neighbours");
}

#[test]
fn telemetry_must_be_continuous_and_quiet() {
    let fleet = Fleet::new();
    let sampled_at = |minutes: &[i64]| {
        let samples =
            minutes.iter().map(|minute| json!({ "at": at(-minute), "utilization_percent": 0 }));
        fleet.set("telemetry.samples", OWN, "/gpus/4/samples", samples.collect())
    };
    sampled_at(&[14, 12, 10, 8, 6, 4, 2]).later(4).passes(OWN, "telemetry.continuous");
    sampled_at(&[14, 12, 9, 8, 6, 4, 2]).fails(OWN, "telemetry.continuous", "\"observed\":180");
    sampled_at(&[0]).fails(OWN, "telemetry.continuous", "\"observed\":900");
    sampled_at(&[]).lacks(OWN, "telemetry.continuous", "telemetry.samples", Incomplete);
    fleet.set("telemetry.samples", OWN, "/gpus/4/samples/30/utilization_percent", json!(80)).fails(
        OWN,
        "telemetry.unattributed",
        "80% busy",
    );

    let xids = |code, count, minutes| {
        fleet.set(
            "telemetry.faults",
            OWN,
            "/xids",
            json!(vec![json!({ "code": code, "at": at(minutes) }); count]),
        )
    };
    xids(79, 1, -600).fails(OWN, "telemetry.driver-faults", "Xid 79");
    xids(31, 11, -5).fails(OWN, "telemetry.driver-faults", "\"observed\":11");
    xids(31, 11, -16).passes(OWN, "telemetry.driver-faults");

    let warned = fleet
        .set("occupancy", OWN, "/occupants/0/time_limit_seconds", json!(1800))
        .set("telemetry.traffic", OWN, "/bytes_per_second", json!(50_000_000))
        .set("telemetry.memory", OWN, "/oom_errors", json!(3));
    for rule in ["telemetry.job-lifetime", "telemetry.egress", "memory.pressure"] {
        warned.fails(OWN, rule, "\"level\":\"warn\"");
    }
    assert_eq!(warned.verdict(OWN).decision, Decision::Allow);
}

#[test]
fn the_provider_must_answer_and_the_test_be_recent_and_clean() {
    let fleet = Fleet::new();
    let stated = |pointer, value| fleet.set("architecture", "clinical", pointer, value);
    stated("/storage/separation", json!("none")).fails(
        OWN,
        "storage.segregated",
        "storage.separate",
    );
    stated("/storage/encrypted_at_rest", Value::Null).lacks(
        OWN,
        "storage.segregated",
        "architecture",
        Incomplete,
    );
    stated("/network/separation", json!("none")).fails(
        OWN,
        "network.segmented",
        "network.segmented",
    );
    stated("/management/tenants_reach_bmcs", json!(true)).fails(
        OWN,
        "management.isolated",
        "bmcs_reachable",
    );

    let tested = |pointer, value| fleet.set("pentest", "clinical", pointer, value);
    tested("/scope", json!(["east-west"])).fails(OWN, "network.pen-tested", "lacks `fabric`");
    tested("/findings/-", json!({ "title": "open pkey", "cross_tenant": true, "open": true }))
        .fails(OWN, "network.pen-tested", "open pkey");
    let nearly_a_year = tested("/tested_at", json!(at(2 - 365 * 24 * 60)));
    assert!(nearly_a_year.verdict(OWN).valid_until.unwrap() < at(2));
    nearly_a_year.later(1).passes(OWN, "network.pen-tested");
    nearly_a_year.later(2).fails(OWN, "network.pen-tested", "\"observed\":365");
}

#[test]
fn a_workload_must_be_confined_approved_and_fit() {
    let fleet = Fleet::new();
    assert_eq!(fleet.finding(OWN, "artifacts.signed").outcome, Outcome::NotApplicable);
    let changed = |key: &str, value| running(&fleet, OWN, |workload| workload[key] = value);
    assert_eq!(changed("gpu_memory_mib", json!(81_559)).verdict(OWN).decision, Decision::Allow);
    changed("gpu_memory_mib", json!(81_560)).fails(OWN, "memory.fits", "81559");
    changed("escapes", json!(["host-pid"])).fails(OWN, "workload.confined", "host-pid");
    changed("artifacts", json!([])).fails(OWN, "artifacts.signed", "names no container image");
    changed("artifacts", json!([{ "type": "image", "name": "trainer:latest" }])).fails(
        OWN,
        "artifacts.signed",
        "not pinned",
    );
    changed("artifacts", json!([{ "type": "image", "name": "x", "digest": OTHER_DIGEST }])).fails(
        OWN,
        "artifacts.signed",
        "in no release",
    );
    changed("owner", json!("ads")).fails(OWN, "tenancy.reserved", "the tenant is ads");
    // Neither the flag nor the label can lower the other.
    let lowered = changed("class", json!("sensitive"))
        .asked(|question| question.class = Some("general".into()));
    assert_eq!(lowered.verdict(OWN).class.name(), "sensitive");
}

#[test]
fn general_work_is_held_to_more_only_beside_sensitive_work() {
    let fleet = partitioned(&Fleet::new());
    const RULE: &str = "tenancy.neighbours";
    let unpinned = json!([{ "type": "image", "name": "anything:latest" }]);
    let general = |fleet: &Fleet| {
        running(fleet, SHARED, |workload| {
            workload["class"] = json!("general");
            workload["artifacts"] = unpinned.clone();
        })
    };
    general(&fleet.configured("[tenants.speech]\nclass = \"general\"")).passes(SHARED, RULE);
    // Work with no label was admitted as the pool's highest class.
    general(&fleet).fails(SHARED, RULE, "not pinned");
    general(&fleet.set("occupancy", SHARED, "/occupants/1/workload/class", json!("phi"))).fails(
        SHARED,
        RULE,
        "not pinned",
    );
    general(&fleet.configured("[tenants.speech]\nclass = \"sensitive\"")).fails(
        SHARED,
        RULE,
        "not pinned",
    );
    // And in the other order.
    running(
        &fleet.set("occupancy", SHARED, "/occupants/1/workload/artifacts", unpinned.clone()),
        SHARED,
        |_| {},
    )
    .fails(SHARED, RULE, "pod speech/train");
}

/// The fleet as it was some minutes ago, when another workload held GPU 5.
fn with_earlier_job(fleet: &Fleet, node: &str, owner: &str, minutes: i64) -> Fleet {
    let mut job = pod(fleet, node, 0);
    job["id"] = json!("earlier");
    job["workload"]["owner"] = json!(owner);
    let grant = json!({ "workload": "earlier", "device": gpu(node, 5) });
    fleet
        .plus(fleet.doc("occupancy", node).with("/occupants/-", job).dated(minutes))
        .plus(fleet.doc("assignment.grants", node).with("/grants/-", grant).dated(minutes))
}

#[test]
fn a_use_that_the_clearing_log_omits_still_needs_clearing() {
    let fleet = partitioned(&Fleet::new());
    with_earlier_job(&fleet, OWN, "radiology", -60).passes(OWN, "memory.cleared");
    let after_rival = with_earlier_job(&fleet, OWN, "rival", -60);
    after_rival.fails(OWN, "memory.cleared", "the tenant rival used it");
    after_rival.set("clearing", OWN, "/records/5/at", json!(at(-30))).passes(OWN, "memory.cleared");
    let general = with_earlier_job(&fleet, SHARED, "rival", -2)
        .asked(|question| question.class = Some("general".into()));
    general.fails(SHARED, "tenancy.neighbours", "was not cleared");
}

#[test]
fn a_job_that_has_just_ended_explains_its_last_sample() {
    let fleet = Fleet::new();
    let busy = fleet
        .doc("telemetry.samples", OWN)
        .with("/gpus/5/samples", json!([{ "at": at(-1), "utilization_percent": 97 }]));
    let fleet = fleet.without("telemetry.samples", OWN).plus(busy);
    fleet.fails(OWN, "telemetry.unattributed", "97% busy");
    with_earlier_job(&fleet, OWN, "radiology", -1).passes(OWN, "telemetry.unattributed");
}

#[test]
fn a_pod_that_no_list_of_grants_saw_may_have_had_any_free_gpu() {
    let fleet = Fleet::new();
    let after = |gpus: u32, has_claims: bool| {
        let mut job = pod(&fleet, OWN, 0);
        (job["id"], job["gpus"], job["has_claims"]) =
            (json!("brief"), json!(gpus), json!(has_claims));
        job["workload"]["owner"] = json!("rival");
        fleet.plus(fleet.doc("occupancy", OWN).with("/occupants/-", job).dated(-1))
    };
    after(0, false).passes(OWN, "memory.cleared");
    after(1, false).fails(OWN, "memory.cleared", "the tenant rival used it");
    after(0, true).fails(OWN, "memory.cleared", "the tenant rival used it");
}
