"""Arrays in a GPU's memory, and their exchange with other libraries through DLPack, with no copy."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.arrays import adopt, numpy_dtype
from tilewright.runtime.cuda.device import DEFAULT_STREAM, CudaDevice, Event

_CUDA, _CUDA_MANAGED = 2, 13  # DLPack's kinds of device.
_NO_WAIT = -1
_CODES = {
    0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 6: "bool",
    10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz",
}  # fmt: skip


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule: Any) -> _DLTensor:
    return _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def gpu_of(value: Any) -> int | None:
    """The ordinal of the GPU that holds an array, if one does."""
    kind, ordinal = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, None)
    return ordinal if kind in (_CUDA, _CUDA_MANAGED) else None


def callers_stream(values: Sequence[Any], stream: Any = None) -> int:
    """`stream` as a handle; by default, the current stream of the library that the first GPU array belongs to."""
    for value in values if stream is None else ():
        if (ordinal := gpu_of(value)) is not None:
            if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
                stream = sys.modules["torch"].cuda.current_stream(ordinal)
            elif "cupy" in sys.modules and isinstance(value, sys.modules["cupy"].ndarray):
                stream = sys.modules["cupy"].cuda.get_current_stream(ordinal)
            break
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream or 0))
    if not isinstance(handle, int) or handle < 0:
        raise InputError(f"stream must be a CUDA stream of PyTorch or CuPy, or its handle, not {stream!r}")
    return handle or DEFAULT_STREAM


class Usage:
    """The work that may still be using some memory. It holds events, since a stream may be gone by the next use."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._events: set[Event] = set()
        self._lent_on_default = self._lent_elsewhere = False

    def lend(self, stream: int) -> None:
        """Another library will use it on `stream`, and never say when."""
        self._lent_on_default |= stream == DEFAULT_STREAM
        self._lent_elsewhere |= stream != DEFAULT_STREAM

    def precede(self, stream: int) -> set[Event]:
        """Makes `stream` wait for all of it. Returns the events, which a later one of that stream stands for."""
        if self._lent_elsewhere:
            self._device.call("cuCtxSynchronize")
        elif self._lent_on_default and stream != DEFAULT_STREAM:
            Event(self._device, DEFAULT_STREAM).precede(stream)
        events = self._events.copy()
        for event in events:
            event.precede(stream)
        return events

    def add(self, event: Event, in_place_of: Iterable[Event] = ()) -> None:
        self._events.add(event)
        self._events.difference_update(in_place_of)

    def free(self, address: int) -> None:
        self.precede(self._device.freeing_stream)
        self._device.release(address, self._device.freeing_stream)


class GpuArray:
    """A row-major array on a GPU. Pass it to `torch.from_dlpack` or the like, or copy it back with `numpy()`."""

    def __init__(self, device: CudaDevice, address: int, shape: Sequence[int], dtype: str, lender: Any = None) -> None:
        """With no `lender`, it owns its memory. Whoever queues work on that adds an event to its `usage`."""
        self.device, self.address, self.lender, self.usage = device, address, lender, Usage(device)
        self.shape, self.ndim, self.dtype = tuple(shape), len(shape), numpy_dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        if lender is None:
            device.when_dropped(self, self.usage.free, address)

    @staticmethod
    def empty(device: CudaDevice, shape: Sequence[int], dtype: str, stream: int) -> GpuArray:
        return GpuArray(device, device.allocate(math.prod(shape) * numpy_dtype(dtype).itemsize, stream), shape, dtype)

    @staticmethod
    def copy_of(device: CudaDevice, array: np.ndarray, stream: int) -> GpuArray:
        """A copy on the GPU of a dense `array`."""
        copy = GpuArray.empty(device, array.shape, array.dtype.name, stream)
        device.upload(copy.address, array.ctypes.data, array.nbytes, stream)
        copy.usage.add(Event(device, stream))
        return copy

    @staticmethod
    def borrow(device: CudaDevice, value: Any, name: str, stream: int) -> GpuArray:
        """The memory of another array, whose library first orders its pending work before `stream`."""
        if isinstance(value, GpuArray):
            return value
        try:
            capsule = value.__dlpack__(stream=stream)  # Never marked as used, so dropping it releases the array.
        except (BufferError, RuntimeError, TypeError) as error:
            raise InputError(f"{name!r} cannot be read through DLPack: {error}") from None
        tensor = tensor_in(capsule)
        shape = tensor.shape[: tensor.ndim] if tensor.ndim else []
        if tensor.code not in _CODES or tensor.lanes != 1:
            raise InputError(f"{name!r} has an element type that Tilewright does not support")
        for dim, size in enumerate(shape if tensor.strides and all(shape) else ()):
            if size > 1 and tensor.strides[dim] != math.prod(shape[dim + 1 :]):
                raise InputError(f"{name!r} is on the GPU but is not contiguous; pass a contiguous copy")
        dtype = _CODES[tensor.code].format(tensor.bits)
        return GpuArray(device, (tensor.data or 0) + tensor.byte_offset, shape, dtype, capsule)

    def __repr__(self) -> str:
        return f"GpuArray({self.dtype.name}[{', '.join(map(str, self.shape))}] on GPU {self.device.ordinal})"

    def numpy(self) -> np.ndarray:
        with self.device.current():
            self.usage.precede(DEFAULT_STREAM)
            return self.download(DEFAULT_STREAM)

    def download(self, stream: int) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        self.device.download(array.ctypes.data, self.address, self.nbytes, stream)
        return array

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.device.ordinal

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        bits = 8 * self.dtype.itemsize
        code = next((code for code, name in _CODES.items() if name.format(bits) == self.dtype.name), None)
        if code is None or copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"{self} can be shared only as it is and where it is; use numpy() for a copy")
        if stream != _NO_WAIT:
            with self.device.current():
                self.usage.precede(stream or DEFAULT_STREAM)
        self.usage.lend(stream or DEFAULT_STREAM)
        # NumPy makes the capsule, and keeps this array alive for as long as that needs; it never reads the memory.
        capsule = adopt(self.address, np.dtype(f"uint{bits}"), self.shape, lambda _, keep=self: None).__dlpack__()  # type: ignore[misc]
        tensor = tensor_in(capsule)
        tensor.device_type, tensor.device_id, tensor.code = _CUDA, self.device.ordinal, code
        return capsule
