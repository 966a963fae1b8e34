"""Element types, named by strings as in NumPy."""

from typing import Any

import numpy as np

from tilewright.errors import FormulaError

INDEX = "index"  # Loop variables and sizes: integers that never wrap, 64 bits wide at run time.
POINTER = "pointer"
BOOL = "bool"
FLOATS = ("float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
STORABLE = (*FLOATS, *SIGNED, *UNSIGNED, BOOL)
# Types that are only stored, an element to a byte or two. See `ir.narrow`.
FLOAT8 = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
HALVES = ("float16", "bfloat16")
NARROW_FLOATS = (*HALVES, *FLOAT8, "float4_e2m1fn")
NARROW_INTEGERS = ("int4", "uint4", "int2", "uint2")
NARROW = (*NARROW_FLOATS, *NARROW_INTEGERS)
ROUNDER = 1.5 * 2**23  # Added to a float32, it leaves the nearest integer, ties to even, in the low bits.

_ALIASES = {"int": "int32", "float": "float32", "uint": "uint32"}
_BYTES = {name: np.dtype(name).itemsize for name in STORABLE} | {INDEX: 8, POINTER: 8}
_BYTES |= {name: 2 if name.endswith("float16") else 1 for name in NARROW}


def narrow_info(dtype: str) -> Any:
    """A narrow type's `finfo` or `iinfo`. Asking also teaches NumPy these types, which is too slow to do at import."""
    import ml_dtypes

    return (ml_dtypes.finfo if dtype in NARROW_FLOATS else ml_dtypes.iinfo)(dtype)


def parse(dtype: Any) -> str:
    """The canonical name of a user's dtype. The strings "int" and "float" mean 32 bits."""
    try:
        name = _ALIASES.get(dtype, dtype) if isinstance(dtype, str) else np.dtype(dtype).name
    except TypeError:
        name = None
    if name not in STORABLE and name not in NARROW:
        raise FormulaError(f"{dtype!r} is not a supported dtype; choose from {', '.join(STORABLE + NARROW)}")
    if name in NARROW:
        narrow_info(name)  # From here on, NumPy must know it by name.
    return name


def itemsize(dtype: str) -> int:
    return _BYTES[dtype]


def bits(dtype: str) -> int:
    """How many of an element's bits are used."""
    return narrow_info(dtype).bits if dtype in NARROW else 8 * itemsize(dtype)


def is_float(dtype: str) -> bool:
    return dtype in FLOATS


def is_integer(dtype: str) -> bool:
    return dtype == INDEX or dtype in SIGNED or dtype in UNSIGNED


def widen(dtype: str) -> str:
    """The type in which arithmetic on a `dtype` is done."""
    if dtype in NARROW_INTEGERS:
        return "uint8" if dtype.startswith("u") else "int8"
    return "float32" if dtype in NARROW_FLOATS else dtype


def carrier(dtype: str) -> str:
    """The unsigned integer of the same size."""
    return f"uint{8 * itemsize(dtype)}"


def to_numpy(dtype: str) -> np.dtype:
    if dtype in NARROW:
        return narrow_info(dtype).dtype
    return np.dtype("int64" if dtype == INDEX else dtype)


def limits(dtype: str) -> tuple[float, float]:
    """The least and greatest value; infinite for float32 and float64."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return 0, 1
    if dtype in NARROW_FLOATS:
        largest = float(narrow_info(dtype).max)
        return -largest, largest
    info = narrow_info(dtype) if dtype in NARROW else np.iinfo(to_numpy(dtype))
    return info.min, info.max


def promote(a: str, b: str) -> str:
    """The type of an operation on an `a` and a `b`: float beats integer, then the wider wins."""
    if a == b:
        return a
    if a in NARROW or b in NARROW:
        return promote(widen(a), widen(b))
    if is_float(a) != is_float(b):
        return a if is_float(a) else b
    if BOOL in (a, b):
        return b if a == BOOL else a
    a, b = ("int32" if name == INDEX else name for name in (a, b))
    return max(a, b, key=lambda name: (itemsize(name), name in UNSIGNED))
