"""Sums of four products of bytes, as one instruction for a whole vector.

The loop IR spells one out as four vector statements in a row, each `total += int32(a) * int32(b)`, over
bytes that lie side by side. Those bytes are read as words, and the result is exactly the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.codegen.llvm.builder import Builder, Value, vector_type
from tilewright.codegen.llvm.values import Values
from tilewright.ir import arith, scalar
from tilewright.ir.bytes import GROUP, byte_factors
from tilewright.ir.expr import Buffer, Expr, Load, Var
from tilewright.ir.stmt import NOTHING, For, If, Stmt, Store, branch


@dataclass(frozen=True)
class Dot:
    """`total += a . b` in the lanes where `guard` holds. `a` and `b` are the first byte of each word."""

    lane: Var
    guard: Expr
    total: Load
    a: Load
    b: Load


def _as_step(stmt: Stmt) -> Dot | None:
    if not isinstance(stmt, For) or stmt.kind != "vectorized":
        return None
    guard, store = scalar.convert(True), stmt.body
    if isinstance(store, If) and store.otherwise is NOTHING:
        guard, store = store.condition, store.then
    if not isinstance(store, Store) or not arith.is_op(store.value, "add"):
        return None
    total, product = store.value.args
    factors = byte_factors(product)
    if factors is None or not isinstance(total, Load) or total is not scalar.load(store.buffer, store.indices):
        return None
    return Dot(stmt.var, guard, total, *sorted(factors, key=lambda read: read.dtype == "int8"))


def _offset(read: Load) -> Expr:
    return read.buffer.offset(read.args)


def find_dot(stmts: Sequence[Stmt]) -> Dot | None:
    """The dot product that the first `GROUP` statements make up, if they do."""
    first = _as_step(stmts[0]) if len(stmts) >= GROUP else None
    if first is None or not all(arith.same(_offset(read) % GROUP, 0) for read in (first.a, first.b)):
        return None
    for at, step in enumerate(map(_as_step, stmts[1:GROUP]), 1):
        if (
            step is None
            or step.lane is not first.lane
            or step.guard is not first.guard
            or step.total is not first.total
        ):
            return None
        for read, start in ((step.a, first.a), (step.b, first.b)):
            if read.buffer is not start.buffer or not arith.same(_offset(read) - _offset(start), at):
                return None
    return first


def emit_dot(values: Values, dot: Dot) -> Stmt:
    """Within the vector loop of `dot.lane`: computes the new total, and gives the statement that stores it."""
    with values.assuming(dot.guard):
        total, a, b = (values.widened(e, values.lanes) for e in (dot.total, _word(values, dot.a), _word(values, dot.b)))
    result = Var("dot", dtype="int32")
    values.bind(result, _multiply_add(values.b, total, (a, dot.a.dtype == "int8"), (b, dot.b.dtype == "int8")))
    return branch(dot.guard, Store(dot.total.buffer, dot.total.args, result))


def _word(values: Values, first: Load) -> Expr:
    buffer = first.buffer
    if buffer not in values.as_words:
        values.as_words[buffer] = Buffer(buffer.name, [buffer.size // GROUP], "int32", buffer.scope)
    words = values.as_words[buffer]
    values.pointers[words] = values.address(buffer, arith.index(0))
    return scalar.load(words, [_offset(first) // GROUP])


_Bytes = tuple[Value, bool]  # Words, and whether their bytes are signed.


def _multiply_add(b: Builder, total: Value, left: _Bytes, right: _Bytes) -> Value:
    target, bits = b.module.target, 32 * total.lanes
    extension, native = target.dot_product, 128 <= bits <= 8 * target.instructions.vector_bytes
    if native and extension == "dotprod":
        return _arm_dot(b, total, left, right)
    if native and extension and (left[1], right[1]) == (False, True):
        b.module.extensions.add(extension)
        operands = [total, _recast(b, left[0], "i8"), _recast(b, right[0], "i8")]
        return b.call(f"llvm.x86.avx512.vpdpbusd.{bits}", operands, "i32", total.lanes)
    if native and target.instructions.architecture == "x86_64":
        # Pairs of 16-bit products. The shorter way, by pmaddubsw, saturates.
        name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[bits]
        for at in range(2):
            halves = [_field(b, _recast(b, words, "i16"), signed, at) for words, signed in (left, right)]
            total = b.op("add", total, b.call(f"llvm.x86.{name}", halves, "i32", total.lanes))
        return total
    for at in range(GROUP):
        total = b.op("add", total, b.op("mul", _field(b, *left, at), _field(b, *right, at)))
    return total


def _arm_dot(b: Builder, total: Value, left: _Bytes, right: _Bytes) -> Value:
    def dot(sign: str, start: Value, x: Value, y: Value) -> Value:
        operands = [start, _recast(b, x, "i8"), _recast(b, y, "i8")]
        return b.call(f"llvm.aarch64.neon.{sign}dot.v4i32.v16i8", operands, "i32", 4)

    b.module.extensions.add("dotprod")
    if left[1] == right[1]:
        return dot("s" if left[1] else "u", total, left[0], right[0])
    # There is no mixed form, but an unsigned x is the signed x - 128, less -128.
    shift = total.like(0x80808080)
    return b.op("sub", dot("s", total, b.op("xor", left[0], shift), right[0]), dot("s", total.like(0), shift, right[0]))


def _recast(b: Builder, words: Value, element: str) -> Value:
    lanes = words.lanes * 32 // int(element[1:])
    return b.emit(f"bitcast {words} to {vector_type(element, lanes)}", element, lanes)


def _field(b: Builder, words: Value, signed: bool, at: int) -> Value:
    """Byte `at` of each element, widened in place."""
    bits = int(words.element[1:])
    return b.op("ashr" if signed else "lshr", b.op("shl", words, bits - 8 * (at + 1)), bits - 8)
