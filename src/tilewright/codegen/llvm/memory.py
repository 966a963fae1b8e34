"""Loads and stores: scalar, contiguous, strided or scattered, under the current predicate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from tilewright.codegen.llvm.builder import HIDDEN_ZEROS, ZEROS, IrBuilder, IrValue, constant, memory_type, vector_type
from tilewright.codegen.llvm.shuffles import MOST_WINDOWS, interleave, shuffle, shuffled_load
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Expr, Size, Var
from tilewright.ir.rewrite import at_step, loads, walk
from tilewright.ir.stmt import Block, Stmt, Store


class Predicate(NamedTuple):
    """Where memory may be touched: if `uniform` holds, in the lanes of `mask`. None means always."""

    uniform: IrValue | None = None
    mask: IrValue | None = None
    first: int | None = None  # How many lanes the mask keeps, if it is known to keep just the first ones.

    def narrowed(
        self, b: IrBuilder, uniform: IrValue | None, mask: IrValue | None, first: int | None = None
    ) -> Predicate:
        first = self.first if mask is None else None if self.mask else first
        return Predicate(_both(b, self.uniform, uniform), _both(b, self.mask, mask), first)

    def any_lane(self, b: IrBuilder) -> IrValue | None:
        some = self.mask and b.call(f"llvm.vector.reduce.or.{self.mask.mangled}", [self.mask], "i1")
        return _both(b, self.uniform, some)

    def by_lane(self, b: IrBuilder, lanes: int) -> IrValue:
        return _both(b, self.uniform and b.splat(self.uniform, lanes), self.mask) or constant(True, "i1", lanes)


class Lanes(Protocol):
    """What an access needs to know of its surroundings: the vector loop, the predicate and the values of indices."""

    b: IrBuilder
    lane: Var | None
    lanes: int
    varying: set[Var]
    predicate: Predicate

    def varies(self, node: Expr) -> bool: ...
    def of(self, node: Expr) -> IrValue: ...
    def widened(self, node: Expr, lanes: int) -> IrValue: ...
    def address(self, buffer: Buffer, offset: Expr) -> IrValue: ...


def _both(b: IrBuilder, first: IrValue | None, second: IrValue | None) -> IrValue | None:
    return b.op("and", first, second) if first and second else first or second


def first_lanes(condition: Expr, lane: Var | None) -> int | None:
    """The `n` of a condition that says `lane < n`."""
    x = arith.negative_part(condition)
    count = None if x is None or lane is None else arith.as_size(lane - x)
    return count if isinstance(count, int) and lane is not None and 0 < count <= lane.hi else None


def needs_predicate(buffer: Buffer, offset: Expr) -> bool:
    """Whether a read may leave its buffer. One that cannot is harmless even where it is not wanted."""
    return not (offset.lo >= 0 and offset.hi < arith.index(buffer.size).lo)


def _lane_stride(values: Lanes, offset: Expr) -> Size | None:
    assert values.lane is not None
    return arith.stride(offset, values.lane) if offset.vars & values.varying == {values.lane} else None


def _is_computed(offset: Expr) -> bool:
    """Whether it comes from data or from float arithmetic, which are cheaper by vector than lane by lane."""
    return offset.reads or any(dtypes.is_float(node.dtype) for node in walk(offset))


def _in_lane(values: Lanes, offset: Expr, lane: int) -> Expr:
    assert values.lane is not None
    return at_step(offset, values.lane, lane)


def _lane_address(values: Lanes, buffer: Buffer, offset: Expr, lane: int) -> IrValue:
    return values.address(buffer, _in_lane(values, offset, lane))


def _has_masked_loads(b: IrBuilder, itemsize: int) -> bool:
    """If not, LLVM tests and loads each lane by itself."""
    return ("avx512bw" if itemsize < 4 else "avx") in b.module.target.features


def _opaque(b: IrBuilder, mask: IrValue) -> IrValue:
    """The same mask. If LLVM 22 finds that part of one is all off, it may load that part anyway, or crash."""
    zeros = b.emit(f"load {vector_type('i32', mask.lanes)}, ptr {HIDDEN_ZEROS}, align 64", "i32", mask.lanes)
    return b.op("xor", mask, b.op("icmp slt", zeros, 0))


def _masked(b: IrBuilder, name: str, data: IrValue, pointer: IrValue, mask: IrValue, align: int) -> IrValue:
    """One of LLVM's masked intrinsics. For a load, `data` fills the lanes that are off."""
    function = f"llvm.masked.{name}.{data.mangled}.{pointer.mangled}"
    aligned = pointer._replace(text=f"align {align} {pointer.text}")
    if name == "load" and _has_masked_loads(b, align):
        mask = _opaque(b, mask)
    if name in ("load", "gather"):
        return b.call(function, [aligned, mask, data], data.element, data.lanes)
    return b.call(function, [data, aligned, mask], "void")


def load(values: Lanes, buffer: Buffer, offset: Expr) -> IrValue:
    """A read. It gives zero where the predicate is off, unless it needs no predicate."""
    value = _load(values, buffer, offset)
    return values.b.op("icmp ne", value, 0) if buffer.dtype == dtypes.BOOL else value


