"""Checks the arrays that users pass, and makes the ones that compiled code needs."""

import contextlib
import ctypes
import functools
import mmap
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.errors import ExecutionError, InputError
from tilewright.runtime.program import Port

_HUGE_PAGE = 2 << 20
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(1))  # All of it.
_HEADER = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


@functools.cache
def numpy_dtype(name: str) -> np.dtype:
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16 and its kin)
    return np.dtype(name)


def aligned_bytes(count: int) -> np.ndarray:
    """Zeroed, page-aligned memory, in huge pages if it is large and the system has them."""
    try:
        memory = mmap.mmap(-1, count + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError):
        raise ExecutionError(f"there is not enough memory for {count:,} bytes of weights") from None
    if count >= _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(memory, np.uint8)
    start = -array.ctypes.data % _HUGE_PAGE
    # A kernel prefetches past its last weight, which is slow where no page is mapped. Reading maps one of zeros.
    array[start + count : start + count + min(count, _HUGE_PAGE) : mmap.PAGESIZE].any()
    return array[start : start + count]


def as_array(value: Any, port: Port) -> np.ndarray:
    """A NumPy view of an array of any kind. Python numbers and lists take the port's dtype if it can hold them."""
    if isinstance(value, np.ndarray):
        return value
    try:
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        array = np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{port.name!r} cannot be read as an array in main memory: {error}") from None
    if isinstance(value, int | float | list | tuple) and np.can_cast(array.dtype, numpy_dtype(port.dtype), "same_kind"):
        converted = array.astype(port.dtype)
        if "float" in port.dtype or np.array_equal(converted, array):
            return converted
    return array


def filled_input(port: Port, shape: Sequence[int], mode: str = "random", seed: int = 0) -> np.ndarray:
    """Made-up data. Random integers are all one, which is a valid token, mask or small index."""
    dtype = numpy_dtype(port.dtype)
    if mode == "random" and "float" in port.dtype:
        return np.asarray(np.random.default_rng(zlib.crc32(port.name.encode(), seed)).standard_normal(shape), dtype)
    return np.full(shape, mode != "zeros", dtype)


def relative_error(results: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> float:
    """The largest relative L2 error of any output."""
    errors = []
    for result, reference in zip(results, references, strict=True):
        if result.shape != reference.shape:
            return float("inf")
        exact = reference.astype(np.float64)
        errors.append(np.linalg.norm((result - exact).ravel()) / (np.linalg.norm(exact.ravel()) or 1.0))
    return float(np.max(errors))


def check_arrays(ports: Sequence[Port], arrays: Sequence[np.ndarray]) -> None:
    seen: dict[str, tuple[int, str]] = {}
    for port, array in zip(ports, arrays, strict=True):
        wrong_shape = array.ndim != len(port.shape)
        for wanted, size in zip(port.shape, array.shape, strict=False):
            if isinstance(wanted, int):
                wrong_shape |= wanted != size
            elif not wrong_shape and (first := seen.setdefault(wanted, (size, port.name)))[0] != size:
                raise InputError(
                    f"the inputs disagree about the size {wanted!r}: "
                    f"{first[1]!r} has {first[0]}, {port.name!r} has {size}; "
                    "if they may differ, give them different names when compiling"
                )
        if wrong_shape or (array.dtype != numpy_dtype(port.dtype) and array.dtype.name != port.dtype):
            hint = "" if wrong_shape else f"; convert it with .astype({port.dtype!r})"
            given = Port(port.name, array.dtype.name, array.shape)
            raise InputError(f"{port.name!r} must be {port.describe()}, but it is {given.describe()}{hint}")


def dense(array: np.ndarray) -> np.ndarray:
    """The array itself if compiled code can address it, otherwise a copy that it can."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def addresses_of(*arrays: np.ndarray) -> list[int]:
    """Each `ctypes.data`, ten times sooner. In NumPy's stable C interface it is the first field after the header."""
    return [_word_at(id(array) + _HEADER).value for array in arrays]


class _Allocation(ctypes.c_char * (1 << 48)):  # type: ignore[misc]
    """Memory of any length, as a buffer."""

    __slots__ = ("free",)

    def __del__(self) -> None:
        self.free(self)


def view_at(address: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """An array over memory that it does not own."""
    return np.ndarray(shape, dtype, _MEMORY, address - 1)


def adopt(address: int, dtype: np.dtype, shape: tuple[int, ...], free: Callable[[Any], None]) -> np.ndarray:
    """An array over memory that compiled code allocated; it is freed with the last view."""
    memory = _Allocation.from_address(address)
    memory.free = free
    return np.ndarray(shape, dtype, memory)


def ordered_inputs(
    ports: Sequence[Port], inputs: Mapping[str, Any], accept: Callable[[Any, Port], Any] = as_array
) -> list[np.ndarray]:
    if (type(inputs) is dict or isinstance(inputs, Mapping)) and len(inputs) == len(ports):
        arrays = [accept(inputs[port.name], port) for port in ports if port.name in inputs]
        if len(arrays) == len(ports):
            return arrays
    expected = ", ".join(f"{port.name!r}: {port.describe()}" for port in ports)
    if not isinstance(inputs, Mapping):
        raise InputError(f"the inputs must be a dict from names to arrays: {{{expected}}}")
    faults = [f"there is no input {name!r}" for name in inputs if all(name != port.name for port in ports)]
    faults += [f"{port.name!r} is missing" for port in ports if port.name not in inputs]
    raise InputError(f"{'; '.join(faults)}. The model's inputs are {expected or 'none'}")
