"""The simplifier, the prover and the region bounds, against plain enumeration with Python's integers."""

import itertools
import operator
import random

import pytest

from tilewright.analysis.regions import span_of
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Affine, Const, Var
from tilewright.ir.prove import prove

_PYTHON = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "min": min, "max": max,
    "floordiv": lambda a, b: a // b if b else 0, "mod": lambda a, b: a % b if b else 0,
    "lt": operator.lt, "le": operator.le, "eq": operator.eq, "not": operator.not_,
    "select": lambda test, a, b: a if test else b,
}  # fmt: skip


def value_of(node, env):
    if isinstance(node, Const):
        return node.value
    if isinstance(node, Var):
        return env[node]
    args = [value_of(arg, env) for arg in node.args]
    if isinstance(node, Affine):
        return node.constant + sum(map(operator.mul, args, node.coefficients))
    while node.name == "mul" and len(args) > 2:
        args[:2] = [args[0] * args[1]]
    return _PYTHON[node.name](*args)


class World:
    """Axes, one with negative values and one bounded by the size `n`, and random expressions of them."""

    def __init__(self, seed):
        self.random, self.n = random.Random(seed), Var("n")
        self.axes = [Var("i", self.random.choice([2, 4, 6])), Var("j", 5, start=-3), Var("k", self.n)]

    def points(self):
        i, j, k = self.axes
        for n in (1, 2, 5):
            for values in itertools.product(range(i.size), range(-3, 2), range(n)):
                yield {self.n: n, **dict(zip((i, j, k), values, strict=True))}

    def expression(self, depth):
        """The simplified expression, and a function that computes it unsimplified."""
        pick = self.random.choice
        if depth == 0:
            leaf = pick([*self.axes, *self.axes, self.n, pick(range(-7, 8))])
            return arith.index(leaf), lambda env: leaf if isinstance(leaf, int) else env[leaf]
        name = pick(["add", "add", "add", "sub", "mul", "floordiv", "mod", "min", "max", "scale", "digits", "select"])
        (a, f), (b, g) = self.expression(depth - 1), self.expression(self.random.randrange(depth))
        c = pick([2, 3, 4, 6, 12, -2, -4])
        if name == "scale":
            return a * c + b, lambda env: f(env) * c + g(env)
        if name == "digits":
            return a // c * c + b + a % c, lambda env: f(env) + g(env)
        if name == "select":
            return scalar.select(a <= b, a, c), lambda env: f(env) if f(env) <= g(env) else c
        if name in ("floordiv", "mod"):
            b, g = pick(
                [
                    (c, lambda env: c),
                    (c, lambda env: c),
                    (self.n, lambda env: env[self.n]),
                    (self.n + 2, lambda env: env[self.n] + 2),
                ]
            )
        return scalar.binary(name, a, b), lambda env: _PYTHON[name](f(env), g(env))


@pytest.mark.seeds(20)
def test_simplifying_keeps_values_and_intervals_hold(seed):
    world = World(seed)
    for _ in range(25):
        node, plain = world.expression(4)
        for env in world.points():
            assert value_of(node, env) == plain(env), node
            assert node.lo <= plain(env) <= node.hi, node


@pytest.mark.seeds(10)
def test_what_is_proved_is_true(seed):
    world, proved = World(seed), 0
    for _ in range(150):
        (a, f), (b, g), (c, h) = (world.expression(2) for _ in range(3))
        assert all(value_of(a.equal(b), env) == (f(env) == g(env)) for env in world.points())
        if prove(a < b, [c < 0]):
            proved += 1
            assert all(f(env) < g(env) for env in world.points() if h(env) < 0), (a, b, c)
    assert proved > 5


@pytest.mark.seeds(10)
def test_regions_cover_every_read(seed):
    world, size = World(seed), 40
    i, j, k = world.axes
    world.axes[1] = j = Var("j", 5)
    for _ in range(40):
        reads = [world.expression(3)[0] for _ in range(2)]
        span = span_of(reads, {j, k}, size)
        for n, a, b in itertools.product((1, 3), range(i.size), range(5)):
            for env in ({world.n: n, i: a, j: b, k: c} for c in range(n)):
                first, last, count = (value_of(arith.index(part), env) for part in (span.first, span.last, span.size))
                inside = [value for read in reads if 0 <= (value := value_of(read, env)) < size]
                assert all(first <= value <= min(last, first + count - 1) for value in inside), (reads, span)


def test_fused_loops_cancel_in_offsets_even_with_symbolic_sizes():
    shape = [Var("n"), Var("h"), 7, Var("w")]
    flat = Var("flat", arith.product(shape))
    assert arith.ravel(arith.unravel(flat, shape), shape) is flat


def test_constants_that_python_confuses_stay_apart():
    nodes = [scalar.const(1, "int32"), scalar.const(1.0, "float32"), scalar.const(True, "bool")]
    nodes += [scalar.const(0.0, "float32"), scalar.const(-0.0, "float32")]
    assert len(set(nodes)) == len(nodes)
