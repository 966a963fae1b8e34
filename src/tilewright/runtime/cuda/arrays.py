"""Arrays in a GPU's memory, and their exchange with other libraries through DLPack, with no copy."""

from __future__ import annotations

import ctypes
import math
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.arrays import adopt, numpy_dtype
from tilewright.runtime.cuda.device import DEFAULT_STREAM, Device, DriverError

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
            else:
                stream = value.stream if isinstance(value, GpuArray) else None
            break
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream or 0))
    if not isinstance(handle, int) or handle < 0:
        raise InputError(f"stream must be a CUDA stream of PyTorch or CuPy, or its handle, not {stream!r}")
    return handle or DEFAULT_STREAM


class Allocation:
    """Memory that is freed with its last user."""

    def __init__(self, device: Device, address: int, stream: int) -> None:
        self.streams = [stream]  # Its own, then any other that has been given it.
        weakref.finalize(self, _free, device, address, self.streams).atexit = False


def _free(device: Device, address: int, streams: list[int]) -> None:
    try:
        with device.current():
            if len(streams) > 1:
                device.call("cuCtxSynchronize")
            device.free(address, streams[0] if len(streams) == 1 else DEFAULT_STREAM)
    except DriverError:
        pass  # The context is lost, and its memory with it. Whoever uses it next is told.


class GpuArray:
    """A row-major array on a GPU. Pass it to `torch.from_dlpack` or the like, or copy it back with `numpy()`."""

    def __init__(self, device: Device, address: int, shape: Sequence[int], dtype: str, stream: int, owner: Any) -> None:
        self.device, self.address, self.stream, self._owner = device, address, stream, owner
        self.shape, self.ndim, self.dtype = tuple(shape), len(shape), numpy_dtype(dtype)
        self._streams = owner.streams if isinstance(owner, Allocation) else [stream]
        self.nbytes = math.prod(shape) * self.dtype.itemsize

    @staticmethod
    def empty(device: Device, shape: Sequence[int], dtype: str, stream: int) -> GpuArray:
        address = device.allocate(math.prod(shape) * numpy_dtype(dtype).itemsize, stream)
        return GpuArray(device, address, shape, dtype, stream, Allocation(device, address, stream))

    @staticmethod
    def copy_of(device: Device, array: np.ndarray, stream: int) -> GpuArray:
        """A copy on the GPU of a dense `array`."""
        copy = GpuArray.empty(device, array.shape, array.dtype.name, stream)
        device.upload(copy.address, array.ctypes.data, array.nbytes, stream)
        return copy

    @staticmethod
    def borrow(device: Device, value: Any, name: str, stream: int) -> GpuArray:
        """The memory of another array, whose library first orders its pending work before `stream`."""
        if isinstance(value, GpuArray):
            value.share_with(stream)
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
        return GpuArray(device, (tensor.data or 0) + tensor.byte_offset, shape, dtype, stream, capsule)

    def __repr__(self) -> str:
        return f"GpuArray({self.dtype.name}[{', '.join(map(str, self.shape))}] on GPU {self.device.ordinal})"

    def share_with(self, stream: int, wait: bool = True) -> None:
        """Makes it safe to use on `stream`; without `wait`, its contents must be complete already."""
        if wait and stream != _NO_WAIT and self._streams != [stream]:
            with self.device.current():
                self.device.call("cuCtxSynchronize")
        if stream not in self._streams:
            self._streams.append(stream)

    def numpy(self) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        self.share_with(self.stream)
        with self.device.current():
            self.device.download(array.ctypes.data, self.address, self.nbytes, self.stream)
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
        self.share_with(stream or DEFAULT_STREAM)
        # NumPy makes the capsule, and keeps this array alive for as long as that needs; it never reads the memory.
        capsule = adopt(self.address, np.dtype(f"uint{bits}"), self.shape, lambda _, keep=self: None).__dlpack__()  # type: ignore[misc]
        tensor = tensor_in(capsule)
        tensor.device_type, tensor.device_id, tensor.code = _CUDA, self.device.ordinal, code
        return capsule
