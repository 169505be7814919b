//! Reads GPU grants from the kubelet, and the node and its pods from the API server.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use kube::Resource;
use kube::api::{GetParams, ListParams, ObjectList};
use kube::core::Request;
use poolproof_collect::kubernetes::{Claimed, LIVE_PODS, Pod};
use poolproof_evidence::{Body, DevicePlugin, Evidence, Grants, Kind, Occupancy, Sharing};
use serde_json::value::RawValue;
use tokio::runtime::{Builder, Runtime};

use super::kubelet::Kubelet;
use crate::host::Host;
use crate::observation::{Round, output};
use crate::settings::Settings;

#[derive(Default)]
pub(crate) struct Kubernetes {
    api: Option<(kube::Client, Runtime)>,
    /// Whether pods were last seen to have device claims, which only the API server shows.
    has_claims: bool,
}

/// What the API server has about a node.
struct NodeObjects {
    /// One list, as `kubectl get pods,nodes,resourceslices,resourceclaims` would print it.
    list: String,
    pods: Vec<Pod>,
}

/// A request to the API server, unless a name in it is invalid.
type Call = Result<ureq::http::Request<Vec<u8>>, kube::core::request::Error>;

fn objects<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

impl Kubernetes {
    pub(super) fn list(&mut self, host: &Host, settings: &Settings, round: &mut Round) {
        // Ask the kubelet first, so that each of its pods is either in the later list or has ended.
        let kubelet = Kubelet::read(host, settings, round);
        let (list, pods) = match self.objects(settings, kubelet.has_plugin()) {
            Ok(NodeObjects { list, pods }) => (list, pods),
            Err(why) => {
                round.mark_unseen(&[Occupancy::KIND, Sharing::KIND, Grants::KIND], &why);
                if !self.has_claims {
                    round.put(kubelet.checkpoint.map_err(|_| why));
                }
                return;
            }
        };
        let list = output("pods", Ok::<_, String>(list.into_bytes()));
        round.read(&[Occupancy::KIND, Sharing::KIND], "kubernetes", list);
        // The list covers every namespace, even if only one has pods on this node.
        if let Some(Evidence::Occupancy(occupancy)) = round.evidence_mut(&Occupancy::KIND) {
            occupancy.partial = false;
        }
        let grants = kubelet.grants(&pods).and_then(|mut grants| {
            // The grants of device claims and of HAMi come from the list.
            if self.has_claims {
                round.need::<Occupancy>()?;
            }
            grants
                .grants
                .extend(round.get::<Grants>().into_iter().flat_map(|all| all.grants.clone()));
            Ok(grants)
        });
        round.put(grants);
    }

    pub(super) fn read_settings(
        &mut self,
        settings: &Settings,
        round: &mut Round,
        wants: &dyn Fn(&Kind) -> bool,
    ) {
        if wants(&DevicePlugin::KIND) {
            let namespace = &settings.plugin_namespace;
            let maps = self.need(
                objects::<core::ConfigMap>(Some(namespace)).list(&ListParams::default()),
                settings.timeout,
            );
            // Every namespace has the ConfigMap `kube-root-ca.crt`, so an empty list means a wrong
            // name.
            let maps = maps.and_then(|list| {
                if items(&list)?.is_empty() {
                    Err(format!("there is no namespace `{namespace}`"))
                } else {
                    Ok(list)
                }
            });
            let maps = maps.map_err(|why| {
                format!("{why}; --plugin-namespace names that of the device plugin")
            });
            round.read(
                &[DevicePlugin::KIND],
                "device-plugin",
                output("configmaps", maps.map(String::into_bytes)),
            );
        }
    }

