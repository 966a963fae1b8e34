"""`OrtValue`: a tensor or a sequence in main memory. Wherever one is taken, so are ONNX Runtime's own and arrays."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.integrations.session.signature import tensor_type
from tilewright.runtime.program import Port


def dtype_of(element_type: Any) -> np.dtype:
    """The dtype for a NumPy type, or for ONNX's number for one."""
    try:
        if isinstance(element_type, numbers.Integral):
            from onnx.helper import tensor_dtype_to_np_dtype

            return tensor_dtype_to_np_dtype(int(element_type))
        return np.dtype(element_type)
    except (KeyError, TypeError):
        raise InputError(f"{element_type!r} is not an element type; give a NumPy type, or ONNX's number") from None


def unwrapped(value: Any) -> Any:
    """What an OrtValue holds; anything else as it is."""
    if isinstance(value, OrtValue):
        return value.held
    if isinstance(value, np.ndarray) or not hasattr(value, "is_tensor_sequence"):
        return value
    if value.has_value() and not value.is_tensor():
        raise InputError("ONNX Runtime lets others read only an OrtValue that is a tensor; give a sequence as a list")
    return value.numpy() if value.has_value() else None


def describe(dtype: np.dtype, shape: Any) -> str:
    return Port("", dtype.name, tuple(shape)).describe()


class OrtValue:
    """An input or output value. It shares the memory of the array, or list of arrays, that it holds."""

    def __init__(self, held: np.ndarray | list[np.ndarray] | None) -> None:
        self.held = held

    def has_value(self) -> bool:
        return self.held is not None

    def is_tensor(self) -> bool:
        return isinstance(self.held, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.held, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return "cpu"

    def numpy(self) -> np.ndarray:
        if not isinstance(self.held, np.ndarray):
            what = "nothing" if self.held is None else "a sequence"
            raise InputError(
                f"this OrtValue holds {what}, not a tensor; run() and copy_outputs_to_cpu() give any output"
            )
        return self.held

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def data_type(self) -> str:
        if isinstance(self.held, list) and self.held:
            return f"seq({tensor_type(self.held[0].dtype.name)})"
        return tensor_type(self.numpy().dtype.name)

    def element_type(self) -> int:
        """ONNX's number for it."""
        from onnx.helper import np_dtype_to_tensor_dtype

        return np_dtype_to_tensor_dtype(self.numpy().dtype)

    def update_inplace(self, data: Any) -> None:
        own, new = self.numpy(), np.asarray(unwrapped(data))
        if (new.dtype, new.size) != (own.dtype, own.size):
            raise InputError(
                f"an OrtValue of {describe(own.dtype, own.shape)} cannot take {describe(new.dtype, new.shape)}"
            )
        own[...] = new.reshape(own.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()
