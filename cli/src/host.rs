//! The options with which `agent` and `doctor` locate the host's tools and files.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use poolproof_agent::Settings;
use poolproof_evidence::{NodeName, Scheduler};
use poolproof_protocol::Client;

use crate::arguments;
use crate::output::Failure;

#[derive(Args)]
#[command(next_help_heading = "The host")]
pub(crate) struct HostOptions {
    /// The node's name, as the scheduler has it [default: the host's, up to its first dot]
    #[arg(long, env = "POOLPROOF_NODE", hide_env_values = true)]
    node: Option<NodeName>,
    /// Where the host's files are, if this runs in a container
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// The node's scheduler [default: detect it]
    #[arg(long, value_enum)]
    scheduler: Option<SchedulerName>,
    /// The kubelet's folder on the host
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet")]
    kubelet_folder: PathBuf,
    /// The driver's folder on the host: a root with usr/bin/nvidia-smi, or a folder with bin and lib64
    /// [default: the GPU Operator's or GKE's if it is there, or else the host's own driver]
    #[arg(long, value_name = "DIR")]
    driver_folder: Option<String>,
    /// The container toolkit's folder on the host, if the GPU Operator installs it in an unusual place
    #[arg(long, value_name = "DIR")]
    toolkit_folder: Option<String>,
    /// The namespace of the device plugin's ConfigMaps
    #[arg(long, value_name = "NAME", default_value = "gpu-operator")]
    plugin_namespace: String,
    /// Read utilisation from dcgm-exporter, which GPUs under MIG need:
    /// http://127.0.0.1:9400/metrics
    #[arg(long, value_name = "URL")]
    dcgm: Option<String>,
    /// Azure's metadata service, which only a confidential VM on Azure asks
    #[arg(long, value_name = "URL", default_value = "http://169.254.169.254")]
    azure_metadata: String,
    /// A file of the host to hash besides the baseline's
    #[arg(long, value_name = "PATH")]
    hash: Vec<String>,
    /// How long a tool may take before it counts as hung
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = arguments::duration)]
    timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchedulerName {
    Kubernetes,
    Slurm,
}

impl HostOptions {
    /// Settings that neither attest nor clear.
    pub(crate) fn settings(self) -> Result<Settings, Failure> {
        if let Some(path) = self.hash.iter().find(|path| !path.starts_with('/')) {
            return Err(format!("--hash takes an absolute path, which `{path}` is not").into());
        }
        Ok(Settings {
            node: self.node.map_or_else(host_name, Ok)?,
            root: self.root,
            scheduler: self.scheduler.map(|name| match name {
                SchedulerName::Kubernetes => Scheduler::Kubernetes,
                SchedulerName::Slurm => Scheduler::Slurm,
            }),
            kubelet_folder: self.kubelet_folder,
            driver_folder: self.driver_folder,
            toolkit_folder: self.toolkit_folder,
            plugin_namespace: self.plugin_namespace,
            dcgm: self.dcgm.map(|url| Client::for_service("dcgm-exporter", &url)).transpose()?,
            files: self.hash,
            timeout: self.timeout,
            attest: [].into(),
            azure_metadata: Client::for_service("Azure's metadata service", &self.azure_metadata)?,
            methods: Vec::new(),
        })
    }
}

fn host_name() -> Result<NodeName, String> {
    let name =
        std::fs::read_to_string("/proc/sys/kernel/hostname").map_err(|error| error.to_string());
    name.and_then(|name| name.trim().split('.').next().unwrap_or_default().parse())
        .map_err(|why| format!("the host's name will not do ({why}): name the node with --node"))
}
