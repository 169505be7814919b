//! A real PostgreSQL in a scratch folder.

use crate::daemon::{Daemon, free_ports};
use crate::shell::{Ran, Shell};

pub struct Postgres<'a> {
    pub shell: &'a Shell,
    port: u16,
    server: Option<Daemon>,
}

impl<'a> Postgres<'a> {
    pub fn new(shell: &'a Shell) -> Self {
        let mut postgres = Self { shell, port: free_ports::<1>()[0], server: None };
        postgres.start();
        postgres
    }

    pub fn start(&mut self) {
        let command = format!("$CHECKOUT/scripts/postgresql.sh postgres {}", self.port);
        self.server
            .insert(Daemon::start(self.shell, "postgres", &command))
            .logs("ready to accept connections");
    }

    /// As in a crash: it writes nothing more, and must recover.
    pub fn stop(&mut self) {
        let Some(mut server) = self.server.take() else { return };
        self.shell.run(&format!("kill -QUIT {}", server.child.id()));
        server.child.wait().unwrap();
    }

    pub fn url(&self) -> String {
        format!("postgres://poolproof@127.0.0.1:{}/postgres", self.port)
    }

    pub fn sql(&self, statement: &str) -> Ran {
        self.shell.run(&format!("psql -XAt {} -c \"{statement}\"", self.url())).exits(0)
    }
}

impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
