//! A PostgreSQL connection with a timeout on every call.

use std::error::Error;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use poolproof_evidence::syntax::Problem;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::verifier::AnyHostName;

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const BULK_TIMEOUT: Duration = Duration::from_mins(2);

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// A parsed database URL. It may hold a password, so no message shows it.
#[derive(Clone)]
pub struct DatabaseUrl {
    config: Config,
    /// The file from `sslrootcert`. By default the system's roots are trusted.
    roots: Option<String>,
    /// False for `require` and `verify-ca` with `sslrootcert`, as in libpq.
    checks_host_name: bool,
}

pub(super) fn problem(message: impl Into<String>) -> Problem {
    Problem::new("PostgreSQL", message.into())
}

fn problem_with_cause(error: &tokio_postgres::Error) -> Problem {
    problem(error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}")))
}

impl FromStr for DatabaseUrl {
    type Err = Problem;

    fn from_str(url: &str) -> Result<Self, Problem> {
        let hint =
            "write postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded";
        let bad = || problem("the URL cannot be read").with_hint(hint.to_owned());
        let (base_url, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        if !base_url.starts_with("postgres://") && !base_url.starts_with("postgresql://") {
            return Err(bad());
        }
        // The client library knows neither `sslrootcert` nor the modes that verify.
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        let mut is_lenient = false;
        for setting in query.split('&').filter(|part| !part.is_empty()) {
            match setting.split_once('=') {
                Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
                Some(("sslmode", name @ ("prefer" | "require" | "verify-ca" | "verify-full"))) => {
                    mode = Some(SslMode::Require);
                    is_lenient = matches!(name, "require" | "verify-ca");
                }
                Some(("sslrootcert", path)) => {
                    mode.get_or_insert(SslMode::Require);
                    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
                    roots = Some(path.into_owned()).filter(|path| path != "system");
                }
                _ => others.push(setting),
            }
        }
        let mut config: Config =
            format!("{base_url}?{}", others.join("&")).parse().map_err(|_| bad())?;
        let is_local = config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            }
            Host::Unix(_) => true,
        }) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(mode.unwrap_or(if is_local { SslMode::Disable } else { SslMode::Require }));
        // With several hosts, use the primary, since a standby may lag.
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.application_name("poolproof").connect_timeout(TIMEOUT / 3);
        // With the system's roots the name must be checked, since anybody can get a certificate
        // from them.
        Ok(Self { config, checks_host_name: !is_lenient || roots.is_none(), roots })
    }
}

pub(super) fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum support, which is accepted to avoid OpenSSL and CMake"
    )]
    rustls::crypto::ring::default_provider().into()
}

impl DatabaseUrl {
    fn tls(&self) -> Result<MakeRustlsConnect, Problem> {
        let mut roots = rustls::RootCertStore::empty();
        if self.config.get_ssl_mode() != SslMode::Disable {
            roots.add_parsable_certificates(match &self.roots {
                None => rustls_native_certs::load_native_certs().certs,
                Some(path) => CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect)
                    .map_err(|error| Problem::new(path, error.to_string()))?,
            });
        }
        let config = rustls::ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| problem(error.to_string()))?;
        let config = if self.checks_host_name {
            config.with_root_certificates(roots)
        } else {
            config.dangerous().with_custom_certificate_verifier(Arc::new(AnyHostName(roots)))
        };
        Ok(MakeRustlsConnect::new(config.with_no_client_auth()))
    }
}

pub(super) struct Connection {
    client: Client,
    driver: AbortHandle,
}

impl Connection {
    pub(super) fn open(url: &DatabaseUrl) -> Result<Self, Problem> {
        let tls = url.tls()?;
        let connect = async {
            let (client, socket) = url.config.connect(tls).await?;
            Ok(Self { client, driver: tokio::spawn(socket).abort_handle() })
        };
        wait(TIMEOUT, connect).map_err(|problem| {
            let hint =
                "give the server's CA certificate with sslrootcert=FILE, and also sslmode=verify-ca if its certificate is for another host name; or turn TLS off with sslmode=disable";
            let hint = problem.message.contains("TLS").then(|| hint.to_owned());
            problem.with_hint(hint)
        })
    }

    pub(super) fn run<T>(
        &mut self,
        timeout: Duration,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Problem> {
        wait(timeout, work(&mut self.client))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn wait<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Problem> {
    let runtime = RUNTIME.as_ref().map_err(|error| problem(error.to_string()))?;
    match runtime.block_on(async { tokio::time::timeout(timeout, work).await }) {
        Ok(outcome) => outcome.map_err(|error| problem_with_cause(&error)),
        Err(_) => Err(problem(format!("timed out after {} s", timeout.as_secs()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_goes_without_tls_unasked() {
        for (url, mode) in [
            ("postgres://a:b@127.0.0.1:5/c", SslMode::Disable),
            ("postgresql:///c?host=/run/postgresql", SslMode::Disable),
            ("postgres://db.example.com/c", SslMode::Require),
            ("postgres://localhost/c?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://db.example.com/c?sslmode=prefer", SslMode::Require),
            ("postgres://localhost/c?sslmode=verify-full&user=a", SslMode::Require),
            ("postgres://db.example.com/c?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(url.parse::<DatabaseUrl>().unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn the_last_sslmode_decides_whether_the_host_name_is_checked() {
        for (modes, is_checked) in [
            ("sslmode=require&sslmode=verify-full", true),
            ("sslmode=verify-full&sslmode=verify-ca", false),
        ] {
            let url: DatabaseUrl =
                format!("postgres://db/c?sslrootcert=ca.pem&{modes}").parse().unwrap();
            assert_eq!(url.checks_host_name, is_checked, "{modes}");
        }
    }

    #[test]
    fn no_error_repeats_a_password() {
        for url in
            ["postgres://a:hunter2@b:port/c", "host=b password=hunter2", "postgres://b?hunter2=1"]
        {
            assert!(!url.parse::<DatabaseUrl>().err().unwrap().to_string().contains("hunter2"));
        }
    }
}
