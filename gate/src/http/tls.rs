//! The gate's certificate, which is read again whenever its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use poolproof_evidence::bounds::POLICY_FILE_BYTES;
use poolproof_evidence::envelope::Chain;
use poolproof_evidence::syntax::Problem;
use poolproof_protocol::ciphers;
use poolproof_site::FileStamps;
use prometheus_client::metrics::gauge::Gauge;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

pub(crate) struct TlsFiles {
    chain: PathBuf,
    key: PathBuf,
    stamps: FileStamps,
    current: Arc<Current>,
    config: ServerConfig,
    /// When the certificate ends, in Unix time.
    end: Gauge,
}

#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.0.read()))
    }
}

impl TlsFiles {
    pub(crate) fn read(chain: PathBuf, key: PathBuf, end: Gauge) -> Result<Self, Problem> {
        let stamps = FileStamps::of([chain.clone(), key.clone()]);
        let current = Arc::new(Current(RwLock::new(read_pair(&chain, &key, &end)?)));
        let config = ServerConfig::builder_with_provider(ciphers())
            .with_safe_default_protocol_versions()
            .map_err(|error| Problem::new("TLS", error.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(current.clone());
        Ok(Self { chain, key, stamps, current, config, end })
    }

    /// Reloads the files when they change. If certificate and key do not match, the old pair stays,
    /// since the second file may not be written yet.
    pub(crate) fn watch(self, tasks: &mut crate::tasks::Tasks) -> TlsAcceptor {
        let Self { chain, key, mut stamps, current, config, end } = self;
        tasks.every(Duration::from_secs(1), "watch the certificate", move || {
            let now = stamps.again();
            if std::mem::replace(&mut stamps, now) != stamps {
                match read_pair(&chain, &key, &end) {
                    Ok(pair) => {
                        *current.0.write() = pair;
                        tracing::info!("loaded a new certificate");
                    }
                    Err(problem) => tracing::warn!("keeping the old certificate: {problem}"),
                }
            }
            Ok::<_, std::convert::Infallible>(())
        });
        Arc::new(config).into()
    }
}

fn read_pair(chain: &Path, key: &Path, end: &Gauge) -> Result<Arc<CertifiedKey>, Problem> {
    let read = |path| poolproof_files::read_source(path, POLICY_FILE_BYTES);
    let (chain, key) = (read(chain)?, read(key)?);
    let certificates =
        CertificateDer::pem_slice_iter(chain.text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let certificates = certificates.ok().filter(|all| !all.is_empty());
    let certificates =
        certificates.ok_or_else(|| Problem::new(&chain.name, "it has no certificate in PEM"))?;
    let private = PrivateKeyDer::from_pem_slice(key.text.as_bytes())
        .map_err(|_| Problem::new(&key.name, "it has no unencrypted private key in PEM"))?;
    let pair = CertifiedKey::from_der(certificates, private, &ciphers());
    let unfit = |error| Problem::new(&key.name, format!("it does not fit {}: {error}", chain.name));
    let pair = pair.map_err(unfit)?;
    end.set(
        Chain::from_pem(&chain.text)
            .ok()
            .and_then(|chain| chain.leaf_end())
            .map_or(0, |at| at.as_second()),
    );
    Ok(Arc::new(pair))
}
