//! Lists and watches the cluster. Each watch is restarted every 15 seconds, because a quiet watch
//! looks the same as a dead one, and occupancy must not be signed from a stale view.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use http_body_util::BodyExt;
use poolproof_protocol::LogThrottle;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::api::ApiError;
use super::kueue::QueuedJob;
use super::node_claims::NodeClaim;
use super::objects::{Object, Watched, parse};
use super::pod::Namespace;
use super::view::{Node, PodEntry};

pub(super) const TIME_SLICE: Duration = Duration::from_secs(15);
/// A watch that ends sooner, as behind a broken proxy, may not have caught up.
const MIN_WATCH: Duration = Duration::from_secs(1);

/// Starts the tasks that keep the cluster's view current.
pub(crate) fn watch(tasks: &mut crate::tasks::Tasks, cluster: &Arc<Cluster>) {
    tasks.spawn("watch namespaces", list_and_watch::<Namespace>(Arc::clone(cluster)));
    tasks.spawn("watch nodes", list_and_watch::<Node>(Arc::clone(cluster)));
    tasks.spawn("watch pods", list_and_watch::<PodEntry>(Arc::clone(cluster)));
    tasks.spawn("watch node claims", list_and_watch::<NodeClaim>(Arc::clone(cluster)));
    if cluster.answers_kueue {
        tasks.spawn("watch queued jobs", list_and_watch::<Option<QueuedJob>>(Arc::clone(cluster)));
    }
}

async fn list_and_watch<T: Watched>(cluster: Arc<Cluster>) {
    let cluster = &*cluster;
    let (mut throttle, mut version, mut backoff) =
        (LogThrottle::default(), None, Backoff::default());
    loop {
        let start = Instant::now();
        let outcome = match version {
            None => match list::<T>(cluster).await {
                Err(error)
                    if T::COLLECTION.is_none()
                        && (error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN)) =>
                {
                    // It may be installed later.
                    sleep(TIME_SLICE).await;
                    continue;
                }
                listed => listed
                    .map(|listed| version = Some(listed))
                    .map(|()| Step::Listed)
                    .map_err(|error| error.to_string()),
            },
            Some(_) => watch_once::<T>(cluster, &mut version).await,
        };
        let step = outcome.as_ref().map_or(Step::Failed, |step| *step);
        if let Some(collection) = T::COLLECTION.filter(|_| step != Step::Failed) {
            let mut view = cluster.view.write();
            view.synced_at.insert(collection, start);
            view.drop_expired();
        }
        throttle.report("cannot follow the cluster", outcome.map(drop));
        sleep(backoff.pause_after(step)).await;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Listed,
    Watched,
    Failed,
}

/// Exponential backoff, so that an overloaded API server is not made worse.
#[derive(Default)]
struct Backoff {
    failures: u32,
}

impl Backoff {
    fn pause_after(&mut self, step: Step) -> Duration {
        match step {
            // A successful list does not reset the backoff, since lists are the costliest calls.
            Step::Listed => {}
            Step::Watched => self.failures = 0,
            Step::Failed => self.failures = 4.min(self.failures + 1),
        }
        Duration::from_millis(if step == Step::Failed { 500 << self.failures } else { 10 })
    }
}

async fn watch_once<T: Watched>(
    cluster: &Cluster,
    version: &mut Option<String>,
) -> Result<Step, String> {
    let start = Instant::now();
    let watched =
        timeout(TIME_SLICE + Duration::from_secs(10), apply_events::<T>(cluster, version)).await;
    watched.map_err(|_| "the watch has stalled")??;
    match version {
        None => Ok(Step::Failed),
        Some(_) if start.elapsed() < MIN_WATCH => Err("the watch ended at once".to_owned()),
        Some(_) => Ok(Step::Watched),
    }
}

async fn list<T: Watched>(cluster: &Cluster) -> Result<String, ApiError> {
    let (objects, version) = cluster.api.list(T::objects(), T::FIELDS, T::read).await?;
    let listed: HashSet<T::Key> = objects.iter().map(|(key, _)| key.clone()).collect();
    let view = &mut *cluster.view.write();
    T::keys(view).iter().filter(|key| !listed.contains(key)).for_each(|key| T::remove(key, view));
    objects.into_iter().for_each(|(key, object)| object.set(key, view));
    Ok(version)
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: EventKind,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Applies the events of one watch. It clears `version` if the collection must be listed again.
async fn apply_events<T: Watched>(
    cluster: &Cluster,
    version: &mut Option<String>,
) -> Result<(), String> {
    let mut params = kube::api::WatchParams::default().timeout(TIME_SLICE.as_secs() as u32);
    params.field_selector = T::FIELDS.map(str::to_owned);
    let opened =
        cluster.api.watch(T::objects(), &params, version.as_deref().unwrap_or_default()).await;
    let mut body = opened
        .inspect_err(|failed| {
            // After a restore the version may be one that the server has not reached, which times out.
            if [StatusCode::GONE, StatusCode::GATEWAY_TIMEOUT, StatusCode::NOT_FOUND]
                .into_iter()
                .any(|status| failed.is(status))
            {
                *version = None;
            }
        })
        .map_err(|error| error.to_string())?;
    let mut pending = Vec::new();
    while let Some(frame) = body.frame().await {
        pending.extend_from_slice(
            &frame.map_err(|error| error.to_string())?.into_data().unwrap_or_default(),
        );
        let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let rest = pending.split_off(whole);
        for event in
            serde_json::Deserializer::from_slice(&std::mem::replace(&mut pending, rest)).into_iter()
        {
            *version = None;
            let Event { kind, object } = event.map_err(|error| error.to_string())?;
            match kind {
                EventKind::Error => return Ok(()),
                EventKind::Bookmark => {}
                EventKind::Deleted => T::remove(&T::read(object)?.0, &mut cluster.view.write()),
                EventKind::Added | EventKind::Modified => {
                    let (key, object) = T::read(object)?;
                    object.set(key, &mut cluster.view.write());
                }
            }
            *version = Some(parse::<Object>(object)?.metadata.resource_version);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Step::{Failed, Listed, Watched};
    use super::*;

    #[test]
    fn only_a_watch_that_works_ends_the_backing_off() {
        let mut backoff = Backoff::default();
        let steps = [Failed, Failed, Listed, Failed, Listed, Failed, Failed, Watched, Failed];
        let pauses = steps.map(|step| backoff.pause_after(step).as_millis());
        assert_eq!(pauses, [1000, 2000, 10, 4000, 10, 8000, 8000, 10, 1000]);
    }
}
