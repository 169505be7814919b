"""Prepares the gate's benchmark in a demo site, and feeds either server while it runs."""

import base64
import hashlib
import http.client
import json
import subprocess
import sys
import time
from pathlib import Path

NODES = [f"gpu-{number:03}" for number in range(1, 1001)]
DIGESTS = [f"sha256:{number:064x}" for number in range(1, 1001)]
TENANTS = {"radiology": "clinical-ai", "pathology": "clinical-ai", "vision": "vision"}
# So the whole fleet reports every 100 seconds.
NODES_A_SECOND = 10
NODES_A_ROUND = 100
ROUNDS = 3


def sign(statements: list[object], *key: str) -> str:
    command = ["poolproof", "sign", "-", "--observed-at", "now", *key]
    return subprocess.check_output(command, input="\n".join(map(json.dumps, statements)), text=True, stderr=subprocess.DEVNULL)


def fed(round_: int) -> list[str]:
    return NODES[round_ :: len(NODES) // NODES_A_ROUND]


def with_names(line: str) -> str:
    """An envelope's payload, with each name in place of its opaque id."""
    envelope = json.loads(line)
    payload = base64.b64decode(envelope["payload"]).decode()
    for salt, name in envelope.get("poolproofNames", {}).items():
        digest = hashlib.sha256((salt + name).encode()).hexdigest()
        payload = payload.replace(f'"opaque:{digest[:32]}"', json.dumps(name))
    return payload


def renew(node: str) -> None:
    lines = next(Path("evidence").glob(f"*/{node}.jsonl")).read_text().splitlines()
    statements = [json.loads(with_names(line)) for line in lines]
    for statement in statements:
        del statement["predicate"]["observed_at"]
    key = f"keys/nodes/{node}"
    Path(f"{node}.new").write_text(sign(statements, "--key", f"{key}.key", "--cert", f"{key}.pem"))


def pending_pod(number: int) -> object:
    image = f"registry.example.com/trainer@{DIGESTS[number]}"
    container = {"name": "main", "image": image, "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    metadata = {"name": f"pending-{number}", "namespace": "radiology", "labels": {"poolproof/class": "sensitive"}}
    spec = {"schedulerName": "none", "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def prepare() -> None:
    pools = ["clinical", "research"]
    artifacts = [{"name": "registry.example.com/trainer", "digest": it} for it in DIGESTS]
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86400))
    releases: list[object] = [{"kind": "release", "pool": it, "until": until, "artifacts": artifacts} for it in pools]
    Path("evidence/releases.jsonl").write_text(sign(releases, "--key", "keys/operator.key"))

    nodes = {}
    for pool in pools:
        command = ["poolproof", "check", "--pool", pool, "--format", "json"]
        verdict = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["verdicts"][0]
        denials = [it for it in verdict["findings"] if it["level"] == "deny" and it["outcome"] in ("fail", "missing")]
        for node in verdict["judged_nodes"]:
            nodes[node] = {
                "pool": pool,
                "max_class": 1,
                "dedicated_to": verdict["tenant"] or "",
                "valid_until": time.time_ns() + 3600 * 10**9,
                "faults": [it["title"] for it in denials if node in it["nodes"] or not it["nodes"]],
            }
    peer = {
        "nodes": nodes,
        "classes": {"general": 0, "sensitive": 1, "restricted": 2, "phi": 2},
        "namespaces": {name: {"tenant": tenant, "class": 0} for name, tenant in TENANTS.items()},
        "approved": {pool: dict.fromkeys(DIGESTS, True) for pool in pools},
    }
    Path("peer.json").write_text(json.dumps(peer))

    names = [("Node", name) for name in NODES] + [("Namespace", name) for name in TENANTS]
    items = [{"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} for kind, name in names]
    Path("cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "radiology"}}
    pods = [account, *map(pending_pod, range(1, 501))]
    Path("pods.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    for round_ in range(ROUNDS):
        for node in fed(round_):
            renew(node)


def feed(port: int, method: str, requests: list[tuple[str, str]]) -> None:
    connection, start = http.client.HTTPConnection("127.0.0.1", port), time.monotonic()
    for number, (path, body) in enumerate(requests):
        time.sleep(max(0, start + number / NODES_A_SECOND - time.monotonic()))
        connection.request(method, path, body)
        response = connection.getresponse()
        answer = response.read()
        if response.status >= 300 or b'"known"' in answer or b'"outdated"' in answer:
            sys.exit(f"{path}: {response.status} {answer!r}")


def main() -> None:
    match sys.argv[1:]:
        case ["prepare"]:
            prepare()
        case ["feed-poolproof", round_]:
            feed(28470, "POST", [("/v1/evidence", Path(f"{it}.new").read_text()) for it in fed(int(round_))])
        case ["feed-opa", round_]:
            nodes = json.loads(Path("peer.json").read_text())["nodes"]
            feed(28181, "PUT", [(f"/v1/data/nodes/{it}", json.dumps(nodes[it])) for it in fed(int(round_))])
        case _:
            sys.exit("usage: fleet.py prepare | feed-poolproof ROUND | feed-opa ROUND")


if __name__ == "__main__":
    main()
