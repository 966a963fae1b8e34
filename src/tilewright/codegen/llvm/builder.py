"""Low-level writing of LLVM IR: types, constants, scopes and control flow."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright.ir import dtypes
from tilewright.ir.expr import Buffer
from tilewright.target import Target

_TYPES = {"float32": "float", "float64": "double", dtypes.BOOL: "i1", dtypes.POINTER: "ptr"}
_MANGLED = {"float": "f32", "double": "f64", "ptr": "p0"}
ZEROS = "@zeros"  # What a load that must not happen reads instead.
HIDDEN_ZEROS = "@hidden_zeros"  # Which LLVM does not know to be zeros.


def scalar_type(dtype: str) -> str:
    return _TYPES.get(dtype) or f"i{8 * dtypes.itemsize(dtype)}"


def memory_type(dtype: str) -> str:
    return "i8" if dtype == dtypes.BOOL else scalar_type(dtype)


def vector_type(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def literal(value: Any, element: str) -> str:
    if element in ("float", "double"):
        return "0x" + struct.pack(">d", value).hex()
    if element == "i1":
        return "true" if value else "false"
    half = 1 << (int(element[1:]) - 1)
    return str((int(value) + half) % (2 * half) - half)


class IrValue(NamedTuple):
    """An SSA value or constant. `lanes` is zero for a scalar."""

    text: str
    element: str
    lanes: int = 0

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    @property
    def mangled(self) -> str:
        return (f"v{self.lanes}" if self.lanes else "") + _MANGLED.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, number: Any) -> IrValue:
        return constant(number, self.element, self.lanes)


def constant(number: Any, element: str, lanes: int = 0) -> IrValue:
    text = literal(number, element)
    return IrValue(f"splat ({element} {text})" if lanes else text, element, lanes)


@functools.lru_cache(maxsize=256)  # Every vector loop asks for the numbers of its lanes.
def constant_vector(numbers: range | tuple[int, ...], element: str) -> IrValue:
    items = [f"{element} {literal(number, element)}" for number in numbers]
    return IrValue(f"<{', '.join(items)}>", element, len(items))


class IrModule:
    """The functions and globals of one object file."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: list[str] = []
        self.declarations: dict[str, None] = {}
        self.messages: dict[int, str] = {}
        self.extensions: set[str] = set()
        self.serials = itertools.count()
        self._tables: dict[Buffer, str] = {}

    def table(self, buffer: Buffer) -> str:
        if buffer not in self._tables:
            assert buffer.table is not None
            name = self._tables[buffer] = f"@table{len(self._tables)}"
            element = memory_type(buffer.dtype)
            table = buffer.table.view(dtypes.carrier(buffer.dtype)) if buffer.dtype in dtypes.NARROW else buffer.table
            items = ", ".join(f"{element} {literal(item, element)}" for item in table.ravel().tolist())
            self.declarations[f"{name} = private constant [{buffer.table.size} x {element}] [{items}], align 64"] = None
        return self._tables[buffer]

    def text(self) -> str:
        bits = 8 * self.target.instructions.vector_bytes
        attributes = f'"tune-cpu"="{self.target.cpu}" "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        if self.extensions:
            features = ",".join(f"+{name}" for name in (*self.target.instructions.features, *sorted(self.extensions)))
            attributes += f' "target-features"="{features}"'
        return "\n".join([
            f'target triple = "{self.target.triple}"',
            f"{ZEROS} = private constant [256 x i8] zeroinitializer, align 64",
            f"{HIDDEN_ZEROS} = private externally_initialized constant [256 x i8] zeroinitializer, align 64",
            *self.declarations,
            *self.functions,
            f'attributes #0 = {{ nounwind "probe-stack"="inline-asm" {attributes} }}\n',
        ])  # fmt: skip


@dataclass
class IrScope:
    """A run of code that dominates the scopes nested in it, so they may reuse its `values`."""

    is_loop: bool = False
    lines: list[str] = field(default_factory=list)
    values: dict[Any, IrValue] = field(default_factory=dict)


