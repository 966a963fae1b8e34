"""One OpenCL device. pyopencl makes its context and compiles for it; `driver.c` does the rest."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int64, c_void_p
from importlib import resources
from typing import Any

from tilewright.errors import CompileError, ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.gpu.device import FUNCTIONS, Device, DriverError
from tilewright.runtime.loader import load_ir
from tilewright.runtime.program import DeviceKernel, DeviceModule
from tilewright.target.opencl import LocalDevice, local_device

_CALLED = (
    "clCreateBuffer", "clReleaseMemObject", "clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clEnqueueCopyBuffer",
    "clEnqueueFillBuffer", "clFinish", "clSetKernelArg", "clEnqueueNDRangeKernel",
)  # fmt: skip
_ARRAY = 0xFF
_POCL = "Portable Computing Language"
_NO_MEMORY = ("MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_HOST_MEMORY", "INVALID_BUFFER_SIZE")


class Queue(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in (*_CALLED, "context", "queue")),
        *((name, c_int64) for name in ("keeps_events", "event_count", "last_buffer")),
        ("events", c_void_p * 256),  # Of launches, while they are timed.
        ("buffers", c_void_p * (1 << 16)),
    )


class _Function(ctypes.Structure):
    _fields_ = (("kernel", c_void_p), ("widths", c_char_p))


def open_device() -> OpenClDevice:
    here = local_device()
    if isinstance(here, str):
        raise ExecutionError(f"this code needs an OpenCL device, but {here}")
    device = _open(here)
    if device.process != os.getpid():
        raise ExecutionError('OpenCL was started before this process was forked; start processes by "spawn" instead')
    return device


class OpenClDevice(Device):
    """It has one queue, whose address is the only `stream`."""

    def __init__(self, here: LocalDevice) -> None:
        import pyopencl as cl

        self._cl, self._gpu, self._lock = cl, here.gpu, threading.RLock()
        self._device = cl.get_platforms()[here.platform].get_devices()[here.number]
        self._context = cl.Context([self._device])
        self._commands = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        loader = ctypes.CDLL(sys.modules[cl.Context.__module__].__file__)  # The one that pyopencl is linked against.
        called = [ctypes.cast(loader[name], c_void_p) for name in _CALLED]
        self._queue = Queue(*called, self._context.int_ptr, self._commands.int_ptr)
        self.stream = ctypes.addressof(self._queue)
        text = resources.files(__package__).joinpath("driver.ll").read_text()
        super().__init__(list(load_ir(text, [f"tw_{name}" for name in FUNCTIONS]).values()))

    def current(self) -> contextlib.AbstractContextManager:
        return self._lock

    def error(self, function: str, failure: int) -> BaseException:
        name = self._cl.status_code.to_string(failure, "error %d")
        if name in _NO_MEMORY:
            return DriverError(f"{abi.NO_MEMORY_MESSAGE} on {self._gpu.name}")
        return DriverError(f"the OpenCL driver of {self._gpu.name} failed to {function}, with CL_{name}")

    def load(self, modules: Sequence[DeviceModule], owner: object) -> list[int]:
        with warnings.catch_warnings(action="ignore", category=self._cl.CompilerWarning):
            programs = list(map(self._build, modules))
        pairs = zip(modules, programs, strict=True)
        functions = [self._function(program, kernel) for module, program in pairs for kernel in module.kernels]
        self.when_dropped(owner, functions.clear)
        return list(map(ctypes.addressof, functions))

    def _build(self, module: DeviceModule) -> Any:
        cl, options = self._cl, ["-cl-std=CL1.2", "-w"]
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if self._device.platform.name == _POCL and "barrier(" in module.text:
            options.append("-cl-opt-disable")  # Optimised first, some loops near barriers get wrong answers there.
        try:
            return cl.Program(self._context, module.text).build(options, cache_dir=False)
        except cl.Error as error:
            raise CompileError(f"the OpenCL driver could not compile a kernel: {str(error)[:1000]}") from None

    def _function(self, program: Any, described: DeviceKernel) -> _Function:
        kernel, gpu = self._cl.Kernel(program, described.name), self._gpu
        shared = kernel.get_work_group_info(self._cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._device)
        if (threads := math.prod(described.block)) > gpu.max_threads or shared > gpu.shared_bytes:
            raise ExecutionError(
                f"{described.name} needs groups of {threads} threads and {shared} bytes of local memory, but "
                f"{gpu.name} has {gpu.max_threads} and {gpu.shared_bytes}; compile it again on this machine"
            )
        arrays = described.arguments - len(described.widths)
        function = _Function(
            kernel.int_ptr, bytes([*[_ARRAY] * arrays, *described.widths, *[_ARRAY] * described.may_fail])
        )
        function.keeps_alive = kernel
        return function

    def kernel_seconds(self, work: Callable[[], object]) -> float:
        """How long the kernels that `work` launches take, by the device's own clock."""
        queue = self._queue
        queue.keeps_events, queue.event_count = True, 0
        try:
            work()
        finally:
            queue.keeps_events = False
            events = [self._cl.Event.from_int_ptr(event, retain=False) for event in queue.events[: queue.event_count]]
        self.wait(self.stream)
        return max(sum(event.profile.end - event.profile.start for event in events), 1) * 1e-9


_open = functools.cache(OpenClDevice)
