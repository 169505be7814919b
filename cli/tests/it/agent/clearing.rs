//! GPUs between tenants, and the log of that.

use poolproof_testkit::shell::Shell;
use serde_json::json;

use super::pool::{DEDICATED, Pool, UNATTESTED};
use crate::daemon::eventually;

const FIRST: (u32, &str, u32) = (1, "vision", 0);

#[test]
fn the_next_tenant_waits_for_the_record() {
    let pool = Pool::new(1, "--agents");
    pool.configure(UNATTESTED);
    let (gate, host) = (pool.gate(""), pool.host(0));
    let _agents = pool.prove(&gate, "--clear reset");
    let allows = |tenant: &str| gate.allows(&format!("/v1/nodes/gpu-001?tenant={tenant}"));
    eventually("the gate allows", || allows("speech"));

    // When the epilog ends, the gate knows of the use, and nothing could clear it.
    host.set_fault("[ $1 != --gpu-reset ] || { echo 'In use by another client'; exit 255; }");
    host.set_jobs(&[FIRST]);
    host.epilog(FIRST).exits(0);
    host.set_jobs(&[]);
    assert!(!allows("speech") && allows("vision"));
    assert!(
        host.logged("failed")[0]["reason"].as_str().unwrap().contains("In use by another client")
    );
    pool.shows("FAIL     memory.cleared", "--tenant speech");

    host.set_fault("");
    eventually("it is cleared", || allows("speech"));
    let record = host.logged("cleared").pop().unwrap();
    assert_eq!(record["done"], format!("nvidia-smi --gpu-reset -i {}", host.gpu(0)));
    assert_eq!((&record["method"], &record["check"]["used_mib"]), (&json!("reset"), &json!(1)));

    let log = "hosts/gpu-001/state/clearing.jsonl";
    let head =
        pool.shell.run(&format!("poolproof verify clearing {log} --format json")).exits(0).json();
    let verify =
        format!("poolproof verify clearing - --head {}", head["head"]["digest"].as_str().unwrap());
    pool.shell.run(&format!("{verify} <{log}")).exits(0);
    for (edit, saying) in [
        ("s/vision/speech/", "does not follow"),
        ("3d", "line 3 does not follow"),
        ("$d", "cut short"),
    ] {
        pool.shell.run(&format!("sed '{edit}' {log} | {verify}")).exits(1).prints(saying);
    }
}

#[test]
fn no_reset_takes_a_busy_gpu_or_its_peer() {
    let pool = Pool::new(1, DEDICATED);
    let (gate, host) = (pool.gate(""), pool.host(0));
    host.write("gpus/report.xml", &host.read("gpus/report.xml").replace("Hopper", "Volta"));
    host.write("gpus/topology", "\tGPU0\tGPU1\nGPU0\t X \tNV2\nGPU1\tNV2\t X \n");
    let process = host.intrude(0);
    let agent = host.agent(&gate, "--clear reset");
    assert!(host.awaits(1, "failed")["reason"].as_str().unwrap().contains("NVLink peer"));

    // A grant keeps a GPU busy, with or without a process.
    drop(agent);
    host.set_jobs(&[FIRST]);
    drop(process);
    let _agent = host.agent(&gate, "--clear reset");
    assert_eq!(host.awaits(2, "failed")["gpu"], host.gpu(1));
    assert_eq!(host.read("gpus/resets"), "");

    host.epilog(FIRST).exits(0);
    assert_eq!(host.read("gpus/resets"), format!("{},{}\n", host.gpu(0), host.gpu(1)));
}

