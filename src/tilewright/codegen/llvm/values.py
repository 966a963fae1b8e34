"""Expressions as LLVM values.

The loop IR has no vector types. Inside a vectorized loop, whatever depends on its variable becomes
a vector and the rest stays scalar. Conditions become predicates on loads and stores, not branches.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tilewright.codegen.llvm import memory
from tilewright.codegen.llvm.builder import IrBuilder, IrValue, constant, constant_vector, memory_type, scalar_type
from tilewright.codegen.llvm.halves import convert_half
from tilewright.codegen.llvm.instructions import as_words, call_intrinsic
from tilewright.codegen.llvm.memory import Predicate
from tilewright.codegen.llvm.operations import emit_operation
from tilewright.errors import unknown_node
from tilewright.ir import arith, dtypes, narrow, scalar
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Affine, Buffer, Const, Expr, Fail, Instruction, Load, Op, Var, Wording
from tilewright.ir.rewrite import loads
from tilewright.ir.semantics import CONVERSIONS, OPERATIONS
from tilewright.runtime import abi

CONTEXT = IrValue("%context", "ptr")  # Its first field is the error number.


class IrValues:
    def __init__(self, builder: IrBuilder) -> None:
        self.b = builder
        self.pointers: dict[Buffer, IrValue] = {}
        self._words: dict[tuple[Buffer, int], Buffer] = {}  # Buffers as seen so many elements at a time.
        self.lane: Var | None = None
        self.lanes = 0
        self.varying: set[Var] = set()
        self.predicate = Predicate()
        self._bound: dict[Var, tuple[IrValue, int]] = {}
        self._loaded: ChainMap[Expr, IrValue] = ChainMap()  # Good until the next store.

    def bind(self, var: Var, value: IrValue) -> None:
        self._bound[var] = value, len(self.b.scopes) - 1
        if value.lanes:
            self.varying.add(var)

    def knows(self, node: Expr) -> bool:
        return all(var in self._bound for var in node.vars)

    def forget_loads(self) -> None:
        if len(self._loaded.maps) > 1 or self._loaded.maps[0]:
            self._loaded = ChainMap()

    def varies(self, node: Expr) -> bool:
        return not node.vars.isdisjoint(self.varying)

    def report(self, message: Wording, culprit: int = 0) -> IrValue:
        """Puts what `message` quotes into the context, and gives its error number."""
        b, quoted, loaded = self.b, message.values[: abi.MAX_QUOTED], self._loaded
        self._loaded = loaded.new_child()
        words = [constant(culprit, "i64"), *map(self._in_first_active_lane, quoted)]
        self._loaded = loaded
        for at, word in enumerate(words):
            b.line(f"store {word}, {b.advance(CONTEXT, 'i8', constant(abi.Context.culprit.offset + 8 * at, 'i64'))}")
        return self.error_number(message)

    def error_number(self, message: Wording) -> IrValue:
        marks = (abi.VALUE_MARK if at < abi.MAX_QUOTED else str(value) for at, value in enumerate(message.values))
        text = str(message.with_values(marks))
        self.b.module.messages[abi.error_number(text)] = text
        return constant(abi.error_number(text), "i32")

    def _in_first_active_lane(self, node: Expr) -> IrValue:
        b, value = self.b, self.of(node)
        if not value.lanes:
            return value
        bits = f"i{value.lanes}"
        mask = b.emit(f"bitcast {self.predicate.by_lane(b, value.lanes)} to {bits}", bits)
        lane = b.call(f"llvm.cttz.{bits}", [mask, constant(True, "i1")], bits)
        return b.emit(f"extractelement {value}, {lane}", value.element)

    def _fail(self, node: Fail) -> None:
        """Marks the run as failed. Only the first thread to fail reports, so the message's values belong together."""
        b, number = self.b, self.error_number(node.message)
        with b.when(self.predicate.any_lane(b) or constant(True, "i1")):
            exchange = b.emit(f"cmpxchg {CONTEXT}, i32 0, {number} monotonic monotonic", "{ i32, i1 }")
            with b.when(b.emit(f"extractvalue {exchange}, 1", "i1")):
                self.report(node.message, node.culprit)

    @contextmanager
    def vector_loop(self, var: Var) -> Iterator[None]:
        assert isinstance(var.size, int)
        assert self.lane is None
        self.lane, self.lanes = var, var.size
        with self.b.scope(is_loop=True):  # So that unrolled copies share whatever does not depend on the lane.
            self.bind(var, constant_vector(range(self.lanes), "i64"))
            yield
        self.lane, self.lanes, self.varying = None, 0, set()

    @contextmanager
    def assuming(self, condition: Expr) -> Iterator[None]:
        """A context in which memory is touched only where `condition` holds."""
        outer, loaded = self.predicate, self._loaded
        parts = scalar.conjuncts(condition)
        fixed, varying = ([part for part in parts if self.varies(part) == wanted] for wanted in (False, True))
        uniform, mask = (self.of(scalar.all_of(group)) if group else None for group in (fixed, varying))
        first = memory.first_lanes(scalar.all_of(varying), self.lane)
        self.predicate, self._loaded = outer.narrowed(self.b, uniform, mask, first), loaded.new_child()
        yield
        self.predicate, self._loaded = outer, loaded

    def of(self, node: Expr) -> IrValue:
        if isinstance(node, Const):
            return constant(node.value, scalar_type(node.dtype))
        if isinstance(node, Var):
            return self._bound[node][0]
        if not node.reads:
            return self._shared(node, node, lambda: self._compute(node))
        for loaded in self._loaded.maps:
            if node in loaded:
                return loaded[node]
        value = self._loaded.maps[0][node] = self._compute(node)
        return value

    def widened(self, node: Expr, lanes: int) -> IrValue:
        return self.b.splat(self.of(node), lanes)

    def _depth(self, node: Expr) -> int:
        if node.reads:
            return len(self.b.scopes) - 1
        return max([self._bound[var][1] for var in node.vars], default=0)

    def _shared(self, key: Any, node: Expr, make: Callable[[], IrValue]) -> IrValue:
        """Computes a pure value once, outside every loop that it does not depend on."""
        scopes = self.b.scopes
        for scope in reversed(scopes):
            if key in scope.values:
                return scope.values[key]
        depth = self._depth(node)
        while depth + 1 < len(scopes) and not scopes[depth + 1].is_loop:
            depth += 1
        with self.b.at_depth(depth):
            value = scopes[depth].values[key] = make()
        return value

    def _split_innermost(self, node: Expr) -> tuple[Expr, Expr]:
        """A sum as (what can be computed further out, the rest). A constant is added last, as addresses like."""
        if isinstance(node, Affine) and node.constant:
            return arith.shifted(node, -node.constant), arith.index(node.constant)
        terms, offset = arith.terms_of(node)
        if offset:
            return arith.from_terms(terms), arith.index(offset)
        deepest = max(map(self._depth, terms))
        inner = {atom: c for atom, c in terms.items() if self._depth(atom) == deepest}
        return arith.from_terms({atom: c for atom, c in terms.items() if atom not in inner}), arith.from_terms(inner)

    def address(self, buffer: Buffer, offset: Expr) -> IrValue:
        """The pointer to an element, built outermost loop first so that each part is hoisted."""
        if scalar.is_const(offset, 0):
            return self.pointers[buffer] if buffer.table is None else IrValue(self.b.module.table(buffer), "ptr")

        def make() -> IrValue:
            outer, inner = (
                self._split_innermost(offset)
                if offset.lo != offset.hi
                else (arith.index(0), arith.index(int(offset.lo)))
            )
            return self.b.advance(self.address(buffer, outer), memory_type(buffer.dtype), self.of(inner))

        # One pointer may serve several buffers, whose elements differ in size.
        key = self.pointers.get(buffer) or buffer, buffer.dtype, offset.serial
        return make() if offset.reads else self._shared(key, offset, make)

    def _compute(self, node: Expr) -> IrValue:
        lanes = self.lanes if self.varies(node) else 0
        if isinstance(node, Affine):
            return self._sum(node, lanes)
        if isinstance(node, Load):
            return memory.load(self, node.buffer, node.buffer.offset(node.args))
        if isinstance(node, Fail):
            self._fail(node)
            return constant(0, scalar_type(node.dtype))
        if isinstance(node, Instruction):
            return self._instruction(node)
        if not isinstance(node, Op) or node.name not in OPERATIONS:
            raise unknown_node("the LLVM emitter", node.name if isinstance(node, Op) else node)
        if node.name == "select":
            return self._select(node, lanes)
        if node.name in CONVERSIONS:
            return self._convert_half(node, lanes)
        if node.name == "offset":
            return self.b.advance(self.of(node.args[0]), "i8", self.of(node.args[1]))
        special = self._index_special(node, lanes) if node.args[0].dtype == INDEX else self._float_special(node, lanes)
        if special is not None:
            return special
        result, *others = (self.widened(arg, lanes) for arg in node.args)
        for operands in [[other] for other in others] or [[]]:  # An index product may have many factors.
            result = emit_operation(self.b, node.name, node.args[0].dtype, node.dtype, [result, *operands])
        return result

    def _convert_half(self, node: Op, lanes: int) -> IrValue:
        return convert_half(self.b, node, self.of(node.args[0])) or self.widened(narrow.spelled_out(node), lanes)

    def _instruction(self, node: Instruction) -> IrValue:
        words = []
        for read in node.operands:
            word = as_words(read, node.step, self._words)
            self.pointers[word.buffer] = self.address(read.buffer, arith.index(0))
            words.append(self.widened(word, self.lanes))
        return call_intrinsic(self.b, node.name, self.widened(node.args[0], self.lanes), words)

    def _sum(self, node: Affine, lanes: int) -> IrValue:
        outer, inner = self._split_innermost(node)
        if inner is not node:
            return self.b.op("add", self.widened(outer, lanes), self.widened(inner, lanes))
        total = constant(0, "i64", lanes)
        for atom, c in zip(node.args, node.coefficients, strict=True):
            term = self.widened(atom, lanes)
            term = term if c == 1 else self.b.op("mul", term, c)
            total = term if atom is node.args[0] else self.b.op("add", total, term)
        return total

    def _float_special(self, node: Op, lanes: int) -> IrValue | None:
        if node.name != "add" or not dtypes.is_float(node.dtype):
            return None
        for product, addend in (node.args[::-1], node.args):
            if arith.is_op(product, "mul"):
                return self.b.intrinsic("fmuladd", *(self.widened(arg, lanes) for arg in (*product.args, addend)))
        return None

    def _index_special(self, node: Op, lanes: int) -> IrValue | None:
        b, x, d = self.b, node.args[0], node.args[-1]
        if node.name in ("floordiv", "mod") and x.lo >= 0 and d.lo >= 0:
            divisor = self.widened(arith.maximum(d, 1), lanes)  # Hoisting may move it to where d is zero.
            width = "i32" if max(x.hi, d.hi) < 2**32 else "i64"
            operands = [b.convert("trunc", value, width) for value in (self.widened(x, lanes), divisor)]
            return b.convert("zext", b.op("udiv" if node.name == "floordiv" else "urem", *operands), "i64")
        if lanes and all(arg.lo >= -(2**31) and arg.hi < 2**31 for arg in node.args):
            # Before AVX-512, vectors of 64 bits have neither of these.
            def narrowed(arg: Expr) -> IrValue:
                return b.splat(b.convert("trunc", self.of(arg), "i32"), lanes)

            if node.name == "cast" and dtypes.is_float(node.dtype):
                return b.convert("sitofp", narrowed(x), scalar_type(node.dtype))
            if node.name in ("min", "max") and len(node.args) == 2:
                return b.convert("sext", b.intrinsic(f"s{node.name}", narrowed(x), narrowed(d)), "i64")
        if node.name == "lt" and lanes:
            varying, fixed = arith.split_by_vars(x, self.varying)
            if varying.lo > -(2**30) and varying.hi < 2**30:
                # Compared in 32 bits, so that the mask is as wide as the data that it guards.
                limit = arith.minimum(arith.maximum(-fixed, int(varying.lo)), int(varying.hi) + 1)
                sides = [b.splat(b.convert("trunc", self.of(side), "i32"), lanes) for side in (varying, limit)]
                return b.op("icmp slt", *sides)
        return None

    def _select(self, node: Op, lanes: int) -> IrValue:
        test, then, otherwise = node.args
        b, condition = self.b, self.of(test)
        arms = [(test, then), (~test, otherwise)]
        pending = [[read for read in loads(arm) if read not in self._loaded] if arm.reads else [] for _, arm in arms]
        if not condition.lanes and all(pending):
            # Both sides read memory, so a real branch saves work.
            result = IrValue("", scalar_type(then.dtype), lanes)
            slot, loaded = b.slot(result.type, 64), self._loaded
            with b.when(condition) as switch:
                for (_, arm), after in zip(arms, (switch, lambda: None), strict=True):
                    self._loaded = loaded.new_child()
                    b.line(f"store {self.widened(arm, lanes)}, {slot}")
                    after()
            self._loaded = loaded
            return b.emit(f"load {result.type}, {slot}", result.element, lanes)
        results = []
        for holds, arm in arms:
            if arm.reads and arm not in self._loaded:
                with self.assuming(holds):
                    results.append(self.widened(arm, lanes))
                    predicated = isinstance(arm, Load) and memory.needs_predicate(
                        arm.buffer, arm.buffer.offset(arm.args)
                    )
                if predicated and arm is then and scalar.is_const(otherwise, 0) and self.varies(arm) == bool(lanes):
                    return results[0]  # A load that is switched off gives zero already.
            else:
                results.append(self.widened(arm, lanes))
        return b.select(condition, *results)
