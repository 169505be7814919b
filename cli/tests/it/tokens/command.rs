//! `poolproof token`, against a stand-in for the agent's socket.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};

use poolproof_testkit::shell::Shell;
use serde_json::{Value, json};

use crate::daemon::{Daemon, eventually};

const TOKEN: &str = "poolproof token --audience vault --socket agent.sock";

/// Gives a function that sets the agent's answer.
pub(crate) fn agent(shell: &Shell) -> impl Fn(Value) + use<> {
    let listener = UnixListener::bind(shell.path("agent.sock")).unwrap();
    let answer = Arc::new(Mutex::new(Value::Null));
    let shared = answer.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.read_to_end(&mut Vec::new()).unwrap();
            stream.write_all(shared.lock().unwrap().to_string().as_bytes()).ok();
        }
    });
    move |new| *answer.lock().unwrap() = new
}

pub(crate) fn issued(token: &str) -> Value {
    json!({ "issued": { "token": token, "expires_in": 2 } })
}

#[test]
fn it_exits_by_the_answer_and_only_an_allow_leaves_a_file() {
    let shell = Shell::new();
    shell.run(&format!("{TOKEN} --timeout 1s")).refuses("no agent with --token-socket");
    let answer = agent(&shell);
    for (refusal, code) in [("denied", 1), ("settling", 1), ("failed", 2), ("unavailable", 2)] {
        answer(issued("first"));
        assert_eq!(shell.run(TOKEN).exits(0).out, "first\n");
        assert!(
            !shell.run(&format!("{TOKEN} --out jwt --format json")).exits(0).out.contains("first")
        );
        assert_eq!(shell.read("jwt"), "first");
        assert_eq!(shell.path("jwt").metadata().unwrap().permissions().mode() & 0o777, 0o600);

        answer(json!({ refusal: "the reasons" }));
        let ran = shell.run(&format!("{TOKEN} --out jwt --timeout 1s")).exits(code);
        assert!(ran.err.contains("the reasons") && ran.out.is_empty(), "{ran:?}");
        assert!(!shell.path("jwt").exists());
    }
}

#[test]
fn a_sidecar_keeps_the_file_fresh_through_an_outage_and_ends_on_a_deny_or_a_signal() {
    let shell = Shell::new();
    let answer = agent(&shell);
    let start = || Daemon::start(&shell, "token", &format!("{TOKEN} --out jwt --keep-fresh"));
    let holds = |token: Option<&str>| {
        eventually(&format!("the file has {token:?}"), || {
            std::fs::read_to_string(shell.path("jwt")).ok().as_deref() == token
        });
    };
    answer(issued("first"));
    let mut sidecar = start();
    holds(Some("first"));
    for passing in ["unavailable", "failed", "settling"] {
        answer(json!({ passing: "not now" }));
        holds(None);
        answer(issued("second"));
        holds(Some("second"));
    }
    answer(json!({ "denied": "an intruder" }));
    assert_eq!(sidecar.child.wait().unwrap().code(), Some(1));
    holds(None);
    sidecar.logs("an intruder");

    answer(issued("third"));
    let mut sidecar = start();
    holds(Some("third"));
    shell.run(&format!("kill {}", sidecar.child.id())).exits(0);
    assert_eq!(sidecar.child.wait().unwrap().code(), Some(0));
    holds(None);
}
