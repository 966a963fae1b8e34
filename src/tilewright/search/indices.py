"""Works out which values an input may hold, from the subscripts that it flows into.

Each subscript must lie within its dimension. That interval is pushed backward through the arithmetic
and through other stages until it reaches an input. It is a good guess, not a proof: the reference
evaluator has the last word.
"""

import math
from dataclasses import dataclass

import numpy as np

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Affine, Buffer, Const, Expr, Load, Op, Reduce, Var
from tilewright.ir.rewrite import evaluate_size, loads, substitute, substituter
from tilewright.tensor import Compute, Formula, Tensor

_ROUNDINGS = ("cast", "floor", "trunc", "round", "ceil")


@dataclass
class Domain:
    """The values that an input of indices may hold.

    From `lo` to `hi`, both included. The entries of an `ascending` tensor mark where rows start and end.
    """

    lo: float = -math.inf
    hi: float = math.inf
    ascending: bool = False


def index_domains(formula: Formula, sizes: dict[Var, int]) -> dict[Buffer, Domain]:
    """The domain of each input whose values choose what is read."""
    solver = _Solver(sizes)
    for op in formula.ops:
        if not isinstance(op, Compute):
            continue
        solver.ranges = dict(zip(op.reduce_axis, op.reduction.ranges, strict=True)) if op.reduction is not None else {}
        for read in loads(*op.body):
            for index, size in zip(read.args, read.buffer.shape, strict=True):
                solver.confine(index, 0, evaluate_size(size, sizes) - 1)
        for _, extent in solver.ranges.values():
            solver.note_length(extent)
    return solver.domains


class _Solver:
    def __init__(self, sizes: dict[Var, int]) -> None:
        self.sizes = sizes
        self.domains: dict[Buffer, Domain] = {}
        self.ranges: dict[Var, tuple[Expr, Expr]] = {}  # Of the reduction at hand.

    def note_length(self, extent: Expr) -> None:
        """Notes what a loop's extent implies.

        A loop's extent may not be negative. If it is a difference within one tensor, that tensor ascends.
        """
        reads = self._sources(extent)
        for read in reads:
            domain = self.domains.setdefault(read.buffer, Domain())
            domain.ascending |= sum(other.buffer is read.buffer for other in reads) > 1
        if len(reads) == 1:
            self.confine(extent, 0, math.inf)

    def _sources(self, node: Expr) -> list[Load]:
        """The reads of inputs that make up a value, with other stages looked through."""
        if not isinstance(node, Load):
            return list(dict.fromkeys(read for arg in node.args for read in self._sources(arg)))
        body = _definition(node)
        return [node] if body is None else self._sources(body)

    def confine(self, node: Expr, lo: float, hi: float) -> None:
        """Narrows the inputs so that `lo <= node <= hi`."""
        for var, (start, extent) in self.ranges.items():
            if var in node.vars and (start.reads or extent.reads) and not _inside_reads(var, node):
                rising = (step := arith.stride(node, var)) is None or arith.index(step).lo >= 0
                least, most = (start, start + extent - 1)[:: 1 if rising else -1]
                self.confine(substitute(node, {var: least}), lo, math.inf)
                self.confine(substitute(node, {var: most}), -math.inf, hi)
                return
        if not node.reads:
            return
        if isinstance(node, Load):
            self._confine_read(node, lo, hi)
        elif isinstance(node, Affine):
            self._confine_sum(
                list(zip(node.args, node.coefficients, strict=True)), lo - node.constant, hi - node.constant
            )
        elif isinstance(node, Op):
            self._confine_operation(node, lo, hi)
        elif isinstance(node, Reduce):  # One such as a maximum stays within the range of what it reduces.
            self.confine(node.sources[node.position], lo, hi)

    def _confine_read(self, read: Load, lo: float, hi: float) -> None:
        if (body := _definition(read)) is not None:
            self.confine(body, lo, hi)
        elif read.buffer.table is None:
            domain = self.domains.setdefault(read.buffer, Domain())
            if max(domain.lo, lo) <= min(domain.hi, hi):  # If not, one of the two is on a branch that is not taken.
                domain.lo, domain.hi = max(domain.lo, lo), min(domain.hi, hi)

    def _confine_operation(self, node: Op, lo: float, hi: float) -> None:
        args = node.args
        data = [arg for arg in args if arg.reads]
        others = [self._interval(arg) for arg in args if not arg.reads]
        if node.name in _ROUNDINGS:
            self.confine(args[0], lo, hi)
        elif node.name in ("add", "sub", "neg"):
            signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[node.name]
            self._confine_sum(list(zip(args, signs, strict=True)), lo, hi)
        elif node.name == "mul" and len(data) == 1:
            factor = math.prod(max(bounds, key=abs) for bounds in others)
            self._confine_sum([(data[0], factor)] if factor else [], lo, hi)
        elif node.name in ("floordiv", "truncdiv", "div") and not args[1].reads and (divisor := others[0][0]) > 0:
            self.confine(args[0], lo * divisor, hi * divisor + (0 if node.name == "div" else divisor - 1))
        elif node.name in ("select", "min", "max", "abs", "mod", "truncmod"):
            # Values that need no clamping or wrapping are the usual ones.
            for arg in args[:0:-1] if node.name == "select" else args[:1] if "mod" in node.name else args:
                self.confine(arg, lo, hi)
        else:
            for read in self._sources(node):
                self.domains.setdefault(read.buffer, Domain())

    def _confine_sum(self, terms: list[tuple[Expr, float]], lo: float, hi: float) -> None:
        """The terms that read data share evenly what the others leave."""
        data = [(term, factor) for term, factor in terms if term.reads]
        for term, factor in terms:
            if not term.reads:
                least, most = sorted(bound * factor for bound in self._interval(term))
                lo, hi = (lo - least if math.isfinite(lo) else lo), (hi - most if math.isfinite(hi) else hi)
        for term, factor in data:
            least, most = (bound / len(data) / factor for bound in (lo, hi)[:: 1 if factor > 0 else -1])
            if not dtypes.is_float(term.dtype):
                least, most = float(np.ceil(least)), float(np.floor(most))
            self.confine(term, least, most)

    def _interval(self, node: Expr) -> tuple[float, float]:
        """The bounds of an expression that reads nothing."""
        if isinstance(node, Const):
            return node.value, node.value
        if arith.is_op(node, "cast"):
            return self._interval(node.args[0])
        at_sizes = substituter(self.sizes)
        axes = {v: Var(v.name, at_sizes(v.extent), at_sizes(v.start)) for v in node.vars if v.extent is not None}
        node = substitute(at_sizes(node), axes)
        return (node.lo, node.hi) if math.isfinite(node.hi - node.lo) else (0, 0)


def _definition(read: Load) -> Expr | None:
    """What a read of another stage stands for."""
    tensor = read.buffer
    if not isinstance(tensor, Tensor) or not isinstance(tensor.op, Compute):
        return None
    value = tensor.op.body[tensor.op.outputs.index(tensor)]
    return substitute(value, dict(zip(tensor.op.axis, read.args, strict=True)))


def _inside_reads(var: Var, node: Expr) -> bool:
    """Whether `var` only says where data is read, and has no other part in the value."""
    if isinstance(node, Load):
        return True
    return node is not var and all(_inside_reads(var, arg) for arg in node.args if var in arg.vars)
