"""Generic kernels: one compiled loop nest for all the stages that differ only in their sizes and strides.

A model has dozens of weights but only a few ways to pack them, and each way is run just once for a weight. So compiling
costs more than running, and every extent, stride and bound of a stage is made an argument.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.backends.build import KernelDraft, compile_draft
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Reduce, Var
from tilewright.ir.rewrite import evaluate_size, loads, postorder, rewriter, walk, with_args
from tilewright.runtime.executable import Executable
from tilewright.schedule import Schedule
from tilewright.target import host_target
from tilewright.tensor import Compute, Formula, Tensor, placeholder

_RANK = 6  # Stages of fewer dimensions get leading ones, so that they share kernels.
_MAX_UNROLLED = 4  # Steps of a reduction.
_MAX_READS = 8  # A stage with more, such as a wide concatenation, keeps its strides as numbers.
_VECTOR = 16


@dataclass(frozen=True)
class GenericCall:
    """A stage as a call of a generic kernel, which reads the tensors `inputs`."""

    kernel: Executable
    inputs: tuple[Buffer, ...]
    shape: tuple[int, ...]
    numbers: np.ndarray

    def run(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        flat = (array.reshape(-1) for array in inputs)
        self.kernel.run([*flat, *(array.reshape(self.shape) for array in outputs), self.numbers])


def generic_call(axes: Sequence[Var], body: Sequence[Expr]) -> GenericCall:
    """The call that computes `body` over `axes`, all of fixed sizes. Its kernel is compiled if there is none yet."""
    stage = _Generaliser(axes, body)
    kernel, symbols = _compiled(stage.axes, stage.body, tuple(stage.inputs.values()), stage.is_contiguous)
    numbers = np.array([stage.numbers[symbol] for symbol in symbols], np.int64)
    return GenericCall(kernel, tuple(stage.inputs), stage.shape, numbers)


# Every generic stage is made of the same variables and inputs. Expressions are interned, so alike stages are identical.


@functools.cache
def _symbol(name: str, lo: float = 0) -> Var:
    return Var(name, lo=lo)


@functools.cache
def _axis(name: str, extent: int | None = None) -> Var:
    return Var(name, _symbol(f"{name}.extent") if extent is None else extent)


@functools.cache
def _input(position: int, dtype: str) -> Tensor:
    return placeholder([_symbol(f"input{position}.size")], dtype, f"weight{position}")


class _Generaliser:
    """A stage in terms of symbols, and the `numbers` that they stand for."""

    def __init__(self, axes: Sequence[Var], body: Sequence[Expr]) -> None:
        self.numbers: dict[Var, int] = {}
        self.inputs: dict[Buffer, Tensor] = {}
        moving = [axis for axis in axes if not arith.same(axis.size, 1)]
        self._loops = [*(Var("unit", 1) for _ in range(_RANK - len(moving))), *moving]
        self._generic: dict[Expr, Expr] = dict.fromkeys(axes, arith.index(0))
        self._indices: dict[Expr, Expr] = {}
        self.axes = tuple(self._rename(loop, f"i{at}") for at, loop in enumerate(self._loops))
        self.shape = tuple(evaluate_size(loop.size, {}) for loop in self._loops)
        flat = list(map(rewriter(self._flattened), body))
        reads = loads(*flat)
        self._is_small = len(reads) <= _MAX_READS
        strides = {arith.stride(read.args[0], self._loops[-1]) for read in reads}
        ranges = [bound for node in walk(*flat) if isinstance(node, Reduce) for pair in node.ranges for bound in pair]
        self.is_contiguous = (
            self.shape[-1] >= _VECTOR
            and all(isinstance(stride, int) and stride in (0, 1) for stride in strides)
            and not any(bound.vars for bound in ranges)
        )
        self.body = tuple(map(self._visit, flat))

    def _rename(self, loop: Var, name: str, unrolled: bool = False) -> Var:
        extent = evaluate_size(loop.size, {})
        axis = self._generic[loop] = _axis(name, extent if unrolled else None)
        self.numbers[_symbol(f"{name}.extent")] = extent
        return axis

    def _flattened(self, node: Expr) -> Expr | None:
        if not isinstance(node, Load):
            return None
        position = len(self.inputs)
        if node.buffer not in self.inputs:
            self.inputs[node.buffer] = _input(position, node.dtype)
            self.numbers[_symbol(f"input{position}.size")] = evaluate_size(node.buffer.size, {})
        return self.inputs[node.buffer][node.buffer.offset(node.args)]

    def _visit(self, root: Expr) -> Expr:
        generic = self._generic
        for node in postorder(root, generic.__contains__, lambda node: isinstance(node, Reduce)):
            if isinstance(node, Reduce):
                generic[node] = self._reduction(node)
            elif isinstance(node, Load) and self._is_small:
                generic[node] = scalar.load(node.buffer, [self._index(node.args[0])])
            elif (margin := arith.negative_part(node)) is not None and self._is_small:
                generic[node] = self._index(margin) < 0
            else:
                generic[node] = with_args(node, [generic[arg] for arg in node.args])
        return generic[root]

    def _reduction(self, node: Reduce) -> Expr:
        axes, bounds = [], []
        for at, (axis, (start, extent)) in enumerate(zip(node.axes, node.ranges, strict=True)):
            if arith.same(start, 0) and not extent.vars and extent is axis.extent:
                axes.append(self._rename(axis, f"r{at}", unrolled=extent.hi <= _MAX_UNROLLED))
                bounds += [start, arith.index(axes[-1].size)]
            else:
                axes.append(axis)
                bounds += [self._visit(start), self._visit(extent)]
        return Reduce.make(node.reducer, tuple(axes), (*map(self._visit, node.sources), *bounds), node.position)

    def _index(self, index: Expr) -> Expr:
        """`index` with a symbol for its constant, and for its stride along each loop that is not a vector's."""
        if index not in self._indices:
            name = f"index{len(self._indices)}"
            terms, constant = arith.terms_of(index)
            strides = dict.fromkeys(self._loops, 0) | terms
            parts = [self._number(f"{name}.start", constant)]
            for at, (atom, stride) in enumerate(strides.items()):
                is_kept = self.is_contiguous and atom is self._loops[-1]
                parts.append(self._generic[atom] * (stride if is_kept else self._number(f"{name}.stride{at}", stride)))
            self._indices[index] = arith.linear([(part, 1) for part in parts], 0)
        return self._indices[index]

    def _number(self, name: str, value: int) -> Expr:
        symbol = _symbol(name, -math.inf)
        self.numbers[symbol] = value
        return symbol


@functools.lru_cache(maxsize=128)
def _compiled(
    axes: tuple[Var, ...], body: tuple[Expr, ...], inputs: tuple[Tensor, ...], vectorize: bool
) -> tuple[Executable, list[Var]]:
    """The kernel of a generic stage, for this machine, and the symbols that it must be told."""
    op = Compute("prepare", axes, body)
    formula, schedule = Formula([*inputs, *op.outputs]), Schedule(op.outputs)
    stage = schedule[op]
    if vectorize:
        _, lanes = stage.split(axes[-1], _VECTOR)
        stage.reorder(*op.reduce_axis, lanes)
        stage.vectorize(lanes)
    for axis in op.reduce_axis[-2:]:
        if isinstance(axis.size, int) and axis.size <= _MAX_UNROLLED:
            stage.unroll(axis)
    draft = KernelDraft(formula, schedule, host_target(), formula.symbols).draft
    # Whether `fmuladd` rounds once or twice depends on the processor, and the weights must not.
    kernels = tuple(
        replace(source, text=source.text.replace("@llvm.fmuladd.", "@llvm.fma.")) for source in draft.kernels
    )
    return Executable(compile_draft(replace(draft, kernels=kernels)), 1), formula.symbols
