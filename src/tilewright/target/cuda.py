"""NVIDIA GPUs: what is known of each generation, and which one this machine has."""

import functools
import os
from dataclasses import replace

from tilewright.errors import UsageError
from tilewright.target.description import KIB, TargetKind
from tilewright.target.gpus import Gpu, GpuTarget, ask_driver

DEFAULT_ARCH = "sm_80"

# The rates are those of one well-known GPU of each architecture.
GPUS = {
    gpu.arch: gpu
    for gpu in (
        Gpu("sm_75", "T4", 40, 64, 200, 1.5e9, 64 * KIB),
        Gpu("sm_80", "A100", 108, 64, 1100, 1.4e9, 163 * KIB, 1024),
        Gpu("sm_86", "A10", 72, 128, 350, 1.7e9, 99 * KIB, 512),
        Gpu("sm_87", "Orin", 16, 128, 150, 1.3e9, 163 * KIB, 1024),
        Gpu("sm_89", "L40", 142, 128, 350, 2.5e9, 99 * KIB, 256),
        Gpu("sm_90", "H100", 132, 128, 1700, 1.9e9, 227 * KIB, 1280),
        Gpu("sm_100", "B200", 148, 128, 4000, 1.9e9, 227 * KIB, 1024),
        Gpu("sm_120", "RTX 5090", 170, 128, 740, 2.4e9, 99 * KIB, 256),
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
    found = ask_driver("cuda")
    if isinstance(found, str):
        return found
    older = [gpu for gpu in GPUS.values() if int(gpu.arch[3:]) <= int(found[0]["arch"][3:])] or [GPUS["sm_75"]]
    return replace(older[-1], **found[0])


def find_gpu(arch: str | None) -> Gpu:
    """This machine's GPU, unless it has none or `arch` names another."""
    here = None if emulating() else local_gpu()
    if isinstance(here, Gpu) and arch in (None, here.arch):
        return here
    if arch is not None and arch not in GPUS:
        raise UsageError(f"-arch={arch} is not a GPU that Tilewright knows; choose from {', '.join(GPUS)}")
    return GPUS[arch or DEFAULT_ARCH]


class CudaTarget(GpuTarget):
    kind = "cuda"

    def why_no_device(self) -> str | None:
        if emulating():
            return "emulation is for checking answers, never for timing"
        here = local_gpu()
        if isinstance(here, str):
            return here
        return None if here.arch == self.gpu.arch else f"this machine's GPU is {here.arch}, not {self.gpu.arch}"


CUDA = TargetKind(CudaTarget.kind, ("arch",), lambda options: CudaTarget.of(find_gpu(options.get("arch"))))
