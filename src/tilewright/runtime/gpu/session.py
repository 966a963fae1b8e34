"""The state of one run on a GPU. `session.c` answers the run's requests, so no Python runs between its launches."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_int32, c_int64, c_uint32, c_uint64, c_void_p
from importlib import resources
from typing import Self

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.gpu.device import FUNCTIONS, Device
from tilewright.runtime.loader import load_ir
from tilewright.runtime.program import DeviceKernel, Program

_FLAGS = 1024
_PROTOTYPES = {
    "tw_answer": ctypes.CFUNCTYPE(c_int32, c_void_p, c_int64, c_void_p),
    "tw_read_flags": ctypes.CFUNCTYPE(c_int32, c_void_p),
    "tw_hand_over": ctypes.CFUNCTYPE(None, c_void_p, c_uint64),
    "tw_close": ctypes.CFUNCTYPE(None, c_void_p),
}


@functools.cache
def _native() -> dict:
    addresses = load_ir(resources.files(__package__).joinpath("session.ll").read_text(), _PROTOTYPES)
    return {name: prototype(addresses[name]) for name, prototype in _PROTOTYPES.items()}


class KernelEntry(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("block", c_uint32 * 3),
        *((name, c_uint32) for name in ("shared_bytes", "arguments", "may_fail")),
    )


def kernel_table(kernels: Sequence[DeviceKernel], functions: Sequence[int]) -> ctypes.Array:
    entries = [
        KernelEntry(function, kernel.block, kernel.shared_bytes, kernel.arguments, kernel.may_fail)
        for kernel, function in zip(kernels, functions, strict=True)
    ]
    return (KernelEntry * len(entries))(*entries)


class Session(ctypes.Structure):
    """Leaving a `with` block frees the memory that it still holds."""

    _fields_ = (
        ("answer", _PROTOTYPES["tw_answer"]),
        ("driver", c_void_p),
        ("kernels", c_void_p),
        ("stream", c_uint64),
        ("memory_stream", c_uint64),  # Another, only while a graph is captured.
        ("times_launches", c_int32),  # Whether each is waited for, so that the host's clock can time it.
        ("keeps_memory", c_int32),  # Whether a block that is released stays, to be used again.
        ("has_waited", c_int32),  # Whether data has passed between the host and the GPU within the run.
        ("failed_function", c_int32),  # The driver's, by position; and what it returned.
        ("failure", c_int32),
        ("error", c_int32),  # A kernel's, and the step that launched it.
        ("error_step", c_int64),
        ("blocks", c_void_p),
        ("flags", c_uint64),
        ("flag_count", c_int64),
        ("flag_steps", c_int64 * _FLAGS),
    )

    def __init__(self, device: Device, program: Program, kernels: ctypes.Array, stream: int) -> None:
        super().__init__(_native()["tw_answer"], ctypes.addressof(device.driver), ctypes.addressof(kernels))
        self.stream = self.memory_stream = stream
        self._device, self._program, self._address = device, program, ctypes.addressof(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _native()["tw_close"](self._address)

    def handle_for(self, abi_version: int) -> int:
        """What a program's context holds. Earlier versions call a function that takes only the request."""
        if abi_version >= abi.HAS_SESSIONS:
            return self._address
        self._adapter = ctypes.CFUNCTYPE(c_int32, c_void_p)(functools.partial(self.answer, self._address, -1))
        return ctypes.cast(self._adapter, c_void_p).value or 0

    def hand_over(self, address: int) -> int:
        """Makes a block the caller's to free."""
        _native()["tw_hand_over"](self._address, address)
        return address

    def check(self) -> None:
        """Waits for the kernels that check indices, if there were any, and raises the first one's error."""
        self.error = 0
        _native()["tw_read_flags"](self._address)
        self.raise_failure()

    def raise_failure(self) -> None:
        if self.failure:
            raise self._device.error(list(FUNCTIONS)[self.failed_function], self.failure) from None
        if self.error and self.error_step >= 0:
            raise ExecutionError(self._program.explain(self.error, abi.Context(step=self.error_step))) from None
