"""What differs between the languages of GPUs. All are C, so each is a table of spellings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir.expr import Affine, Expr

_INT_LIMIT = 2**31


def is_wide(node: Expr) -> bool:
    """Whether an index, or a partial sum on the way to it, may not fit 32 bits."""
    if isinstance(node, Affine):
        terms = zip(node.args, node.coefficients, strict=True)
        return abs(node.constant) + sum(abs(c) * max(-atom.lo, atom.hi) for atom, c in terms) >= _INT_LIMIT
    return max(-node.lo, node.hi) >= _INT_LIMIT


def held_as(dtype: str) -> str:
    """The type that C has in place of `dtype`."""
    return "int64" if dtype == dtypes.INDEX else dtypes.carrier(dtype) if dtype in dtypes.NARROW else dtype


def kind_of(node: Expr) -> str:
    """The type in which a value is computed. An index has 32 bits where its range proves that safe."""
    return "int32" if node.dtype == dtypes.INDEX and not is_wide(node) else held_as(node.dtype)


@dataclass(frozen=True)
class Dialect:
    """Texts with braces are formats."""

    name: str
    preamble: str
    long: str  # The integer of 64 bits.
    long_suffix: str
    stored_bool: str
    float_suffix: str  # Of math functions for float32.
    helper: str  # What comes before a helper function's type.
    kernel: str  # The same for a kernel of `x` by `y` by `z` `threads`.
    block_index: str  # Along an `axis`, which is also a `number`.
    thread_index: str
    global_space: str
    restrict: str
    shared: str  # Of a `declaration`.
    table: str
    barrier: str
    load_vector: str  # Of a `kind`, with `count` lanes, from an `address`.
    make_vector: str
    store_vector: str
    shuffle: str = ""  # Of a `value`, by a `distance`.
    dynamic_shared: str = ""  # Declares `tw_shared`, where a block must ask for more than its usual memory.
    takes_offsets: bool = False  # Whether an array is passed as a buffer and an offset, since there are no addresses.
    # Whether control flow around barriers must be plain. PoCL aborts on some that are in branches, and miscompiles a
    # loop in which threads part ways after its last.
    straightens_barriers: bool = False
    primitives: Mapping[str, str] = field(default_factory=dict)  # The definition of each `Primitive`, by name.

    @cached_property
    def _types(self) -> dict[str, str]:
        integers = {"8": "char", "16": "short", "32": "int", "64": self.long}
        return {
            **{f"int{bits}": name for bits, name in integers.items()},
            **{f"uint{bits}": f"unsigned {name}" for bits, name in integers.items()},
            "int8": "signed char", "uint32": "unsigned",
            "bool": "bool", "float32": "float", "float64": "double", dtypes.POINTER: "void*",
        }  # fmt: skip

    def type(self, dtype: str) -> str:
        return self._types[held_as(dtype)]

    def stored_type(self, dtype: str) -> str:
        return self.stored_bool if dtype == dtypes.BOOL else self.type(dtype)

    def type_of(self, node: Expr) -> str:
        return self._types[kind_of(node)]

    def literal(self, value: float, dtype: str) -> str:
        """Text that has exactly the C type of `dtype`."""
        suffixes = {"int32": "", "uint32": "u", "int64": self.long_suffix, "uint64": f"U{self.long_suffix}"}
        dtype = held_as(dtype)
        if dtype == dtypes.BOOL:
            return "true" if value else "false"
        if dtypes.is_float(dtype):
            number = np.dtype(dtype).type(value)
            if math.isfinite(value):
                return f"{number!s}f" if dtype == "float32" else repr(float(value))
            bits = dtypes.carrier(dtype)
            return f"tw_bits_{dtype}_{bits}({int(number.view(bits)):#x}{suffixes[bits]})"
        if dtype not in suffixes:
            return f"({self.type(dtype)}){value}"
        if value < 0 and value == dtypes.limits(dtype)[0]:  # Its magnitude is not a literal of this type.
            return f"({value + 1}{suffixes[dtype]} - 1)"
        return f"{value}{suffixes[dtype]}"
