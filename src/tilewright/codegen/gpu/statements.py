"""Statements as C. Those that only a kernel, or only the host, can have are left to subclasses."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager

from tilewright.analysis.lanes import same_in_all_lanes
from tilewright.codegen.gpu import vectors
from tilewright.codegen.gpu.dialect import Dialect, kind_of
from tilewright.codegen.gpu.values import CValues, constant, indented
from tilewright.errors import unknown_node
from tilewright.ir import scalar
from tilewright.ir.expr import Buffer, Const, Expr, Var
from tilewright.ir.stmt import (
    NOTHING,
    Allocate,
    Barrier,
    Block,
    For,
    If,
    Let,
    Primitive,
    Producer,
    Shuffle,
    Stmt,
    Store,
    While,
    branch,
)


class CWriter:
    def __init__(self, dialect: Dialect, outer_names: Container[str]) -> None:
        self.dialect = dialect
        self.values = CValues(dialect, outer_names)
        self.line = self.values.line

    def text(self, expr: Expr) -> str:
        self.values.begin(expr)
        return self.values.of(expr)

    @contextmanager
    def braces(self, *head: str) -> Iterator[list[str]]:
        """Gives the lines before the brace, which may be completed until it closes."""
        lines = list(head)
        with self.values.scope() as scope:
            yield lines
        self.values.scopes[-1].lines += [*lines[:-1], f"{lines[-1]} {{".lstrip(), *indented(scope.lines), "}"]

    def statement(self, stmt: Stmt) -> None:
        values = self.values
        match stmt:
            case Block(stmts):
                for part in stmts:
                    self.statement(part)
            case Producer(body):
                self.statement(body)
            case Store(buffer, indices, value):
                values.begin(buffer.offset(indices), value)
                place = values.element(buffer, buffer.offset(indices))
                own = scalar.load(buffer, indices)
                if buffer.dtype.startswith("float") and getattr(value, "name", "") == "add" and value.args[0] is own:
                    self.line(f"{place} += {values.of(value.args[1])};")
                else:
                    self.line(f"{place} = {values.of(value)};")
            case Let(var, value) if not isinstance(stmt, Shuffle):
                self.let(var, self.text(value))
            case If(condition, then, otherwise):
                with self.braces(f"if ({self.text(condition)})"):
                    self.statement(then)
                if otherwise is not NOTHING:
                    with self.braces("else"):
                        self.statement(otherwise)
            case While(condition, body):
                with self.braces("while (true)"):
                    self.line(f"if (!({self.text(condition)})) break;")
                    self.statement(body)
            case For():
                self.loop(stmt)
            case Allocate(buffer, body):
                self.allocate(buffer)
                self.statement(body)
            case _:
                self.special(stmt)

    def let(self, var: Var, text: str) -> None:
        self.line(f"{constant(self.dialect.type_of(var))} {self.values.declare(var)} = {text};")

    def loop(self, stmt: For, *pragmas: str) -> None:
        extent = self.text(stmt.extent)
        if not isinstance(stmt.extent, Const) and not extent.isidentifier():
            name = self.values.fresh(f"{stmt.var.name}_end")
            self.line(f"{constant(self.dialect.type_of(stmt.extent))} {name} = {extent};")
            extent = name
        with self.braces(*pragmas) as head:
            name = self.values.declare(stmt.var)
            counter = "int" if kind_of(stmt.extent) == kind_of(stmt.var) == "int32" else self.dialect.long
            head.append(f"for ({counter} {name} = 0; {name} < {extent}; ++{name})")
            self.statement(stmt.body)

    def allocate(self, buffer: Buffer) -> None:
        self.line(f"{self.dialect.stored_type(buffer.dtype)} {self.values.declare(buffer)}[{max(buffer.size, 1)}];")

    def special(self, stmt: Stmt) -> None:
        raise unknown_node(f"the {self.dialect.name} emitter", stmt)


class KernelWriter(CWriter):
    def __init__(self, dialect: Dialect, outer_names: Container[str], dynamic_offsets: Mapping[Buffer, int]) -> None:
        super().__init__(dialect, outer_names)
        self._dynamic_offsets = dynamic_offsets
        self.shared = [dialect.dynamic_shared] if dynamic_offsets else []

    def loop(self, stmt: For, *pragmas: str) -> None:
        if stmt.kind != "vectorized" or not self._vector(stmt.var, stmt.body):
            super().loop(stmt, *["#pragma unroll"] * (stmt.kind != "serial"))

    def _vector(self, lane: Var, body: Stmt) -> bool:
        """Writes a vectorized loop with vector loads and stores, if they would help. Returns whether it did."""
        guard: Expr | None = scalar.convert(True)
        if isinstance(body, If) and body.otherwise is NOTHING:
            guard, body = same_in_all_lanes(body.condition, lane), body.then
        parts = body.stmts if isinstance(body, Block) else (body,)
        stores = [part for part in parts if isinstance(part, Store)]
        if guard is None or len(stores) < len(parts) or not any(vectors.uses_vectors(part, lane) for part in stores):
            return False
        self.statement(branch(guard, _Vector(lane, stores)))
        return True

    def allocate(self, buffer: Buffer) -> None:
        if buffer.scope != "shared":
            super().allocate(buffer)
        elif buffer not in self.values.scopes[0].names:
            kind, name = self.dialect.stored_type(buffer.dtype), self.values.declare(buffer, self.values.scopes[0])
            if self._dynamic_offsets:
                self.shared.append(f"{kind}* const {name} = ({kind}*)(tw_shared + {self._dynamic_offsets[buffer]});")
            else:
                self.shared.append(self.dialect.shared.format(declaration=f"{kind} {name}[{max(buffer.size, 1)}]"))

    def special(self, stmt: Stmt) -> None:
        if isinstance(stmt, _Vector):
            for store in stmt.stores:
                vectors.store_vector(self.values, store, stmt.lane)
        elif isinstance(stmt, Shuffle) and self.dialect.shuffle:
            self.let(stmt.var, self.dialect.shuffle.format(value=self.text(stmt.value), distance=stmt.distance))
        elif isinstance(stmt, Barrier):
            self.line(self.dialect.barrier)
        elif isinstance(stmt, Primitive) and stmt.name in self.dialect.primitives:
            offsets = {buffer: buffer.offset(indices) for buffer, indices in stmt.places}
            self.values.begin(*offsets.values(), *stmt.values)
            addresses = [f"&{self.values.element(buffer, offset)}" for buffer, offset in offsets.items()]
            self.line(f"tw_{stmt.name}({', '.join([*addresses, *map(self.values.of, stmt.values)])});")
        else:
            super().special(stmt)


class _Vector(Stmt):
    def __init__(self, lane: Var, stores: list[Store]) -> None:
        self.lane, self.stores = lane, stores