class IrBuilder:
    """Writes one function. A nested scope joins its parent only when it ends, so that until then code
    can still be added ahead of it. Variables live in stack slots, which LLVM turns into registers."""

    def __init__(self, module: IrModule) -> None:
        self.module = module
        self.scopes = [IrScope()]
        self._slots: list[str] = []

    def name(self, hint: str = "v") -> str:
        return f"%{hint}{next(self.module.serials)}"

    def line(self, text: str) -> None:
        self.scopes[-1].lines.append("  " + text)

    def label(self, name: str) -> None:
        self.scopes[-1].lines.append(f"{name[1:]}:")

    def emit(self, instruction: str, element: str, lanes: int = 0) -> IrValue:
        value = IrValue(self.name(), element, lanes)
        self.line(f"{value.text} = {instruction}")
        return value

    def op(self, opcode: str, a: IrValue, b: IrValue | int | float) -> IrValue:
        other = b if isinstance(b, IrValue) else a.like(b)
        return self.emit(f"{opcode} {a}, {other.text}", "i1" if "cmp" in opcode else a.element, a.lanes)

    def convert(self, opcode: str, value: IrValue, element: str) -> IrValue:
        if value.element == element:
            return value
        return self.emit(f"{opcode} {value} to {vector_type(element, value.lanes)}", element, value.lanes)

    def select(self, test: IrValue, a: IrValue, b: IrValue) -> IrValue:
        return self.emit(f"select {test}, {a}, {b}", a.element, a.lanes)

    def call(self, function: str, args: list[IrValue], element: str, lanes: int = 0, attributes: str = "") -> IrValue:
        result = f"{attributes} {vector_type(element, lanes)}".strip()
        self.module.declarations[f"declare {result} @{function}({', '.join(arg.type for arg in args)})"] = None
        text = f"call {result} @{function}({', '.join(map(str, args))})"
        if element != "void":
            return self.emit(text, element, lanes)
        self.line(text)
        return IrValue("", element)

    def intrinsic(self, name: str, *args: IrValue) -> IrValue:
        return self.call(f"llvm.{name}.{args[0].mangled}", list(args), args[0].element, args[0].lanes)

    def splat(self, value: IrValue, lanes: int) -> IrValue:
        if value.lanes == lanes:
            return value
        if not value.text.startswith(("%", "@")):
            return IrValue(f"splat ({value})", value.element, lanes)
        kind = vector_type(value.element, lanes)
        first = self.emit(f"insertelement {kind} poison, {value}, i32 0", value.element, lanes)
        return self.emit(f"shufflevector {first}, {kind} poison, <{lanes} x i32> zeroinitializer", value.element, lanes)

    def pack(self, scalars: list[IrValue]) -> IrValue:
        vector = IrValue("poison", scalars[0].element, len(scalars))
        for lane, value in enumerate(scalars):
            vector = self.emit(f"insertelement {vector}, {value}, i32 {lane}", vector.element, vector.lanes)
        return vector

    def unpack(self, vector: IrValue) -> list[IrValue]:
        return [self.emit(f"extractelement {vector}, i32 {lane}", vector.element) for lane in range(vector.lanes)]

    def advance(self, pointer: IrValue, element: str, offset: IrValue) -> IrValue:
        return self.emit(f"getelementptr {element}, {pointer}, {offset}", "ptr", offset.lanes)

    def slot(self, kind: str, align: int = 8) -> IrValue:
        pointer = IrValue(self.name("slot"), "ptr")
        self._slots.append(f"  {pointer.text} = alloca {kind}, align {align}")
        return pointer

    @contextmanager
    def scope(self, is_loop: bool = False) -> Iterator[None]:
        self.scopes.append(IrScope(is_loop))
        yield
        inner = self.scopes.pop()
        self.scopes[-1].lines += inner.lines

    @contextmanager
    def at_depth(self, depth: int) -> Iterator[None]:
        """Writes into an enclosing scope, ahead of the nested one that is still open."""
        nested = self.scopes[depth + 1 :]
        del self.scopes[depth + 1 :]
        yield
        self.scopes += nested

    @contextmanager
    def when(self, test: IrValue) -> Iterator[Any]:
        """Yields a function that switches to the other side of the branch."""
        then, otherwise, end = self.name("then"), self.name("else"), self.name("end")
        started = [then]

        def switch() -> None:
            self.line(f"br label {end}")
            self.label(otherwise)
            self.scopes[-1].values.clear()
            started.append(otherwise)

        with self.scope():
            self.line(f"br {test}, label {then}, label {otherwise}")
            self.label(then)
            yield switch
            if otherwise not in started:
                switch()
            self.line(f"br label {end}")
            self.label(end)

    @contextmanager
    def repeat(self) -> Iterator[Any]:
        """An endless loop. Yields a function that leaves it unless its argument is true."""
        head, end = self.name("loop"), self.name("done")

        def continue_if(test: IrValue) -> None:
            body = self.name("body")
            self.line(f"br {test}, label {body}, label {end}")
            self.label(body)

        with self.scope(is_loop=True):
            self.line(f"br label {head}")
            self.label(head)
            yield continue_if
            self.line(f"br label {head}")
            self.label(end)

    def define(self, header: str) -> None:
        self.module.functions.append("\n".join([f"define {header} #0 {{", *self._slots, *self.scopes[0].lines, "}\n"]))
