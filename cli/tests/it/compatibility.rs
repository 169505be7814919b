//! What was released stays: what it stored opens whole, and what programs call is still there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::daemon::Gate;
use crate::gate::database::Postgres;
use crate::shell::{AT, Shell, checkout};

/// A shell for each release, with what `scripts/store-samples.sh` wrote for it.
fn releases() -> Vec<Shell> {
    let folders = std::fs::read_dir(checkout().join("testdata/stored")).unwrap();
    let shells = Vec::from_iter(folders.map(|folder| {
        let shell = Shell::new();
        shell.run(&format!("cp '{}'/* .", folder.unwrap().path().display())).exits(0);
        shell
    }));
    assert!(!shells.is_empty());
    shells
}

#[test]
fn each_releases_site_pack_and_clearing_log_open() {
    for shell in releases() {
        shell.run("tar xf site.tar.gz").exits(0);
        let verdicts = shell.run(&format!("poolproof check --at {AT}")).exits(1).out;
        assert!(
            verdicts.starts_with(&shell.read("site.txt")) && !verdicts.contains("Rejected"),
            "{verdicts}"
        );
        shell.run("poolproof replay pack.zip $(cat pack-trust.txt)").exits(0);
        shell.run("poolproof verify clearing clearing.jsonl").exits(0);
    }
}

fn holds_what_the_agent_sent(gate: &Gate) {
    assert!(!gate.daemon.log().contains("rejected"), "{}", gate.daemon.log());
    gate.get("/v1/pools/gpus/draft").is(200, "GPU-5a119002-0000-4000-8000-000000000001");
}

#[test]
fn each_releases_folder_store_opens() {
    for shell in releases() {
        shell.run("tar xf gate.tar.gz").exits(0);
        holds_what_the_agent_sent(&Gate::start(&shell, ""));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_releases_database_opens() {
    for shell in releases() {
        let postgres = Postgres::new(&shell);
        let restore =
            format!("gunzip <database.sql.gz | psql -Xq -v ON_ERROR_STOP=1 {}", postgres.url());
        shell.run(&format!("tar xf gate.tar.gz; rm -r evidence; {restore}")).exits(0);
        let rows = postgres.sql("SELECT count(*) FROM poolproof_evidence").out;
        let export = format!("poolproof export --database {} --out exported", postgres.url());
        shell.run(&export).prints(&format!("{} documents", rows.trim()));
        holds_what_the_agent_sent(&postgres.replica("gate"));
    }
}

fn add_commands(shell: &Shell, command: &str, names: &mut BTreeSet<String>) {
    let help = shell.run(&format!("{command} -h")).exits(0).out;
    let flags = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let flags =
        flags.filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--")));
    names.extend(
        flags.filter(|flag| *flag != "--help").map(|flag| format!("flag {command} {flag}")),
    );
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap_or_default()
        .lines()
        .take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        if !["", "help"].contains(&name) {
            names.insert(format!("command {command} {name}"));
            add_commands(shell, &format!("{command} {name}"), names);
        }
    }
}

fn add_fields(path: &str, value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, names))
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                names.insert(format!("{path}.{name}"));
                // Those of evidence are in `schemas/`, and in the stored samples.
                if name != "schema" {
                    add_fields(&format!("{path}.{name}"), value, names);
                }
            }
        }
        _ => {}
    }
}

/// `POOLPROOF_UPDATE=1` adds what is new to the file, and never takes anything out.
#[test]
fn no_command_flag_field_route_or_id_has_gone() {
    let (shell, mut names) = (Shell::with_small_demo(&["clinical", "research"]), BTreeSet::new());
    add_commands(&shell, "poolproof", &mut names);
    for (name, command) in [
        ("check", "check --at $AT --workload workload.yaml"),
        ("check", "check --at 2026-09-01T10:00:00Z"),
        ("rollout", "rollout"),
        ("explain", "explain"),
        ("explain RULE", "explain driver.patched"),
        ("key new", "key new made"),
        ("key token", "key token made.token"),
        ("key invite", "key invite gpu-001"),
        ("init", "init --site new"),
        ("draft", "draft --pool clinical"),
        ("policy lint", "policy lint"),
        (
            "verify envelope",
            "verify envelope evidence/clinical/inventory.json --key keys/operator.pub",
        ),
        ("verify clearing", "verify clearing $CHECKOUT/testdata/stored/0.1.0/clearing.jsonl"),
        ("pack", "pack --pool clinical --at $AT --key keys/operator.key --out pack.zip"),
        ("replay", "replay pack.zip"),
        ("questionnaire evaluate", "questionnaire evaluate research.xlsx pack.zip --at $AT"),
    ] {
        add_fields(
            &format!("field {name} "),
            &shell.run(&format!("poolproof {command} --format json")).json(),
            &mut names,
        );
    }
    let explained = shell.run("poolproof explain --format json").json();
    names.extend(
        explained["rules"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("rule {}", it["rule"].as_str().unwrap())),
    );
    for (path, methods) in
        Gate::start(&shell, "").get("/openapi.json").json()["paths"].as_object().unwrap()
    {
        names.extend(
            methods.as_object().unwrap().keys().map(|method| format!("route {method} {path}")),
        );
    }

    let path = checkout().join("testdata/contract.txt");
    let promised: BTreeSet<_> =
        std::fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    assert_eq!(Vec::from_iter(promised.difference(&names)), [""; 0], "these have gone");
    if std::env::var_os("POOLPROOF_UPDATE").is_some() {
        std::fs::write(path, names.iter().map(|name| format!("{name}\n")).collect::<String>())
            .unwrap();
    } else {
        assert_eq!(
            Vec::from_iter(names.difference(&promised)),
            [""; 0],
            "run with POOLPROOF_UPDATE=1"
        );
    }
}
