#!/usr/bin/python3
"""Overwrites the memory of one NVIDIA GPU or MIG instance, for `poolproof agent --clear scrubber`.

It takes all the memory that CUDA will give, plants a random pattern there, overwrites that with zeros
and frees it. Then it takes the memory again and searches for the pattern. It needs only the driver.
"""

from __future__ import annotations

import ctypes
import json
import os
import secrets
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import NamedTuple

MIB = 1 << 20
# CUDA hands memory out in pages of this size.
SMALLEST_BLOCK = 2 * MIB
LARGEST_BLOCK = 1024 * MIB
# With less than this share of the device in hand, something else still holds memory.
LEAST_SHARE = 0.9
OUT_OF_MEMORY = 2
BLOCKS, THREADS = 1024, 256

# Adds to *found the number of the `words` words at `start` that equal `pattern`.
COUNT = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry count(.param .u64 start, .param .u64 words, .param .u32 pattern, .param .u64 found) {
  .reg .pred %done, %same;
  .reg .u32 %block, %blocks, %thread, %threads, %first, %wanted, %word;
  .reg .u64 %base, %end, %at, %step, %address, %sum, %total;
  ld.param.u64 %base, [start];
  ld.param.u64 %end, [words];
  ld.param.u32 %wanted, [pattern];
  ld.param.u64 %total, [found];
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mad.lo.u32 %first, %block, %threads, %thread;
  cvt.u64.u32 %at, %first;
  mul.wide.u32 %step, %blocks, %threads;
  mov.u64 %sum, 0;
NEXT:
  setp.ge.u64 %done, %at, %end;
  @%done bra ADD;
  mad.lo.u64 %address, %at, 4, %base;
  ld.global.u32 %word, [%address];
  setp.eq.u32 %same, %word, %wanted;
  @%same add.u64 %sum, %sum, 1;
  add.u64 %at, %at, %step;
  bra NEXT;
ADD:
  red.global.add.u64 [%total], %sum;
  ret;
}
"""


class Failure(Exception):
    """The device was not cleared."""


class Block(NamedTuple):
    address: int
    size: int


class Device:
    """The one device that CUDA_VISIBLE_DEVICES shows."""

    def __init__(self) -> None:
        try:
            self.driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise Failure(f"cannot load NVIDIA's driver: {error}") from error
        device, context, module, total = c_int(), c_void_p(), c_void_p(), c_size_t()
        self.kernel, self.found = c_void_p(), c_uint64()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDeviceTotalMem_v2", byref(total), device)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuModuleLoadData", byref(module), c_char_p(COUNT))
        self.call("cuModuleGetFunction", byref(self.kernel), module, c_char_p(b"count"))
        self.call("cuMemAlloc_v2", byref(self.found), c_size_t(8))
        self.size = total.value
        # A kernel's first launch takes memory, of which there will be none left.
        self.count([Block(self.found.value, 0)], 0)

    def call(self, function: str, *arguments: object) -> None:
        self.check(function, getattr(self.driver, function)(*arguments))

    def check(self, function: str, status: int) -> None:
        if status != 0:
            name = c_char_p()
            self.driver.cuGetErrorName(status, byref(name))
            raise Failure(f"{function} gave {name.value.decode() if name.value else status}")

    def take_all(self) -> list[Block]:
        blocks, size = [], LARGEST_BLOCK
        while size >= SMALLEST_BLOCK:
            address = c_uint64()
            status = self.driver.cuMemAlloc_v2(byref(address), c_size_t(size))
            if status == OUT_OF_MEMORY:
                size //= 2
            else:
                self.check("cuMemAlloc_v2", status)
                blocks.append(Block(address.value, size))
        if size_of(blocks) < LEAST_SHARE * self.size:
            raise Failure(f"only {size_of(blocks) // MIB} of {self.size // MIB} MiB are free")
        return blocks

    def fill(self, blocks: list[Block], word: int) -> None:
        for address, size in blocks:
            self.call("cuMemsetD32_v2", c_uint64(address), c_uint(word), c_size_t(size // 4))
        self.call("cuCtxSynchronize")

    def count(self, blocks: list[Block], word: int) -> int:
        self.fill([Block(self.found.value, 8)], 0)
        for address, size in blocks:
            values = (c_uint64(address), c_uint64(size // 4), c_uint(word), self.found)
            arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
            shape = (BLOCKS, 1, 1, THREADS, 1, 1)
            self.call("cuLaunchKernel", self.kernel, *shape, 0, None, arguments, None)
        found = c_uint64()
        self.call("cuMemcpyDtoH_v2", byref(found), self.found, c_size_t(8))
        return found.value

    def free(self, blocks: list[Block]) -> None:
        for block in blocks:
            self.call("cuMemFree_v2", c_uint64(block.address))


def size_of(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks)


def scrub(device: Device) -> dict[str, int]:
    pattern = 1 + secrets.randbelow(2**32 - 1)
    blocks = device.take_all()
    device.fill(blocks, pattern)
    # A search that cannot find the pattern now would prove nothing later.
    if device.count(blocks, pattern) != size_of(blocks) // 4:
        raise Failure("the pattern cannot be read back")
    device.fill(blocks, 0)
    device.free(blocks)
    blocks = device.take_all()
    return {"searched_mib": size_of(blocks) // MIB, "matches": device.count(blocks, pattern)}


def main() -> None:
    if len(sys.argv) != 2 or not sys.argv[1].startswith(("GPU-", "MIG-")):
        sys.exit("usage: scrub.py UUID, of a GPU or a MIG device as `nvidia-smi -L` prints it")
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
    try:
        print(json.dumps(scrub(Device())))
    except Failure as failure:
        sys.exit(f"cannot clear {sys.argv[1]}: {failure}")


if __name__ == "__main__":
    main()
