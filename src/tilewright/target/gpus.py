"""NVIDIA GPUs: what is known of each generation, and which one this machine has."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tilewright.errors import UsageError
from tilewright.target.description import GENERIC_CPUS, Scopes, Target, TargetKind
from tilewright.target.host import architecture_of, host_target

WARP = 32
MAX_BLOCK_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_SHARED_BYTES = 48 * 1024  # For a block, without asking the driver for more.
MAX_LOCAL_BYTES = 512 * 1024  # For a thread.
REGISTERS = 65536  # In a multiprocessor.
VECTOR_BYTES = 16
DEFAULT_ARCH = "sm_80"


@dataclass(frozen=True)
class Gpu:
    """A model of GPU. The rates are rough: those of one well-known GPU of each architecture."""

    arch: str
    name: str
    processors: int  # Streaming multiprocessors.
    lanes: int  # float32 multiply-adds in each, per cycle.
    memory_bytes_per_cycle: float
    cycles_per_second: float

    @property
    def nominal_peak(self) -> float:
        """float32 operations a second."""
        return 2 * self.processors * self.lanes * self.cycles_per_second


GPUS = {
    gpu.arch: gpu
    for gpu in (
        Gpu("sm_75", "T4", 40, 64, 200, 1.5e9),
        Gpu("sm_80", "A100", 108, 64, 1100, 1.4e9),
        Gpu("sm_86", "A10", 72, 128, 350, 1.7e9),
        Gpu("sm_87", "Orin", 16, 128, 150, 1.3e9),
        Gpu("sm_89", "L40", 142, 128, 350, 2.5e9),
        Gpu("sm_90", "H100", 132, 128, 1700, 1.9e9),
        Gpu("sm_100", "B200", 148, 128, 4000, 1.9e9),
        Gpu("sm_120", "RTX 5090", 170, 128, 740, 2.4e9),
    )
}


def emulating() -> bool:
    mode = os.environ.get("TILEWRIGHT_CUDA", "")
    if mode not in ("", "emulate"):
        raise UsageError(f'TILEWRIGHT_CUDA must be "emulate" or unset, not {mode!r}')
    return bool(mode)


@functools.cache
def local_gpu() -> Gpu | str:
    """The first GPU that `CUDA_VISIBLE_DEVICES` leaves visible, or the reason that there is none."""
    try:
        from cuda.bindings import driver
    except ImportError:
        return "cuda-bindings is not installed (pip install 'tilewright[cuda]')"

    def ask(function: str, *arguments: object) -> list:
        status, *results = getattr(driver, function)(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise LookupError(f"{function} gave {status.name}")
        return results

    try:
        ask("cuInit", 0)
        (device,) = ask("cuDeviceGet", 0)
        (name,) = ask("cuDeviceGetName", 128, device)
        major, minor, processors = (
            ask("cuDeviceGetAttribute", getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{item}"), device)[0]
            for item in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        )
    except LookupError as error:
        return f"the NVIDIA driver sees no GPU ({error})"
    except RuntimeError:
        return "no NVIDIA driver is installed"
    older = [gpu for gpu in GPUS.values() if int(gpu.arch[3:]) <= 10 * major + minor] or [GPUS["sm_75"]]
    return replace(older[-1], arch=f"sm_{major}{minor}", name=name.partition(b"\0")[0].decode(), processors=processors)


def find_gpu(arch: str | None) -> Gpu:
    """This machine's GPU, unless it has none or `arch` names another."""
    here = None if emulating() else local_gpu()
    if isinstance(here, Gpu) and arch in (None, here.arch):
        return here
    if arch is not None and arch not in GPUS:
        raise UsageError(f"-arch={arch} is not a GPU that Tilewright knows; choose from {', '.join(GPUS)}")
    return GPUS[arch or DEFAULT_ARCH]


@dataclass(frozen=True)
class GpuTarget(Target):
    """A GPU in any dialect, with the CPU as its host."""

    scopes = Scopes("device", "register", "shared")
    parallel_kinds = (*(f"{index}.{axis}" for index in ("blockIdx", "threadIdx") for axis in "xyz"), "vthread")

    gpu: Gpu = field(kw_only=True)

    @property
    def kernel_features(self) -> tuple[str, ...]:
        return (self.gpu.arch,)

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


class CudaTarget(GpuTarget):
    kind = "cuda"

    def why_no_device(self) -> str | None:
        if emulating():
            return "emulation is for checking answers, never for timing"
        here = local_gpu()
        if isinstance(here, str):
            return here
        return None if here.arch == self.gpu.arch else f"this machine's GPU is {here.arch}, not {self.gpu.arch}"


def _describe(options: Mapping[str, str]) -> Target:
    # The host does little, so its code is plain enough to run beside any GPU.
    triple = host_target().triple
    return CudaTarget(triple, *GENERIC_CPUS[architecture_of(triple)], gpu=find_gpu(options.get("arch")))


CUDA = TargetKind(CudaTarget.kind, ("arch",), _describe)
