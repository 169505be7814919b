//! A client of the kubelet's PodResources API, with only the fields that the agent reads.

use std::path::Path;
use std::time::Duration;

use prost::Message;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

pub(super) struct PodResources {
    pub(super) pods: Vec<PodDevices>,
    /// Every healthy device that a plugin offers, in use or not.
    pub(super) offered: Vec<Devices>,
}

#[derive(Message)]
pub(super) struct PodDevices {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "2")]
    pub(super) namespace: String,
    /// Init containers are left out, but for sidecars.
    #[prost(message, repeated, tag = "3")]
    pub(super) containers: Vec<Container>,
}

#[derive(Message)]
pub(super) struct Container {
    #[prost(message, repeated, tag = "2")]
    pub(super) devices: Vec<Devices>,
}

#[derive(Message)]
pub(super) struct Devices {
    #[prost(string, tag = "1")]
    pub(super) resource: String,
    #[prost(string, repeated, tag = "2")]
    pub(super) ids: Vec<String>,
}

#[derive(Message)]
struct ListResponse {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<PodDevices>,
}

#[derive(Message)]
struct AllocatableResponse {
    #[prost(message, repeated, tag = "1")]
    devices: Vec<Devices>,
}

impl PodResources {
    pub(super) fn fetch(socket: &Path, timeout: Duration) -> Result<Self, String> {
        let ask = async {
            let endpoint = Endpoint::try_from(format!("unix://{}", socket.display()));
            let channel = endpoint.map_err(|error| error.to_string())?.connect_lazy();
            let ListResponse { pods } = call(&channel, "/v1.PodResourcesLister/List").await?;
            let AllocatableResponse { devices } =
                call(&channel, "/v1.PodResourcesLister/GetAllocatableResources").await?;
            Ok(Self { pods, offered: devices })
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let answer = runtime.block_on(async { tokio::time::timeout(timeout, ask).await });
        answer.unwrap_or_else(|_| Err(format!("no answer in {timeout:?}")))
    }
}

async fn call<T: Message + Default + 'static>(
    channel: &Channel,
    method: &'static str,
) -> Result<T, String> {
    let mut client = Grpc::new(channel.clone());
    client.ready().await.map_err(|error| error.to_string())?;
    let method = ureq::http::uri::PathAndQuery::from_static(method);
    let response = client.unary(tonic::Request::new(()), method, ProstCodec::default()).await;
    response.map(tonic::Response::into_inner).map_err(|status| status.message().to_owned())
}
