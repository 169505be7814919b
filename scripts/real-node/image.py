#!/usr/bin/env python3
"""Writes a folder as an OCI archive of one layer, and prints the image's digest.

Usage: image.py FOLDER ARCHIVE NAME USER ENTRYPOINT...
"""

import hashlib
import io
import json
import sys
import tarfile

OCI = "application/vnd.oci.image"


def add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def add_blob(archive: tarfile.TarFile, media_type: str, data: bytes) -> dict[str, object]:
    digest = hashlib.sha256(data).hexdigest()
    add(archive, f"blobs/sha256/{digest}", data)
    return {"mediaType": f"{OCI}.{media_type}", "digest": f"sha256:{digest}", "size": len(data)}


def main(folder: str, path: str, name: str, user: str, *entrypoint: str) -> None:
    files = io.BytesIO()
    with tarfile.open(fileobj=files, mode="w") as contents:
        contents.add(folder, ".")
    with tarfile.open(path, "w") as archive:
        layer = add_blob(archive, "layer.v1.tar", files.getvalue())
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"User": user, "Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": add_blob(archive, "config.v1+json", json.dumps(config).encode()),
            "layers": [layer],
        }
        entry = add_blob(archive, "manifest.v1+json", json.dumps(manifest).encode())
        entry["annotations"] = {"io.containerd.image.name": name}
        add(archive, "index.json", json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode())
        add(archive, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
    print(entry["digest"])


main(*sys.argv[1:])
