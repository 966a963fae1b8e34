"""Timing a candidate on a GPU, inside a tuning worker."""

import contextlib
import functools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tilewright.runtime import abi
from tilewright.runtime.cuda.arrays import GpuArray
from tilewright.runtime.cuda.device import DEFAULT_STREAM, Device, DriverError, open_device
from tilewright.runtime.cuda.nvrtc import compile_cuda, why_no_nvrtc
from tilewright.runtime.executables import executable_for
from tilewright.runtime.program import Program
from tilewright.target import Target

FLUSH_BYTES = 256 << 20  # More than any GPU's L2 cache.
_MOST_RUNS = 3  # In one sample. Events are exact, so more would gain little.
_MOST_FLUSHES = 32


def precompiled(program: Program, target: Target) -> Program:
    """With its machine code, so that NVRTC runs in the workers that compile and not in the one that times."""
    if program.device is None or target.gpu is None or why_no_nvrtc():
        return program
    arch = target.gpu.arch
    modules = [
        replace(module, images={arch: compile_cuda(module.text, arch).cubin}) for module in program.device.modules
    ]
    return replace(program, device=replace(program.device, modules=tuple(modules)))


class EventClock:
    """Times work by events on its stream, with cold caches.

    The GPU flushes its cache for as long as the host needs to queue the work, so Python's pace is not counted.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        with device.current():
            self._events = [device.call("cuEventCreate", 0) for _ in range(2)]
            self._scratch = GpuArray.empty(device, [FLUSH_BYTES], "uint8", DEFAULT_STREAM)
            self._flush_seconds = min(self._between_events(self._flush) for _ in range(2))

    def _flush(self) -> None:
        self._device.fill(self._scratch.address, 0, self._scratch.nbytes, DEFAULT_STREAM)

    def _between_events(self, work: Callable[[], object]) -> float:
        device, (start, end) = self._device, self._events
        device.call("cuEventRecord", start, DEFAULT_STREAM)
        work()
        device.call("cuEventRecord", end, DEFAULT_STREAM)
        device.call("cuStreamSynchronize", DEFAULT_STREAM)
        return max(device.call("cuEventElapsedTime", start, end), 1e-6) / 1000

    def seconds(self, work: Callable[[], object], runs: int) -> float:
        """The median time of `work`, which queues on the default stream."""
        with self._device.current():
            start = time.perf_counter()
            work()
            flushes = min(math.ceil(1.5 * (time.perf_counter() - start) / self._flush_seconds), _MOST_FLUSHES)
            times = []
            for _ in range(runs):
                for _ in range(flushes):
                    self._flush()
                times.append(self._between_events(work))
        return statistics.median(times)


@functools.cache
def event_clock(device: Device) -> EventClock:
    return EventClock(device)


@contextlib.contextmanager
def _ending_on_faults() -> Iterator[None]:
    """A fault spoils the GPU's context for good, so the worker ends, and the next trial gets a new one."""
    try:
        yield
    except DriverError as error:
        if abi.NO_MEMORY_MESSAGE in str(error):
            raise
        print(error, file=sys.stderr, flush=True)
        os._exit(1)


class GpuRunner:
    """A candidate that is loaded, with its arrays on the GPU. Calling it fills the outputs among `arrays`."""

    def __init__(self, program: Program, arrays: Sequence[np.ndarray], weights: np.ndarray | None, size: int) -> None:
        """If there are no `weights`, it makes up `size` bytes of them."""
        assert program.device is not None
        weights = np.full(size // 4, 0.01, np.float32) if weights is None else weights
        self._executable, self._code, self._arrays = executable_for(program, 1, weights), program.device, arrays
        with _ending_on_faults():
            self._device = open_device()
            with self._device.current():
                self._placed: list = [
                    array if at in self._code.host_inputs else GpuArray.copy_of(self._device, array, DEFAULT_STREAM)
                    for at, array in enumerate(arrays)
                ]
            self._queue()

    def _queue(self) -> None:
        self._executable.run(self._placed)

    def __call__(self) -> None:
        with _ending_on_faults():
            self._queue()
            for at in self._code.written:
                self._arrays[at][...] = self._placed[at].numpy()

    def sample(self, number: int) -> float:
        with _ending_on_faults():
            return event_clock(self._device).seconds(self._queue, min(number, _MOST_RUNS))
