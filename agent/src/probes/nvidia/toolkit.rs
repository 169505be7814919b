//! Finds the container toolkit. Where there are several copies, any may be in use: the GPU Operator
//! leaves its own behind when it goes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::Host;

/// Where the GPU Operator installs it, by default and on GKE.
const FOLDERS: [&str; 2] = ["/usr/local/nvidia/toolkit", "/home/kubernetes/bin/nvidia/toolkit"];
const PACKAGED_CONFIG: &str = "/etc/nvidia-container-runtime/config.toml";
const RUNTIME_FOLDERS: [&str; 5] = [
    "/etc/containerd",
    "/etc/crio",
    "/etc/docker",
    "/var/lib/rancher/k3s/agent/etc/containerd",
    "/var/lib/rancher/rke2/agent/etc/containerd",
];
/// A runtime reads hooks and CDI specifications from these without being told to.
const HOOK_FOLDERS: [&str; 5] = [
    "/etc/cdi",
    "/run/cdi",
    "/etc/containers/oci/hooks.d",
    "/run/containers/oci/hooks.d",
    "/usr/share/containers/oci/hooks.d",
];
const PROGRAMS: [&str; 3] = ["nvidia-container", "nvidia-ctk", "nvidia-cdi-hook"];

/// A file of each copy that is not from a package.
pub(super) fn in_copies(host: &Host, file: &str) -> Vec<String> {
    let folders = FOLDERS.into_iter().chain(host.toolkit_folder.as_deref());
    folders.map(|folder| format!("{folder}/{file}")).filter(|path| host.has(path)).collect()
}

/// The configuration files that exist, or else the package's.
pub(super) fn configs(host: &Host) -> Vec<String> {
    let mut all = in_copies(host, ".config/nvidia-container-runtime/config.toml");
    if all.is_empty() || host.has(PACKAGED_CONFIG) {
        all.push(PACKAGED_CONFIG.to_owned());
    }
    all
}

/// Whether any container runtime's configuration names one of the toolkit's programs. `None` if no
/// such configuration is found, or some cannot be read.
pub(super) fn is_configured(host: &Host) -> Option<bool> {
    let below = |folders: [&str; 5]| {
        Vec::from_iter(folders.into_iter().flat_map(|folder| files_in(host, Path::new(folder), 2)))
    };
    let configs = below(RUNTIME_FOLDERS);
    configs.first()?;
    let mut is_named = false;
    for path in configs.into_iter().chain(below(HOOK_FOLDERS)) {
        let text = String::from_utf8_lossy(&host.read(path).ok()?).into_owned();
        is_named |= PROGRAMS.iter().any(|program| text.contains(program));
    }
    Some(is_named)
}

fn files_in(host: &Host, folder: &Path, depth: u8) -> Vec<PathBuf> {
    let entries = fs::read_dir(host.locate(folder)).into_iter().flatten().flatten();
    let paths = entries.map(|entry| folder.join(entry.file_name()));
    let files = paths.flat_map(|path| match host.locate(&path) {
        real if real.is_dir() && depth > 1 => files_in(host, &path, depth - 1),
        real => Vec::from_iter(real.is_file().then_some(path)),
    });
    files.collect()
}
