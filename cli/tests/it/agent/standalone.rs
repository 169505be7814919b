//! `agent --once` and `doctor`, which need no gate.

use poolproof_evidence::Gpu;
use poolproof_testkit::shell::{Ran, Shell, corpus};
use serde_json::Value;

use super::pool::{DEDICATED, Pool, STAND_INS};

fn doctor(shell: &Shell, root: &str, options: &str) -> Ran {
    shell.run(&format!("{STAND_INS} poolproof doctor --node gpu-001 --root {root} {options}"))
}

fn rules(report: &Value, standing: &str) -> Vec<String> {
    let rules =
        report["rules"].as_array().unwrap().iter().filter(|rule| rule["standing"] == standing);
    rules.map(|rule| rule["rule"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_round_goes_into_a_file_for_a_site_without_a_network() {
    let pool = Pool::new(1, DEDICATED);
    let once = pool.host(0).command("--once --clear reset --pool gpus --out");
    pool.shell
        .run(&format!("{once} carried; poolproof key certify gpu-001 hosts/gpu-001/state/node.pub"))
        .exits(0);
    pool.shell.run(&format!("{once} evidence")).exits(0);
    pool.approve();
    pool.shell.run("poolproof check").exits(1).prints("set require_chain = false");
    pool.reconfigure(|config| config.replace("require_chain = true", "require_chain = false"));
    pool.shell.run("poolproof check").exits(0);

    pool.host(0).set_fault("exit 9");
    pool.shell.run(&format!("{once} evidence")).exits(1);
    pool.shell.run("poolproof check").exits(1).prints("exit status: 9");
}

#[test]
fn options_that_cannot_work_are_refused() {
    let pool = Pool::new(1, DEDICATED);
    for (options, saying) in [
        ("", "--gate <URL>|--out <DIR>"),
        ("--gate gate.example.com", "write https://HOST:PORT"),
        ("--out x --pool gpus --period 5m", "no gap of two minutes"),
        ("--out x --pool gpus --clear scrubber", "or --scrubber"),
        ("--out x --pool gpus --clear none,reset", "no other way"),
        ("--out x --pool gpus --attest tpm", "needs --nonce"),
        ("--out x --pool gpus --hash etc/passwd", "an absolute path"),
    ] {
        pool.shell.run(&pool.host(0).command(options)).refuses(saying);
    }
    let agent = pool.host(0).start("--out x --pool gpus");
    agent.logs("collecting on gpu-001");
    pool.shell
        .run(&pool.host(0).command("--once --out x --pool gpus"))
        .refuses("another agent is using it");
}

#[test]
fn the_doctor_says_what_a_host_can_prove_and_why_not() {
    let pool = Pool::of_hosts(1, "slurm");
    let (shell, host) = (&pool.shell, pool.host(0));
    doctor(shell, &host.root, "").exits(0).prints("driver 580.178.04, 2 GPUs").prints(&host.gpu(1));
    let healthy = doctor(shell, &host.root, "--format json").json();
    assert!(rules(&healthy, "provable").contains(&"assignment.proved".to_owned()));
    assert!(rules(&healthy, "pending").contains(&"memory.cleared".to_owned()));
    assert_eq!((host.read("gpus/resets").as_str(), host.read("state/node.key").as_str()), ("", ""));

    let open = host.read("proc/driver/nvidia/params").replace("AdminOnly: 1", "AdminOnly: 0");
    host.write("proc/driver/nvidia/params", &open);
    shell.run(&format!("ln -sfn 'pid:[4026532000]' {}/proc/self/ns/pid", host.root)).exits(0);
    doctor(shell, &host.root, "").exits(1).prints("or with hostPID").prints("fix: ");
    let sick = doctor(shell, &host.root, "--format json").json();
    assert!(rules(&sick, "fails").contains(&"driver.debug-off".to_owned()));
    assert!(rules(&sick, "unprovable").contains(&"assignment.proved".to_owned()));

    host.set_fault("echo No devices were found; exit 6");
    doctor(shell, &host.root, "")
        .exits(1)
        .prints("no GPU is in sight")
        .prints("No devices were found");
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn the_agent_sees_in_each_real_capture_what_import_does() {
    let (shell, mut count) = (Shell::new(), 0);
    for capture in std::fs::read_dir(corpus().join("tools/nvidia-smi-xml")).unwrap() {
        let capture = capture.unwrap().path().display().to_string();
        let imported = shell.run(&format!("poolproof import nvidia-smi {capture} --pool p --node n --observed-at now | grep driver.devices"));
        if imported.code != 0 {
            continue;
        }
        count += 1;
        shell.run(&format!("$CHECKOUT/scripts/stand-in-host.sh {count} slurm <{capture}; echo 'cat gpus/report.xml; exit' >{count}/gpus/fault")).exits(0);
        let report = doctor(&shell, &count.to_string(), "--format json").json();
        let read =
            |devices: &Value| serde_json::from_value::<Vec<Gpu>>(devices["gpus"].clone()).unwrap();
        assert_eq!(read(&report["devices"]), read(&imported.json()["predicate"]), "{capture}");
    }
    assert!(count >= 10, "{count}");
}
