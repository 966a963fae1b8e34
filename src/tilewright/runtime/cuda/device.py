"""One NVIDIA GPU, through the driver API."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.cuda.functions import DRIVER_NAMES
from tilewright.runtime.cuda.nvrtc import compile_cuda, why_no_nvrtc
from tilewright.runtime.gpu.device import Device, DriverError
from tilewright.runtime.program import DeviceModule
from tilewright.target.cuda import emulating, local_gpu

DEFAULT_STREAM = 1  # The legacy default stream, to the driver and to DLPack alike.
NON_BLOCKING = 1
_KEEP_EVERYTHING = 2**64 - 1
_API_VERSION, _WITH_LEGACY_STREAM = 12000, 1
_SLEEPING_AND_UNTIMED = 3  # An event's flags.
_MOST_HELD = 16  # Runs that are queued on borrowed arrays.


def why_no_gpu() -> str | None:
    """Why CUDA code cannot run here, emulated or not, or None if it can."""
    if emulating():
        from tilewright.runtime.cuda.emulator import why_cannot_emulate

        return why_cannot_emulate()
    here = local_gpu()
    return here if isinstance(here, str) else why_no_nvrtc()


def open_device(ordinal: int = 0) -> CudaDevice:
    """A GPU, ready for use. `ordinal` counts the GPUs that `CUDA_VISIBLE_DEVICES` leaves visible."""
    return _open(ordinal, emulating(), os.getpid())


@functools.cache
def _open(ordinal: int, emulated: bool, process: int) -> CudaDevice:
    if reason := why_no_gpu():
        advice = "" if emulated else "; source() needs none, and TILEWRIGHT_CUDA=emulate checks answers on the CPU"
        raise ExecutionError(f"this code needs an NVIDIA GPU, but {reason}{advice}")
    if emulated:
        from tilewright.runtime.cuda.emulator import EmulatedDriver

        return CudaDevice(EmulatedDriver(), ordinal, emulated)
    from cuda.bindings import driver

    return CudaDevice(driver, ordinal, emulated)


class CudaDevice(Device):
    """Uses the GPU's primary context, as PyTorch and the CUDA runtime do, so that addresses and streams are shared."""

    def __init__(self, api: Any, ordinal: int, emulated: bool) -> None:
        self.api, self.ordinal, self.emulated = api, ordinal, emulated
        self.call("cuInit", 0)
        names = [name.encode() for name in DRIVER_NAMES.values()]
        super().__init__([int(self.call("cuGetProcAddress", n, _API_VERSION, _WITH_LEGACY_STREAM)) for n in names])
        handle = self.call("cuDeviceGet", ordinal)
        major, minor = (
            self.call("cuDeviceGetAttribute", getattr(api.CUdevice_attribute, attribute), handle)
            for attribute in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        )
        self.arch = f"sm_{major}{minor}"
        self._context = self.call("cuDevicePrimaryCtxRetain", handle)
        self._holder, self._room = ThreadPoolExecutor(1), threading.Semaphore(_MOST_HELD)
        with self.current():
            # Otherwise the pool returns its memory to the system whenever a stream is waited for.
            threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            pool = self.call("cuDeviceGetDefaultMemPool", handle)
            self.call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(_KEEP_EVERYTHING))
            self.freeing_stream = int(self.call("cuStreamCreate", NON_BLOCKING))  # A caller's may be gone by then.

    def call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self.api, function)(*arguments)
        if status != self.api.CUresult.CUDA_SUCCESS:
            raise self.error(function, status)
        return results[0] if results else None

    def error(self, function: str, failure: int) -> BaseException:
        if self.emulated and self.api.raised:
            return self.api.raised.pop()
        status, name = self.api.CUresult(failure), DRIVER_NAMES.get(function, function)
        if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            return DriverError(f"{abi.NO_MEMORY_MESSAGE} on the GPU")
        if status.name == "CUDA_ERROR_NOT_INITIALIZED":
            return DriverError('CUDA was started before this process was forked; start processes by "spawn" instead')
        _, text = self.api.cuGetErrorString(status)
        return DriverError(f"{name} failed with {status.name}" + (f": {text.decode()}" if text else ""))

    @contextmanager
    def current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent")

    def load(self, modules: Sequence[DeviceModule], owner: object) -> list[int]:
        with ThreadPoolExecutor(os.cpu_count()) as compilers:
            images = list(compilers.map(self._image, modules))
        handles, functions = [self.call("cuModuleLoadData", image) for image in images], []
        self.when_dropped(owner, self._unload, handles)
        for module, handle in zip(modules, handles, strict=True):
            for kernel in module.kernels:
                functions.append(self.call("cuModuleGetFunction", handle, kernel.name.encode()))
                if kernel.shared_bytes:
                    limit = self.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                    self.call("cuFuncSetAttribute", functions[-1], limit, kernel.shared_bytes)
        return list(map(int, functions))

    def _image(self, module: DeviceModule) -> bytes:
        if self.emulated:
            return self.api.compile(module.text)
        if "mma.sync" in module.text and int(self.arch[3:]) < 80:
            raise ExecutionError(f"this code uses the tensor cores of sm_80; compile it again for this {self.arch}")
        return module.images.get(self.arch) or compile_cuda(module.text, self.arch).cubin

    def _unload(self, handles: Sequence[Any]) -> None:
        self.call("cuCtxSynchronize")
        for handle in handles:
            self.call("cuModuleUnload", handle)

    def is_capturing(self, stream: int) -> bool:
        """Whether the caller is recording a graph of its own."""
        return bool(int(self.call("cuStreamIsCapturing", stream)))

    def hold(self, borrowed: list[Any], until: Event) -> None:
        """Keeps other libraries' arrays from being freed, and then used again, under work that is still queued."""

        def wait() -> None:
            try:
                with self.current():
                    self.call("cuEventSynchronize", until.handle)
            finally:
                borrowed.clear()
                self._room.release()

        self._room.acquire()
        self._holder.submit(wait)


class Event:
    """The work that has been queued on a stream so far. Unlike the stream's handle, it is safe to keep."""

    def __init__(self, device: CudaDevice, stream: int) -> None:
        self._device, self.handle = device, device.call("cuEventCreate", _SLEEPING_AND_UNTIMED)
        device.when_dropped(self, device.call, "cuEventDestroy", self.handle)
        device.call("cuEventRecord", self.handle, stream)

    def precede(self, stream: int) -> None:
        """Makes what is queued on `stream` from now on wait for it."""
        self._device.call("cuStreamWaitEvent", stream, self.handle, 0)