#[test]
fn a_scrubber_that_finds_its_canary_clears_nothing() {
    let pool = Pool::new(1, DEDICATED);
    let (gate, host) = (pool.gate(""), pool.host(0));
    let script = "#!/bin/sh\n[ $1 = $CUDA_VISIBLE_DEVICES ] && echo \"{\\\"searched_mib\\\": 81000, \\\"matches\\\": $(cat matches)}\"";
    host.write("scrub", script);
    host.write("matches", "3");
    pool.shell.run("chmod +x hosts/gpu-001/scrub").exits(0);
    let _agent = host.agent(&gate, "--clear scrubber --scrubber /scrub");
    pool.approve();
    pool.shows("FAIL     memory.cleared", "");
    assert_eq!(host.awaits(1, "cleared")["check"]["canary"]["matches"], 3);

    host.write("matches", "0");
    pool.shows("ALLOW", "");
    let digest = pool.shell.run("sha256sum <hosts/gpu-001/scrub | head -c 64").out;
    assert!(host.logged("cleared").pop().unwrap()["done"].as_str().unwrap().ends_with(&digest));
}

#[test]

fn our_scrubber_overwrites_all_and_reports_what_stays() {
    let shell = Shell::new();
    shell.run("cc -shared -fPIC -O -o libcuda.so.1 $CHECKOUT/testdata/libcuda.c").exits(0);
    shell.run("cc -O2 -o scrub $CHECKOUT/deploy/scrubber/scrub.c -ldl").exits(0);
    let scrub = |fault: &str, device: &str| {
        shell.run(&format!("FAULT={fault} LD_LIBRARY_PATH=. ./scrub {device}"))
    };
    assert_eq!(scrub("", "GPU-1").exits(0).json(), json!({ "searched_mib": 64, "matches": 0 }));
    assert_eq!(scrub("stuck", "GPU-1").json()["matches"], 1);
    assert!(scrub("busy", "GPU-1").exits(1).err.contains("only 32 of 64 MiB are free"));
    assert!(scrub("", "0").exits(1).err.starts_with("usage"));
}

#[test]
fn the_drivers_scrub_counts_only_while_it_is_on() {
    let pool = Pool::new(1, "--agents");
    pool.configure(UNATTESTED);
    let (gate, host) = (pool.gate(""), pool.host(0));
    let _agents = pool.prove(&gate, "");
    host.epilog(FIRST).exits(0);
    assert_eq!(host.logged("cleared").pop().unwrap()["method"], "driver-scrub");
    eventually("the gate allows", || gate.allows("/v1/nodes/gpu-001?tenant=speech"));

    let parameters = host.read("proc/driver/nvidia/params");
    host.write(
        "proc/driver/nvidia/params",
        &parameters.replace("Dwords: \"\"", "Dwords: \"RMDisableScrubOnFree=1\""),
    );
    host.epilog((2, "speech", 1)).exits(0);
    assert!(host.logged("failed")[0]["reason"].as_str().unwrap().contains("RMDisableScrubOnFree"));
    assert_eq!(host.read("gpus/resets"), "");

    // With no gate to keep the next tenant off, Slurm must drain the node.
    drop(gate);
    host.epilog((3, "vision", 1)).refuses("has not acknowledged");
}

#[test]
fn a_stray_process_counts_as_a_use() {
    let pool = Pool::new(1, "--agents");
    pool.configure(UNATTESTED);
    let (gate, host) = (pool.gate(""), pool.host(0));
    let _agents = pool.prove(&gate, "");
    let stranger = host.intrude(1);
    pool.shows("assignment.proved", "");
    drop(stranger);
    let used = host.awaits(1, "used");
    assert_eq!((&used["gpu"], &used["workload"]), (&json!(host.gpu(1)), &json!(null)));
    assert_eq!(host.awaits(3, "cleared")["gpu"], host.gpu(1));
}

#[test]
fn the_epilog_drains_no_node_that_poolproof_does_not_enforce_on() {
    let pool = Pool::new(1, "--agents");
    pool.configure("[gate]\nmode = 'audit'");
    let (gate, host) = (pool.gate(""), pool.host(0));
    host.epilog(FIRST).exits(0);
    let agent = host.agent(&gate, "--clear none");
    eventually("it is briefed", || !host.read("state/briefing.json").is_empty());
    drop(gate);
    host.epilog(FIRST).exits(0);
    assert_eq!(host.logged("used").len(), 1);
    drop(agent);
    host.epilog(FIRST).exits(0);
}
