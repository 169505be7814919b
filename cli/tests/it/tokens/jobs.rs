//! What the gate answers when a node's agent asks for a job.

use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::envelope::Envelope;
use poolproof_evidence::syntax::Digest;
use poolproof_testkit::shell::Shell;
use serde_json::{Value, json};

use super::{turn_on, verified};
use crate::agent::pool::{Pool, UNATTESTED};
use crate::daemon::{Daemon, Gate, Reply, eventually, until_it_says};

const ISSUER: &str = "https://gate.example.com";
const KEY_SET: &str = "/.well-known/jwks.json";

/// A proved pool whose first node runs the job 7 of the tenant `vision`.
struct Running {
    _agents: Vec<Daemon>,
    gate: Gate,
    pool: Pool,
}

impl Running {
    fn on(nodes: usize) -> Self {
        let pool = Pool::new(nodes, "--agents");
        // These requests bypass the agent, which would otherwise read Slurm's queue for them.
        pool.configure(&format!("{UNATTESTED}[max_age]\noccupancy = '21s'"));
        turn_on(&pool.shell, ISSUER);
        let gate = pool.gate("--token-key keys/token.key");
        let agents = pool.prove(&gate, "--clear reset");
        pool.host(0).set_jobs(&[(7, "vision", 0)]);
        let running = Self { _agents: agents, gate, pool };
        running.until("\"token\"");
        running
    }

    /// The request of the agent of `signer`.
    fn ask_as(&self, signer: &str, node: &str, token: &Value) -> Reply {
        let file = |name| self.pool.shell.path(&format!("hosts/{signer}/state/{name}"));
        let own =
            poolproof_files::read_identity(&file("node.key"), Some(&file("node.pem"))).unwrap();
        let request = json!({ "node": node, "at": Timestamp::now(), "key": own.key.public_pem(), "token": token });
        let envelope = Envelope::sign(request.to_string().into_bytes(), &own.key, &own.chain);
        self.gate.post("/v1/agent/token", envelope.unwrap().to_json().unwrap())
    }

    fn ask(&self) -> Reply {
        self.ask_as("gpu-001", "gpu-001", &json!({ "job": "7", "audience": "vault" }))
    }

    #[track_caller]
    fn until(&self, saying: &str) {
        until_it_says(saying, || self.ask().text);
    }

