//! Keeping a large, slow or costly request from holding up the others.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use poolproof_evidence::bounds::ENVELOPE_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::HttpError;

const MIB: usize = 1 << 20;
/// A body up to this size is exempt from the shared memory limit.
const SMALL: usize = 64 << 10;
/// The longest wait for more of a body, and for a free slot.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// How many slots one address may use at once. Each limit has more slots than this.
const SLOTS_PER_PEER: usize = 8;
/// How many of its address's slots a large body uses.
const SLOTS_PER_LARGE_BODY: u32 = 4;

/// Each type of request has its own limit, so that none can starve another.
pub(crate) struct Limits {
    pub(super) verdicts: ConcurrencyLimit,
    pub(super) evidence: ConcurrencyLimit,
    pub(super) agents: ConcurrencyLimit,
    pub(super) tokens: ConcurrencyLimit,
    pub(super) hooks: ConcurrencyLimit,
}

pub(super) struct ConcurrencyLimit {
    most_bytes: usize,
    memory: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    peers: Mutex<HashMap<IpAddr, Weak<Semaphore>>>,
}

/// A body, with the memory and slots that it holds until it is dropped.
pub(super) struct Received {
    pub(super) bytes: Vec<u8>,
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Limits {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let limit = |most_bytes: usize, slots: usize| ConcurrencyLimit {
            most_bytes,
            memory: Arc::new(Semaphore::new(4 * most_bytes.max(16 * MIB))),
            slots: Arc::new(Semaphore::new(slots)),
            peers: Mutex::default(),
        };
        Self {
            verdicts: limit(4 * MIB, cores),
            // Most of the time in a slot is spent waiting for the disk.
            evidence: limit(ENVELOPE_BYTES as usize + 1, (2 * cores).max(2 * SLOTS_PER_PEER)),
            agents: limit(MIB, cores.max(2 * SLOTS_PER_PEER)),
            tokens: limit(MIB, cores.max(2 * SLOTS_PER_PEER)),
            // A review holds two objects, of at most 3 MiB each.
            hooks: limit(8 * MIB, cores),
        }
    }
}

impl ConcurrencyLimit {
    /// Like [`Self::receive`], for unauthenticated senders. It also limits each address, so that
    /// one cannot take all the slots or all the memory.
    pub(super) async fn receive_from(
        &self,
        peer: IpAddr,
        body: Body,
    ) -> Result<Received, HttpError> {
        let is_small = body.size_hint().upper().is_some_and(|size| size <= SMALL as u64);
        let early =
            if is_small { None } else { Some(self.slots_of(peer, SLOTS_PER_LARGE_BODY).await?) };
        let mut received = self.receive(body).await?;
        received._permits.push(match early {
            Some(slot) => slot,
            None => self.slots_of(peer, 1).await?,
        });
        Ok(received)
    }

    async fn slots_of(&self, peer: IpAddr, count: u32) -> Result<OwnedSemaphorePermit, HttpError> {
        let slots = {
            let mut peers = self.peers.lock();
            peers.get(&peer).and_then(Weak::upgrade).unwrap_or_else(|| {
                let slots = Arc::new(Semaphore::new(SLOTS_PER_PEER));
                peers.retain(|_, slots| slots.strong_count() > 0);
                peers.insert(peer, Arc::downgrade(&slots));
                slots
            })
        };
        timeout(TIMEOUT, slots.acquire_many_owned(count))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| {
                HttpError(
                    StatusCode::TOO_MANY_REQUESTS,
                    "this address sends too much at once".to_owned(),
                )
            })
    }

    /// Reads a body. The sender gets [`TIMEOUT`], plus a second for each MiB received.
    pub(super) async fn receive(&self, mut body: Body) -> Result<Received, HttpError> {
        let too_large = || {
            let why = format!("the body is larger than {} MiB", self.most_bytes / MIB);
            HttpError(StatusCode::PAYLOAD_TOO_LARGE, why)
        };
        let promised = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if promised > self.most_bytes {
            return Err(too_large());
        }
        let (start, mut permits) = (Instant::now(), Vec::new());
        let mut bytes = Vec::with_capacity(promised.min(SMALL));
        loop {
            let deadline = start + TIMEOUT + Duration::from_secs((bytes.len() / MIB) as u64);
            let frame = timeout_at(deadline, body.frame()).await.map_err(|_| {
                HttpError(StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned())
            })?;
            let Some(frame) = frame else { return Ok(Received { bytes, _permits: permits }) };
            let data = frame.map_err(HttpError::bad)?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > self.most_bytes {
                return Err(too_large());
            }
            if bytes.len() + data.len() > SMALL {
                let size = u32::try_from(data.len()).unwrap_or(u32::MAX);
                permits.push(
                    Arc::clone(&self.memory).try_acquire_many_owned(size).map_err(|_| busy())?,
                );
            }
            bytes.extend_from_slice(&data);
        }
    }

    /// Runs blocking work on its own thread, once a slot is free.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, HttpError> {
        let slot = timeout(TIMEOUT, Arc::clone(&self.slots).acquire_owned()).await;
        let slot = slot.ok().and_then(Result::ok).ok_or_else(busy)?;
        let done = tokio::task::spawn_blocking(move || (work(), slot).0).await;
        done.map_err(HttpError::internal)
    }
}

fn busy() -> HttpError {
    HttpError(StatusCode::SERVICE_UNAVAILABLE, "the gate is busy: try again".to_owned())
}
