"""Statements and functions of the loop IR, and how to walk and rewrite them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Buffer, Const, Expr, Load, Size, Var
from tilewright.ir.message import Message
from tilewright.ir.rewrite import Rewriter, rewriter, substituter, walk

LoopKind = Literal[
    "serial", "parallel", "unrolled", "vectorized", "tensorized", "independent",
    "blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z", "vthread",
]  # fmt: skip
BLOCK_KINDS: tuple[LoopKind, ...] = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD_KINDS: tuple[LoopKind, ...] = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
BOUND_KINDS: tuple[LoopKind, ...] = (*BLOCK_KINDS, *THREAD_KINDS, "vthread")

Place = tuple[Buffer, tuple[Expr, ...]]
Mover = Callable[[Buffer, tuple[Expr, ...]], Place]

THREAD_COUNT = Var("thread_count", lo=1)
THREAD = Var("thread")
RUN_NUMBER = Var("run_number")  # In an entry function: how many runs of the model began before this one.
BUILT_IN = (THREAD_COUNT, THREAD, RUN_NUMBER)


class Stmt:
    """A statement. Like a function, it prints as `ir.printer` writes it."""


@dataclass(frozen=True, eq=False, repr=False)
class Block(Stmt):
    stmts: tuple[Stmt, ...] = ()


NOTHING = Block()


@dataclass(frozen=True, eq=False, repr=False)
class Store(Stmt):
    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Prefetch(Stmt):
    """A hint that never faults, so `indices` may lie outside the buffer."""

    buffer: Buffer
    indices: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class For(Stmt):
    """Runs `body` for `var` from zero up to its extent."""

    var: Var
    kind: LoopKind
    body: Stmt

    @property
    def extent(self) -> Expr:
        return arith.index(self.var.size)


@dataclass(frozen=True, eq=False, repr=False)
class While(Stmt):
    condition: Expr
    body: Stmt


@dataclass(frozen=True, eq=False, repr=False)
class If(Stmt):
    """A branch. `otherwise` is `NOTHING` if there is no other side."""

    condition: Expr
    then: Stmt
    otherwise: Stmt = NOTHING


@dataclass(frozen=True, eq=False, repr=False)
class Let(Stmt):
    """Binds `var` for the rest of the enclosing block."""

    var: Var
    value: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Allocate(Stmt):
    buffer: Buffer
    body: Stmt


@dataclass(frozen=True, eq=False, repr=False)
class Check(Stmt):
    """Ends the function with `message` as its error unless `condition` holds."""

    condition: Expr
    message: Message


@dataclass(frozen=True, eq=False, repr=False)
class Call(Stmt):
    """Calls a kernel or the runtime, and ends the function if that reports an error.

    A buffer among `args` passes its address, and a `(buffer, offset)` pair that of one element.
    """

    name: str
    args: tuple[Expr | Buffer | tuple[Buffer, int], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Launch(Stmt):
    """Runs `body` on a GPU, once for each value of the block and thread `indices`."""

    name: str
    indices: Mapping[LoopKind, Var]
    body: Stmt

    @property
    def grid(self) -> list[Expr]:
        return [arith.index(self.indices[kind].size if kind in self.indices else 1) for kind in BLOCK_KINDS]

    @property
    def block(self) -> list[int]:
        return [int(self.indices[kind].hi) + 1 if kind in self.indices else 1 for kind in THREAD_KINDS]


@dataclass(frozen=True, eq=False, repr=False)
class Producer(Stmt):
    """Part of a launch that is safe for every thread to run, whatever guards its reader has."""

    body: Stmt
    double_buffered: bool = False  # Whether it should run an iteration ahead.


class Barrier(Stmt):
    """Waits for all the threads of the block, and makes their writes visible to each other."""


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle(Let):
    """Binds `var` to `value` as it is in the thread whose lane differs by the bits of `distance`."""

    distance: int


@dataclass(frozen=True, eq=False, repr=False)
class Primitive(Stmt):
    """A GPU's instruction, on the addresses of `places` and then `values`. Its author places its barriers."""

    name: str
    places: tuple[Place, ...] = ()
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """A function that takes the addresses of `buffers`, then the values of `sizes`, and returns an error number."""

    name: str
    buffers: tuple[Buffer, ...]
    sizes: tuple[Var, ...]
    body: Stmt
    variables: tuple[Buffer, ...] = ()  # Small buffers that live throughout.


def block(stmts: Iterable[Stmt]) -> Stmt:
    flat = [part for stmt in stmts for part in (stmt.stmts if isinstance(stmt, Block) else (stmt,))]
    if len(flat) == 1 and not isinstance(flat[0], Let):
        return flat[0]
    return Block(tuple(flat)) if flat else NOTHING


def branch(condition: Expr, then: Stmt, otherwise: Stmt = NOTHING) -> Stmt:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return NOTHING if then is NOTHING and otherwise is NOTHING else If(condition, then, otherwise)


