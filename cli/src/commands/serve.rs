use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use poolproof_gate::{Options, kubernetes};

use super::Outcome;
use crate::Answer;
use crate::arguments::SiteFolder;
use crate::signer;

#[derive(Args)]
pub(crate) struct Serve {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8470")]
    listen: SocketAddr,
    /// The certificate chain to serve. It is read again when it changes
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Where the evidence that is sent is kept [default: evidence/gate in the site]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// The file to append each decision to [default: standard output]
    #[arg(long, value_name = "FILE")]
    decision_log: Option<PathBuf>,
    /// Admit and steer the pods of the cluster that it runs in, or that KUBECONFIG names
    #[arg(long)]
    kubernetes: bool,
    /// The private key with which to sign each node's occupancy
    #[arg(long, value_name = "FILE", requires = "kubernetes")]
    key: Option<PathBuf>,
    /// That key's certificate, followed by any intermediates, for a signer with a `ca`
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    #[command(flatten)]
    site: SiteFolder,
}

impl Serve {
    pub(super) fn run(self) -> Outcome {
        let signer =
            self.key.map(|key| signer::read_identity(&key, self.cert.as_deref())).transpose()?;
        poolproof_gate::serve(Options {
            site: self.site.path,
            store: self.store,
            listen: self.listen,
            tls: self.tls_cert.zip(self.tls_key),
            decision_log: self.decision_log,
            kubernetes: self.kubernetes.then_some(kubernetes::Options { signer }),
        })?;
        Ok(Answer::Yes)
    }
}
