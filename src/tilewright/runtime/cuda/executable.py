"""A program whose kernels run on a GPU."""

from __future__ import annotations

import contextlib
import threading
import warnings
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError, TilewrightWarning
from tilewright.runtime.arrays import as_array, check_arrays, dense
from tilewright.runtime.cuda.arrays import Allocation, GpuArray, callers_stream, gpu_of
from tilewright.runtime.cuda.device import Device, DriverError, open_device
from tilewright.runtime.cuda.session import Session
from tilewright.runtime.cuda.timing import GpuRunner
from tilewright.runtime.executable import Executable
from tilewright.runtime.program import DeviceCode, Port
from tilewright.runtime.runner import Runner
from tilewright.target.gpus import VECTOR_BYTES, emulating


class _Resident:
    """A program's kernels and weights on one GPU."""

    def __init__(self, device: Device, code: DeviceCode) -> None:
        modules = [module for module in code.modules if module.kernels]
        handles = device.load(modules)
        weakref.finalize(self, _unload, device, handles).atexit = False
        self.kernels = [
            (kernel, device.call("cuModuleGetFunction", handle, kernel.name.encode()))
            for module, handle in zip(modules, handles, strict=True)
            for kernel in module.kernels
        ]
        self.weights: tuple[np.ndarray, GpuArray] | None = None


def _unload(device: Device, handles: Sequence[Any]) -> None:
    with contextlib.suppress(DriverError), device.current():  # A context that is lost has nothing to unload.
        device.call("cuCtxSynchronize")
        for handle in handles:
            device.call("cuModuleUnload", handle)


class GpuExecutable(Executable):
    """A program with CUDA kernels. Arrays on a GPU are used where they are; others are copied there and back."""

    language = "cuda"
    in_main_memory = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert self.program.device is not None
        self._device_code = self.program.device
        self._residents: dict[Device, _Resident] = {}
        self._loading = threading.Lock()

    @staticmethod
    def accept(value: Any, port: Port) -> Any:
        return value if gpu_of(value) is not None else as_array(value, port)

    def _resident(self, device: Device, stream: int) -> tuple[_Resident, GpuArray]:
        with self._loading:
            if device not in self._residents:
                self._residents[device] = _Resident(device, self._device_code)
            resident = self._residents[device]
            if resident.weights is None or resident.weights[0] is not self.weights:
                resident.weights = self.weights, GpuArray.copy_of(device, self.weights, stream)
                device.call("cuStreamSynchronize", stream)
            resident.weights[1].share_with(stream, wait=False)
            return resident, resident.weights[1]

    def run(self, inputs: Sequence[Any], profile: np.ndarray | None = None, stream: Any = None) -> list[Any]:
        """Queues a run. Its outputs stay on the GPU if any input is there."""
        ports, code = self.program.inputs, self._device_code
        ordinals = [gpu_of(value) for value in inputs]
        gpus = {ordinal for ordinal in ordinals if ordinal is not None}
        if len(gpus) > 1:
            raise InputError(f"the arrays are on different GPUs ({', '.join(map(str, sorted(gpus)))}); use one")
        device, stream = open_device(*gpus), callers_stream(inputs, stream)
        with device.current():
            given: list[Any] = [
                value if ordinal is None else GpuArray.borrow(device, value, port.name, stream)
                for value, ordinal, port in zip(inputs, ordinals, ports, strict=True)
            ]
            check_arrays(ports, given)
            arrays = [self._usable(device, given, at, stream) for at in range(len(given))]
            if gpus and any(ordinals[at] is None and at not in code.host_inputs for at in range(len(given))):
                device.call("cuStreamSynchronize", stream)  # A copy from pinned memory may not have begun yet.
            outputs = self._run_on(device, arrays, profile, stream)
            for at in code.written:
                if isinstance(given[at], np.ndarray):
                    given[at][...] = arrays[at].numpy()
                elif arrays[at] is not given[at]:
                    device.copy(given[at].address, arrays[at].address, arrays[at].nbytes, stream)
            return outputs if gpus else [output.numpy() for output in outputs]

    def run_in_place(self, arrays: Sequence[Any], written: Collection[int], stream: Any = None) -> None:
        self.run(arrays, stream=stream)

    def runner(
        self, arrays: Sequence[np.ndarray], written: Collection[int] = (), weights: Iterator[np.ndarray] | None = None
    ) -> Runner:
        """A runner that keeps the first `weights`, since its clock flushes the caches anyway."""
        self.weights = self.weights if weights is None else next(weights)
        return GpuRunner(self.run, self._device_code, arrays)

    def warn_about_times(self) -> None:
        if emulating():
            warnings.warn("these are the times of emulation, which say nothing about a GPU", TilewrightWarning, 2)

    def _usable(self, device: Device, given: Sequence[Any], at: int, stream: int) -> Any:
        """An argument as kernels assume it to be: on the GPU, aligned and, if it is an output, overlapping nothing."""
        array, written = given[at], at in self._device_code.written
        if at in self._device_code.host_inputs:
            return dense(array)
        if isinstance(array, np.ndarray):
            if not written:
                return GpuArray.copy_of(device, dense(array), stream)
        elif array.address % VECTOR_BYTES == 0 and not (written and _overlaps(given, at)):
            return array
        copy = GpuArray.empty(device, array.shape, array.dtype.name, stream)
        if not written:
            device.copy(copy.address, array.address, array.nbytes, stream)
        return copy

    def _run_on(self, device: Device, arrays: Sequence[Any], profile: np.ndarray | None, stream: int) -> list[GpuArray]:
        resident, weights = self._resident(device, stream)
        addresses = [a.address if isinstance(a, GpuArray) else a.ctypes.data for a in (weights, *arrays)]
        session = Session(device, resident.kernels, stream, wait=profile is not None)
        try:
            results = self.call(addresses, [array.shape for array in arrays], profile, session.address)
        except BaseException:
            with contextlib.suppress(DriverError):
                session.close()
            if session.raised:
                raise session.raised from None
            raise
        outputs = []
        for port, (address, shape) in zip(self.program.outputs, results, strict=True):
            del session.held[address]
            outputs.append(GpuArray(device, address, shape, port.dtype, stream, Allocation(device, address, stream)))
        session.close()
        return outputs


def _overlaps(arrays: Sequence[Any], at: int) -> bool:
    own = arrays[at]
    others = [array for place, array in enumerate(arrays) if place != at and isinstance(array, GpuArray)]
    return any(a.address < own.address + own.nbytes and own.address < a.address + a.nbytes for a in others)
