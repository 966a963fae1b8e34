"""Walking and rewriting expressions. Shared subexpressions are visited once."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tilewright.ir import arith, scalar
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Affine, Buffer, Expr, Fail, Load, Op, Reduce, Size, Var

Rewriter = Callable[[Expr], Expr]


def walk(*roots: Expr) -> Iterator[Expr]:
    """Every distinct node, parents before children, left to right."""
    seen: set[Expr] = set()
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            yield node
            stack.extend(reversed(node.args))


def loads(*roots: Expr) -> list[Load]:
    return [node for node in walk(*roots) if isinstance(node, Load)]


def buffers_read(*roots: Expr) -> list[Buffer]:
    return list(dict.fromkeys(node.buffer for node in loads(*roots)))


def free_vars(sizes: Iterable[Size]) -> list[Var]:
    """The variables of `sizes`, in order of appearance."""
    roots = [size for size in sizes if isinstance(size, Expr)]
    free = frozenset().union(*[root.vars for root in roots])
    return [node for node in walk(*roots) if isinstance(node, Var) and node in free]


def with_args(node: Expr, args: Sequence[Expr]) -> Expr:
    """`node` with other children, simplified again."""
    if all(map(operator.is_, args, node.args)):
        return node
    if isinstance(node, Affine):
        return arith.linear(zip(args, node.coefficients, strict=True), node.constant)
    if isinstance(node, Op):
        return scalar.operation(node.name, node.dtype, args)
    if isinstance(node, Load):
        return scalar.load(node.buffer, args)
    if isinstance(node, Fail):
        return Fail(node.message.with_values(args), node.dtype, node.culprit)
    assert isinstance(node, Reduce)
    return Reduce.make(node.reducer, node.axes, tuple(args), node.position)


def rewriter(rule: Callable[[Expr], Expr | None]) -> Rewriter:
    """A function that applies `rule` to every node, children first. The rule returns None to keep one."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            rebuilt = with_args(node, [visit(arg) for arg in node.args])
            replaced = rule(rebuilt)
            done[node] = rebuilt if replaced is None else replaced
        return done[node]

    return visit


def substituter(mapping: Mapping[Any, Size]) -> Rewriter:
    """A function that replaces the keys of `mapping`: variables, or expressions that contain some."""
    done: dict[Expr, Expr] = {key: arith.index(value) for key, value in mapping.items()}
    affected = frozenset().union(*[key.vars for key in done])
    everywhere = any(not key.vars for key in done)

    def visit(node: Expr) -> Expr:
        if node not in done:
            if not everywhere and node.vars.isdisjoint(affected):
                return node
            done[node] = with_args(node, [visit(arg) for arg in node.args])
        return done[node]

    return visit


def substitute(node: Size, mapping: Mapping[Any, Size]) -> Expr:
    return substituter(mapping)(arith.index(node))


@arith.remembered
def at_step(node: Expr, var: Var, step: int) -> Expr:
    """`node` where `var` is `step`."""
    slope = arith.stride(node, var) if node.dtype == INDEX else None
    return substitute(node, {var: step}) if slope is None else arith.add(node, arith.mul(arith.sub(step, var), slope))


def evaluate_size(size: Size, values: Mapping[Var, int]) -> int:
    """The value of `size` when its symbols have `values`."""
    result = size if isinstance(size, int) else arith.as_size(substitute(size, values))
    assert isinstance(result, int), f"{size} has unbound symbols"
    return result
