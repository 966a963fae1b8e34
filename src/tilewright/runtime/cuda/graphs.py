"""A model's run as a CUDA graph, which the driver queues in one call.

A graph has fixed addresses, so it has arrays of its own: the inputs are copied in, and the outputs out.
"""

import threading
from collections.abc import Sequence
from typing import Any

from tilewright.runtime.cuda.arrays import GpuArray
from tilewright.runtime.cuda.device import NON_BLOCKING, CudaDevice, Event
from tilewright.runtime.gpu.executable import DeviceExecutable
from tilewright.runtime.gpu.session import Session


class Replay:
    """The launches of a run on arrays like `arrays`, with all the memory that they use."""

    def __init__(
        self, executable: DeviceExecutable, device: CudaDevice, arrays: Sequence[GpuArray], stream: int
    ) -> None:
        self._device, self._lock = device, threading.Lock()
        self._inputs = [GpuArray.empty(device, array.shape, array.dtype.name, stream) for array in arrays]
        self._dtypes = [port.dtype for port in executable.program.outputs]
        session = self._session = executable.session(device, stream)
        graphs: list[Any] = []
        device.when_dropped(self, _destroy, device, graphs, session, self._inputs)

        recorder = device.call("cuStreamCreate", NON_BLOCKING)  # The caller's may be one that cannot be captured.
        session.stream, session.keeps_memory = int(recorder), True
        try:
            device.call("cuStreamBeginCapture", recorder, device.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                self._outputs = executable.queue(session, self._inputs)
            finally:
                graph = device.call("cuStreamEndCapture", recorder)
        finally:
            device.call("cuStreamDestroy", recorder)
        graphs.append(device.call("cuGraphInstantiate", graph, 0))
        device.call("cuGraphDestroy", graph)
        self._graph, self._last = graphs[0], Event(device, stream)

    def run(self, arrays: Sequence[GpuArray], stream: int) -> list[GpuArray]:
        device = self._device
        with self._lock:
            self._last.precede(stream)
            try:
                for own, given in zip(self._inputs, arrays, strict=True):
                    device.copy(own.address, given.address, own.nbytes, stream)
                device.call("cuGraphLaunch", self._graph, stream)
                self._session.stream = stream
                self._session.check()
                outputs = []
                for (address, shape), dtype in zip(self._outputs, self._dtypes, strict=True):
                    outputs.append(output := GpuArray.empty(device, shape, dtype, stream))
                    device.copy(output.address, address, output.nbytes, stream)
                return outputs
            finally:
                self._last = Event(device, stream)


def _destroy(device: CudaDevice, graphs: Sequence[Any], session: Session, inputs: list[GpuArray]) -> None:
    device.call("cuCtxSynchronize")
    for graph in graphs:
        device.call("cuGraphExecDestroy", graph)
    session.memory_stream = device.freeing_stream
    session.close()
    inputs.clear()
