//! Makes the secrets that the chart would otherwise have to, and puts them into its webhooks. The
//! chart's output then has nothing random in it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, Patch};
use parking_lot::RwLock;
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_files as files;
use poolproof_protocol::LogThrottle;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::sleep;

use super::api::{Api, ApiError, objects};
use super::certificate::{self, AUTHORITY, CERTIFICATE, KEY};
use crate::clock::Clock;

const PERIOD: Duration = Duration::from_secs(3);
const SECRET_KEY: &str = "secret";

/// The digest of the secret that the API server adds to the webhooks' paths.
pub(crate) type WebhookSecret = Arc<RwLock<Option<Digest>>>;

pub(crate) struct Registration {
    api: Api,
    release: String,
    /// The names for the certificate. Empty if the gate is given one.
    names: Vec<String>,
    /// `None` if the gate is given the secret.
    webhook_secret: Option<WebhookSecret>,
    folder: TempDir,
    /// The Secrets as they last were. One that is deleted is made again from this.
    last: [Secret; 2],
    clock: Clock,
}

#[derive(Debug, thiserror::Error)]
enum RegistrationError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("another replica has just changed it")]
    Conflict,
    #[error("{0}")]
    Other(String),
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
}

fn other(error: impl ToString) -> RegistrationError {
    RegistrationError::Other(error.to_string())
}

fn value_of<'a>(secret: &'a Secret, key: &str) -> Option<&'a ByteString> {
    secret.data.as_ref()?.get(key)
}

