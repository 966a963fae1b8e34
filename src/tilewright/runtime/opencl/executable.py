"""A program whose kernels run on an OpenCL device."""

import statistics
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.arrays import check_arrays, dense, numpy_dtype
from tilewright.runtime.gpu.device import ending_on_faults
from tilewright.runtime.gpu.executable import DeviceExecutable
from tilewright.runtime.opencl.device import OpenClDevice, open_device
from tilewright.runtime.runner import Runner

_MOST_RUNS = 3  # In one sample. The device's clock is exact, so more would gain little.


class _Copy:
    """An array's counterpart on the device."""

    def __init__(self, device: OpenClDevice, array: np.ndarray, is_read: bool = True) -> None:
        self.address, self.shape = device.allocate(array.nbytes, device.stream), array.shape
        device.when_dropped(self, device.release, self.address, device.stream)
        if is_read:
            array = dense(array)
            device.upload(self.address, array.ctypes.data, array.nbytes, device.stream)


def _fetch(device: OpenClDevice, address: int, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    array = np.empty(shape, dtype)
    device.download(array.ctypes.data, address, array.nbytes, device.stream)
    return array


class OpenClExecutable(DeviceExecutable):
    """Arrays are copied to the device and back, and a call waits. Runs from several threads take turns."""

    language = "opencl"

    def place_weights(self, device: OpenClDevice) -> _Copy:
        return _Copy(device, self.weights)

    def place(self, device: OpenClDevice, inputs: Sequence[np.ndarray]) -> list[Any]:
        code = self.device_code
        check_arrays(self.program.inputs, inputs)
        return [
            dense(array) if at in code.host_inputs else _Copy(device, array, at not in code.written)
            for at, array in enumerate(inputs)
        ]

    def run(self, inputs: Sequence[np.ndarray], profile: np.ndarray | None = None) -> list[np.ndarray]:
        device = open_device()
        with device.current(), self.session(device, device.stream) as session:
            placed = self.place(device, inputs)
            results = self.queue(session, placed, profile)
            session.check()
            for at in self.device_code.written:
                inputs[at][...] = _fetch(device, placed[at].address, inputs[at].shape, inputs[at].dtype)
            ports = zip(results, self.program.outputs, strict=True)
            return [_fetch(device, *result, numpy_dtype(port.dtype)) for result, port in ports]

    def run_in_place(self, arrays: Sequence[Any], written: Collection[int], stream: Any = None) -> None:
        if stream is not None:
            raise InputError('stream= is for a kernel that is built with target="cuda"')
        self.run(arrays)

    def runner(
        self, arrays: Sequence[np.ndarray], written: Collection[int] = (), weights: Iterator[np.ndarray] | None = None
    ) -> Runner:
        self.weights = self.weights if weights is None else next(weights)
        return _DeviceRunner(self, arrays)


class _DeviceRunner(Runner):
    """A runner whose samples are of the kernels alone, on arrays that wait on the device."""

    def __init__(self, executable: OpenClExecutable, arrays: Sequence[np.ndarray]) -> None:
        super().__init__(lambda: executable.run(arrays))
        self._executable, self._device = executable, open_device()
        with self._device.current():
            self._placed = executable.place(self._device, arrays)
        self.sample(1)  # Some drivers finish compiling at the first launch.

    def __call__(self) -> None:
        with ending_on_faults():
            self._run()

    def _launch(self) -> None:
        with self._executable.session(self._device, self._device.stream) as session:
            self._executable.queue(session, self._placed)

    def sample(self, number: int) -> float:
        with ending_on_faults(), self._device.current():
            return statistics.median(self._device.kernel_seconds(self._launch) for _ in range(min(number, _MOST_RUNS)))
