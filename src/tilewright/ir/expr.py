"""Expression nodes.

Nodes are immutable and interned, so `is` means structural equality. Build them with the functions
of `ir.scalar` and `ir.arith`, or with Python operators; those simplify as they go. A variable
carries its own range, so simplification needs no context.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from tilewright.errors import FormulaError
from tilewright.ir import dtypes
from tilewright.ir.dtypes import INDEX

_serials = itertools.count()
serial_of = operator.attrgetter("serial")
_NO_VARS: frozenset[Var] = frozenset()
_Node = TypeVar("_Node", bound="Expr")
_Unary: TypeAlias = Callable[["Expr"], "Expr"]
_Binary: TypeAlias = Callable[["Expr", Any], "Expr"]


class Expr:
    """A scalar expression.

    `vars` are its free variables, `lo` and `hi` bound an index expression, and `reads` says whether
    it touches memory or can fail, which pins it to its place in the program.
    """

    __slots__ = ("__weakref__", "args", "dtype", "hi", "lo", "reads", "serial", "vars")
    __array_ufunc__ = None  # Makes NumPy scalars defer to the reflected operators.

    def __init__(self, dtype: str, args: tuple[Expr, ...]) -> None:
        self.dtype = dtype
        self.args = args
        self.serial = next(_serials)
        variables, reads = args[0].vars if args else _NO_VARS, False
        for arg in args:
            reads = reads or arg.reads
            if not arg.vars <= variables:
                variables = variables | arg.vars
        self.vars: frozenset[Var] = variables
        self.reads: bool = reads
        self.lo: float = -math.inf
        self.hi: float = math.inf

    __hash__ = object.__hash__

    # These simplify as they go, so `ir.methods` defines them, above the simplifier.
    __add__: ClassVar[_Binary]
    __radd__: ClassVar[_Binary]
    __sub__: ClassVar[_Binary]
    __rsub__: ClassVar[_Binary]
    __mul__: ClassVar[_Binary]
    __rmul__: ClassVar[_Binary]
    __truediv__: ClassVar[_Binary]
    __rtruediv__: ClassVar[_Binary]
    __floordiv__: ClassVar[_Binary]
    __rfloordiv__: ClassVar[_Binary]
    __mod__: ClassVar[_Binary]
    __rmod__: ClassVar[_Binary]
    __and__: ClassVar[_Binary]
    __rand__: ClassVar[_Binary]
    __or__: ClassVar[_Binary]
    __ror__: ClassVar[_Binary]
    __xor__: ClassVar[_Binary]
    __rxor__: ClassVar[_Binary]
    __lshift__: ClassVar[_Binary]
    __rlshift__: ClassVar[_Binary]
    __rshift__: ClassVar[_Binary]
    __rrshift__: ClassVar[_Binary]
    __lt__: ClassVar[_Binary]
    __gt__: ClassVar[_Binary]
    __le__: ClassVar[_Binary]
    __ge__: ClassVar[_Binary]
    __pow__: ClassVar[_Binary]
    __eq__: ClassVar[_Binary]  # type: ignore[assignment]
    __ne__: ClassVar[_Binary]  # type: ignore[assignment]
    __neg__: ClassVar[_Unary]
    __abs__: ClassVar[_Unary]
    __invert__: ClassVar[_Unary]
    equal: ClassVar[_Binary]
    astype: ClassVar[_Binary]

    def __bool__(self) -> bool:
        if isinstance(self, Const):
            return bool(self.value)
        if isinstance(self, Op) and self.name in ("eq", "ne"):
            return (self.args[0] is self.args[1]) == (self.name == "eq")
        raise FormulaError(
            f"{self} has no truth value until the code runs; use te.all, te.any or "
            "te.if_then_else in place of Python's and, or, not and if"
        )

    def same_as(self, other: object) -> bool:
        return self is other


Size: TypeAlias = int | Expr
Operand: TypeAlias = int | float | Expr


class _Entry(weakref.ref):
    """A node in the table of interned ones. It takes half the time of `WeakValueDictionary`, which is pure Python."""

    __slots__ = ("key",)
    key: tuple


_interned: dict[tuple, _Entry] = {}


def _forget(entry: _Entry, table: dict[tuple, _Entry] = _interned) -> None:
    if table.get(entry.key) is entry:  # The collector may call this after the node has been made again.
        table.pop(entry.key, None)


def _intern(kind: type[_Node], key: tuple, *fields: Any) -> _Node:
    entry = _interned.get(key)
    node = entry() if entry else None
    if node is None:
        node = kind(*fields)
        entry = _Entry(node, _forget)
        entry.key, _interned[key] = key, entry
    return node


class Const(Expr):
    __slots__ = ("value",)

    def __init__(self, dtype: str, value: Any) -> None:
        super().__init__(dtype, ())
        self.value = value
        if dtype == INDEX:
            self.lo = self.hi = value

    @staticmethod
    def make(value: Any, dtype: str = INDEX) -> Const:
        # Keyed by spelling for floats, since 0.0 == -0.0 and nan != nan.
        return _intern(Const, (dtype, value.hex() if isinstance(value, float) else value), dtype, value)

    def __index__(self) -> int:
        return self.value.__index__()


@functools.lru_cache(maxsize=1 << 14)
def _constant(value: int) -> Expr:
    return Const.make(int(value))


def index(value: Size) -> Expr:
    return value if isinstance(value, Expr) else _constant(value)


def as_size(value: Size) -> Size:
    """`value` as a plain `int` if it is constant."""
    if isinstance(value, Expr):
        return int(value.value) if isinstance(value, Const) else value
    return int(value)


@dataclass(frozen=True, eq=False)
class Range:
    min: Expr
    extent: Expr


class Var(Expr):
    """A variable. An axis has an `extent` and runs over `start <= var < start + extent`."""

    __slots__ = ("extent", "name", "start")

    def __init__(
        self, name: str, extent: Size | None = None, start: Size = 0, dtype: str = INDEX, lo: float = 0
    ) -> None:
        super().__init__(dtype, ())
        self.name = name
        self.vars = frozenset([self])
        self.start = index(start)
        self.extent = None if extent is None else index(extent)
        if self.extent is not None:
            self.lo = self.start.lo
            self.hi = max(self.lo, (self.start + self.extent).hi - 1)
        elif dtype == INDEX:
            self.lo = lo

    @property
    def size(self) -> Size:
        """The extent of an axis, as an `int` if it is constant."""
        assert self.extent is not None
        return as_size(self.extent)

    @property
    def var(self) -> Var:
        """The axis itself. `te` has this and `dom` from TVM, where an axis and its variable were apart."""
        return self

    @property
    def dom(self) -> Range | None:
        return None if self.extent is None else Range(self.start, self.extent)


class Affine(Expr):
    """`constant + sum(coefficient * atom)`, the normal form of index arithmetic. The atoms are `args`."""

    __slots__ = ("coefficients", "constant")

    def __init__(self, atoms: tuple[Expr, ...], coefficients: tuple[int, ...], constant: int) -> None:
        super().__init__(INDEX, atoms)
        self.coefficients = coefficients
        self.constant = constant
        lo: float = constant
        hi: float = constant
        for atom, c in zip(atoms, coefficients, strict=True):
            lo, hi = (lo + c * atom.lo, hi + c * atom.hi) if c > 0 else (lo + c * atom.hi, hi + c * atom.lo)
        self.lo, self.hi = lo, hi

    @staticmethod
    def make(atoms: tuple[Expr, ...], coefficients: tuple[int, ...], constant: int) -> Affine:
        key = (constant, coefficients, *map(serial_of, atoms))
        return _intern(Affine, key, atoms, coefficients, constant)


class Op(Expr):
    """A scalar operation, whose meaning is written in `ir.semantics`."""

    __slots__ = ("name",)

    def __init__(self, name: str, dtype: str, args: tuple[Expr, ...]) -> None:
        super().__init__(dtype, args)
        self.name = name
        if dtype == INDEX:
            self.lo, self.hi = _interval(name, args)

    @staticmethod
    def make(name: str, dtype: str, args: tuple[Expr, ...]) -> Op:
        return _intern(Op, (name, dtype, *map(serial_of, args)), name, dtype, args)


def _interval(name: str, args: tuple[Expr, ...]) -> tuple[float, float]:
    """Constant bounds on an atom."""
    a, b = args[0], args[-1]
    if name == "mul":
        lo, hi = a.lo, a.hi
        for factor in args[1:]:
            corners = [x * y if x and y else 0 for x in (lo, hi) for y in (factor.lo, factor.hi)]
            lo, hi = min(corners), max(corners)
        return lo, hi
    if name == "floordiv" and isinstance(b, Const):
        lo, hi = (bound // b.value if math.isfinite(bound) else bound for bound in (a.lo, a.hi))
        return lo, hi
    if name == "floordiv" and b.lo >= 0:
        return min(a.lo, 0), max(a.hi, 0)
    if name == "mod" and b.lo >= 0:
        return 0, min(b.hi - 1, a.hi if a.lo >= 0 else math.inf)
    if name in ("min", "max"):
        pick = min if name == "min" else max
        return pick(a.lo, b.lo), pick(a.hi, b.hi)
    if name == "select":
        return min(args[1].lo, b.lo), max(args[1].hi, b.hi)
    if name == "cast" and a.dtype not in ("int64", "uint64"):
        return dtypes.limits(a.dtype)
    return -math.inf, math.inf


class Wording(Protocol):
    """A text that quotes the values of expressions, such as an `ir.message.Message`."""

    @property
    def values(self) -> tuple[Expr, ...]: ...

    def with_values(self, values: Iterable[Expr | str]) -> Self: ...


class Fail(Expr):
    """Marks the run as failed with `message`, and stands for zero so that it can end safely.

    In a model's kernel, `culprit` says which of the nodes that check data this belongs to, counted from one.
    """

    __slots__ = ("culprit", "message")

    def __init__(self, message: Wording, dtype: str, culprit: int = 0) -> None:
        super().__init__(dtype, message.values)
        self.message = message
        self.culprit = culprit
        self.reads = True


class Buffer:
    """A named array in row-major order. If it has a `table`, that is its constant contents."""

    def __init__(
        self,
        name: str,
        shape: Sequence[Size],
        dtype: str,
        scope: str = "heap",
        table: np.ndarray | None = None,
    ) -> None:
        self.name = name
        self.shape = tuple(as_size(size) for size in shape)
        self.dtype = dtype
        self.scope = scope  # "heap", "stack", or "register" for accumulators.
        self.table = table
        self.serial = next(_serials)

    @property
    def size(self) -> Size:
        return as_size(math.prod(self.shape))

    offset: ClassVar[Callable[[Buffer, Sequence[Size]], Expr]]  # The position of an element; see `ir.methods`.

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


class Load(Expr):
    """The element of `buffer` at the indices `args`."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Buffer, indices: tuple[Expr, ...]) -> None:
        super().__init__(buffer.dtype, indices)
        self.buffer = buffer
        self.reads = True

    @staticmethod
    def make(buffer: Buffer, indices: tuple[Expr, ...]) -> Load:
        return _intern(Load, ("load", buffer.serial, *map(serial_of, indices)), buffer, indices)


