"""How types, constants, names and comments are written in CUDA C++."""

import math
import re
from collections.abc import Container

import numpy as np

from tilewright.ir import dtypes, semantics
from tilewright.ir.expr import Affine, Expr

_TYPES = {
    "bool": "bool", "float32": "float", "float64": "double", dtypes.INDEX: "long long", dtypes.POINTER: "void*",
    "int8": "signed char", "int16": "short", "int32": "int", "int64": "long long",
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned", "uint64": "unsigned long long",
}  # fmt: skip
_SUFFIXES = {"int32": "", "uint32": "u", "int64": "LL", "uint64": "ULL", dtypes.INDEX: "LL"}
_INT_LIMIT = 2**31

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"""
# What generated code refers to, and the macros of the system's headers that are not in capitals.
_IN_USE = """blockDim blockIdx gridDim threadIdx warpSize dim3 memcpy std stream status memory main
errno linux unix stdin stdout stderr math_errhandling"""
MATH_NAMES = {name: name for name in semantics.MATH_FUNCTIONS} | {"round": "rint", "abs": "fabs", "truncmod": "fmod"}
_RESERVED = {*_KEYWORDS.split(), *_IN_USE.split(), *(name + end for name in MATH_NAMES.values() for end in ("", "f"))}
_RISKY = re.compile(r"[A-Z][A-Z0-9_]{2,}[flq]?|(cuda|make_|tw_|[LMP]_).*|(float|double|u?int|u?longlong)[24]")


def c_type(dtype: str) -> str:
    return _TYPES[dtypes.carrier(dtype) if dtype in dtypes.NARROW else dtype]


def is_wide(node: Expr) -> bool:
    """Whether an index, or a partial sum on the way to it, may not fit 32 bits."""
    if isinstance(node, Affine):
        terms = zip(node.args, node.coefficients, strict=True)
        return abs(node.constant) + sum(abs(c) * max(-atom.lo, atom.hi) for atom, c in terms) >= _INT_LIMIT
    return max(-node.lo, node.hi) >= _INT_LIMIT


def type_of(node: Expr) -> str:
    return "int" if node.dtype == dtypes.INDEX and not is_wide(node) else c_type(node.dtype)


def literal(value: float, dtype: str) -> str:
    """Text that has exactly the C type of `dtype`."""
    if dtype == dtypes.BOOL:
        return "true" if value else "false"
    if dtypes.is_float(dtype):
        number = np.dtype(dtype).type(value)
        if math.isfinite(value):
            return f"{number!s}f" if dtype == "float32" else repr(float(value))
        bits = dtypes.carrier(dtype)
        return f"tw_bits<{c_type(dtype)}>({int(number.view(bits)):#x}{_SUFFIXES[bits]})"
    if dtype not in _SUFFIXES:
        return f"({c_type(dtype)}){value}"
    if value < 0 and value == dtypes.limits(dtype)[0]:  # Its magnitude is not a literal of this type.
        return f"({value + 1}{_SUFFIXES[dtype]} - 1)"
    return f"{value}{_SUFFIXES[dtype]}"


def identifier(wanted: str, *taken: Container[str]) -> str:
    """A user's name becomes an identifier and nothing more."""
    # A loop that was split again and again keeps the initials: i_outer_inner is i_oi.
    wanted = re.sub(r"(_outer|_inner){2,}", lambda pieces: "_" + "".join(re.findall("_(.)", pieces[0])), wanted)
    base = re.sub(r"[\W_]+", "_", wanted, flags=re.ASCII)[:40].strip("_") or "t"
    base = f"t{base}" if base[0].isdigit() or base.startswith("tw_") else base
    name, count = f"{base}_" if base in _RESERVED or _RISKY.fullmatch(base) else base, 1
    while any(name in names for names in taken):
        count += 1
        name = f"{base}_{count}"
    return name


def comment(text: str) -> str:
    """A line comment, less whatever could end it or continue it."""
    return "// " + re.sub(r"[^ -~]|\\|\?(?=\?)", "_", text)
