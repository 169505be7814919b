use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use jiff::SignedDuration;
use poolproof_audit::Assessment;
use poolproof_audit::report::{self, Section};
use poolproof_evidence::bounds;
use poolproof_evidence::syntax::{Digest, Problem, time};
use poolproof_gate::kubernetes::ClusterOptions;
use poolproof_gate::{
    Clock, KeyFiles, Options, Registrar, ReportPage, ReportRenderer, Services, SiteSource,
    StoreAddress, TokenKey,
};
use poolproof_protocol::Client;
use poolproof_site::NodeCa;

use super::{Outcome, advisories};
use crate::arguments::SiteFolder;
use crate::{ExitStatus, allocator};

#[derive(Args)]
#[command(group = ArgGroup::new("storage").args(["store", "database"]))]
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
    /// The folder in which to store received evidence [default: evidence/gate in the site]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Store evidence in PostgreSQL, which replicas can share:
    /// postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "POOLPROOF_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// The file to append each decision to [default: standard output]
    #[arg(long, value_name = "FILE")]
    decision_log: Option<PathBuf>,
    /// Run admission and set node labels for the cluster that the gate runs in, or that KUBECONFIG
    /// names
    #[arg(long)]
    kubernetes: bool,
    /// Read the site from the ConfigMaps NAME-0, NAME-1 and so on in the gate's namespace, and apply each change at once
    #[arg(long, value_name = "NAME", requires_all = ["kubernetes", "storage"], conflicts_with = "path")]
    site_config_map: Option<String>,
    /// A file with the secret that the API server adds to the webhooks' paths, as /SECRET
    #[arg(long, value_name = "FILE", requires = "kubernetes")]
    webhook_secret: Option<PathBuf>,
    /// The name of the chart's release. The gate keeps its webhooks' credentials up to date, and
    /// accepts its service accounts
    #[arg(long, value_name = "NAME", requires = "kubernetes")]
    release: Option<String>,
    /// Make a TLS certificate for these names and addresses, and keep it in the release's Secret
    #[arg(
        long,
        value_name = "NAME",
        requires = "release",
        conflicts_with = "tls_cert",
        value_delimiter = ','
    )]
    tls_name: Vec<String>,
    /// A pull secret for the site's [[registries]], as in Docker's config.json
    #[arg(long, value_name = "FILE", requires = "kubernetes")]
    registry_auth: Vec<PathBuf>,
    /// Answer Kueue's admission checks whose controller is poolproof/gate
    #[arg(long, requires = "kubernetes")]
    kueue: bool,
    /// The private key with which to sign the gate's own evidence, checkpoints and audit summaries.
    /// It is read again when it changes
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// That key's certificate, followed by any intermediates, for a signer with a `ca`
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    /// The P-256 key with which to sign workloads' tokens, for a site with [tokens]. It is read again
    /// when it changes
    #[arg(long, value_name = "FILE")]
    token_key: Option<PathBuf>,
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    enrolment: Enrolment,
    #[command(flatten)]
    services: ServiceOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Enrolling nodes")]
struct Enrolment {
    /// The private key of the nodes' CA. Its certificate must be beside it, as NAME.pem
    #[arg(long, value_name = "FILE", requires = "key")]
    enrol_key: Option<PathBuf>,
    /// How long a node's certificate is valid. It is renewed after a third of that time
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = time::length)]
    enrol_for: SignedDuration,
    /// The service account whose pods may enrol their own nodes
    #[arg(long, value_name = "NAMESPACE/NAME", requires_all = ["enrol_key", "kubernetes"], value_parser = account)]
    enrol_account: Option<String>,
    /// Enrol only TPMs that these manufacturers' CAs have certified
    #[arg(long, value_name = "PEM", requires = "enrol_key")]
    tpm_roots: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Services that the gate calls")]
struct ServiceOptions {
    /// Fetch NVIDIA's security bulletins from here each day, or never with `off`
    #[arg(long, value_name = "URL", env = advisories::URL_VARIABLE, hide_env_values = true, default_value = poolproof_collect::advisories::URL)]
    advisories_url: String,

