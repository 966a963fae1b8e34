"""What is known of a GPU, whichever language it is programmed in."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tilewright.target.description import GENERIC_CPUS, KIB, Scopes, Target
from tilewright.target.host import architecture_of, host_target

WARP = 32
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_LOCAL_BYTES = 512 * KIB  # For a thread.
STATIC_SHARED_BYTES = 48 * KIB  # What a block of CUDA threads has without asking the driver for more.
REGISTERS = 65536  # In a multiprocessor.
VECTOR_BYTES = 16


@dataclass(frozen=True)
class Gpu:
    """A model of GPU. Its limits are exact, and its rates rough."""

    arch: str
    name: str
    processors: int  # Streaming multiprocessors, or compute units.
    lanes: int  # float32 multiply-adds in each, per cycle.
    memory_bytes_per_cycle: float
    cycles_per_second: float
    shared_bytes: int  # For a block.
    matrix_lanes: int = 0  # 16-bit multiply-adds in each processor's tensor cores, per cycle.
    max_threads: int = 1024  # In a block.
    max_block: tuple[int, ...] = (1024, 1024, 64)
    has_shuffles: bool = True
    has_float64: bool = True

    @property
    def nominal_peak(self) -> float:
        """float32 operations a second."""
        return 2 * self.processors * self.lanes * self.cycles_per_second


@dataclass(frozen=True)
class GpuTarget(Target):
    """A GPU in any dialect, with the CPU as its host."""

    scopes = Scopes("device", "register", "shared")
    parallel_kinds = (*(f"{index}.{axis}" for index in ("blockIdx", "threadIdx") for axis in "xyz"), "vthread")

    gpu: Gpu = field(kw_only=True)

    @classmethod
    def of(cls, gpu: Gpu) -> Self:
        # The host does little, so its code is plain enough to run beside any GPU.
        triple = host_target().triple
        return cls(triple, *GENERIC_CPUS[architecture_of(triple)], gpu=gpu)

    @property
    def kernel_features(self) -> tuple[str, ...]:
        return (self.gpu.arch, *["mma"] * bool(self.gpu.matrix_lanes))

    @property
    def machine(self) -> str:
        return self.gpu.name

    @property
    def level(self) -> str:
        return self.gpu.arch

    def lanes(self, itemsize: int) -> int:
        return VECTOR_BYTES // max(itemsize, 4)


def gpu_of(target: Target) -> Gpu:
    """The GPU of a target that a GPU's back end has been given."""
    assert isinstance(target, GpuTarget), target
    return target.gpu


def ask_driver(kind: str) -> list[dict[str, Any]] | str:
    """What `probe.py` finds out about the devices of a kind of target, or why there are none."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("probe.py")), kind]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        return f"its driver failed when it was asked for its devices: {done.stderr.strip()[-300:]}"
    return json.loads(done.stdout.splitlines()[-1])
