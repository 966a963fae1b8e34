"""Walking and rewriting expressions. Shared subexpressions are visited once, and nothing recurses on their depth."""

import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tilewright.ir import arith, scalar
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Affine, Buffer, Expr, Fail, Instruction, Load, Op, Reduce, Size, Var

_Result = TypeVar("_Result")
Rewriter = Callable[[Expr], Expr]
Recursion = Generator[Any, Any, _Result]


def run_recursion(call: Recursion[_Result]) -> _Result:
    """Runs a recursive function that is written as a generator: it yields each call, and is sent its result."""
    stack, result = [call], None
    while True:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            if not stack:
                return finished.value
            result = finished.value


def each(calls: Iterable[Recursion[_Result]]) -> Recursion[list[_Result]]:
    """Makes several calls for `run_recursion`, since a comprehension cannot yield."""
    results = []
    for call in calls:
        result = yield call
        results.append(result)
    return results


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


def postorder(
    root: Expr, is_done: Callable[[Expr], bool], is_leaf: Callable[[Expr], bool] | None = None
) -> Iterator[Expr]:
    """The nodes that are not done, children before parents, left to right. The caller does each one that it gets."""
    if is_done(root):
        return
    stack = [(root, iter(() if is_leaf and is_leaf(root) else root.args))]
    while stack:
        for arg in stack[-1][1]:
            if not is_done(arg):
                stack.append((arg, iter(() if is_leaf and is_leaf(arg) else arg.args)))
                break
        else:
            yield stack.pop()[0]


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
    if isinstance(node, Instruction):
        return Instruction(node.name, node.step, tuple(args))
    if isinstance(node, Fail):
        return Fail(node.message.with_values(args), node.dtype, node.culprit)
    assert isinstance(node, Reduce)
    return Reduce.make(node.reducer, node.axes, tuple(args), node.position)


def rewriter(rule: Callable[[Expr], Expr | None]) -> Rewriter:
    """A function that applies `rule` to every node, children first. The rule returns None to keep one."""
    done: dict[Expr, Expr] = {}

    def visit(root: Expr) -> Expr:
        for node in postorder(root, done.__contains__):
            rebuilt = with_args(node, list(map(done.__getitem__, node.args))) if node.args else node
            replaced = rule(rebuilt)
            done[node] = rebuilt if replaced is None else replaced
        return done[root]

    return visit


def substituter(mapping: Mapping[Any, Size]) -> Rewriter:
    """A function that replaces the keys of `mapping`: variables, or expressions that contain some."""
    done: dict[Expr, Expr] = {key: arith.index(value) for key, value in mapping.items()}
    affected = frozenset().union(*[key.vars for key in done])
    everywhere = any(not key.vars for key in done)

    def visit(root: Expr) -> Expr:
        """`postorder`, written out: unrolling spends most of its time here."""
        if root in done or (not everywhere and affected.isdisjoint(root.vars)):
            return done.get(root, root)
        stack = [(root, iter(root.args))]
        while stack:
            for arg in stack[-1][1]:
                if arg not in done and (everywhere or not affected.isdisjoint(arg.vars)):
                    stack.append((arg, iter(arg.args)))
                    break
            else:
                node = stack.pop()[0]
                done[node] = with_args(node, list(map(done.get, node.args, node.args)))
        return done[root]

    return visit


def substitute(node: Size, mapping: Mapping[Any, Size]) -> Expr:
    return substituter(mapping)(arith.index(node))


@arith.remembered
def at_step(node: Expr, var: Var, step: int) -> Expr:
    """`node` where `var` is `step`."""
    if isinstance(node, Affine) and node.constant:  # Unrolled copies differ only in that, so they share the rest.
        rest = at_step(arith.shifted(node, -node.constant), var, step)
        return arith.shifted(rest, node.constant) if isinstance(rest, Affine) else arith.add(rest, node.constant)
    slope = arith.stride(node, var) if node.dtype == INDEX else None
    return substitute(node, {var: step}) if slope is None else arith.add(node, arith.mul(arith.sub(step, var), slope))


def evaluate_size(size: Size, values: Mapping[Var, int]) -> int:
    """The value of `size` when its symbols have `values`."""
    result = size if isinstance(size, int) else arith.as_size(substitute(size, values))
    assert isinstance(result, int), f"{size} has unbound symbols"
    return result


def evaluate_shape(shape: Iterable[Size], values: Mapping[Var, int]) -> list[int]:
    """A dimension that comes out negative is empty."""
    return [max(evaluate_size(size, values), 0) for size in shape]
