//! Accepting connections.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::Identity;
use super::limits::PATIENCE;
use crate::log::{self, Severity};
use crate::service::Gate;

const HEAD_BYTES: usize = 64 << 10;
/// An API server keeps a connection for 90 seconds, and fails the pod if it is closed under a call.
const LONGEST_IDLE: Duration = Duration::from_secs(100);

/// Serves until `stop`, and then gives the requests that are under way a moment to end.
pub(crate) async fn serve(
    listener: TcpListener,
    identity: Option<Identity>,
    gate: Arc<Gate>,
    stop: impl Future<Output = ()>,
) {
    let (router, open, mut stop) = (super::router(gate), GracefulShutdown::new(), pin!(stop));
    let acceptor = identity.map(Identity::follow);
    loop {
        let (stream, peer) = tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, from)) => (stream, from.ip()),
                Err(error) => {
                    log::event(Severity::Warning, &format!("cannot accept a connection: {error}"));
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            },
        };
        stream.set_nodelay(true).ok();
        let (router, watcher, acceptor) = (router.clone(), open.watcher(), acceptor.clone());
        tokio::spawn(async move {
            let Some(acceptor) = acceptor else {
                return converse(stream, peer, router, watcher).await;
            };
            if let Ok(Ok(stream)) = timeout(PATIENCE, acceptor.accept(stream)).await {
                converse(stream, peer, router, watcher).await;
            }
        });
    }
    drop(listener);
    timeout(PATIENCE, open.shutdown()).await.ok();
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: IpAddr,
    router: Router,
    watcher: Watcher,
) {
    let routes = TowerToHyperService::new(router);
    let has_asked = Arc::new(AtomicBool::new(false));
    let asked = Arc::clone(&has_asked);
    let service = service_fn(move |mut request: Request<Incoming>| {
        asked.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(LONGEST_IDLE)
        .max_header_size(HEAD_BYTES)
        .max_buf_size(2 * HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(watcher.watch(connection));
    if timeout(2 * PATIENCE, &mut connection).await.is_err() && has_asked.load(Ordering::Relaxed) {
        connection.await.ok();
    }
}
