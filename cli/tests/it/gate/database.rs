//! Replicas that share a real PostgreSQL.

use jiff::{SignedDuration, Timestamp};
use poolproof_testkit::fleet::{Fleet, OWN};
use poolproof_testkit::postgres::Postgres;
use poolproof_testkit::shell::Shell;

use super::durability::{fifty_kills, stored_lines};
use super::live::{self, devtools, signed_at};
use crate::daemon::{Daemon, Gate, eventually, until_it_says};

const CLINICAL: &str = "/v1/pools/clinical";

/// Adds a document, as a gate would have at that time.
fn put(postgres: &Postgres<'_>, line: &str, at: Timestamp) {
    let row = format!(
        "SELECT length, '{at}', 1, decode('{}', 'hex') FROM poolproof_log",
        hex::encode(line)
    );
    postgres.sql(&format!(
        "UPDATE poolproof_log SET length = length + 1; INSERT INTO poolproof_evidence {row}"
    ));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn fifty_kills_under_load_lose_nothing() {
    let fleet = Fleet::in_folder(Shell::with_current_demo(&["clinical"]));
    let postgres = Postgres::new(&fleet.shell);
    let database = format!("--database {}", postgres.url());
    fifty_kills(&fleet, &database, &format!("poolproof export {database}"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_agree_and_recover_from_its_crash() {
    let fleet = live::site();
    let mut postgres = Postgres::new(&fleet.shell);
    let [one, other] = std::thread::scope(|scope| {
        ["one", "other"]
            .map(|name| {
                scope.spawn({
                    let postgres = &postgres;
                    move || Gate::replica(postgres, name)
                })
            })
            .map(|thread| thread.join().unwrap())
    });
    let (older, newer) = (devtools(&fleet, OWN, false), devtools(&fleet, OWN, true));
    assert_eq!(one.send(&newer), "stored");
    eventually("the other denies", || !other.allows(CLINICAL));
    assert_eq!([other.send(&older), other.send(&newer)], ["outdated", "known"]);

    postgres.stop();
    let mended = devtools(&fleet, OWN, false);
    other.post("/v1/evidence", &mended).is(507, "send it again");
    assert!(!one.allows(CLINICAL) && !other.allows(CLINICAL));
    until_it_says("poolproof_database_current 0", || one.get("/metrics").text);
    fleet
        .shell
        .run(&format!("poolproof serve --listen 127.0.0.1:0 --database {}", postgres.url()))
        .refuses("PostgreSQL");

    postgres.start();
    eventually("it stores again", || other.post("/v1/evidence", &mended).status == 200);
    eventually("the one allows", || one.allows(CLINICAL));
    one.get("/metrics").is(200, "poolproof_database_current 1");

    // As after a restore: no verdict goes back, and what comes later is still shared.
    assert_eq!(one.send(&devtools(&fleet, OWN, true)), "stored");
    eventually("the other denies", || !other.allows(CLINICAL));
    postgres.sql(
        "DELETE FROM poolproof_evidence WHERE position > 2; UPDATE poolproof_log SET length = 2",
    );
    eventually("it has read anew", || {
        other.daemon.log().matches("loaded the configuration").count() > 1
    });
    assert!(!other.allows(CLINICAL));
    assert_eq!(one.send(&devtools(&fleet, OWN, false)), "stored");
    eventually("the other allows", || other.allows(CLINICAL));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_is_sealed_exported_and_left_alone_by_an_older_poolproof() {
    let fleet = live::site();
    let postgres = Postgres::new(&fleet.shell);
    let export = |options: &str| {
        fleet.shell.run(&format!("poolproof export --database {} {options}", postgres.url()))
    };
    export("").refuses("no gate has used this database");
    drop(Gate::replica(&postgres, "first"));
    postgres.sql("SELECT max(version) FROM poolproof_schema").prints("2");

    let lines = [40, 20, 2].map(|days| {
        let at = Timestamp::now() - SignedDuration::from_hours(24 * days);
        let line = signed_at(&fleet, fleet.doc("driver.devtools", OWN), at);
        put(&postgres, &line, at);
        line
    });
    Gate::replica(&postgres, "second").daemon.logs("sealed the log");
    // The last row stays in the log, as well as in a segment.
    export("").exits(0).prints("4 documents");
    assert_eq!(stored_lines(&fleet), lines[2..].iter().cloned().collect());
    let as_of = Timestamp::now() - SignedDuration::from_hours(24 * 19);
    fleet
        .shell
        .run(&format!("rm evidence/all.jsonl; poolproof check --at {as_of} --format json"))
        .prints("expired");
    export("").refuses("it is not empty");

    postgres.sql("INSERT INTO poolproof_schema VALUES (1000)");
    export("--out newer").refuses("upgrade poolproof");
    fleet
        .shell
        .run(&format!("poolproof serve --listen 127.0.0.1:0 --database {}", postgres.url()))
        .refuses("version 1000");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_that_fill_several_pages_are_all_read() {
    let fleet = live::site();
    let postgres = Postgres::new(&fleet.shell);
    let gate = Gate::replica(&postgres, "running");
    postgres.sql(
        "UPDATE poolproof_log SET length = 2005; INSERT INTO poolproof_evidence SELECT n, now(), 1, \
         convert_to(repeat('x', CASE WHEN n <= 3 THEN 9 << 20 ELSE 1 END), 'UTF8') FROM generate_series(1, 2005) n",
    );
    put(&postgres, &devtools(&fleet, OWN, true), Timestamp::now());
    eventually("the last row counts", || !gate.allows(CLINICAL));
    assert!(!Gate::replica(&postgres, "new").allows(CLINICAL));
    fleet
        .shell
        .run(&format!("poolproof export --database {}", postgres.url()))
        .prints("2006 documents");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_that_is_given_up_leaves_nothing_waiting() {
    let fleet = live::site();
    let postgres = Postgres::new(&fleet.shell);
    let gate = Gate::replica(&postgres, "gate");
    let hold = "BEGIN; UPDATE poolproof_log SET length = length; SELECT pg_sleep(600)";
    let _holder =
        Daemon::start(&fleet.shell, "holder", &format!("psql -X {} -c '{hold}'", postgres.url()));
    let waiting_for = |what: &str| {
        postgres
            .sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{what}'"))
            .out
    };
    eventually("the row is locked", || waiting_for("PgSleep") == "1\n");
    gate.post("/v1/evidence", devtools(&fleet, OWN, true)).is(507, "send it again");
    eventually("no writer waits", || waiting_for("transactionid") == "0\n");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn tls_is_verified() {
    let shell = Shell::new();
    let script =
        "mkdir postgres; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        for name in ca other; do $new -keyout $name.key -out $name.crt -subj /CN=$name; done
        $new -keyout postgres/tls.key -out postgres/tls.crt -subj /CN=db -CA ca.crt -CAkey ca.key \
          -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    shell.run(script).exits(0);
    let postgres = Postgres::new(&shell);
    let export = |query: &str| {
        shell.run(&format!("poolproof export --database '{}?{query}'", postgres.url()))
    };
    export("sslrootcert=ca.crt").refuses("no gate has used this database");
    export("sslrootcert=other.crt").refuses("sslrootcert=FILE");
    export("sslmode=require").refuses("sslrootcert=FILE");
    let by_another_name = |mode: &str| {
        let url = postgres.url().replace("127.0.0.1", "db.invalid");
        shell.run(&format!("poolproof export --database '{url}?hostaddr=127.0.0.1&{mode}'"))
    };
    by_another_name("sslmode=verify-ca&sslrootcert=ca.crt").refuses("no gate has used");
    by_another_name("sslmode=verify-ca&sslrootcert=other.crt").refuses("sslrootcert=FILE");
    by_another_name("sslmode=verify-full&sslrootcert=ca.crt").refuses("sslmode=verify-ca");
}