@dataclass(frozen=True, eq=False)
class Reducer:
    """An associative, commutative way to combine two tuples: `results` in terms of `lhs` and `rhs`."""

    name: str
    lhs: tuple[Var, ...]
    rhs: tuple[Var, ...]
    results: tuple[Expr, ...]
    identities: tuple[Expr, ...]


class Reduce(Expr):
    """Element `position` of the reduction of `sources` over `axes`.

    The axes' ranges are among the `args`, so that rewriting reaches them and the axes keep their identity.
    """

    __slots__ = ("axes", "position", "reducer")

    def __init__(self, reducer: Reducer, axes: tuple[Var, ...], args: tuple[Expr, ...], position: int) -> None:
        super().__init__(args[position].dtype, args)
        self.reducer = reducer
        self.axes = axes
        self.position = position
        self.vars = self.vars.difference(axes)
        self.reads = True

    @staticmethod
    def make(reducer: Reducer, axes: tuple[Var, ...], args: tuple[Expr, ...], position: int) -> Reduce:
        key = ("reduce", reducer, position, *[node.serial for node in (*axes, *args)])
        return _intern(Reduce, key, reducer, axes, args, position)

    @property
    def sources(self) -> tuple[Expr, ...]:
        return self.args[: len(self.reducer.lhs)]

    @property
    def ranges(self) -> list[tuple[Expr, Expr]]:
        """The start and extent of each axis."""
        bounds = self.args[len(self.reducer.lhs) :]
        return list(zip(bounds[::2], bounds[1::2], strict=True))


class Instruction(Expr):
    """The intrinsic `name`, in a vector loop: `args` are the totals, then the reads that it adds up over `step`."""

    __slots__ = ("name", "step")

    def __init__(self, name: str, step: Var, args: tuple[Expr, ...]) -> None:
        super().__init__(args[0].dtype, args)
        self.name = name
        self.step = step
        self.vars = self.vars - {step}

    @property
    def operands(self) -> list[Load]:
        return [arg for arg in self.args[1:] if isinstance(arg, Load)]
