"""Writes the one function that runs a model: sizes, memory, control flow and kernel calls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.codegen.entry import Frame, bytes_of, offset_pointer
from tilewright.graph.arena import Arena
from tilewright.graph.blame import Blame, nodes_of
from tilewright.graph.builder import MAX_ELEMENTS
from tilewright.graph.fusion import Region
from tilewright.graph.model import (
    Branch,
    DefineSize,
    Extend,
    Graph,
    Node,
    ReadSizes,
    Repeat,
    Require,
    Value,
    values_used,
)
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Size, Var
from tilewright.ir.layout import Layout
from tilewright.ir.message import Message
from tilewright.ir.stmt import Call, Check, Function, If, Let, Stmt, Store, While, block, branch
from tilewright.runtime.program import ABSENT_DIMENSION, Step, capacity_for

Slot = tuple[Buffer, int]  # Where a pointer is kept.
_NO_STEP = Call("tw_step", (arith.index(0),))


@dataclass(frozen=True, eq=False)
class VersionCall:
    """A function to call `when` that holds. It takes `arguments`, then weights at `weight_offsets`, then `symbols`."""

    when: Expr
    function: str
    arguments: tuple[Value, ...]
    weight_offsets: tuple[int, ...]
    symbols: tuple[Var, ...]


@dataclass(frozen=True)
class KernelCall:
    """How to run a region: by whichever of the kernel's `versions` suits the sizes, or else by the first."""

    kernel: int
    versions: tuple[VersionCall, ...]
    sizes: tuple[Var, ...]  # The symbols of the task's definition, which a profile reports.


def _read(slot: Slot) -> Expr:
    return scalar.load(slot[0], [slot[1]])


def _write(slot: Slot, value: Size) -> Stmt:
    return Store(slot[0], (arith.index(slot[1]),), arith.index(value))


