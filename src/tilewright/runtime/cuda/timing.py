"""Timing a kernel on a GPU."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from tilewright.runtime.cuda.arrays import GpuArray
from tilewright.runtime.cuda.device import DEFAULT_STREAM, CudaDevice, open_device
from tilewright.runtime.gpu.device import ending_on_faults
from tilewright.runtime.program import DeviceCode
from tilewright.runtime.runner import Runner

FLUSH_BYTES = 256 << 20  # More than any GPU's L2 cache.
_MOST_RUNS = 3  # In one sample. Events are exact, so more would gain little.
_MOST_FLUSHES = 32


class EventClock:
    """Times work by events on its stream, with cold caches.

    The GPU flushes its cache for as long as the host needs to queue the work, so Python's pace is not counted.
    """

    def __init__(self, device: CudaDevice) -> None:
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
def event_clock(device: CudaDevice) -> EventClock:
    return EventClock(device)


class GpuRunner(Runner):
    """A runner whose arrays wait on the GPU, and whose clock is the GPU's own."""

    def __init__(self, run: Callable[[list], object], code: DeviceCode, arrays: Sequence[np.ndarray]) -> None:
        self._arrays, self._written = arrays, code.written
        with ending_on_faults():
            self._device = open_device()
            with self._device.current():
                self._placed: list = [
                    array if at in code.host_inputs else GpuArray.copy_of(self._device, array, DEFAULT_STREAM)
                    for at, array in enumerate(arrays)
                ]
            super().__init__(lambda: run(self._placed))
            self._run()

    def __call__(self) -> None:
        with ending_on_faults():
            self._run()
            for at in self._written:
                self._arrays[at][...] = self._placed[at].numpy()

    def sample(self, number: int) -> float:
        with ending_on_faults():
            return event_clock(self._device).seconds(self._run, min(number, _MOST_RUNS))