def loop(var: Var, kind: LoopKind, body: Stmt) -> Stmt:
    assert var.extent is not None
    if body is NOTHING or var.extent.hi <= 0:
        return NOTHING
    return substitute_stmt(body, {var: 0}) if var.extent is arith.index(1) else For(var, kind, body)


def children(stmt: Stmt) -> tuple[Stmt, ...]:
    if isinstance(stmt, Block):
        return stmt.stmts
    if isinstance(stmt, If):
        return stmt.then, stmt.otherwise
    return (stmt.body,) if isinstance(stmt, For | While | Allocate | Launch | Producer) else ()


def own_exprs(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions of the statement itself, not of those nested in it."""
    match stmt:
        case Store(_, indices, value):
            return (*indices, value)
        case Prefetch(_, indices):
            return indices
        case Let(_, value) | If(value) | While(value):
            return (value,)
        case Check(condition, message):
            return (condition, *message.values)
        case For():
            return (stmt.extent,)
        case Launch():
            return tuple(stmt.grid)
        case Call(_, args):
            return tuple(arg for arg in args if isinstance(arg, Expr))
        case Primitive(_, places, values):
            return (*(index for _, indices in places for index in indices), *values)
    return ()


def walk_stmts(root: Stmt) -> Iterator[Stmt]:
    stack = [root]
    while stack:
        stmt = stack.pop()
        yield stmt
        stack.extend(reversed(children(stmt)))


def all_exprs(root: Stmt) -> list[Expr]:
    return [expr for stmt in walk_stmts(root) for expr in own_exprs(stmt)]


def allocated_in(root: Stmt) -> list[Buffer]:
    return list(dict.fromkeys(stmt.buffer for stmt in walk_stmts(root) if isinstance(stmt, Allocate)))


def map_children(stmt: Stmt, change: Callable[[Stmt], Stmt]) -> Stmt:
    match stmt:
        case Store():
            return stmt
        case For(var, kind, body):
            return loop(var, kind, change(body))
        case Block(stmts):
            return block(map(change, stmts))
        case If(condition, then, otherwise):
            return branch(condition, change(then), change(otherwise))
        case While() | Allocate() | Launch() | Producer():
            return replace(stmt, body=change(stmt.body))
    return stmt


def _changes_nothing(store: Store) -> bool:
    """Whether it writes an accumulator back as it was, which is what a zero in a table leaves of a step."""
    read = store.value
    is_own = isinstance(read, Load) and read.buffer is store.buffer and store.buffer.scope == "register"
    return is_own and all(map(operator.is_, read.args, store.indices))


def rewrite_exprs(stmt: Stmt, rule: Callable[[Expr], Expr | None]) -> Stmt:
    """`stmt` with a `rewriter`'s rule applied. Looking first is cheaper, since most statements have nothing for it."""
    applies = any(rule(node) is not None for node in walk(*all_exprs(stmt)))
    return map_exprs(stmt, rewriter(rule)) if applies else stmt


def map_exprs(stmt: Stmt, change: Rewriter, move: Mover = lambda *place: place) -> Stmt:
    """`stmt` with `change` applied to every expression, less the code that this makes dead."""

    def visit(node: Stmt) -> Stmt:
        match node:
            case Store(buffer, indices, value):
                store = Store(*move(buffer, tuple(map(change, indices))), change(value))
                return NOTHING if _changes_nothing(store) else store
            case If(condition, then, otherwise):
                test = change(condition)
                if isinstance(test, Const):
                    return visit(then if test.value else otherwise)
                return branch(test, visit(then), visit(otherwise))
            case For(var, kind, body) if (extent := change(node.extent)) is not node.extent:
                fresh = Var(var.name, extent)
                return loop(fresh, kind, substitute_stmt(visit(body), {var: fresh}))
            case Prefetch(buffer, indices):
                return Prefetch(*move(buffer, tuple(map(change, indices))))
            case Let(_, value):
                return replace(node, value=change(value))
            case While(condition, body):
                return While(change(condition), visit(body))
            case Check(condition, message):
                return Check(change(condition), message.with_values(map(change, message.values)))
            case Call(name, args):
                return Call(name, tuple(change(arg) if isinstance(arg, Expr) else arg for arg in args))
            case Primitive(name, places, values):
                moved = tuple(move(buffer, tuple(map(change, indices))) for buffer, indices in places)
                return Primitive(name, moved, tuple(map(change, values)))
        return map_children(node, visit)

    return visit(stmt)


def substitute_stmt(stmt: Stmt, mapping: Mapping[Any, Size]) -> Stmt:
    return map_exprs(stmt, substituter(mapping))


def relocate(stmt: Stmt, move: Mover) -> Stmt:
    """`stmt` with every read, write and prefetch sent to the place that `move` gives for it."""
    read = rewriter(lambda node: scalar.load(*move(node.buffer, node.args)) if isinstance(node, Load) else None)
    return map_exprs(stmt, read, move)
