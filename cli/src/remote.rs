//! Asking a running gate, by its URL or through a cluster's API server.

use std::time::Duration;

use clap::Args;
use poolproof_gate::kubernetes::ClusterGate;
use poolproof_protocol::Client;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::arguments::Credentials;
use crate::output::Failure;

const TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Args)]
#[command(next_help_heading = "Asking a gate in place of the site's files")]
pub(crate) struct GateOptions {
    /// The gate's URL
    #[arg(long, value_name = "URL")]
    gate: Option<String>,
    /// Find the gate in the cluster that kubectl would use [default namespace: poolproof]
    #[arg(long, value_name = "NAMESPACE", num_args = 0..=1, default_missing_value = "poolproof", conflicts_with = "gate")]
    cluster: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
}

pub(crate) enum Gate {
    Direct(Client),
    InCluster(Box<ClusterGate>),
}

impl GateOptions {
    /// `None` if the command line names no gate.
    pub(crate) fn connect(&self) -> Result<Option<Gate>, Failure> {
        Ok(match (&self.gate, &self.cluster) {
            (Some(url), _) => Some(Gate::Direct(self.credentials.client(url)?)),
            (_, Some(namespace)) => Some(Gate::InCluster(ClusterGate::connect(namespace)?.into())),
            _ => None,
        })
    }
}

impl Gate {
    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        Ok(match self {
            Self::Direct(client) => client.get(path, TIMEOUT)?,
            Self::InCluster(gate) => gate.ask(path, None)?,
        })
    }

    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        Ok(match self {
            Self::Direct(client) => client.post(path, body, TIMEOUT)?,
            Self::InCluster(gate) => gate.ask(path, Some(&serde_json::to_value(body)?))?,
        })
    }
}
