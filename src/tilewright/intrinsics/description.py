"""An instruction as data: the loops that it stands for, what it costs, and how to write it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tilewright.analysis.ranges import may_exceed
from tilewright.errors import FormulaError
from tilewright.ir import dtypes
from tilewright.ir.expr import Expr, Load, Op, Reduce, Var
from tilewright.ir.rewrite import loads
from tilewright.tensor import Compute, Placeholder, Tensor, compute
from tilewright.tensor import reductions as reduce


@dataclass(frozen=True, eq=False)
class Intrinsic:
    """An instruction that adds `formula` to a vector of totals.

    The formula is `result[lane] = sum(term, axis=step)`, whose term reads each operand at `[lane, step]`. So the
    elements that one lane takes lie side by side, and are loaded as one word.

    `llvm` is the body of a function that is given `%total` and each operand under its own name, all as flat vectors,
    and returns the new totals. `slots` is how many turns of a vector unit that takes.
    """

    name: str
    formula: Tensor
    features: tuple[str, ...]  # What a CPU needs for it.
    slots: float
    llvm: str
    slots_on: Mapping[str, float] = field(default_factory=dict)  # By CPU, where that differs.
    limits: Mapping[str, int] = field(default_factory=dict)  # By operand, the greatest magnitude that it may have.

    def __post_init__(self) -> None:
        op = self.formula.op
        total = op.body[0] if isinstance(op, Compute) and len(op.axis) == 1 else None
        if not isinstance(total, Reduce) or not reduce.is_sum(total.reducer) or len(total.axes) != 1:
            raise FormulaError(f"the formula of {self.name!r} must be a vector of sums, each over one axis")
        for read in self.operands:
            word = self.depth * dtypes.itemsize(read.dtype)
            if list(read.args) != [self.lane, self.step] or word not in (2, 4, 8):
                raise FormulaError(f"{self.name!r} must read {read.buffer} at [lane, step], 2, 4 or 8 bytes a lane")

    @cached_property
    def _total(self) -> Reduce:
        assert isinstance(self.formula.op, Compute)
        assert self.formula.op.reduction is not None
        return self.formula.op.reduction

    @property
    def lane(self) -> Var:
        assert isinstance(self.formula.op, Compute)
        return self.formula.op.axis[0]

    @property
    def step(self) -> Var:
        return self._total.axes[0]

    @property
    def lanes(self) -> int:
        return int(self.lane.hi) + 1

    @property
    def depth(self) -> int:
        """How many terms it adds to each lane."""
        return int(self.step.hi) + 1

    @property
    def term(self) -> Expr:
        return self._total.sources[0]

    @cached_property
    def operands(self) -> list[Load]:
        return loads(self.term)

    def slots_for(self, cpu: str) -> float:
        return self.slots_on.get(cpu, self.slots)

    def match(self, term: Expr) -> list[Load] | None:
        """The reads that stand for its operands, if `term` does the same arithmetic on the same types.

        The formula must show that an operand with a limit keeps to it.
        """
        if not (found := _unify(self.term, term, {})):
            return None
        reads = {operand.buffer.name: found[operand] for operand in self.operands}
        is_safe = not any(may_exceed(reads[name], limit) for name, limit in self.limits.items())
        return [*reads.values()] if is_safe else None

    def __str__(self) -> str:
        extents = f"{self.lanes} lanes by {self.depth} steps"
        extents += "".join(f", if {name} is clipped to ±{limit}" for name, limit in self.limits.items())
        return f"{self.name}: total[{self.lane}] += {describe_term(self.term)}, for {extents}"


def describe_term(term: Expr) -> str:
    """The term, and the type of each tensor that it reads."""
    types = dict.fromkeys(f"{read.buffer.name} is {read.dtype}" for read in loads(term))
    return f"{term} ({', '.join(types)})"


def _unify(pattern: Expr, node: Expr, bound: dict[Load, Load]) -> dict[Load, Load] | None:
    if pattern.dtype != node.dtype:
        return None
    if isinstance(pattern, Load):
        return bound | {pattern: node} if isinstance(node, Load) and bound.get(pattern, node) is node else None
    if not isinstance(pattern, Op) or not isinstance(node, Op) or pattern.name != node.name:
        return bound if pattern is node else None
    for args in (node.args, node.args[::-1])[: 2 if node.name in ("add", "mul") else 1]:
        found: dict[Load, Load] | None = bound
        for wanted, given in zip(pattern.args, args, strict=True):
            found = None if found is None else _unify(wanted, given, found)
        if found is not None:
            return found
    return None


def _operand(name: str, shape: tuple[int, int], dtype: str) -> Tensor:
    """Unlike `placeholder`, it does not teach NumPy the type, which would slow every import."""
    op = Placeholder(name)
    op.outputs = (Tensor(op, name, shape, dtype),)
    return op.outputs[0]


def dot_product(lanes: int, depth: int, left: str, right: str, total: str = "int32") -> Tensor:
    """The formula of most intrinsics: in each lane, `depth` products of `a` and `b`, made in the type `total`."""
    a, b = _operand("a", (lanes, depth), left), _operand("b", (lanes, depth), right)
    step = reduce.reduce_axis((0, depth), "step")
    return compute([lanes], lambda lane: reduce.sum(a[lane, step].astype(total) * b[lane, step].astype(total), step))


def same_arithmetic(pattern: Expr, term: Expr) -> bool:
    """Whether they do the same operations on reads of the same types."""
    return _unify(pattern, term, {}) is not None
