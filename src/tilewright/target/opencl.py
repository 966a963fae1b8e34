"""OpenCL devices. Each says what its limits are."""

import functools
import os
from dataclasses import replace
from typing import NamedTuple

from tilewright.errors import UsageError
from tilewright.target.description import KIB, TargetKind
from tilewright.target.gpus import Gpu, GpuTarget, ask_driver

# For a machine with no device. Every desktop GPU of the last ten years has this much.
_MODEST = Gpu("opencl", "any device", 24, 8, 25, 1e9, 32 * KIB, 0, 256, (256, 256, 64), has_shuffles=False)
_LANES = {"Advanced Micro Devices": 64, "NVIDIA": 128}  # In a compute unit of a GPU. Intel's, and a CPU's, have 8.
_LANES_A_BYTE = 16  # No driver tells its memory's bandwidth, which is taken to be in proportion.

_devices = functools.cache(functools.partial(ask_driver, "opencl"))


class LocalDevice(NamedTuple):
    gpu: Gpu
    platform: int
    number: int  # Within the platform.


def local_device() -> LocalDevice | str:
    """The first whose name holds `TILEWRIGHT_OPENCL`, with GPUs before others; or the reason that there is none."""
    found, wanted = _devices(), os.environ.get("TILEWRIGHT_OPENCL", "")
    if isinstance(found, str):
        return found
    named = [device for device in found if wanted.lower() in device["name"].lower()]
    if not named:
        names = ", ".join(repr(device["name"]) for device in found)
        raise UsageError(f"TILEWRIGHT_OPENCL is {wanted!r}, which is in no device's name; the devices are {names}")
    device = max(named, key=lambda each: each["is_gpu"])
    lanes = next((n for vendor, n in _LANES.items() if device["is_gpu"] and vendor in device["vendor"]), _MODEST.lanes)
    gpu = replace(
        _MODEST,
        lanes=lanes,
        memory_bytes_per_cycle=max(8, device["processors"] * lanes / _LANES_A_BYTE),
        cycles_per_second=1e6 * max(device["megahertz"], 1),
        max_block=tuple(device["max_block"]),
        **{key: device[key] for key in ("name", "processors", "shared_bytes", "max_threads", "has_float64")},
    )
    return LocalDevice(gpu, *device["place"])


def why_no_opencl() -> str | None:
    here = local_device()
    return here if isinstance(here, str) else None


def find_gpu() -> Gpu:
    here = local_device()
    return _MODEST if isinstance(here, str) else here.gpu


class OpenClTarget(GpuTarget):
    kind = "opencl"

    def why_no_device(self) -> str | None:
        return why_no_opencl()


OPENCL = TargetKind(OpenClTarget.kind, (), lambda _: OpenClTarget.of(find_gpu()))
