"""A program whose kernels run on an NVIDIA GPU."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError, TilewrightWarning
from tilewright.runtime.arrays import as_array, check_arrays, dense
from tilewright.runtime.cuda.arrays import GpuArray, callers_stream, gpu_of
from tilewright.runtime.cuda.device import DEFAULT_STREAM, CudaDevice, Event, open_device
from tilewright.runtime.cuda.graphs import Replay
from tilewright.runtime.cuda.timing import GpuRunner
from tilewright.runtime.gpu.device import DriverError
from tilewright.runtime.gpu.executable import DeviceExecutable
from tilewright.runtime.program import Port
from tilewright.runtime.runner import Runner
from tilewright.target.cuda import emulating
from tilewright.target.gpus import VECTOR_BYTES

_LEAST_REPLAYED_STEPS = 4  # With fewer, the copies around a graph cost more than its launches save.
_MOST_REPLAYS = 4


class CudaExecutable(DeviceExecutable):
    """Arrays on a GPU are used where they are; others are copied there and back."""

    language = "cuda"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replays: dict[tuple, Replay] = {}  # By device and shapes.
        self._repeatable: tuple = ()  # Those of the last run, if a graph could do the same.
        self._may_replay = self.device_code.repeats and len(self.program.steps) >= _LEAST_REPLAYED_STEPS

    @staticmethod
    def accept(value: Any, port: Port) -> Any:
        return value if gpu_of(value) is not None else as_array(value, port)

    def place_weights(self, device: CudaDevice) -> GpuArray:
        weights = GpuArray.copy_of(device, self.weights, DEFAULT_STREAM)
        device.wait(DEFAULT_STREAM)
        weights.usage.lend(0)  # To any stream, with no note of each use.
        return weights

    def run(self, inputs: Sequence[Any], profile: np.ndarray | None = None, stream: Any = None) -> list[Any]:
        """Queues a run. Its outputs stay on the GPU if any input is there."""
        ordinals = [gpu_of(value) for value in inputs]
        gpus = {ordinal for ordinal in ordinals if ordinal is not None}
        if len(gpus) > 1:
            raise InputError(f"the arrays are on different GPUs ({', '.join(map(str, sorted(gpus)))}); use one")
        device, stream = open_device(*gpus), callers_stream(inputs, stream)
        with device.current():
            given: list[Any] = [
                value if ordinal is None else GpuArray.borrow(device, value, port.name, stream)
                for value, ordinal, port in zip(inputs, ordinals, self.program.inputs, strict=True)
            ]
            check_arrays(self.program.inputs, given)
            used = [array for array in given if isinstance(array, GpuArray)]
            awaited = {event for array in used for event in array.usage.precede(stream)}
            is_captured = device.is_capturing(stream)
            try:
                outputs = self._run_given(device, given, used, profile, stream, self._may_replay and not is_captured)
                return outputs if gpus else [output.download(stream) for output in outputs]
            finally:
                if not is_captured:
                    _note_use(device, used, awaited, stream)

    def run_in_place(self, arrays: Sequence[Any], written: Collection[int], stream: Any = None) -> None:
        self.run(arrays, stream=stream)

    def runner(
        self, arrays: Sequence[np.ndarray], written: Collection[int] = (), weights: Iterator[np.ndarray] | None = None
    ) -> Runner:
        """A runner that keeps the first `weights`, since its clock flushes the caches anyway."""
        self.weights = self.weights if weights is None else next(weights)
        return GpuRunner(self.run, self.device_code, arrays)

    def warn_about_times(self) -> None:
        if emulating():
            warnings.warn("these are the times of emulation, which say nothing about a GPU", TilewrightWarning, 2)

    def _run_given(
        self,
        device: CudaDevice,
        given: Sequence[Any],
        used: list[GpuArray],
        profile: np.ndarray | None,
        stream: int,
        may_replay: bool,
    ) -> list[GpuArray]:
        """Adds to `used` each array that it makes."""
        code, returns_early, arrays = self.device_code, bool(used), []
        for at in range(len(given)):
            arrays.append(self._usable(device, given, at, stream))
            used += [arrays[-1]] * (at not in code.host_inputs)
        if returns_early and any(isinstance(a, np.ndarray) for at, a in enumerate(given) if at not in code.host_inputs):
            device.wait(stream)  # A copy from pinned memory may not have begun yet.
        key = device, *(array.shape for array in arrays)
        if may_replay and profile is None and (replay := self._replay_for(key, arrays, stream)):
            outputs = replay.run(arrays, stream)
        else:
            with self.session(device, stream) as session:
                results = self.queue(session, arrays, profile)
                session.check()
                self._repeatable = () if session.has_waited else key
                outputs = [
                    GpuArray(device, session.hand_over(address), shape, port.dtype)
                    for port, (address, shape) in zip(self.program.outputs, results, strict=True)
                ]
        used += outputs
        for at in code.written:
            if isinstance(given[at], np.ndarray):
                given[at][...] = arrays[at].download(stream)
            elif arrays[at] is not given[at]:
                device.copy(given[at].address, arrays[at].address, arrays[at].nbytes, stream)
        return outputs

    def _replay_for(self, key: tuple, arrays: Sequence[GpuArray], stream: int) -> Replay | None:
        """A graph is made when the same shapes come twice running."""
        if key not in self._replays and key == self._repeatable:
            try:
                replay = Replay(self, key[0], arrays, stream)
            except DriverError:  # Another thread may spoil a capture, or memory be short. Plain launches still work.
                self._may_replay = False
                return None
            self._replays = dict([*self._replays.items(), (key, replay)][-_MOST_REPLAYS:])
        return self._replays.get(key)

    def _usable(self, device: CudaDevice, given: Sequence[Any], at: int, stream: int) -> Any:
        """An argument as kernels assume it to be: on the GPU, aligned and, if it is an output, overlapping nothing."""
        array, written = given[at], at in self.device_code.written
        if at in self.device_code.host_inputs:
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


def _note_use(device: CudaDevice, arrays: Sequence[GpuArray], awaited: set[Event], stream: int) -> None:
    """Keeps each array's memory until what has just been queued on `stream` is done."""
    done = Event(device, stream)
    for array in arrays:
        array.usage.add(done, awaited)
    if lenders := [array.lender for array in arrays if array.lender is not None]:
        device.hold(lenders, done)


def _overlaps(arrays: Sequence[Any], at: int) -> bool:
    own = arrays[at]
    others = [array for place, array in enumerate(arrays) if place != at and isinstance(array, GpuArray)]
    return any(a.address < own.address + own.nbytes and own.address < a.address + a.nbytes for a in others)