def _load(values: Lanes, buffer: Buffer, offset: Expr) -> IrValue:
    b, element, align = values.b, memory_type(buffer.dtype), dtypes.itemsize(buffer.dtype)
    predicate = values.predicate if needs_predicate(buffer, offset) else Predicate()

    def plain(pointer: IrValue, lanes: int, wanted: IrValue | None) -> IrValue:
        pointer = b.select(wanted, pointer, IrValue(ZEROS, "ptr")) if wanted else pointer
        return b.emit(f"load {vector_type(element, lanes)}, {pointer}, align {align}", element, lanes)

    if not values.varies(offset):
        return plain(values.address(buffer, offset), 0, predicate.any_lane(b))
    lanes, stride = values.lanes, _lane_stride(values, offset)
    zeros = constant(0, element, lanes)
    if stride is not None and arith.same(stride, 1):
        pointer = _lane_address(values, buffer, offset, 0)
        if (first := predicate.first) and not _has_masked_loads(b, align):
            picks = [min(lane, first) for lane in range(lanes)]
            return shuffle(b, plain(pointer, first, predicate.uniform), constant(0, element, first), picks)
        # A uniform condition redirects the pointer: a masked load is very slow on a page that is not mapped.
        if predicate.mask:
            return _masked(b, "load", zeros, pointer, predicate.by_lane(b, lanes), align)
        return plain(pointer, lanes, predicate.uniform)
    is_masked = predicate.mask and not predicate.first
    if is_masked and isinstance(stride, int) and 1 < stride <= MOST_WINDOWS and align >= 4:
        # One wide load, whose mask also leaves out what lies between the lanes.
        spread = [lanes if at % stride else at // stride for at in range(lanes * stride)]
        mask = shuffle(b, predicate.by_lane(b, lanes), constant(False, "i1", lanes), spread)
        pointer = _lane_address(values, buffer, offset, 0)
        wide = _masked(b, "load", constant(0, element, len(spread)), pointer, mask, align)
        return shuffle(b, wide, wide, range(0, len(spread), stride))
    if is_masked or _is_computed(offset) or not offset.vars.isdisjoint(values.varying - {values.lane}):
        pointers = b.advance(values.address(buffer, arith.index(0)), element, values.of(offset))
        return _masked(b, "gather", zeros, pointers, predicate.by_lane(b, lanes), align)

    def read(start: Expr, count: int) -> IrValue:
        return plain(values.address(buffer, start), count, predicate.uniform)

    offsets = [_in_lane(values, offset, min(lane, (predicate.first or lanes) - 1)) for lane in range(lanes)]
    value = shuffled_load(b, read, offsets, buffer.size) or b.pack([read(start, 0) for start in offsets])
    return b.select(predicate.mask, value, zeros) if predicate.mask else value


def interleaved(values: Lanes, body: Stmt) -> list[Store]:
    """The statements of a vector loop, if they are stores that together fill one run of memory, taking turns."""
    stores = [stmt for stmt in body.stmts if isinstance(stmt, Store)] if isinstance(body, Block) else []
    if not isinstance(body, Block) or len(stores) < max(2, len(body.stmts)):
        return []
    buffer, first = stores[0].buffer, stores[0].buffer.offset(stores[0].indices)
    stride = _lane_stride(values, first)
    take_turns = all(
        s.buffer is buffer and arith.same(buffer.offset(s.indices), first + at) for at, s in enumerate(stores)
    )
    is_read = any(read.buffer is buffer for read in loads(first, *(each.value for each in stores)))
    return stores if take_turns and not is_read and stride is not None and arith.same(stride, len(stores)) else []


def store_interleaved(values: Lanes, stores: Sequence[Store]) -> None:
    b, buffer = values.b, stores[0].buffer
    parts = [b.convert("zext", values.widened(each.value, values.lanes), memory_type(buffer.dtype)) for each in stores]
    pointer = _lane_address(values, buffer, buffer.offset(stores[0].indices), 0)
    b.line(f"store {interleave(b, parts)}, {pointer}, align {dtypes.itemsize(buffer.dtype)}")


def store(values: Lanes, buffer: Buffer, offset: Expr, node: Expr) -> None:
    """A write. Uniform conditions on statements are real branches, so only a mask can apply here."""
    b, element, align = values.b, memory_type(buffer.dtype), dtypes.itemsize(buffer.dtype)
    lanes, mask = values.lanes, values.predicate.mask
    data = b.convert("zext", values.widened(node, lanes), element)
    if not lanes:
        b.line(f"store {data}, {values.address(buffer, offset)}, align {align}")
        return
    stride = _lane_stride(values, offset)
    if stride is not None and arith.same(stride, 1):
        pointer = _lane_address(values, buffer, offset, 0)
        if mask and buffer.scope == "register":  # A masked store would keep it in memory.
            data, mask = (
                b.select(mask, data, b.emit(f"load {data.type}, {pointer}, align {align}", element, lanes)),
                None,
            )
        if (first := values.predicate.first) and mask and "avx512f" not in b.module.target.features:
            # Masked stores are slow or missing there. LLVM writes a short vector in pieces.
            part = shuffle(b, data, data, range(first)) if first > 1 else b.unpack(data)[0]
            b.line(f"store {part}, {pointer}, align {align}")
        elif mask:
            _masked(b, "store", data, pointer, mask, align)
        else:
            b.line(f"store {data}, {pointer}, align {align}")
    elif (mask and not values.predicate.first) or offset.reads:
        pointers = b.advance(values.address(buffer, arith.index(0)), element, values.widened(offset, lanes))
        _masked(b, "scatter", data, pointers, values.predicate.by_lane(b, lanes), align)
    else:
        for lane, item in enumerate(b.unpack(data)[: values.predicate.first]):
            b.line(f"store {item}, {_lane_address(values, buffer, offset, lane)}, align {align}")