    fn objects(
        &mut self,
        Settings { node, timeout, .. }: &Settings,
        has_plugin: bool,
    ) -> Result<NodeObjects, String> {
        let on_node = format!("spec.nodeName={node}");
        let live_pods = ListParams::default().fields(&format!("{on_node},{LIVE_PODS}"));
        let pods = items(&self.need(objects::<core::Pod>(None).list(&live_pods), *timeout)?)?;
        let parsed = pods.iter().filter_map(|pod| serde_json::from_str::<Pod>(pod.get()).ok());
        let (parsed, mut claims) = (Vec::from_iter(parsed), BTreeSet::new());
        for pod in &parsed {
            let made = pod.claims().into_iter().filter_map(|claimed| {
                if let Claimed::Claim(name) = claimed { Some(name) } else { None }
            });
            claims.extend(made.map(|name| (pod.metadata.namespace.clone(), name.to_owned())));
        }

        self.has_claims = !claims.is_empty();

        let mut all: Vec<_> = pods.iter().map(|pod| with_kind("Pod", pod)).collect();
        all.push(self.need(
            objects::<core::Node>(None).get(node.as_str(), &GetParams::default()),
            *timeout,
        )?);
        if self.has_claims || !has_plugin {
            let list = |slices: Request| slices.list(&ListParams::default().fields(&on_node));
            let slices = self.get_devices("resourceslices", &list, *timeout)?;
            let slices = slices.as_deref().map(items).transpose()?.unwrap_or_default();
            all.extend(slices.iter().map(|slice| with_kind("ResourceSlice", slice)));
        }
        for (namespace, name) in claims {
            let get = |claims: Request| claims.get(&name, &GetParams::default());
            all.extend(self.get_devices(
                &format!("namespaces/{namespace}/resourceclaims"),
                &get,
                *timeout,
            )?);
        }
        let list = format!(r#"{{"kind":"List","items":[{}]}}"#, all.join(","));
        Ok(NodeObjects { list, pods: parsed })
    }

    /// Asks each version of the DRA API in turn, until one has the collection at `path`.
    fn get_devices(
        &mut self,
        path: &str,
        call: &dyn Fn(Request) -> Call,
        timeout: Duration,
    ) -> Result<Option<String>, String> {
        let mut answers = Claimed::API_VERSIONS.iter().map(|version| {
            self.get(call(Request::new(format!("/apis/resource.k8s.io/{version}/{path}"))), timeout)
        });
        answers.find(|answer| *answer != Ok(None)).unwrap_or(Ok(None))
    }

    fn need(&mut self, call: Call, timeout: Duration) -> Result<String, String> {
        let path = call.as_ref().map(|request| request.uri().path().to_owned()).unwrap_or_default();
        self.get(call, timeout)?.ok_or_else(|| format!("Kubernetes has no {path}"))
    }

    /// Makes a call, and returns `None` for 404. It connects by `KUBECONFIG`, `~/.kube/config` or
    /// the pod's service account.
    fn get(&mut self, call: Call, timeout: Duration) -> Result<Option<String>, String> {
        let (client, runtime) = match self.api.take() {
            Some(api) => api,
            None => {
                let runtime = Builder::new_current_thread()
                    .enable_all()
                    .build()
                    .map_err(|error| error.to_string())?;
                let client = runtime.block_on(kube::Client::try_default());
                (client.map_err(|_| "there is no way to the API server: set KUBECONFIG")?, runtime)
            }
        };
        let request = call.map_err(|error| error.to_string())?;
        let answer = runtime
            .block_on(async { tokio::time::timeout(timeout, client.request_text(request)).await });
        let found = match answer
            .map_err(|_| format!("the API server gave no answer in {timeout:?}"))?
        {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(kube::Error::Api(status)) => {
                return Err(format!("the API server answered {}: {}", status.code, status.message));
            }
            answer => {
                Some(answer.map_err(|error| format!("cannot reach the API server: {error}"))?)
            }
        };
        // The client is kept only after a success, so that new credentials are loaded after a
        // failure.
        self.api = Some((client, runtime));
        Ok(found)
    }
}

fn items(list: &str) -> Result<Vec<Box<RawValue>>, String> {
    let list: ObjectList<Box<RawValue>> = serde_json::from_str(list)
        .map_err(|error| format!("the API server gave no list: {error}"))?;
    Ok(list.items)
}

/// Adds `kind` to an item, since the API server leaves it out of lists.
fn with_kind(kind: &str, item: &RawValue) -> String {
    match item.get().strip_prefix('{') {
        Some(fields) if !fields.starts_with("\"kind\"") => format!(r#"{{"kind":"{kind}",{fields}"#),
        _ => item.get().to_owned(),
    }
}
