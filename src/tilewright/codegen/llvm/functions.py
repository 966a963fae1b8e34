"""Statements and functions as LLVM IR."""

from __future__ import annotations

from tilewright.codegen.draft import Source
from tilewright.codegen.llvm import memory
from tilewright.codegen.llvm.builder import IrBuilder, IrModule, IrValue, constant, memory_type, scalar_type
from tilewright.codegen.llvm.effort import is_too_short_to_share
from tilewright.codegen.llvm.values import CONTEXT, IrValues
from tilewright.errors import unknown_node
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.rewrite import buffers_read, free_vars
from tilewright.ir.stmt import (
    NOTHING,
    RUN_NUMBER,
    THREAD,
    THREAD_COUNT,
    Allocate,
    Block,
    Call,
    Check,
    For,
    Function,
    If,
    Let,
    Prefetch,
    Shuffle,
    Stmt,
    Store,
    While,
    all_exprs,
    walk_stmts,
)
from tilewright.runtime import abi
from tilewright.target import Target


def emit_function(function: Function, target: Target) -> Source:
    module = IrModule(target)
    writer = _FunctionWriter(module, function.name)
    b = writer.b
    parameters = writer.parameters([*function.buffers, *function.sizes])
    for var, source in ((THREAD_COUNT, abi.Context.threads), (RUN_NUMBER, abi.Context.run_number)):
        address = b.advance(CONTEXT, "i8", constant(source.offset, "i64"))
        writer.values.bind(var, b.emit(f"load i64, {address}", "i64"))
    for buffer in function.variables:
        writer.values.pointers[buffer] = b.slot(f"[{buffer.size} x {memory_type(buffer.dtype)}]")
    writer.statement(function.body)
    b.line(f"ret {b.emit(f'load i32, {CONTEXT}', 'i32')}")
    b.define(f"i32 @{function.name}({parameters})")
    return Source(module.text(), module.messages, extensions=tuple(sorted(module.extensions)))


