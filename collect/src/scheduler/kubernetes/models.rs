//! The models that a pod names, and the init containers that verify their files.

use std::path::Path;

use poolproof_evidence::syntax::Digest;
use serde::Serialize;

use super::object::Labels;
use super::spec::{Container, Mount, PodSpec};

const ANNOTATION: &str = "poolproof/models";
/// The verifier gets the volumes below this folder, so that none can replace its own files.
const MOUNT_ROOT: &str = "/poolproof";
/// Where the API server and clouds' webhooks mount tokens into every container.
const TOKEN_FOLDER: &str = "/var/run/secrets/";
const MAX_TOKENS: usize = 16;

pub(super) struct Model<'a> {
    pub(super) name: &'a str,
    pub(super) digest: Option<Digest>,
}

/// The fields of the init container that verifies one model. It needs an image besides.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelVerifier {
    pub name: String,
    command: Vec<String>,
    volume_mounts: Vec<Mount>,
    /// The index of the first container that has the model's volume.
    #[serde(skip)]
    pub reader: usize,
}

pub(super) fn listed<'a>(annotations: &'a Labels, flaws: &mut Vec<String>) -> Vec<Model<'a>> {
    let listed = annotations.get(ANNOTATION).map_or("", String::as_str);
    let entries = listed.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let model = |entry: &'a str| {
        let (name, pin) = entry.rsplit_once('@').map_or((entry, None), |(a, b)| (a, Some(b)));
        let digest = pin.and_then(|pin| {
            pin.parse().map_err(|why| flaws.push(format!("`{ANNOTATION}`: {why}"))).ok()
        });
        Model { name, digest }
    };
    entries.map(model).collect()
}

fn is_plain(path: &str) -> bool {
    path.starts_with('/') && path.split('/').all(|part| part != "..")
}

impl ModelVerifier {
    /// `None` unless the model is named by a path at which the pod's containers all have the same
    /// volume. `place` is the model's place in the list.
    pub(super) fn of(spec: &PodSpec, place: usize, model: &Model<'_>) -> Option<Self> {
        let (path, digest) = (Path::new(model.name), model.digest?);
        let mut mounts = spec.containers.iter().flat_map(|container| &container.volume_mounts);
        if !is_plain(model.name) || !mounts.all(|mount| is_plain(&mount.mount_path)) {
            return None;
        }
        let mounts_of = |container: &Container| {
            let related = container.volume_mounts.iter().filter(|mount| {
                path.starts_with(&mount.mount_path)
                    || Path::new(&mount.mount_path).starts_with(path)
            });
            Vec::from_iter(related.map(|mount| Mount {
                mount_path: format!("{MOUNT_ROOT}{}", mount.mount_path),
                read_only: true,
                ..mount.clone()
            }))
        };
        let all = spec.containers.iter().map(mounts_of).enumerate();
        let mut readers = all.filter(|(_, mounts)| !mounts.is_empty());
        let (reader, volume_mounts) = readers.next()?;
        // A link in one volume could put a second one over the verifier's own files. An expression
        // reads the container's own environment.
        if volume_mounts.len() > 1
            || volume_mounts.iter().any(|mount| !mount.sub_path_expr.is_empty())
            || readers.any(|(_, mounts)| mounts != volume_mounts)
        {
            return None;
        }
        let (folder, digest) = (format!("{MOUNT_ROOT}{}", model.name), digest.to_string());
        let command = ["/usr/local/bin/poolproof", "verify", "model", &folder, "--digest", &digest];
        let (name, command) =
            (format!("poolproof-model-{place}"), command.map(str::to_owned).into());
        Some(Self { name, command, volume_mounts, reader })
    }

    /// Whether the pod has this container, with nothing that could change what it runs.
    pub(super) fn is_in(&self, spec: &PodSpec) -> bool {
        spec.init_containers.iter().any(|container| {
            let is_token = |mount: &&Mount| {
                mount.mount_path.starts_with(TOKEN_FOLDER) && is_plain(&mount.mount_path)
            };
            let (tokens, mounts): (Vec<_>, Vec<_>) =
                container.volume_mounts.iter().partition(is_token);
            let is_nested = |mount: &&Mount| {
                tokens
                    .iter()
                    .filter(|outer| Path::new(&mount.mount_path).starts_with(&outer.mount_path))
                    .count()
                    > 1
            };
            container.name == self.name
                && tokens.len() <= MAX_TOKENS
                && !tokens.iter().any(is_nested)
                && container.command == self.command
                && container.args.is_empty()
                && container.restart_policy.is_empty()
                && container.env_from.is_empty()
                && container.env.iter().all(|variable| !variable.name.starts_with("LD_"))
                && mounts.into_iter().eq(&self.volume_mounts)
        })
    }
}

#[cfg(test)]
mod tests {
    use poolproof_evidence::ArtifactForm;
    use serde_json::{Value, json};

    use crate::kubernetes::Pod;

    use super::*;

    fn pod(paths: &[&str], init: &[Value]) -> Pod {
        let mounts =
            Vec::from_iter(paths.iter().map(|path| json!({ "name": "data", "mountPath": path })));
        let annotations = json!({ ANNOTATION: format!("/models/llm@{}", Digest::of(b"model")) });
        let spec = json!({ "containers": [{ "name": "main", "image": "a", "volumeMounts": mounts }], "initContainers": init });
        serde_json::from_value(
            json!({ "metadata": { "name": "a", "annotations": annotations }, "spec": spec }),
        )
        .unwrap()
    }

    #[test]
    fn a_model_needs_one_plain_mount() {
        assert_eq!(pod(&["/models", "/data"], &[]).model_verifiers().len(), 1);
        for paths in [
            &["/data"][..],
            &["/models/llm/../../../usr/local/bin"],
            &["/models", "/models/llm/link"],
            &["/models", "models/llm"],
            &["/models", "/x/../models/llm"],
        ] {
            assert!(pod(paths, &[]).model_verifiers().is_empty(), "{paths:?}");
        }
    }

    #[test]
    fn a_verifier_that_could_run_something_else_does_not_count() {
        let mut own = json!(pod(&["/models"], &[]).model_verifiers()[0]);
        own["image"] = json!("poolproof");
        let is_verified = |key: &str, value: Value| {
            let mut container = own.clone();
            container[key] = value;
            let workload = pod(&["/models"], &[container]).workload(&mut Vec::new());
            workload.artifacts.iter().any(|one| one.form == ArtifactForm::VerifiedModel)
        };
        let with_mounts = |paths: &[&str]| {
            let more = paths.iter().map(|path| json!({ "name": "other", "mountPath": path }));
            is_verified("volumeMounts", more.chain([own["volumeMounts"][0].clone()]).collect())
        };
        assert!(with_mounts(&[
            "/var/run/secrets/kubernetes.io/serviceaccount",
            "/var/run/secrets/eks"
        ]));
        assert!(!with_mounts(&["/var/run/secrets/a", "/var/run/secrets/a/link"]));
        assert!(!with_mounts(&["/usr/local/bin"]));
        assert!(!is_verified("args", json!(["--help"])));
        assert!(!is_verified("command", json!(["true"])));
        assert!(!is_verified("restartPolicy", json!("Always")));
        assert!(!is_verified(
            "env",
            json!([{ "name": "LD_PRELOAD", "value": "/poolproof/models/x.so" }])
        ));
    }
}
