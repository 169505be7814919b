//! Reads the site from ConfigMaps, into a temporary folder. Mounting them would not do, since the
//! kubelet takes a minute or more to update a mount.
//!
//! The site is a JSON object with each file's path and its bytes in base64. That text is cut into
//! the ConfigMaps `NAME-0`, `NAME-1` and so on.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, WatchParams};
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_files as files;
use poolproof_protocol::LogThrottle;

use tempfile::TempDir;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::api::{Api, ApiError};
use super::objects::parse;
use super::watch::TIME_SLICE;
use crate::ingestor::Ingestor;

/// The label that each part has, with the site's name as its value.
const LABEL: &str = "poolproof/site";
const RETRY: Duration = Duration::from_secs(1);
/// For how long the parts may disagree, while a tool writes one after another.
const TIME_TO_ARRIVE: Duration = Duration::from_secs(5);

type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(crate) struct SiteConfigMap {
    name: String,
    folder: TempDir,
    /// What the folder has.
    files: Files,
}

impl SiteConfigMap {
    /// Waits while the API server is away or a part is missing, so that the pod does not go into a
    /// back-off.
    pub(crate) async fn fetch(name: String) -> Result<Self, Problem> {
        let folder = TempDir::with_prefix("poolproof-site-")
            .map_err(|error| files::problem(&std::env::temp_dir(), &error))?;
        let (api, mut throttle) = (Api::connect().await?, LogThrottle::default());
        let mut site = Self { name, folder, files: Files::new() };
        loop {
            let failure = match site.list(&api).await {
                Err(error) if !error.is_transient() => return Err(site.problem(error)),
                Err(error) => error.to_string(),
                Ok((maps, _)) => match joined(&site.name, maps) {
                    Ok(text) => {
                        let files = files_in(&text).map_err(|why| site.problem(why))?;
                        return site.write(files).map(|()| site);
                    }
                    Err(why) => why,
                },
            };
            throttle.report("cannot read the site yet", Err(failure));
            sleep(RETRY).await;
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Applies each change, for ever. A site that stays unreadable counts as broken.
    pub(crate) async fn follow(mut self, cluster: Arc<Cluster>, ingestor: Arc<Ingestor>) {
        let (mut throttle, mut failing_since, mut has_changed) =
            (LogThrottle::default(), None, false);
        loop {
            // After an event, reviews wait for the read too.
            let reviews_wait =
                if has_changed { Some(cluster.site_change.write().await) } else { None };
            let listed = self.list(&cluster.api).await.map_err(|error| self.problem(error));
            let version = listed.as_ref().ok().map(|(_, version)| version.clone());
            let applied = listed.and_then(|(maps, _)| self.apply(maps, &ingestor));
            drop(reviews_wait);

            failing_since = applied.is_err().then(|| failing_since.unwrap_or_else(Instant::now));
            let is_lasting = failing_since.is_some_and(|since| since.elapsed() > TIME_TO_ARRIVE);
            // While the whole API server is away, nothing is admitted anyway.
            ingestor.set_site_unavailable(is_lasting && cluster.view.read().is_current());
            let limit = if applied.is_ok() { TIME_SLICE } else { RETRY };
            if applied.is_ok() || is_lasting {
                throttle.report("cannot follow the site", applied);
            }
            let event = async {
                timeout(limit, self.next_event(&cluster.api, &version?))
                    .await
                    .map_or(Some(false), |event| event.map(|()| true))
            }
            .await;
            has_changed = event == Some(true);
            if event.is_none() {
                sleep(RETRY).await;
            }
        }
    }

    fn apply(&mut self, maps: Vec<ConfigMap>, ingestor: &Ingestor) -> Result<(), Problem> {
        let files = joined(&self.name, maps).and_then(|text| files_in(&text));
        let files = files.map_err(|why| self.problem(why))?;
        if files == self.files {
            return Ok(());
        }
        block_in_place(|| ingestor.change_site(|| self.write(files)))
    }

    /// `None` if the watch fails.
    async fn next_event(&self, api: &Api, version: &str) -> Option<()> {
        let params = WatchParams::default().labels(&self.selector()).disable_bookmarks();
        let mut watch = api.watch(api.own::<ConfigMap>(), &params, version).await.ok()?;
        watch.frame().await?.ok().map(drop)
    }

    async fn list(&self, api: &Api) -> Result<(Vec<ConfigMap>, String), ApiError> {
        api.list_by(
            api.own::<ConfigMap>(),
            ListParams::default().labels(&self.selector()),
            |json| parse(json),
        )
        .await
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
        format!("{LABEL}={}", self.name)
    }

    fn problem(&self, why: impl ToString) -> Problem {
        Problem::new(format!("the ConfigMaps {}", self.name), why.to_string())
    }
}

/// The site's text. Parts are written one by one, so the first has the digest of the whole.
fn joined(name: &str, maps: Vec<ConfigMap>) -> Result<String, String> {
    let maps = maps.into_iter().filter_map(|map| map.metadata.name.zip(map.data));
    let maps = BTreeMap::from_iter(maps);
    let field = |part: usize, key: &str| {
        let found = maps.get(&format!("{name}-{part}")).and_then(|data| data.get(key));
        found.ok_or_else(|| format!("there is no {name}-{part} with `{key}`"))
    };
    let count = field(0, "parts")?.parse().map_err(|_| "`parts` is not a number")?;
    let text = (0..count)
        .map(|part| field(part, "text").map(String::as_str))
        .collect::<Result<String, _>>()?;
    let is_whole = Digest::of(text.as_bytes()).hex() == *field(0, "sha256")?;
    is_whole.then_some(text).ok_or_else(|| "the parts are of different versions".to_owned())
}

fn files_in(text: &str) -> Result<Files, String> {
    let files: BTreeMap<PathBuf, ByteString> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    let files = files.into_iter().map(|(path, bytes)| {
        if path.components().all(|part| matches!(part, Component::Normal(_))) {
            Ok((path, bytes.0))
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

    fn parts(text: &str, whole: &str) -> Vec<ConfigMap> {
        let (first, second) = text.split_at(5);
        let data = [
            json!({ "text": first, "parts": "2", "sha256": Digest::of(whole.as_bytes()).hex() }),
            json!({ "text": second }),
            json!({ "text": "left over from a larger site" }),
        ];
        let map =
            |(part, data)| json!({ "metadata": { "name": format!("site-{part}") }, "data": data });
        data.into_iter().enumerate().map(|one| serde_json::from_value(map(one)).unwrap()).collect()
    }

    #[test]
    fn only_a_whole_site_is_read() {
        let text = r#"{"keys/a b.pub":"eA=="}"#;
        let files = files_in(&joined("site", parts(text, text)).unwrap()).unwrap();
        assert_eq!(files, [("keys/a b.pub".into(), b"x".to_vec())].into());
        assert!(joined("site", parts(text, "{}")).unwrap_err().contains("different versions"));
        let first = parts(text, text)[..1].to_vec();
        assert!(joined("site", first).unwrap_err().contains("no site-1"));
    }

    #[test]
    fn a_path_cannot_leave_the_site() {
        for path in ["../x", "/etc/x", "a/../../x"] {
            assert!(files_in(&json!({ path: "" }).to_string()).unwrap_err().contains("not inside"));
        }
    }
}
