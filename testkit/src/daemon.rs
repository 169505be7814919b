//! Programs that run beside a test.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::shell::Shell;

/// Only a test that is failing waits this long.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Waits until something that is looked at again and again has this text.
#[track_caller]
pub fn until_it_says(text: &str, mut look: impl FnMut() -> String) {
    let start = Instant::now();
    loop {
        let seen = look();
        if seen.contains(text) {
            return;
        }
        assert!(start.elapsed() < TIMEOUT, "waited in vain for `{text}` in:\n{seen:.6000}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < TIMEOUT, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Ports that are all different, and free for now.
pub fn free_ports<const N: usize>() -> [u16; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .each_ref()
        .map(|listener| listener.local_addr().unwrap().port())
}

/// It gets SIGKILL when it is dropped.
pub struct Daemon {
    pub child: Child,
    log: PathBuf,
}

impl Daemon {
    /// Its output goes to `logs/NAME.log`.
    pub fn start(shell: &Shell, name: &str, command: &str) -> Self {
        shell.write(&format!("logs/{name}.log"), "");
        let log = shell.path(&format!("logs/{name}.log"));
        let file = || File::options().append(true).open(&log).unwrap();
        let child = shell
            .command(&format!("exec {command}"))
            .stdout(file())
            .stderr(file())
            .spawn()
            .unwrap();
        Self { child, log }
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        until_it_says(text, || self.log());
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> =
                log.lines().rev().filter(|line| !line.contains("\"decision\"")).take(6).collect();
            last.iter().rev().for_each(|line| eprintln!("{}: {line:.500}", self.log.display()));
        }
    }
}