impl Registration {
    /// Reads or makes the secrets. It waits for as long as the API server is away.
    pub(crate) async fn start(
        release: String,
        names: Vec<String>,
        webhook_secret: Option<WebhookSecret>,
        clock: Clock,
    ) -> Result<Self, Problem> {
        let folder = TempDir::with_prefix("poolproof-tls-")
            .map_err(|error| files::problem(&std::env::temp_dir(), &error))?;
        let tls = Secret { type_: Some("kubernetes.io/tls".to_owned()), ..Secret::default() };
        let (api, last) = (Api::connect().await?, [tls, Secret::default()]);
        let (mut own, mut throttle) = (
            Self { api, release, names, webhook_secret, folder, last, clock },
            LogThrottle::default(),
        );
        loop {
            match own.update_secrets().await {
                Ok(()) => return Ok(own),
                Err(RegistrationError::Conflict) => {}
                Err(RegistrationError::Api(error)) if error.is_transient() => {
                    throttle.report("cannot read the gate's Secrets yet", Err(error))
                }
                Err(error) => return Err(Problem::new("the gate's Secrets", error)),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// The files of the certificate and its key, if the gate makes them.
    pub(crate) fn tls_files(&self) -> Option<(PathBuf, PathBuf)> {
        (!self.names.is_empty())
            .then(|| (self.folder.path().join(CERTIFICATE), self.folder.path().join(KEY)))
    }

    pub(crate) async fn maintain(mut self) {
        let mut throttle = LogThrottle::default();
        loop {
            let result = async {
                self.update_secrets().await?;
                Ok(self.publish().await?)
            }
            .await;
            throttle.report(
                "cannot keep the webhooks' credentials",
                result.map_err(|error: RegistrationError| error.to_string()),
            );
            sleep(PERIOD).await;
        }
    }

    async fn update_secrets(&mut self) -> Result<(), RegistrationError> {
        let [tls, webhook] = &mut self.last;
        if !self.names.is_empty() {
            let now = self.clock.now();
            let advance =
                |secret: &mut Secret| certificate::advance(secret, &self.names, now).map_err(other);
            update_secret(&self.api, format!("{}-tls", self.release), tls, advance).await?;
            for key in [KEY, CERTIFICATE] {
                let (path, value) = (
                    self.folder.path().join(key),
                    value_of(tls, key).ok_or_else(|| other(format!("it has no {key}")))?,
                );
                if !std::fs::read(&path).is_ok_and(|old| old == value.0) {
                    files::write_whole(&path, &value.0).map_err(other)?;
                }
            }
        }
        if let Some(digest) = &self.webhook_secret {
            let fill = |secret: &mut Secret| {
                let random = ByteString(Nonce::random().map_err(other)?.to_string().into_bytes());
                secret.data.get_or_insert_default().entry(SECRET_KEY.to_owned()).or_insert(random);
                Ok(())
            };
            update_secret(&self.api, format!("{}-webhook", self.release), webhook, fill).await?;
            *digest.write() =
                value_of(webhook, SECRET_KEY).map(|secret| Digest::of(secret.0.trim_ascii()));
        }
        Ok(())
    }

    async fn publish(&self) -> Result<(), ApiError> {
        let [authority, secret] =
            [value_of(&self.last[0], AUTHORITY), value_of(&self.last[1], SECRET_KEY)];
        if let Some(authority) = authority {
            self.publish_authority(String::from_utf8_lossy(&authority.0).into_owned()).await?;
        }
        let secret = secret.map(|secret| String::from_utf8_lossy(secret.0.trim_ascii()));
        for (route, configurations) in [
            ("validate", objects::<ValidatingWebhookConfiguration>(None)),
            ("mutate", objects::<MutatingWebhookConfiguration>(None)),
        ] {
            // It is gone in an emergency, and must stay so.
            let Some(Configuration { webhooks }) =
                self.api.get(configurations.clone(), &self.release).await?
            else {
                continue;
            };
            let path = secret.as_ref().map(|secret| format!("/v1/kubernetes/{route}/{secret}"));
            let changes = webhooks.iter().filter_map(|Webhook { name, client_config: present }| {
                let authority = authority.filter(|_| present.ca_bundle.as_ref() != authority);
                let path = path.as_ref().filter(|_| present.service.as_ref().is_some_and(|service| service.path != path));
                (authority.is_some() || path.is_some()).then(|| {
                    let mut config = json!({ "caBundle": authority.map(|pem| STANDARD.encode(&pem.0)), "service": path.map(|path| json!({ "path": path })) });
                    poolproof_evidence::syntax::json::drop_nulls(&mut config);
                    json!({ "name": name, "clientConfig": config })
                })
            });
            let changes = Vec::from_iter(changes);
            if !changes.is_empty() {
                self.api
                    .patch(
                        configurations,
                        &self.release,
                        &Patch::Strategic(json!({ "webhooks": changes })),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    /// The agents read a ConfigMap, since a node can read all of a Secret that its pods use.
    async fn publish_authority(&self, pem: String) -> Result<(), ApiError> {
        let (name, data) =
            (format!("{}-authority", self.release), Some([(AUTHORITY.to_owned(), pem)].into()));
        let mut map = self
            .api
            .get::<ConfigMap>(self.api.own::<ConfigMap>(), &name)
            .await?
            .unwrap_or_default();
        if map.data != data {
            (map.metadata.name, map.data) = (Some(name), data);
            self.api.swap(self.api.own::<ConfigMap>(), &json!(map)).await?;
        }
        Ok(())
    }
}

/// Applies `change` to a Secret, and leaves the result in `last`.
async fn update_secret(
    api: &Api,
    name: String,
    last: &mut Secret,
    change: impl FnOnce(&mut Secret) -> Result<(), RegistrationError>,
) -> Result<(), RegistrationError> {
    let stored = api.get::<Secret>(api.own::<Secret>(), &name).await?;
    let metadata = ObjectMeta {
        name: Some(name),
        annotations: last.metadata.annotations.clone(),
        ..ObjectMeta::default()
    };
    let mut secret = stored.clone().unwrap_or_else(|| Secret { metadata, ..last.clone() });
    change(&mut secret)?;
    secret.metadata.annotations.take_if(|notes| notes.is_empty());
    if stored.as_ref() != Some(&secret) && !api.swap(api.own::<Secret>(), &json!(secret)).await? {
        return Err(RegistrationError::Conflict);
    }
    *last = secret;
    Ok(())
}
