"""Answers the requests that a program's host code makes during one run: for memory, copies and launches."""

import ctypes
from collections.abc import Generator, Sequence
from typing import Any

from tilewright.runtime import abi
from tilewright.runtime.cuda.device import Device
from tilewright.runtime.program import REQUESTS, DeviceKernel

_Answer = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_int64))
_GENERAL = list(REQUESTS.items())


class Session:
    """Answers the requests of one run.

    `address` is the C function that takes the requests. If that stops the run, `raised` says why.
    """

    def __init__(self, device: Device, kernels: Sequence[tuple[DeviceKernel, Any]], stream: int, wait: bool) -> None:
        """With `wait`, each launch is waited for, so that the host's clock can time it."""
        self._device, self._kernels, self._stream, self._wait = device, kernels, stream, wait
        self.held: dict[int, int] = {}  # The bytes of each block.
        self.raised: BaseException | None = None
        self._serving = self._serve()
        next(self._serving)
        self._function = _Answer(self._serving.send)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value

    def _serve(self) -> Generator[int, Any, None]:
        # A generator resumes inside its `try`, so that ctypes never swallows Ctrl-C; see `runtime.signals`.
        status = 0
        try:
            while True:
                request = yield status
                if request[0] < len(_GENERAL):
                    name, count = _GENERAL[request[0]]
                    getattr(self, name)(*request[1 : 1 + count])
                else:
                    kernel, function = self._kernels[request[0] - len(_GENERAL)]
                    status = self._launch(kernel, function, request[1:4], request[4 : 4 + kernel.arguments])
        except GeneratorExit:
            return
        except BaseException as error:
            self.raised = error
        yield abi.INTERRUPTED

    def close(self) -> None:
        """Frees what is still held, as after a run that failed."""
        self._serving.close()
        while self.held:
            self.release(next(iter(self.held)))

    def _allocate(self, count: int) -> int:
        address = self._device.allocate(count, self._stream)
        self.held[address] = count
        return address

    def acquire(self, slot: int, count: int) -> None:
        ctypes.c_int64.from_address(slot).value = self._allocate(count)

    def release(self, address: int) -> None:
        del self.held[address]
        self._device.free(address, self._stream)

    def download(self, to: int, source: int, count: int) -> None:
        self._device.download(to, source, count, self._stream)

    def upload(self, to: int, source: int, count: int) -> None:
        self._device.upload(to, source, count, self._stream)

    def append(self, slot: int, used: int, source: int, added: int, room: int) -> None:
        """Adds bytes after the first `used` of the block in `slot`, first moving to one of `room` if need be."""
        block = ctypes.c_int64.from_address(slot)
        if used + added > self.held[old := block.value]:
            block.value = self._allocate(room)
            self._device.copy(block.value, old, used, self._stream)
            self.release(old)
        self._device.copy(block.value + used, source, added, self._stream)

    def _launch(self, kernel: DeviceKernel, function: Any, grid: Sequence[int], words: list[int]) -> int:
        device, stream, status = self._device, self._stream, ctypes.c_int32()
        if kernel.may_fail:
            words.append(self._allocate(4))
            device.fill(words[-1], 0, 4, stream)
        device.launch(function, grid, kernel.block, words, stream)
        if kernel.may_fail:
            self.download(ctypes.addressof(status), words[-1], 4)
            self.release(words[-1])
        elif self._wait:
            device.call("cuStreamSynchronize", stream)
        return status.value
