#!/usr/bin/python3
"""A device plugin that offers the stand-in's GPUs. It exits when the kubelet restarts."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = Path("/var/lib/kubelet/device-plugins")
SOCKET = FOLDER / "gpus.sock"


def field(number: int, value: bytes) -> bytes:
    """A protobuf field of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(value)]) + value


def list_and_watch(_request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
    gpus = re.findall(rb"<uuid>(GPU-.*?)</uuid>", Path("/gpus/report.xml").read_bytes())
    yield b"".join(field(1, field(1, gpu) + field(2, b"Healthy")) for gpu in gpus)
    while context.is_active():
        time.sleep(1)


def main() -> None:
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        # The kubelet asks for one container at a time.
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: field(1, b"")),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    SOCKET.unlink(missing_ok=True)
    server.add_insecure_port(f"unix://{SOCKET}")
    server.start()
    kubelet = grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", [("grpc.default_authority", "localhost")])
    request = field(1, b"v1beta1") + field(2, SOCKET.name.encode()) + field(3, b"nvidia.com/gpu")
    kubelet.unary_unary("/v1beta1.Registration/Register")(request, timeout=60, wait_for_ready=True)
    while SOCKET.exists():
        time.sleep(1)
    server.stop(0)


main()