    /// Pull the series of the site's [[prometheus]] entries from here
    #[arg(
        long,
        value_name = "URL",
        env = "POOLPROOF_PROMETHEUS",
        hide_env_values = true,
        requires = "key"
    )]
    prometheus: Option<String>,
    /// Send incidents to each of these Alertmanagers
    #[arg(
        long,
        value_name = "URL",
        env = "POOLPROOF_ALERTMANAGER",
        hide_env_values = true,
        value_delimiter = ','
    )]
    alertmanager: Vec<String>,
    /// Post incidents here as JSON
    #[arg(long, value_name = "URL", env = "POOLPROOF_WEBHOOK", hide_env_values = true)]
    webhook: Vec<String>,
    /// Post the root of each hour's audit summary here, so that it cannot be rewritten unnoticed
    #[arg(long, value_name = "URL", env = "POOLPROOF_ROOT_WEBHOOK", hide_env_values = true)]
    root_webhook: Vec<String>,
}

fn account(text: &str) -> Result<String, &'static str> {
    let parts =
        text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|_| text.to_owned()).ok_or("write it as in poolproof/poolproof-agent")
}

fn read_secret(path: &Path) -> Result<Digest, Problem> {
    const SHORTEST: usize = 16;
    let file = poolproof_files::read_source(path, bounds::POLICY_FILE_BYTES)?;
    if file.text.trim().len() < SHORTEST {
        let hint = "`openssl rand -hex 20` makes one".to_owned();
        return Err(Problem::new(file.name, "it is too short to be a secret").with_hint(hint));
    }
    Ok(Digest::of(file.text.trim().as_bytes()))
}

fn report_page(
    ReportPage { engine, evidence, verdicts, at, shows_series }: ReportPage<'_>,
) -> String {
    let assess = |verdict| {
        let assessment = Assessment::new(engine, evidence, verdict, at);
        if shows_series { assessment } else { assessment.without_plots_and_maintenance() }
    };
    let assessments = Vec::from_iter(verdicts.into_iter().map(assess));
    let sections = assessments
        .iter()
        .map(|assessment| Section { assessment: Some(assessment), evaluation: None });
    report::html(&Vec::from_iter(sections), true)
}

impl Serve {
    pub(super) fn run(self) -> Outcome {
        allocator::use_small_pages();
        let cluster = ClusterOptions {
            release: self.release,
            tls_names: self.tls_name,
            registry_auth: self.registry_auth,
            kueue: self.kueue,
        };
        let store = match self.database {
            Some(url) => StoreAddress::Database(Box::new(url.parse()?)),
            None => StoreAddress::Folder(
                self.store.unwrap_or_else(|| poolproof_site::default_store(&self.site.path)),
            ),
        };
        poolproof_gate::serve(Options {
            site: self
                .site_config_map
                .map_or(SiteSource::Folder(self.site.path), SiteSource::ConfigMap),
            store,
            listen: self.listen,
            tls: self.tls_cert.zip(self.tls_key),
            decision_log: self.decision_log,
            kubernetes: self.kubernetes.then_some(cluster),
            webhook_secret: self.webhook_secret.as_deref().map(read_secret).transpose()?,
            signer: self.key.map(|key| KeyFiles { key, certificate: self.cert }),
            registrar: self.enrolment.registrar()?,
            token_key: self.token_key.map(TokenKey::open).transpose()?,
            services: self.services.clients()?,
            report: ReportRenderer { html: report_page, content_policy: report::CONTENT_POLICY },
            clock: Clock::default(),
        })?;
        Ok(ExitStatus::Yes)
    }
}

impl Enrolment {
    fn registrar(self) -> Result<Option<Registrar>, Problem> {
        let Some(key) = &self.enrol_key else { return Ok(None) };
        Ok(Some(Registrar {
            key_file: key.clone(),
            authority: std::sync::Arc::new(NodeCa::read(key)?).into(),
            lifetime: self.enrol_for,
            account: self.enrol_account,
            tpm_roots: self.tpm_roots.as_deref().map(poolproof_files::read_ca).transpose()?,
        }))
    }
}

impl ServiceOptions {
    fn clients(self) -> Result<Services, Problem> {
        let all = |what, urls: &[String]| {
            urls.iter().map(|url| Client::for_service(what, url)).collect::<Result<Vec<_>, _>>()
        };
        Ok(Services {
            advisories: Some(self.advisories_url).filter(|url| url != advisories::OFF),
            prometheus: all("Prometheus", self.prometheus.as_slice())?.pop(),
            alertmanagers: all("Alertmanager", &self.alertmanager)?,
            webhooks: all("the webhook", &self.webhook)?,
            root_webhooks: all("the webhook for roots", &self.root_webhook)?,
        })
    }
}
