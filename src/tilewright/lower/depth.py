"""Names the parts of a deep expression, so that the code generators, which recurse, see only shallow ones.

y[i] = f(g(...))   ->   part = g(...)
                        y[i] = f(part)

A part that reads memory on one side of a choice is evaluated only where that side is taken.
"""

from dataclasses import replace

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Var
from tilewright.ir.rewrite import Recursion, each, postorder, run_recursion, with_args
from tilewright.ir.stmt import Launch, Let, Stmt, Store, block, map_children
from tilewright.lower.polynomials import is_expanded

_DEEP = 64  # An expression of no more levels is left whole.
_PART = 12  # The levels of one part.
_POLYNOMIAL = 10  # Those that a function counts for if it is yet to be spelled out.
_ALWAYS = scalar.convert(True)


def limit_launch_depth(launch: Launch) -> Launch:
    return replace(launch, body=limit_depth(launch.body))


def limit_depth(root: Stmt) -> Stmt:
    measurer = _Cutter()  # Unrolled statements share most of their parts.

    def visit(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Store | Let):
            return map_children(stmt, visit)
        if measurer.height(stmt.value) <= _DEEP:
            return stmt
        cutter = _Cutter()
        value = run_recursion(cutter.shallow(stmt.value, (_ALWAYS,)))
        return block([*cutter.lets, replace(stmt, value=value)])

    return visit(root)


class _Cutter:
    def __init__(self) -> None:
        self.lets: list[Stmt] = []
        self._heights: dict[Expr, int] = {}
        self._shared: dict[Expr, list[Expr]] = {}
        self._done: dict[tuple[int, int], Expr] = {}

    def height(self, root: Expr) -> int:
        """The levels of an expression.

        Code for a choice is written a side at a time, so what the sides share counts twice.
        """
        for node in postorder(root, self._heights.__contains__):
            if arith.is_op(node, "select") and node.args[1].reads and node.args[2].reads:
                test, then, otherwise = map(self._certain_choices, node.args)
                self._shared[node] = sorted((then & otherwise) - test, key=lambda choice: choice.serial)
            own = _POLYNOMIAL if is_expanded(node) else 1
            below = max(map(self._heights.__getitem__, node.args), default=0)
            self._heights[node] = min(own + (2 * below if self._shared.get(node) else below), _DEEP + 1)
        return self._heights[root]

    def _certain_choices(self, root: Expr) -> set[Expr]:
        """The outermost choices that `root` always evaluates, and those that both their sides do."""
        seen: set[Expr] = set()
        for node in postorder(root, lambda n: n in seen or not n.reads, lambda n: arith.is_op(n, "select")):
            seen.update([node, *self._shared.get(node, ())])
        return {node for node in seen if arith.is_op(node, "select")}

    def _named(self, value: Expr, needed: Expr = _ALWAYS) -> Expr:
        if not value.args:
            return value
        var = Var("part", dtype=value.dtype, lo=min(value.lo, 0))
        self.lets.append(Let(var, scalar.select(needed, value, scalar.const(0, value.dtype))))
        return var

    def shallow(self, node: Expr, needed: tuple[Expr, ...]) -> Recursion[Expr]:
        """`node` in terms of named parts. `needed` are ever narrower conditions; the last says where it is used."""
        if self.height(node) < _PART:
            return node
        needed = needed if node.reads else needed[:1]
        for condition in needed:
            if (known := self._done.get((node.serial, condition.serial))) is not None:
                return known
        if arith.is_op(node, "select"):
            test = self._named((yield self.shallow(node.args[0], needed)), needed[-1])
            args = [test]
            yield from each(self.shallow(part, needed) for part in self._shared.get(node, ()))
            for holds, side in zip((test, ~test), node.args[1:], strict=True):
                is_deep = self.height(side) >= _PART
                args.append((yield self.shallow(side, (*needed, self._named(needed[-1] & holds)))) if is_deep else side)
        else:
            args = yield from each(self.shallow(arg, needed) for arg in node.args)
        result = with_args(node, args)
        # A product stays with its sum if it can, to be one multiply-add.
        if self.height(result) >= _PART + arith.is_op(result, "mul"):
            result = self._named(result, needed[-1])
        self._done[node.serial, needed[-1].serial] = result
        return result
