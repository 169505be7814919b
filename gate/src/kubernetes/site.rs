//! Reads the site from a ConfigMap, into a temporary folder. A mounted ConfigMap would not do, since
//! the kubelet takes a minute or more to update it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::WatchParams;
use poolproof_evidence::syntax::Problem;
use poolproof_files as files;
use poolproof_protocol::LogThrottle;
use serde::de::IgnoredAny;
use tempfile::TempDir;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::api::Api;
use super::objects::parse;
use super::watch::TIME_SLICE;
use crate::ingestor::Ingestor;

/// A JSON object that gives the path of each key, since a key cannot hold a slash.
const PATHS: &str = "poolproof/paths";
const RETRY: Duration = Duration::from_secs(1);

type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(crate) struct SiteConfigMap {
    name: String,
    folder: TempDir,
    /// What the folder has.
    files: Files,
}

impl SiteConfigMap {
    /// Waits for as long as the API server is away, so that the pod does not go into a back-off.
    pub(crate) async fn fetch(name: String) -> Result<Self, Problem> {
        let folder = TempDir::with_prefix("poolproof-site-")
            .map_err(|error| files::problem(&std::env::temp_dir(), &error))?;
        let (api, mut throttle) = (Api::connect().await?, LogThrottle::default());
        while let Err(error) = api.get::<IgnoredAny>(api.own::<ConfigMap>(), &name).await
            && error.is_transient()
        {
            throttle.report("cannot read the site yet", Err(error));
            sleep(RETRY).await;
        }
        let mut site = Self { name, folder, files: Files::new() };
        let (files, _) = site.read(&api).await?;
        site.write(files).map(|()| site)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Applies each change, for ever. A ConfigMap that cannot be read counts as a broken site.
    pub(crate) async fn follow(mut self, cluster: Arc<Cluster>, ingestor: Arc<Ingestor>) {
        let mut throttle = LogThrottle::default();
        loop {
            let applied = self.apply(&cluster, &ingestor).await;
            // While the whole API server is away, nothing is admitted anyway.
            ingestor.set_site_unavailable(applied.is_err() && cluster.view.read().is_current());
            let result = async { self.await_change(&cluster.api, &applied?).await }.await;
            let pause = if result.is_err() { RETRY } else { Duration::from_millis(10) };
            throttle.report("cannot follow the site", result);
            sleep(pause).await;
        }
    }

    /// Returns the version that it applied.
    async fn apply(&mut self, cluster: &Cluster, ingestor: &Ingestor) -> Result<String, Problem> {
        let (files, version) = self.read(&cluster.api).await?;
        if files != self.files {
            let _reviews_wait = cluster.site_change.write().await;
            block_in_place(|| ingestor.change_site(|| self.write(files)))?;
        }
        Ok(version)
    }

    async fn await_change(&self, api: &Api, version: &str) -> Result<(), Problem> {
        let params = WatchParams::default().fields(&self.selector()).disable_bookmarks();
        let next_event = async {
            let watch = api.watch(api.own::<ConfigMap>(), &params, version).await;
            let event = watch.map_err(|error| self.problem(error))?.frame().await;
            event.and_then(Result::ok).map(drop).ok_or_else(|| self.problem("its watch has ended"))
        };
        timeout(TIME_SLICE, next_event).await.unwrap_or(Ok(()))
    }

    /// The site's files, and the version from which to watch.
    async fn read(&self, api: &Api) -> Result<(Files, String), Problem> {
        let selector = self.selector();
        let listed = api.list(api.own::<ConfigMap>(), Some(&selector), |json| parse(json)).await;
        let (mut maps, version) = listed.map_err(|why| self.problem(why))?;
        let map =
            maps.pop().ok_or_else(|| self.problem("the gate's namespace does not have it"))?;
        Ok((files_in(map).map_err(|why| self.problem(why))?, version))
    }

    fn write(&mut self, new: Files) -> Result<(), Problem> {
        let gone =
            Vec::from_iter(self.files.keys().filter(|name| !new.contains_key(*name)).cloned());
        for name in gone {
            let path = self.folder().join(&name);
            std::fs::remove_file(&path).map_err(|error| files::problem(&path, &error))?;
            self.files.remove(&name);
        }
        for (name, bytes) in new {
            if self.files.get(&name) != Some(&bytes) {
                let path = self.folder().join(&name);
                let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
                made.and_then(|()| std::fs::write(&path, &bytes))
                    .map_err(|error| files::problem(&path, &error))?;
                self.files.insert(name, bytes);
            }
        }
        Ok(())
    }

    fn selector(&self) -> String {
        format!("metadata.name={}", self.name)
    }

    fn problem(&self, why: impl ToString) -> Problem {
        Problem::new(format!("the ConfigMap {}", self.name), why.to_string())
    }
}

fn files_in(map: ConfigMap) -> Result<Files, String> {
    let paths = map.metadata.annotations.unwrap_or_default().remove(PATHS);
    let mut paths: BTreeMap<String, String> =
        serde_json::from_str(paths.as_deref().unwrap_or("{}"))
            .map_err(|error| format!("its annotation `{PATHS}` cannot be read: {error}"))?;
    let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
    let others = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
    let files = texts.chain(others).map(|(key, bytes)| {
        let path = PathBuf::from(paths.remove(&key).unwrap_or(key));
        if path.components().all(|part| matches!(part, Component::Normal(_))) {
            Ok((path, bytes))
        } else {
            Err(format!("the path `{}` is not inside the site", path.display()))
        }
    });
    files.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn files(path: &str) -> Result<Files, String> {
        let annotations = json!({ PATHS: json!({ "key": path }).to_string() });
        let map = json!({
            "metadata": { "annotations": annotations },
            "data": { "poolproof.toml": "text" },
            "binaryData": { "key": "AA==" },
        });
        files_in(serde_json::from_value(map).unwrap())
    }

    #[test]
    fn the_folder_follows_the_config_map() {
        let (name, folder) = (String::new(), TempDir::new().unwrap());
        let mut site = SiteConfigMap { name, folder, files: Files::new() };
        for path in ["keys/a.pub", "evidence/b"] {
            site.write(files(path).unwrap()).unwrap();
        }
        let read = |path| std::fs::read(site.folder().join(path)).ok();
        assert_eq!(
            ["poolproof.toml", "keys/a.pub", "evidence/b"].map(read),
            [Some(b"text".to_vec()), None, Some(vec![0])]
        );
    }

    #[test]
    fn no_path_leads_out_of_the_folder() {
        for path in ["../a", "/etc/a", "keys/../../a"] {
            assert!(files(path).unwrap_err().contains("is not inside the site"));
        }
    }
}
