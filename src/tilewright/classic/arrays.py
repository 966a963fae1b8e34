"""`tvm.nd`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.classic.errors import ClassicValueError
from tilewright.classic.targets import Device, cpu
from tilewright.runtime import arrays
from tilewright.runtime.abi import ALIGNMENT

_SHORT_NAMES = {"int": "int32", "float": "float32", "uint": "uint32"}


def numpy_dtype(dtype: Any) -> np.dtype:
    return arrays.numpy_dtype(_SHORT_NAMES.get(dtype, dtype)) if isinstance(dtype, str) else np.dtype(dtype)


class NDArray:
    """An array. `data` is its memory, which compiled code reads and writes in place."""

    def __init__(self, data: np.ndarray, device: Device | None = None) -> None:
        self.data = data
        self.device = self.ctx = self.context = device or cpu()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> str:
        return self.data.dtype.name

    def numpy(self) -> np.ndarray:
        return self.data.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> NDArray:
        source = np.asarray(source_array)
        if source.shape != self.shape:
            raise ClassicValueError(f"an array of shape {source.shape} cannot be copied into one of {self.shape}")
        self.data[...] = source
        return self

    def copyto(self, target: NDArray | Device) -> NDArray:
        return target.copyfrom(self) if isinstance(target, NDArray) else array(self, target)

    def __setitem__(self, where: Any, value: Any) -> None:
        self.data[where] = value

    def same_as(self, other: object) -> bool:
        return self is other

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def to_dlpack(self) -> Any:
        return self.data.__dlpack__()

    def __str__(self) -> str:
        return str(self.data)

    def __repr__(self) -> str:
        return f"<tvm.nd.NDArray shape={self.shape}, {self.device}>\n{self.data!r}"


def empty(shape: Any, dtype: Any = "float32", device: Device | None = None, *, ctx: Device | None = None) -> NDArray:
    """Aligned to a cache line, without which vector code is markedly slower."""
    sizes = [int(size) for size in (shape if isinstance(shape, Sequence | np.ndarray) else [shape])]
    kind = numpy_dtype(dtype)
    count = math.prod(sizes) * kind.itemsize
    memory = np.zeros(count + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return NDArray(memory[start : start + count].view(kind).reshape(sizes), device or ctx)


def array(arr: Any, device: Device | None = None, *, ctx: Device | None = None) -> NDArray:
    source = np.asarray(arr)
    return empty(source.shape, source.dtype.name, device or ctx).copyfrom(source)


class _Capsule:
    """A bare DLPack capsule, in the protocol that replaced it."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def from_dlpack(dltensor: Any) -> NDArray:
    """Shares the memory. That of a bare capsule is read-only, so pass the tensor itself for an output."""
    return NDArray(np.from_dlpack(dltensor if hasattr(dltensor, "__dlpack__") else _Capsule(dltensor)))