    #[track_caller]
    fn token(&self) -> String {
        let mut last = String::new();
        until_it_says("\"token\"", || {
            last = self.ask().text;
            last.clone()
        });
        serde_json::from_str::<Value>(&last).unwrap()["token"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn claims(&self) -> Value {
        verified(&self.token(), &self.gate.get(KEY_SET).json()).unwrap()
    }
}

#[test]
fn a_token_states_the_verdict_on_the_job_that_its_own_node_names() {
    let running = Running::on(2);
    let (claims, Running { gate, pool, .. }) = (running.claims(), &running);
    let expected = json!({
        "iss": ISSUER, "aud": "vault", "sub": "gpus:sensitive:vision", "pool": "gpus", "node": "gpu-001",
        "tenant": "vision", "class": "sensitive", "basis": "declared", "attested": [], "waived": false, "waivers": [],
    });
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(claims[name], *value));
    assert!(claims["relaxations"].to_string().contains("attestation.hardware"), "{claims}");

    let digest = |line: &&str| json!(Digest::of(line.as_bytes())) == claims["verdict"];
    eventually("the verdict is logged", || gate.daemon.log().lines().any(|line| digest(&line)));
    let entry: Value =
        serde_json::from_str(gate.daemon.log().lines().find(digest).unwrap()).unwrap();
    assert_eq!((&entry["via"], &entry["decision"]), (&json!("token"), &json!("allow")));
    // It is dated ten seconds back, and ends with the `occupancy`.
    let life = claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap();
    assert!((13..=31).contains(&life), "{claims}");

    let job = |id: &str, audience: &str| json!({ "job": id, "audience": audience });
    running.ask_as("gpu-001", "gpu-001", &job("8", "vault")).is(409, "shows job 8");
    running.ask_as("gpu-002", "gpu-002", &job("7", "vault")).is(409, "shows job 7");
    running.ask_as("gpu-002", "gpu-001", &job("7", "vault")).is(401, "");
    running.ask_as("gpu-001", "gpu-001", &job("7", " ")).is(400, "the audience");
    running.ask_as("gpu-001", "gpu-001", &Value::Null).is(400, "it names no job");
    gate.post("/v1/agent/token", job("7", "vault")).is(400, "");
    gate.post("/v1/token", json!({ "audience": "vault" })).is(404, "without --kubernetes");

    // Another tenant's job ends on the other GPU, which cannot be cleared for now.
    let host = pool.host(0);
    host.set_fault("[ $1 != --gpu-reset ] || exit 255");
    host.epilog((9, "speech", 1));
    running.until("memory.cleared");
    running.ask().is(423, "memory.cleared");
    host.set_fault("");
    running.token();

    let _intruder = pool.host(0).intrude(0);
    until_it_says("breach", || gate.get("/v1/incidents").text);
    running.ask().is(403, "assignment.");
}

#[test]
fn a_pool_in_audit_mode_gets_no_token_without_a_waiver_and_the_token_lists_that() {
    let running = Running::on(1);
    running.pool.reconfigure(|config| {
        config
            .replace("[pools.gpus]", "[pools.gpus]\nmode = 'audit'")
            .replace("\n[limits]", "\n[limits]\nrequire_confidential_vm = true")
    });
    running.until("attestation.confidential-vm");
    running.ask().is(403, "attestation.confidential-vm");

    let until = Timestamp::from_second(Timestamp::now().as_second()).unwrap()
        + SignedDuration::from_secs(25);
    let waiver = json!({
        "kind": "waiver", "pool": "gpus", "until": until, "rule": "attestation.confidential-vm",
        "nodes": ["*"], "reason": "another tenant's delivery is late",
    });
    running.pool.shell.write("waiver.yaml", waiver.to_string());
    let sign = "poolproof sign waiver.yaml --observed-at now --key keys/operator.key >>evidence/gpus.jsonl";
    running.pool.shell.run(sign).exits(0);
    let claims = running.claims();
    assert_eq!(claims["waived"], true);
    assert_eq!(claims["waivers"][0]["rule"], "attestation.confidential-vm");
    assert!(claims["exp"].as_i64().unwrap() <= until.as_second(), "{claims}");
    assert!(!claims.to_string().contains("delivery"));
}

#[test]
fn the_key_is_rotated_and_revoked_as_the_manual_says() {
    let running = Running::on(1);
    let Running { gate, pool, .. } = &running;
    let discovery = gate.get("/.well-known/openid-configuration").json();
    assert_eq!(discovery["issuer"], ISSUER);
    assert_eq!(discovery["jwks_uri"], format!("{ISSUER}{KEY_SET}"));
    let (old, old_keys) = (running.token(), gate.get(KEY_SET).json());
    let published = |count: usize| {
        let keys = || gate.get(KEY_SET).json();
        eventually("the key set has changed", || keys()["keys"].as_array().unwrap().len() == count);
        keys()
    };

    pool.shell.run("poolproof key new keys/next --algorithm p256").exits(0);
    pool.reconfigure(|config| config.replace("token.pub\"", "token.pub\", \"keys/next.pub\""));
    let both = published(2);
    assert!(!both.to_string().contains("\"d\""));
    pool.shell.run("mv keys/next.key keys/token.key").exits(0);
    eventually("it signs with the new key", || verified(&running.token(), &old_keys).is_none());
    assert!(verified(&old, &both).is_some() && verified(&running.token(), &both).is_some());

    pool.configure("[revoked]\nkeys = ['keys/next.pub']");
    assert_eq!(published(1), old_keys);
    running.ask().is(503, "is revoked");
}

#[test]
fn a_mistake_in_the_setup_is_named() {
    let shell = Shell::new();
    shell.run("poolproof init; poolproof key new keys/other; cp poolproof.toml plain").exits(0);
    Gate::start(&shell, "").get(KEY_SET).is(404, "no [tokens] table");
    turn_on(&shell, ISSUER);
    Gate::start(&shell, "").post("/v1/token", "{}").is(404, "without --token-key");
    shell.run("poolproof serve --listen 127.0.0.1:0 --token-key keys/other.key").refuses("P-256");

    let good = shell.read("poolproof.toml");
    for (config, saying) in [
        (good.replace(ISSUER, "http://gate.example.com"), "no issuer's URL"),
        (good.replace(ISSUER, "http://localhost:1@example.com"), "no issuer's URL"),
        (good.replace(ISSUER, "https://gate.example.com/"), "no slash at its end"),
        (good.replace("token.pub", "other.pub"), "P-256"),
        (good.replace("\"keys/token.pub\"", ""), "has no `keys`"),
        (good.clone() + "lifetime = '2h'", "from 5s to 1h"),
    ] {
        shell.write("poolproof.toml", config);
        shell.run("poolproof check").refuses(saying);
    }
}