class EntryWriter:
    """Writes the entry function of a graph of regions, given how to call each."""

    def __init__(self, graph: Graph, layouts: Mapping[Value, Layout], calls: Mapping[Region, KernelCall]) -> None:
        self.graph, self.layouts, self.calls = graph, layouts, calls
        self.inputs, self.outputs = (
            [Buffer(v.name, v.shape, v.dtype) for v in side] for side in (graph.inputs, graph.outputs)
        )
        self.frame = Frame(self.inputs, self.outputs)
        self.arena = Arena()
        self._blame = Blame(graph)
        self.steps: list[Step] = []
        self._profile_entries = itertools.count(1 + len(calls))
        self._locals: list[Buffer] = []
        self._base = Var("arena", dtype=dtypes.POINTER)
        self._pointers: dict[Value, Expr] = {value: self.frame.input(at) for at, value in enumerate(graph.inputs)}
        # Values that are allocated as the model runs, and where their pointers go.
        self._slots: dict[Value, Slot] = {
            v: (self.frame.pointers, 1 + len(graph.inputs) + at) for at, v in enumerate(graph.outputs)
        }

    def function(self) -> Function:
        body = self._graph(self.graph)
        self.arena.check()
        first = sum(value.ndim for value in self.graph.inputs)
        sizes = [
            scalar.select(dim < self.graph.output_ranks.get(at, value.ndim), size, ABSENT_DIMENSION)
            for at, value in enumerate(self.graph.outputs)
            for dim, size in enumerate(value.shape)
        ]
        base = self._local(dtypes.POINTER)
        stmt = block([
            *self.frame.bind_symbols(),
            Call("tw_acquire", (base, arith.index(self.arena.size))),
            Let(self._base, _read(base)),
            *body,
            *(_write((self.frame.sizes, at), size) for at, size in enumerate(sizes, first)),
            Call("tw_release", (self._base,)),
            _NO_STEP,
        ])  # fmt: skip
        return self.frame.function([stmt], self._locals)

    def _local(self, dtype: str, count: int = 1) -> Slot:
        self._locals.append(Buffer("local", [count], dtype, "stack"))
        return self._locals[-1], 0

    def _bytes(self, value: Value) -> Size:
        layout = self.layouts.get(value)
        return bytes_of(Buffer("", layout.stored_shape(value.shape) if layout else value.shape, value.dtype))

    def _slot(self, value: Value) -> Slot:
        if value not in self._slots:
            self._slots[value] = self._local(dtypes.POINTER)
        self._pointers[value] = _read(self._slots[value])
        return self._slots[value]

    def _allocate(self, value: Value) -> list[Stmt]:
        size = self._bytes(value)
        if isinstance(size, int) and value not in self._slots:
            self._pointers[value] = offset_pointer(self._base, self.arena.allocate(value, size))
            return []
        slot = self._slot(value)
        # Counted in floating point, since the product of absurd sizes could wrap round to a small one.
        count = math.prod(
            (scalar.cast(dimension, "float64") for dimension in value.shape), start=scalar.const(1, "float64")
        )
        acquire = "tw_acquire_output" if slot[0] is self.frame.pointers else "tw_acquire"
        too_large = Message.of("with the shape {}, the result is too large", value.shape)
        return [Check(count <= MAX_ELEMENTS, too_large), Call(acquire, (slot, arith.index(size)))]

    def _release(self, value: Value) -> list[Stmt]:
        if value in self.arena:
            self.arena.release(value)
            return []
        return [Call("tw_release", (self._pointers[value],))]

    def _graph(self, graph: Graph) -> list[Stmt]:
        """A graph's statements. Each value that it makes is released after its last use, unless it is handed on."""
        last_use = {value: node for node in graph.nodes for value in (*node.outputs, *values_used(node))}
        handed_on = {
            *graph.outputs,
            *(value for node in graph.nodes if isinstance(node, Repeat) for value in node.inputs),
        }
        owned = {value for node in graph.nodes if not isinstance(node, Extend) for value in node.outputs} - handed_on
        for value in handed_on:
            self._slot(value)
        stmts: list[Stmt] = []
        for node in graph.nodes:
            stmts += self._node(node)
            for value in (*values_used(node), *node.outputs):
                if value in owned and last_use[value] is node:
                    stmts += self._release(value)
        return stmts

    def _node(self, node: Node) -> list[Stmt]:
        match node:
            case Region():
                return self._call_kernel(node)
            case DefineSize():
                return [Let(node.symbol, node.definition)]
            case Require():
                return [self._check(node.condition, node.name, node.message)]
            case ReadSizes():
                (value,) = node.inputs
                buffer, _ = self._local(value.dtype, len(node.symbols))
                items = [Let(var, scalar.cast(_read((buffer, at)), var.dtype)) for at, var in enumerate(node.symbols)]
                return [Call("tw_copy", (buffer, self._pointers[value], arith.index(self._bytes(value)))), *items]
            case Extend():
                return self._extend(node)
            case Branch():
                return self._branch(node)
        assert isinstance(node, Repeat)
        return self._repeat(node)

    def _check(self, condition: Expr, name: str, cause: Message) -> Stmt:
        return If(~condition, block([_NO_STEP, Check(condition, self._blame.of_requirement(name, condition, cause))]))

    def _call_kernel(self, region: Region) -> list[Stmt]:
        call = self.calls[region]
        self.steps.append(Step(call.kernel, nodes_of(region), len(call.sizes), self._blame.suspects(region)))
        notes = [
            Call("tw_note", (arith.index(next(self._profile_entries)), scalar.cast(size, dtypes.INDEX)))
            for size in call.sizes
        ]
        allocations = [stmt for value in region.outputs for stmt in self._allocate(value)]
        chosen = self._call_version(call.versions[0])
        for version in call.versions[1:]:
            chosen = branch(version.when, self._call_version(version), chosen)
        return [Call("tw_step", (arith.index(len(self.steps)),)), *notes, *allocations, chosen]

    def _call_version(self, call: VersionCall) -> Stmt:
        # An argument that a shared kernel never reads may be a weight here, and so have no memory.
        pointers = [self._base if value.is_constant else self._pointers[value] for value in call.arguments]
        return Call(call.function, (*pointers, *map(self.frame.weights, call.weight_offsets), *call.symbols))

    def _extend(self, node: Extend) -> list[Stmt]:
        (past, new, *starts), (cache, port), axis = node.inputs, node.outputs, node.axis
        group = arith.product(port.shape[1:axis]) if starts else 0
        item = arith.product(port.shape[axis + 1 :]) * dtypes.itemsize(port.dtype)
        used, length = past.shape[axis], port.shape[axis]
        sizes = group, arith.product(port.shape[:axis]), item, used, capacity_for(used), new.shape[axis], length
        pointers = [self._pointers[value] for value in (past, new, (*starts, new)[0])]
        arguments = *pointers, *map(arith.index, (*sizes, cache.shape[axis]))
        return [_NO_STEP, Call("tw_extend", (self._slot(port), self._slot(cache), *arguments))]

    def _size_slots(self, symbols: Sequence[Var]) -> dict[Var, Slot]:
        return {symbol: self._local(dtypes.INDEX) for symbol in symbols}

    @staticmethod
    def _note_sizes(slots: Mapping[Var, Slot], holders: Sequence[Value], sources: Sequence[Value]) -> list[Stmt]:
        """Stores each dimension of `sources` for which the matching one of `holders` is a symbol in `slots`."""
        return [
            _write(slots[symbol], size)
            for holder, source in zip(holders, sources, strict=False)
            for symbol, size in zip(holder.shape, source.shape, strict=True)
            if isinstance(symbol, Var) and symbol in slots
        ]

    def _branch(self, node: Branch) -> list[Stmt]:
        sizes, sides = self._size_slots(node.symbols), []
        for side in node.subgraphs:
            self._slots.update(
                {own: self._slot(shared) for own, shared in zip(side.outputs, node.outputs, strict=True)}
            )
            sides.append(block([*self._graph(side), *self._note_sizes(sizes, node.outputs, side.outputs)]))
        return [If(node.condition, *sides), *(Let(symbol, _read(slot)) for symbol, slot in sizes.items())]

    def _repeat(self, node: Repeat) -> list[Stmt]:
        """A loop's statements. It takes over its inputs' memory, which was made for it, and ends with its outputs."""
        body, carried = node.body, len(node.body.inputs)
        sizes, count, going = self._size_slots(node.symbols), self._local(dtypes.INDEX), self._local(dtypes.BOOL)
        for first, current, final in zip(
            node.inputs, [*body.inputs, *node.outputs[carried:]], node.outputs, strict=True
        ):
            self._slots[current] = self._slots[final] = self._slot(first)
            self._slot(current), self._slot(final)

        def note(values: Sequence[Value]) -> list[Stmt]:
            return [
                *self._note_sizes(sizes, body.inputs, values),
                *self._note_sizes(sizes, node.outputs[:carried], values),
            ]

        inner = [
            symbol for value in body.inputs for symbol in value.shape if isinstance(symbol, Var) and symbol in sizes
        ]
        stmts = [
            Let(node.iteration, _read(count)),
            *(Let(symbol, _read(sizes[symbol])) for symbol in inner),
            _NO_STEP,
            *self._graph(body),
        ]
        for current, following in zip(body.inputs, body.outputs, strict=False):
            stmts += [*self._release(current), _write(self._slots[current], self._pointers[following])]
        for total, piece in zip(node.outputs[carried:], body.outputs[carried:], strict=True):
            stmts += self._append(node, total, piece, sizes)
        stmts += [*note(body.outputs), _write(going, node.proceed), _write(count, node.iteration + 1)]
        return [
            *note(node.inputs),
            *self._note_sizes(sizes, node.outputs[carried:], node.inputs[carried:]),
            _write(count, 0),
            _write(going, node.start),
            While(_read(going) & (_read(count) < node.trips), block(stmts)),
            *(Let(symbol, _read(slot)) for symbol, slot in sizes.items() if symbol not in set(inner)),
        ]

    def _append(self, node: Repeat, total: Value, piece: Value, sizes: Mapping[Var, Slot]) -> list[Stmt]:
        assert isinstance(total.shape[0], Var)
        rows = _read(sizes[total.shape[0]])
        decided = [
            (sizes[a], b)
            for a, b in zip(total.shape[1:], piece.shape[1:], strict=True)
            if isinstance(a, Var) and a in sizes
        ]
        alike = scalar.all_of(_read(slot).equal(size) for slot, size in decided)
        used, added = (
            rows * arith.product(piece.shape[1:]) * dtypes.itemsize(piece.dtype),
            arith.index(self._bytes(piece)),
        )
        # A counted loop makes room for all its rows at once; any other doubles.
        ahead = (
            arith.minimum(node.trips - node.iteration, 1 << 16) * added
            if scalar.is_const(node.proceed, 1)
            else used + added
        )
        changed = Message.of("the shape of an accumulated output changed between iterations, to {}", piece.shape[1:])
        return [
            self._check(alike | (rows < 1), node.name, changed),
            Call("tw_append", (self._slots[total], used, self._pointers[piece], added, used + ahead)),
            *self._release(piece),
            *(_write(slot, size) for slot, size in decided),
            _write(sizes[total.shape[0]], rows + piece.shape[0]),
        ]
