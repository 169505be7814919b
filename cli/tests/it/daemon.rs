//! A gate that runs beside a test, and calls to it.

pub(crate) use poolproof_testkit::daemon::{Daemon, eventually, free_ports, until_it_says};
use poolproof_testkit::postgres::Postgres;
use poolproof_testkit::shell::Shell;
use serde_json::Value;

pub(crate) struct Gate {
    pub(crate) daemon: Daemon,
    pub(crate) caller: Caller,
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) url: String,
    pub(crate) token: Option<String>,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) text: String,
}

impl Gate {
    /// A gate on the site in the shell's folder, once it is ready.
    pub(crate) fn start(shell: &Shell, options: &str) -> Self {
        Self::run(shell, "gate", &format!("poolproof serve --listen 127.0.0.1:0 {options}"))
    }

    pub(crate) fn replica(postgres: &Postgres<'_>, name: &str) -> Self {
        let command = format!("poolproof serve --listen 127.0.0.1:0 --database {}", postgres.url());
        Self::run(postgres.shell, name, &command)
    }

    pub(crate) fn run(shell: &Shell, name: &str, command: &str) -> Self {
        let mut daemon = Daemon::start(shell, name, command);
        eventually("the gate has loaded", || {
            assert_eq!(daemon.child.try_wait().unwrap(), None, "{}", daemon.log());
            daemon.log().contains("loaded the configuration")
        });
        let log = daemon.log();
        let url = log.split_once("listening on ").unwrap().1.split('"').next().unwrap().to_owned();
        Self { daemon, caller: Caller { url, token: None } }
    }

    /// The entries of a decision log on standard output.
    pub(crate) fn decisions(&self) -> Vec<Value> {
        let log = self.daemon.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line.get("decision").is_some()).collect()
    }
}

impl std::ops::Deref for Gate {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Caller {
    /// `None` if the gate has gone.
    pub(crate) fn call(&self, method: &str, path: &str, body: &str) -> Option<Reply> {
        let mut request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let agent: ureq::Agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut response = agent.run(request.body(body).unwrap()).ok()?;
        Some(Reply {
            status: response.status().as_u16(),
            text: response.body_mut().read_to_string().ok()?,
        })
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.call("GET", path, "").expect(path)
    }

    pub(crate) fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.call("POST", path, &body.to_string()).expect(path)
    }

    /// What became of one document.
    pub(crate) fn send(&self, line: &str) -> Value {
        self.post("/v1/evidence", line).json()["documents"][0]["status"].take()
    }

    pub(crate) fn allows(&self, path: &str) -> bool {
        self.get(path).is(200, "decision").json()["decision"] == "allow"
    }
}

impl Reply {
    #[track_caller]
    pub(crate) fn is(self, status: u16, saying: &str) -> Self {
        assert!(
            self.status == status && self.text.contains(saying),
            "{}: {:.3000}",
            self.status,
            self.text
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }
}
