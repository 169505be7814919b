//! The kubelet's record of which pod got which device.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_evidence::{Device, DeviceFile, Grant, Grants, Scheduler, WorkloadId};
use serde::Deserialize;

use super::resources;
use crate::reader::{About, Context, ReadError, Reader, Reading};
use crate::scheduler::{document, reading};

pub(in crate::scheduler) const READER: Reader = Reader {
    format: "kubelet",
    source: "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
    recognises,
    read,
};

const HINT: &str = "give /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Checkpoint {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Data {
    #[serde(default)]
    pod_device_entries: Vec<Entry>,
    /// The ids that each plugin offers, by resource.
    #[serde(default)]
    registered_devices: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "PodUID")]
    pod: WorkloadId,
    #[serde(rename = "ResourceName")]
    resource: String,
    #[serde(rename = "DeviceIDs")]
    devices: Option<DeviceIds>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of device ids, or one for each NUMA node")]
enum DeviceIds {
    List(Vec<String>),
    ByNumaNode(BTreeMap<String, Vec<String>>),
}

fn recognises(text: &str) -> bool {
    matches!(document::first_key(text), Some("Data" | "Checksum"))
        && text.contains("\"PodDeviceEntries\"")
}

fn read(text: &str, context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    let checkpoint: Checkpoint = document::parse(text).map_err(|error| error.with_hint(HINT))?;
    // The kubelet writes the key even when it is null; without it this is some other file.
    if !text.contains("\"PodDeviceEntries\"") {
        return Err(ReadError::new("the file has no `PodDeviceEntries`").with_hint(HINT));
    }
    let mut devices = KubeletDevices::default();
    for (resource, ids) in &checkpoint.data.registered_devices {
        devices.offer(resource, ids);
    }
    for entry in checkpoint.data.pod_device_entries {
        let ids = match entry.devices {
            Some(DeviceIds::List(ids)) => ids,
            Some(DeviceIds::ByNumaNode(ids)) => ids.into_values().flatten().collect(),
            None => Vec::new(),
        };
        devices.grant(&entry.pod, &entry.resource, &ids).map_err(ReadError::new)?;
        if ids.iter().any(|id| hami_uuid(id).is_some()) {
            context.note(
                "HAMi may give a pod another GPU than the kubelet records: import the pods too",
            );
        }
    }
    Ok(vec![reading(About::ThisNode, devices.into_grants())])
}

/// Turns the device ids of a kubelet's plugins into grants. It ignores devices that are not GPUs.
#[derive(Default)]
pub struct KubeletDevices {
    replicas: BTreeMap<String, BTreeSet<String>>,
    held: BTreeSet<(WorkloadId, Device)>,
}

impl KubeletDevices {
    /// Adds devices that a plugin offers.
    pub fn offer(&mut self, resource: &str, ids: &[String]) {
        let gpus = ids.iter().filter(|id| is_gpu(resource, id));
        for (device, replica) in
            gpus.filter_map(|id| id.split_once("::").or_else(|| id.split_once("/vgpu")))
        {
            self.replicas.entry(device.to_owned()).or_default().insert(replica.to_owned());
        }
    }

    /// Adds devices that a pod holds.
    pub fn grant(
        &mut self,
        pod: &WorkloadId,
        resource: &str,
        ids: &[String],
    ) -> Result<(), String> {
        for id in ids.iter().filter(|id| is_gpu(resource, id)) {
            self.held.insert((pod.clone(), device(id)?));
        }
        Ok(())
    }

    pub fn into_grants(self) -> Grants {
        let most = self.replicas.values().map(BTreeSet::len).max().filter(|most| *most > 1);
        let replicas = most.map(|most| u32::try_from(most).unwrap_or(u32::MAX));
        let held = self.held.into_iter();
        let grants = held.map(|(workload, device)| Grant { workload, device, memory_mib: None });
        Grants { scheduler: Scheduler::Kubernetes, grants: grants.collect(), replicas }
    }
}

/// Sites rename resources, so also recognise a GPU by its id.
fn is_gpu(resource: &str, id: &str) -> bool {
    resources::is_gpu(resource) || id.starts_with("GPU-") || id.starts_with("MIG-")
}

fn device(id: &str) -> Result<Device, String> {
    if let Some(file) = device_file(id) {
        return Ok(Device::File(file));
    }
    let id = id.split_once("::").map_or(id, |(device, _)| device);
    let id = hami_uuid(id).unwrap_or(id);
    let device = id.parse().map(Device::Index).or_else(|_| id.parse().map(Device::Uuid));
    device.map_err(|why| format!("{why}; set the device plugin's `deviceIDStrategy` to `uuid`"))
}

/// HAMi writes a replica as the UUID, a dash and a number.
fn hami_uuid(id: &str) -> Option<&str> {
    let (uuid, replica) = id.rsplit_once('-')?;
    // A UUID's last group can be all digits too, so the groups are counted.
    let is_uuid = uuid.starts_with("GPU-") && uuid.matches('-').count() == 5;
    (is_uuid && replica.parse::<u32>().is_ok()).then_some(uuid)
}

/// GKE's plugin writes `nvidia0`, then `/gi1` under MIG, and then `/vgpu2` for a replica.
fn device_file(id: &str) -> Option<DeviceFile> {
    let device = id.split_once("/vgpu").map_or(id, |(device, _)| device).strip_prefix("nvidia")?;
    let (minor, gpu_instance) = match device.split_once("/gi") {
        Some((minor, instance)) => (minor, Some(instance.parse().ok()?)),
        None => (device, None),
    };
    Some(DeviceFile { minor: minor.parse().ok()?, gpu_instance })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::testing::{assert_refused, fixture, run};

    fn grants(text: &str) -> Vec<String> {
        let read = run(&READER, text, &[]).unwrap();
        let grants = &read.about::<Grants>(&About::ThisNode).unwrap().grants;
        grants.iter().map(|grant| format!("{} {}", grant.workload, grant.device)).collect()
    }

    #[test]
    fn replicas_are_one_gpu() {
        let expected = [
            "a GPU-11111111-1111-1111-1111-000000000001",
            "a GPU-11111111-1111-1111-1111-000000000002",
            "b GPU-11111111-1111-1111-1111-000000000001",
            "c GPU index 3",
            "d MIG-11111111-1111-1111-1111-000000000003",
        ];
        assert_eq!(grants(&fixture("checkpoint.json")), expected);
    }

    #[test]
    fn gke_names_device_files() {
        let ids =
            r#"["nvidia0", "nvidia1/vgpu0", "nvidia1/vgpu7", "nvidia2/gi13", "nvidia3/gi1/vgpu2"]"#;
        let entry =
            format!(r#"{{"PodUID": "a", "ResourceName": "nvidia.com/gpu", "DeviceIDs": {ids}}}"#);
        let expected = [
            "a /dev/nvidia0",
            "a /dev/nvidia1",
            "a instance 13 of /dev/nvidia2",
            "a instance 1 of /dev/nvidia3",
        ];
        assert_eq!(grants(&format!(r#"{{"Data": {{"PodDeviceEntries": [{entry}]}}}}"#)), expected);
    }

    #[test]
    fn null_is_none_and_absent_is_foreign() {
        assert_eq!(grants(r#"{"Data": {"PodDeviceEntries": null}, "Checksum": 1}"#), [""; 0]);
        assert_refused(&READER, r#"{"Data": {}}"#, "no `PodDeviceEntries`");
    }
}