class _FunctionWriter:
    def __init__(self, module: IrModule, name: str) -> None:
        self.name = name
        self.b = IrBuilder(module)
        self.values = IrValues(self.b)
        self._status: IrValue | None = None

    def parameters(self, items: list[Buffer | Var]) -> str:
        declared = [str(CONTEXT)]
        for item in items:
            if isinstance(item, Buffer):
                pointer = self.values.pointers[item] = IrValue(self.b.name("buffer"), "ptr")
                declared.append(f"ptr noalias {pointer.text}")
            else:
                value = IrValue(self.b.name("size"), scalar_type(item.dtype))
                self.values.bind(item, value)
                declared.append(str(value))
        return ", ".join(declared)

    def statement(self, stmt: Stmt) -> None:
        b, values = self.b, self.values
        values.forget_loads()
        match stmt:
            case Block(stmts):
                for part in stmts:
                    self.statement(part)
            case Store(buffer, indices, value):
                memory.store(values, buffer, buffer.offset(indices), value)
            case Let(var, value) if not isinstance(stmt, Shuffle):
                values.bind(var, values.of(value))
            case If():
                self._branch(stmt)
            case For(var, "vectorized", body):
                with values.vector_loop(var):
                    if stores := memory.interleaved(values, body):
                        memory.store_interleaved(values, stores)
                    else:
                        self.statement(body)
            case For(_, "parallel"):
                self._parallel(stmt)
            case For(_, "serial" | "unrolled"):
                self._count(stmt, constant(0, "i64"), values.of(stmt.extent))
            case While(condition, body):
                with b.repeat() as continue_if:
                    continue_if(values.of(condition))
                    self.statement(body)
            case Allocate():
                self._allocate(stmt)
            case Prefetch(buffer, indices):
                # Into the second-level cache, which can have far more misses in flight than the first.
                read_data = [constant(flag, "i32") for flag in (0, 2, 1)]
                b.call("llvm.prefetch.p0", [values.address(buffer, buffer.offset(indices)), *read_data], "void")
            case Check(condition, message):
                if not scalar.is_const(condition, 1):
                    with b.when(values.of(~condition)):
                        self._return_if(constant(True, "i1"), values.report(message))
            case Call(name, args):
                status = b.call(name, [CONTEXT, *map(self._argument, args)], "i32")
                self._return_if(b.op("icmp ne", status, 0), status)
            case _:
                raise unknown_node("the LLVM emitter", stmt)

    def _argument(self, arg: Expr | Buffer | tuple[Buffer, int]) -> IrValue:
        if isinstance(arg, Expr):
            return self.values.of(arg)
        buffer, offset = arg if isinstance(arg, tuple) else (arg, 0)
        return self.values.address(buffer, arith.index(offset))

    def _return_if(self, test: IrValue, status: IrValue) -> None:
        failed, fine = self.b.name("failed"), self.b.name("fine")
        # By way of one slot, since unoptimised code would give every status a place of its own on the stack.
        self._status = self._status or self.b.slot("i32")
        self.b.line(f"store {status}, {self._status}")
        self.b.line(f"br {test}, label {failed}, label {fine}")
        self.b.label(failed)
        self.b.line(f"ret {self.b.emit(f'load i32, {self._status}', 'i32')}")
        self.b.label(fine)

    def _branch(self, stmt: If) -> None:
        values = self.values
        if not values.varies(stmt.condition):
            with self.b.when(values.of(stmt.condition)) as switch:
                self.statement(stmt.then)
                switch()
                self.statement(stmt.otherwise)
            return
        uniform = [part for part in scalar.conjuncts(stmt.condition) if not values.varies(part)]
        if uniform and stmt.otherwise is NOTHING:
            varying = [part for part in scalar.conjuncts(stmt.condition) if values.varies(part)]
            self._branch(If(scalar.all_of(uniform), If(scalar.all_of(varying), stmt.then)))
            return
        outer, mask = values.predicate, values.of(stmt.condition)
        values.predicate = outer.narrowed(self.b, None, mask, memory.first_lanes(stmt.condition, values.lane))
        self.statement(stmt.then)
        values.predicate = outer.narrowed(self.b, None, self.b.op("xor", mask, 1))
        self.statement(stmt.otherwise)
        values.predicate = outer

    def _count(self, loop: For, begin: IrValue, end: IrValue) -> None:
        b, counter = self.b, self.b.slot("i64")
        b.line(f"store {begin}, {counter}")
        with b.repeat() as continue_if:
            current = b.emit(f"load i64, {counter}", "i64")
            continue_if(b.op("icmp slt", current, end))
            self.values.bind(loop.var, current)
            self.statement(loop.body)
            b.line(f"store {b.op('add nuw nsw', current, 1)}, {counter}")

    def _allocate(self, stmt: Allocate) -> None:
        b, buffer = self.b, stmt.buffer
        if buffer.scope != "heap":
            pointer = self.values.pointers[buffer] = b.slot(f"[{buffer.size} x {memory_type(buffer.dtype)}]", 64)
            # Lets LLVM forget the contents between iterations, and share the space.
            b.call("llvm.lifetime.start.p0", [pointer], "void")
            self.statement(stmt.body)
            b.call("llvm.lifetime.end.p0", [pointer], "void")
            return
        size = self.values.of(arith.mul(buffer.size, dtypes.itemsize(buffer.dtype)))
        pointer = self.values.pointers[buffer] = b.call("tw_allocate", [CONTEXT, size], "ptr", attributes="noalias")
        self._return_if(b.op("icmp eq", pointer, IrValue("null", "ptr")), constant(abi.OUT_OF_MEMORY, "i32"))
        self.statement(stmt.body)
        b.call("tw_release", [CONTEXT, pointer], "i32")

    def _parallel(self, loop: For) -> None:
        """A parallel loop. Its body becomes a function of a range of iterations; what that uses travels in an array."""
        b, module = self.b, self.b.module
        captured = _captured_by(loop)
        passed = [self.values.pointers[item] if isinstance(item, Buffer) else self.values.of(item) for item in captured]
        closure = b.slot(f"[{len(passed)} x i64]")
        for at, value in enumerate(passed):
            b.line(f"store {value}, {b.advance(closure, 'i64', constant(at, 'i64'))}")
        name = f"@{self.name}.{next(module.serials)}"
        task = IrValue(f"{name}.task", "ptr")
        count, alone = self.values.of(loop.extent), is_too_short_to_share(loop)
        with b.when(self.values.of(alone) if self.values.knows(alone) else constant(False, "i1")) as switch:
            b.line(f"call void {task.text}({CONTEXT}, {closure}, i64 0, {count}, i64 0)")
            switch()
            b.call("tw_parallel", [CONTEXT, task, closure, count], "void")

        span = "i64 %begin, i64 %end, i64 %thread"
        body = _FunctionWriter(module, self.name)
        parameters = body.parameters(captured)
        body.values.bind(THREAD, IrValue("%thread", "i64"))
        body._count(loop, IrValue("%begin", "i64"), IrValue("%end", "i64"))
        body.b.line("ret void")
        body.b.define(f"internal void {name}({parameters}, {span}) noinline")  # Inlining would blur noalias.

        unpacker = IrBuilder(module)
        slots = [unpacker.advance(IrValue("%closure", "ptr"), "i64", constant(at, "i64")) for at in range(len(passed))]
        loaded = [unpacker.emit(f"load {v.type}, {slot}", v.element) for v, slot in zip(passed, slots, strict=True)]
        unpacker.line(f"call void {name}({', '.join(map(str, [CONTEXT, *loaded]))}, {span})")
        unpacker.line("ret void")
        unpacker.define(f"internal void {task.text}({CONTEXT}, ptr %closure, {span})")


def _captured_by(loop: For) -> list[Buffer | Var]:
    stmts = list(walk_stmts(loop))
    own: set[Buffer | Var] = {THREAD, *(stmt.var for stmt in stmts if isinstance(stmt, For | Let))}
    own.update(stmt.buffer for stmt in stmts if isinstance(stmt, Allocate))
    exprs = all_exprs(loop.body)
    buffers = [*buffers_read(*exprs), *(stmt.buffer for stmt in stmts if isinstance(stmt, Store | Prefetch))]
    sizes = free_vars([*exprs, *(size for buffer in buffers for size in buffer.shape[1:])])
    used: list[Buffer | Var] = [*(buffer for buffer in buffers if buffer.table is None), *sizes]
    return [item for item in dict.fromkeys(used) if item not in own]
