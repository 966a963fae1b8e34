"""Digests that identify a formula by its structure, whatever its names."""

import hashlib
from typing import Any

from tilewright.ir import arith
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Affine, Buffer, Const, Expr, Load, Op, Reduce, Size, Var
from tilewright.ir.rewrite import loads, postorder
from tilewright.ir.stmt import Allocate, For, Let, Store, children, own_exprs, walk_stmts
from tilewright.tensor import Compute, Formula, Operation, Placeholder, Procedure


def digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


class _Hasher:
    def __init__(self, formula: Formula) -> None:
        self.labels: dict[Expr | Buffer, str] = {var: f"size{at}" for at, var in enumerate(formula.symbols)}

    def size(self, size: Size) -> str:
        return self.expr(arith.index(size), {})

    def buffer(self, buffer: Buffer) -> tuple:
        return buffer.dtype, [self.size(size) for size in buffer.shape]

    def expr(self, root: Expr, local: dict[Expr, str]) -> str:
        # A reduction labels its axes before it visits its parts.
        for node in postorder(root, lambda n: n in local or n in self.labels, lambda n: isinstance(n, Reduce)):
            local[node] = digest(node.dtype, *self._describe(node, local))
        return local.get(root) or self.labels[root]

    def _describe(self, node: Expr, local: dict[Expr, str]) -> tuple:
        if isinstance(node, Reduce):
            bound: tuple[Var, ...] = (*node.axes, *node.reducer.lhs, *node.reducer.rhs)
            local.update({var: f"bound{at}" for at, var in enumerate(bound)})
            parts = (*node.args, *node.reducer.results, *node.reducer.identities)
            return "reduce", node.position, [self.expr(part, local) for part in parts]
        args = [local.get(arg) or self.labels[arg] for arg in node.args]
        if isinstance(node, Const):
            return (repr(node.value),)
        # Index terms are kept in order of creation, which means nothing.
        if isinstance(node, Affine):
            return sorted(zip(args, node.coefficients, strict=True)), node.constant
        if isinstance(node, Op):
            return node.name, sorted(args) if node.dtype == INDEX and node.name in ("mul", "min", "max") else args
        return (self.labels[node.buffer], args) if isinstance(node, Load) else ("fail",)

    def operation(self, op: Operation) -> Any:
        if isinstance(op, Compute):
            local: dict[Expr, str] = {var: f"axis{at}" for at, var in enumerate(op.axis)}
            return [self.expr(value, local) for value in op.body]
        if isinstance(op, Procedure):
            return self._procedure(op)
        table = op.outputs[0].table
        return op.constant if isinstance(op, Placeholder) else table is not None and table.tobytes()

    def _procedure(self, op: Procedure) -> list:
        local: dict[Expr, str] = {}
        parts = []
        for at, stmt in enumerate(walk_stmts(op.body)):
            detail: Any = getattr(stmt, "kind", None)
            if isinstance(stmt, For | Let):
                local[stmt.var] = f"local{at}"
            elif isinstance(stmt, Allocate):
                self.labels[stmt.buffer], detail = f"scratch{at}", self.buffer(stmt.buffer)
            elif isinstance(stmt, Store):
                detail = self.labels[stmt.buffer]
            parts.append(
                (type(stmt).__name__, len(children(stmt)), detail, [self.expr(e, local) for e in own_exprs(stmt)])
            )
        return parts


def fingerprint(formula: Formula) -> str:
    """A digest shared by formulas that differ only in names, so that one kernel can serve both."""
    hasher = _Hasher(formula)
    stages = []
    for at, op in enumerate(formula.ops):
        hasher.labels.update({tensor: f"stage{at}.{which}" for which, tensor in enumerate(op.outputs)})
        stages.append(([hasher.buffer(tensor) for tensor in op.outputs], hasher.operation(op)))
    return digest(stages, [hasher.labels.get(tensor) or hasher.buffer(tensor) for tensor in formula.arguments])


def skeleton(formula: Formula) -> str:
    """A digest shared by formulas with the same reductions, whatever is fused before and after them."""

    def extents(sizes: Any) -> list[int | None]:
        return [size if isinstance(size, int) else None for size in map(arith.as_size, sizes)]

    reductions = [
        (op.outputs[0].dtype, extents(op.outputs[0].shape), extents(extent for _, extent in op.reduction.ranges))
        for op in formula.ops
        if isinstance(op, Compute) and op.reduction is not None
    ]
    return digest(reductions) if reductions else fingerprint(formula)


def outline(formula: Formula) -> str:
    """A digest shared by formulas whose reductions differ only in their sizes."""
    stages = [op for op in formula.ops if isinstance(op, Compute)]
    return digest(
        [
            (op.outputs[0].dtype, len(op.axis), len(op.reduce_axis), [len(read.args) for read in loads(*sources)])
            for op in [op for op in stages if op.reduction is not None] or stages
            for sources in [op.body if op.reduction is None else op.reduction.sources]
        ]
    )
