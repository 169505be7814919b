//! A stand-in for the kubelet's PodResources API.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::net::{UnixListener, UnixStream};
use ureq::http::{HeaderMap, Response};

/// Holds the answer to `List`.
#[derive(Clone, Default)]
pub(super) struct Kubelet(Arc<Mutex<Vec<u8>>>);

/// A protobuf field of fewer than 128 bytes.
fn field(number: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let length = i8::try_from(value.as_ref().len()).unwrap();
    [&[number << 3 | 2, length as u8], value.as_ref()].concat()
}

impl Kubelet {
    pub(super) fn start(socket: PathBuf) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(async { UnixListener::bind(socket) }).unwrap();
        let kubelet = Self::default();
        let own = kubelet.clone();
        std::thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(own.clone().serve(stream));
                }
            })
        });
        kubelet
    }

    /// From now on it has only this pod.
    pub(super) fn run(&self, namespace: &str, name: &str, gpu: &str) {
        let container = field(2, [field(1, "nvidia.com/gpu"), field(2, gpu)].concat());
        *self.0.lock().unwrap() =
            field(1, [field(1, name), field(2, namespace), field(3, container)].concat());
    }

    async fn serve(self, stream: UnixStream) -> Result<(), h2::Error> {
        let mut connection = h2::server::Builder::new().handshake(stream).await?;
        while let Some((request, mut sender)) = connection.accept().await.transpose()? {
            let is_list = request.uri().path() == "/v1.PodResourcesLister/List";
            let message = if is_list { self.0.lock().unwrap().clone() } else { Vec::new() };
            let head = Response::builder().header("content-type", "application/grpc").body(());
            let mut body = sender.send_response(head.unwrap(), false)?;
            let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            body.send_data(Cursor::new(framed), false)?;
            let status = ("grpc-status".parse().unwrap(), 0.into());
            body.send_trailers(HeaderMap::from_iter([status]))?;
        }
        Ok(())
    }
}
