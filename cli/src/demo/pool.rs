//! What people state about the demo's pools.

use jiff::Timestamp;
use poolproof_engine::syntax::Digest;
use serde_json::{Value, json};

use super::node::{self, Node};
use super::{DAY, Draft, Pool, shifted};

pub(super) const TRAINER: &str = "registry.example.com/trainer";

pub(super) fn trainer_digest() -> Digest {
    Digest::of(TRAINER.as_bytes())
}

pub(super) fn trainer_image() -> String {
    format!("{TRAINER}@{}", trainer_digest())
}

pub(super) fn host_files() -> Value {
    let paths = ["/usr/bin/nvidia-container-runtime", "/usr/lib/x86_64-linux-gnu/libcuda.so.1"];
    paths.map(|path| json!({ "path": path, "digest": Digest::of(path.as_bytes()) })).into()
}

pub(super) fn documents(pool: Pool, nodes: &[Node], at: Timestamp) -> Vec<Draft> {
    let enrolled = nodes.iter().filter(|node| node.pool == pool).map(|node| {
        let gpus = node.each_gpu(|gpu, uuid| json!({ "uuid": uuid, "chip_id": node.chip_id(gpu) }));
        json!({ "name": node.name(), "status": "in-service", "gpus": gpus })
    });
    vec![
        ("inventory", json!({ "nodes": enrolled.collect::<Value>() })),
        (
            "baseline",
            json!({
                "driver_versions": [pool.driver()],
                "vbios": [node::VBIOS],
                "parameters": { "RmProfilingAdminOnly": 1 },
                "files": host_files(),
                "egress_bytes_per_second": 5_000_000,
            }),
        ),
        (
            "architecture",
            json!({
                "storage": { "separation": "logical", "encrypted_at_rest": true, "other_tenants_denied": true },
                "network": { "separation": "partition-key" },
                "management": {
                    "tenants_reach_bmcs": false,
                    "tenants_reach_management_plane": false,
                    "multi_factor_login": true,
                },
            }),
        ),
        (
            "pentest",
            json!({
                "tester": "An example tester",
                "tested_at": shifted(at, -60 * DAY),
                "scope": ["east-west", "fabric"],
                "findings": [],
            }),
        ),
        (
            "release",
            json!({
                "until": shifted(at, 90 * DAY),
                "artifacts": [{ "name": TRAINER, "digest": trainer_digest() }],
            }),
        ),
    ]
}
