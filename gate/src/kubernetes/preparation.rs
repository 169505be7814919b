//! Changes a new sensitive pod so that what it runs can be approved: each tag is pinned to its
//! digest, and each model gets an init container that verifies its files.

use std::time::{Duration, Instant};

use poolproof_collect::kubernetes::{ModelVerifier, Pod};
use poolproof_evidence::Workload;
use serde_json::{Value, json};

use super::images::Images;
use crate::snapshot::Snapshot;

/// The lists of a pod's spec that this may change, each with the place of an entry's image.
pub(super) const LISTS: [(&str, &str); 3] =
    [("containers", "/image"), ("initContainers", "/image"), ("volumes", "/image/reference")];
/// The API server waits five seconds for the whole review, by default.
const TIMEOUT: Duration = Duration::from_secs(3);

/// `spec` is the JSON of `pod`'s spec. It blocks while it asks registries.
pub(super) fn prepare(
    images: &Images,
    snapshot: &Snapshot,
    (pod, workload): (&Pod, &Workload),
    spec: &mut Value,
) -> Result<(), String> {
    let (deadline, verifier_image) = (Instant::now() + TIMEOUT, snapshot.config().model_verifier());
    let verifiers = verifier_image.map(|_| pod.model_verifiers()).unwrap_or_default();
    let is_verifier = |entry: &Value| {
        verifiers
            .iter()
            .any(|verifier| entry.get("name").is_some_and(|name| *name == *verifier.name))
    };
    for (list, place) in LISTS {
        let entries = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for entry in entries.filter(|entry| !is_verifier(entry)) {
            if let Some(Value::String(image)) = entry.pointer_mut(place)
                && !image.contains('@')
                && let Some(digest) = images.digest_of(snapshot, workload, image, deadline)?
            {
                *image = format!("{image}@{digest}");
            }
        }
    }
    for verifier in &verifiers {
        let container = init_container(verifier, verifier_image.unwrap_or_default(), spec);
        let list =
            spec.as_object_mut().map(|spec| spec.entry("initContainers").or_insert(json!([])));
        let Some(Value::Array(list)) = list else { continue };
        // It goes last, after any container that downloads the model. A copied pod has an old one.
        list.retain(|entry| entry.get("name").is_none_or(|name| *name != *verifier.name));
        list.push(container);
    }
    Ok(())
}

/// It runs as the container that reads the model, and within that container's share of a quota.
fn init_container(verifier: &ModelVerifier, image: &str, spec: &Value) -> Value {
    let of_reader = |path: &str| spec.pointer(&format!("/containers/{}/{path}", verifier.reader));
    let amounts =
        |list| ["cpu", "memory"].map(|name| of_reader(&format!("resources/{list}/{name}")));
    let ([cpu, memory], [max_cpu, max_memory]) = (amounts("requests"), amounts("limits"));
    // With no user named the reader is usually root, and may have files that only root can read.
    let of_pod = |name: &str| {
        of_reader(&format!("securityContext/{name}"))
            .or(spec.pointer(&format!("/securityContext/{name}")))
    };
    let root = json!(0);
    let user =
        of_pod("runAsUser").or((of_pod("runAsNonRoot") != Some(&json!(true))).then_some(&root));
    let mut container = json!({
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": { "requests": { "cpu": cpu, "memory": memory }, "limits": { "cpu": max_cpu, "memory": max_memory } },
        "securityContext": {
            "runAsUser": user,
            "runAsGroup": of_reader("securityContext/runAsGroup"),
            "runAsNonRoot": of_reader("securityContext/runAsNonRoot"),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
            "seccompProfile": { "type": "RuntimeDefault" },
        },
    });
    if let (Some(fields), Value::Object(own)) = (container.as_object_mut(), json!(verifier)) {
        fields.extend(own);
    }
    poolproof_evidence::syntax::json::drop_nulls(&mut container);
    container
}
