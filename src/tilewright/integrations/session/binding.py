"""`IOBinding`: inputs and outputs that are named once, for any number of runs."""

from __future__ import annotations

import copy
import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.integrations.session.values import OrtValue, describe, dtype_of, unwrapped


class IOBinding:
    """Made by `InferenceSession.io_binding`. Each run reads the inputs' memory anew, and fills the outputs'."""

    def __init__(self, note_device: Callable[[str], None]) -> None:
        self._note_device = note_device
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}
        self._preallocated: set[str] = set()

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        self._inputs[name] = _array_at(name, device_type, element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds an output. Without `buffer_ptr`, a run allocates the output."""
        if buffer_ptr is None:
            self._note_device(device_type)
            self._outputs[name] = OrtValue(None)
            self._preallocated.discard(name)
        elif element_type is None or shape is None:
            raise InputError(f"the buffer of {name!r} needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, _array_at(name, device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._outputs[name] = OrtValue(ortvalue) if isinstance(ortvalue, np.ndarray) else ortvalue
        self._preallocated.add(name)

    def get_outputs(self) -> list[Any]:
        """OrtValues, in the order in which they were bound."""
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(unwrapped(value)) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._preallocated.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing: what is bound is in main memory, and a run ends before it returns."""

    synchronize_outputs = synchronize_inputs

    def _run(self, run: Callable[[list[str], Mapping[str, Any]], list[Any]]) -> None:
        if not self._outputs:
            raise InputError("no output is bound; call bind_output(name) for each that you want")
        results = dict(zip(self._outputs, run(list(self._outputs), self._inputs), strict=True))
        for name in self._preallocated:
            if not _fits(results[name], buffer := unwrapped(self._outputs[name])):
                raise InputError(
                    f"the output {name!r} is {_kind(results[name])}, but it is bound to {_kind(buffer)}; "
                    f"bind a buffer that fits, or let the run allocate it with bind_output({name!r})"
                )
        for name, result in results.items():
            # As in ONNX Runtime, a value that an earlier run allocated is filled again.
            if _fits(result, unwrapped(self._outputs[name])):
                self._outputs[name].update_inplace(result)
            else:
                self._outputs[name] = OrtValue(result)


def _fits(result: Any, buffer: Any) -> bool:
    tensors = isinstance(result, np.ndarray) and isinstance(buffer, np.ndarray)
    return tensors and (result.dtype, result.shape) == (buffer.dtype, buffer.shape)


def _kind(value: Any) -> str:
    return describe(value.dtype, value.shape) if isinstance(value, np.ndarray) else f"a {type(value).__name__}"


def _array_at(name: str, device_type: str, element_type: Any, shape: Sequence[int], address: int) -> np.ndarray:
    """An array over the caller's memory."""
    if device_type.lower() != "cpu":
        raise InputError(
            f"the buffer of {name!r} is on {device_type!r}, but only main memory can be bound; copy it there"
        )
    dtype, sizes = dtype_of(element_type), tuple(map(int, shape))
    count = math.prod(sizes) * dtype.itemsize
    if min(sizes, default=0) < 0 or (count and not address):
        raise InputError(f"{name!r} cannot be bound to {describe(dtype, sizes)} at the address {address}")
    return np.frombuffer(memoryview((ctypes.c_char * count).from_address(address or 0)), dtype).reshape(sizes)
