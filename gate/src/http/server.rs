//! Accepting connections.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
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
        let stream = tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => stream,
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
            let Some(acceptor) = acceptor else { return converse(stream, router, watcher).await };
            if let Ok(Ok(stream)) = timeout(PATIENCE, acceptor.accept(stream)).await {
                converse(stream, router, watcher).await;
            }
        });
    }
    drop(listener);
    timeout(PATIENCE, open.shutdown()).await.ok();
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        // This also ends a connection that is idle.
        .header_read_timeout(2 * PATIENCE)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    watcher.watch(connection).await.ok();
}
