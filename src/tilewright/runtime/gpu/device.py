"""A GPU as a run sees it: a table of C functions for memory and launches, and a way to load kernels."""

import contextlib
import ctypes
import os
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int32, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.program import DeviceModule

_ADDRESS = _STREAM = c_uint64
_COPY = ctypes.CFUNCTYPE(c_int32, _ADDRESS, _ADDRESS, c_size_t, _STREAM)
FUNCTIONS: dict[str, Any] = {  # As in driver.h.
    "allocate": ctypes.CFUNCTYPE(c_int32, ctypes.POINTER(_ADDRESS), c_size_t, _STREAM),
    "release": ctypes.CFUNCTYPE(c_int32, _ADDRESS, _STREAM),
    "upload": _COPY,
    "download": _COPY,
    "copy": _COPY,
    "fill": ctypes.CFUNCTYPE(c_int32, _ADDRESS, c_uint8, c_size_t, _STREAM),
    "wait": ctypes.CFUNCTYPE(c_int32, _STREAM),
    "launch": ctypes.CFUNCTYPE(c_int32, c_void_p, *[c_uint32] * 7, _STREAM, c_void_p, c_void_p),
}


class Driver(ctypes.Structure):
    _fields_ = tuple(FUNCTIONS.items())


class DriverError(ExecutionError):
    """A failed call to the driver.

    After some, such as an illegal address, every later call in the process fails too.
    """


class Device(ABC):
    """All but `current` must be called within it. Memory is allocated and freed in the order of a stream."""

    def __init__(self, addresses: Sequence[int]) -> None:
        self.driver = Driver(*(kind(address) for kind, address in zip(FUNCTIONS.values(), addresses, strict=True)))
        self.process = os.getpid()

    @abstractmethod
    def current(self) -> contextlib.AbstractContextManager:
        """Lets this thread use the device."""

    @abstractmethod
    def load(self, modules: Sequence[DeviceModule], owner: object) -> list[int]:
        """Compiles modules for this device, and gives each kernel's function. They last as long as `owner`."""

    @abstractmethod
    def error(self, function: str, failure: int) -> BaseException:
        """What to raise when one of the table's functions has failed."""

    def _do(self, function: str, *arguments: Any) -> None:
        if failure := getattr(self.driver, function)(*arguments):
            raise self.error(function, failure)

    def allocate(self, count: int, stream: int) -> int:
        address = _ADDRESS()
        self._do("allocate", address, max(count, 1), stream)
        return address.value

    def release(self, address: int, stream: int) -> None:
        self._do("release", address, stream)

    def upload(self, to: int, source: int, count: int, stream: int) -> None:
        """The driver takes pageable memory before it returns, so the source may change at once."""
        if count:
            self._do("upload", to, source, count, stream)

    def download(self, to: int, source: int, count: int, stream: int) -> None:
        if count:
            self._do("download", to, source, count, stream)
        self.wait(stream)

    def copy(self, to: int, source: int, count: int, stream: int) -> None:
        if count:
            self._do("copy", to, source, count, stream)

    def fill(self, address: int, byte: int, count: int, stream: int) -> None:
        if count:
            self._do("fill", address, byte, count, stream)

    def wait(self, stream: int) -> None:
        self._do("wait", stream)

    def when_dropped(self, owner: object, action: Callable[..., object], *arguments: Any) -> None:
        weakref.finalize(owner, self._tidy, action, *arguments).atexit = False

    def _tidy(self, action: Callable[..., object], *arguments: Any) -> None:
        """A context that is lost, or that another process owns, has nothing left to free."""
        if self.process == os.getpid():
            with contextlib.suppress(DriverError), self.current():
                action(*arguments)


@contextlib.contextmanager
def ending_on_faults() -> Iterator[None]:
    """Ends the process on a fault, which spoils the GPU's context for good. The next trial gets a new worker."""
    try:
        yield
    except DriverError as error:
        if abi.NO_MEMORY_MESSAGE in str(error):
            raise
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
