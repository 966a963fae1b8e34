"""One GPU, through the driver API. Every call goes through `Device.call`, which checks its return code."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.cuda.nvrtc import compile_cuda, why_no_nvrtc
from tilewright.runtime.program import DeviceModule
from tilewright.target.gpus import emulating, local_gpu

DEFAULT_STREAM = 1  # The legacy default stream, to the driver and to DLPack alike.
_KEEP_EVERYTHING = 2**64 - 1


class DriverError(ExecutionError):
    """A failed call to the driver.

    After some, such as an illegal address, every later call in the process fails too.
    """


def why_no_gpu() -> str | None:
    """Why CUDA code cannot run here, emulated or not, or None if it can."""
    if emulating():
        from tilewright.runtime.cuda.emulator import why_cannot_emulate

        return why_cannot_emulate()
    here = local_gpu()
    return here if isinstance(here, str) else why_no_nvrtc()


def open_device(ordinal: int = 0) -> Device:
    """A GPU, ready for use. `ordinal` counts the GPUs that `CUDA_VISIBLE_DEVICES` leaves visible."""
    return _open(ordinal, emulating(), os.getpid())


@functools.cache
def _open(ordinal: int, emulated: bool, process: int) -> Device:
    if reason := why_no_gpu():
        advice = "" if emulated else "; source() needs none, and TILEWRIGHT_CUDA=emulate checks answers on the CPU"
        raise ExecutionError(f"this code needs an NVIDIA GPU, but {reason}{advice}")
    if emulated:
        from tilewright.runtime.cuda.emulator import EmulatedDriver

        return Device(EmulatedDriver(), ordinal, emulated)
    from cuda.bindings import driver

    return Device(driver, ordinal, emulated)


class Device:
    """Uses the GPU's primary context, as PyTorch and the CUDA runtime do, so that addresses and streams are shared.

    All but `current` need that context to be current. Memory is allocated and freed in the order of a stream.
    """

    def __init__(self, api: Any, ordinal: int, emulated: bool) -> None:
        self.api, self.ordinal, self.emulated = api, ordinal, emulated
        self.call("cuInit", 0)
        handle = self.call("cuDeviceGet", ordinal)
        major, minor = (
            self.call("cuDeviceGetAttribute", getattr(api.CUdevice_attribute, attribute), handle)
            for attribute in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        )
        self.arch = f"sm_{major}{minor}"
        self._context = self.call("cuDevicePrimaryCtxRetain", handle)
        with self.current():
            # Otherwise the pool returns its memory to the system whenever a stream is waited for.
            threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            pool = self.call("cuDeviceGetDefaultMemPool", handle)
            self.call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(_KEEP_EVERYTHING))

    def call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self.api, function)(*arguments)
        if status == self.api.CUresult.CUDA_SUCCESS:
            return results[0] if results else None
        if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise DriverError(f"{abi.NO_MEMORY_MESSAGE} on the GPU")
        _, text = self.api.cuGetErrorString(status)
        raise DriverError(f"{function} failed with {status.name}" + (f": {text.decode()}" if text else ""))

    @contextmanager
    def current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent")

    def load(self, modules: Sequence[DeviceModule]) -> list[Any]:
        """Compiles each module for this GPU, whichever it was scheduled for, and gives their handles."""
        with ThreadPoolExecutor(os.cpu_count()) as compilers:
            images = list(compilers.map(self._image, modules))
        return [self.call("cuModuleLoadData", image) for image in images]

    def _image(self, module: DeviceModule) -> bytes:
        if self.emulated:
            return self.api.compile(module.text)
        return module.images.get(self.arch) or compile_cuda(module.text, self.arch).cubin

    def allocate(self, count: int, stream: int) -> int:
        return int(self.call("cuMemAllocAsync", max(count, 1), stream))

    def free(self, address: int, stream: int) -> None:
        self.call("cuMemFreeAsync", address, stream)

    def upload(self, to: int, source: int, count: int, stream: int) -> None:
        """The driver stages pageable memory before it returns, so the source may change at once."""
        if count:
            self.call("cuMemcpyHtoDAsync", to, source, count, stream)

    def download(self, to: int, source: int, count: int, stream: int) -> None:
        if count:
            self.call("cuMemcpyDtoHAsync", to, source, count, stream)
        self.call("cuStreamSynchronize", stream)

    def copy(self, to: int, source: int, count: int, stream: int) -> None:
        if count:
            self.call("cuMemcpyDtoDAsync", to, source, count, stream)

    def fill(self, address: int, byte: int, count: int, stream: int) -> None:
        if count:
            self.call("cuMemsetD8Async", address, byte, count, stream)

    def launch(
        self, function: Any, grid: Sequence[int], block: Sequence[int], words: Sequence[int], stream: int
    ) -> None:
        """Queues a kernel. Each parameter is in a 64-bit word of its own; a narrower one is at the start of it."""
        values = (ctypes.c_int64 * len(words))(*words)
        start = ctypes.addressof(values)
        pointers = (ctypes.c_void_p * len(words))(*range(start, start + 8 * len(words), 8))
        self.call("cuLaunchKernel", function, *grid, *block, 0, stream, ctypes.addressof(pointers), 0)
