//! What was released stays: what it stored opens whole, and what programs call is still there.

mod contract;
mod fields;

use poolproof_testkit::shell::{AT, Shell, checkout};

use crate::daemon::Gate;
use poolproof_testkit::postgres::Postgres;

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

#[test]
fn each_releases_audit_archive_opens() {
    let mut shells = releases();
    // 0.1.0 had none.
    shells.retain(|shell| shell.path("audit.zip").exists());
    assert!(!shells.is_empty());
    for shell in shells {
        shell.run("poolproof audit --archive audit.zip $(cat audit-options.txt)").exits(0);
        shell.run("tar xf gate.tar.gz; poolproof audit $(cat audit-options.txt)").exits(0);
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
        let exported = shell
            .run(&format!("{export} | grep -o '[0-9]* documents' | cut -d' ' -f1"))
            .exits(0)
            .out;
        if shell.path("audit.zip").exists() {
            // Since 0.1.0, older documents move from that table into segments.
            assert!(exported.trim().parse::<u32>().unwrap() > rows.trim().parse().unwrap());
        } else {
            assert_eq!(exported.trim(), rows.trim());
        }
        holds_what_the_agent_sent(&Gate::replica(&postgres, "gate"));
    }
}
