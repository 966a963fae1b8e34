"""RNN, GRU and LSTM: one matrix product for the inputs of all time steps, then a loop."""

import operator
from collections.abc import Callable
from typing import Any

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.elementwise import FUNCTIONS, clip
from tilewright.frontends.onnx.loops import scan
from tilewright.frontends.onnx.views import filled, joined, picked, reshaped, sliced, transposed
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Var
from tilewright.ops import matrices
from tilewright.tensor import functions as f

Activation = Callable[[Expr], Expr]
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# Each with the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    **{name.lower(): (FUNCTIONS[name][0],) for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
    "leakyrelu": (FUNCTIONS["LeakyRelu"][0], 0.01),
    "thresholdedrelu": (FUNCTIONS["ThresholdedRelu"][0], 1.0),
    "elu": (FUNCTIONS["Elu"][0], 1.0),
    "hardsigmoid": (FUNCTIONS["HardSigmoid"][0], 0.2, 0.5),
    "affine": (lambda x, alpha, beta: x * alpha + beta, 1.0, 0.0),
    "scaledtanh": (lambda x, alpha, beta: alpha * f.tanh(x * beta), 1.0, 1.0),
}


def _activations(call: OnnxNode, directions: int) -> list[list[Activation]]:
    defaults = _DEFAULT_ACTIVATIONS[call.op]
    names = call.attribute("activations") or defaults * directions
    call.require(len(names) >= len(defaults) * directions, f"it needs {len(defaults) * directions} activations")
    parameters = [iter(call.attribute(name) or ()) for name in ("activation_alpha", "activation_beta")]

    def activation(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise ModelError(f"{name!r} is not an activation")
        function, *fallbacks = _ACTIVATIONS[name.lower()]
        values = list(map(next, parameters, fallbacks))
        return lambda x: function(x, *values)

    functions = list(map(activation, names))
    return [functions[at * len(defaults) :][: len(defaults)] for at in range(directions)]


class _Cell:
    """One direction's weights. Each method takes a step's share of `projected` and the states, and gives new states."""

    def __init__(self, call: OnnxNode, x: Value, direction: int, activations: list[Activation]) -> None:
        def own(position: int) -> Value | None:
            return None if call.optional(position) is None else picked(call, call[position], 0, direction)

        self.size, self.activations, self.limit = call[2].shape[2], activations, call.attribute("clip")
        rows = _GATES[call.op] * self.size
        for weights in (call[1], call[2]):
            call.require(
                arith.index(weights.shape[1]).equal(rows),
                "{} must have {} rows, not {}",
                repr(weights.name),
                rows,
                weights.shape[1],
            )
        self.recurrence, self.peepholes = picked(call, call[2], 0, direction), own(7)
        biases = reshaped(call, own(3) or filled(call, [2 * rows], 0, x.dtype), [2, rows])
        self.bias = picked(call, biases, 0, 1)
        self.projected = _affine(call, x, picked(call, call[1], 0, direction), picked(call, biases, 0, 0))

    def gate(self, which: int, x: Expr) -> Expr:
        return self.activations[which](x if self.limit is None else clip(x, -self.limit, self.limit))

    def parts(self, call: OnnxNode, x: Value, count: int) -> list[Value]:
        return [sliced(call, x, x.ndim - 1, at * self.size, self.size) for at in range(count)]

    def recur(self, call: OnnxNode, h: Value, first: int, count: int) -> Value:
        weights, bias = (sliced(call, x, 0, first * self.size, count * self.size) for x in (self.recurrence, self.bias))
        return _affine(call, h, weights, bias)

    def rnn(self, call: OnnxNode, x: Value, h: Value) -> list[Value]:
        return [call.map(lambda a, b: self.gate(0, a + b), x, self.recur(call, h, 0, 1))]

    def gru(self, call: OnnxNode, x: Value, h: Value) -> list[Value]:
        resets_last, (*early, candidate) = call.attribute("linear_before_reset"), self.parts(call, x, 3)
        from_state = self.parts(call, self.recur(call, h, 0, 3 if resets_last else 2), 3 if resets_last else 2)
        update, reset = (
            call.map(lambda a, b: self.gate(0, a + b), *pair) for pair in zip(early, from_state, strict=False)
        )
        if resets_last:
            memory = call.map(operator.mul, reset, from_state[2])
        else:
            memory = self.recur(call, call.map(operator.mul, reset, h), 2, 1)
        return [call.map(lambda z, a, b, old: (1 - z) * self.gate(1, a + b) + z * old, update, candidate, memory, h)]

    def lstm(self, call: OnnxNode, x: Value, h: Value, c: Value) -> list[Value]:
        enter, leave, forget, candidate = self.parts(call, call.map(operator.add, x, self.recur(call, h, 0, 4)), 4)
        coupled, holes = call.attribute("input_forget"), self.parts(call, self.peepholes, 3) if self.peepholes else []

        def peeping(total: Value, hole: int, cell: Value) -> Value:
            return call.map(lambda t, p, state: t + p * state, total, holes[hole], cell) if holes else total

        def remember(i: Expr, forgetting: Expr, new: Expr, old: Expr) -> Expr:
            kept = 1 - self.gate(0, i) if coupled else self.gate(0, forgetting)
            return kept * old + self.gate(0, i) * self.gate(1, new)

        c = call.map(remember, peeping(enter, 0, c), peeping(forget, 2, c), candidate, c)
        return [call.map(lambda o, cell: self.gate(0, o) * self.activations[2](cell), peeping(leave, 1, c), c), c]


def _affine(call: OnnxNode, x: Value, weights: Value, bias: Value) -> Value:
    return call.map(operator.add, call.apply(matrices.matmul, x, transposed(call, weights, [1, 0])), bias, op="Add")


def _run(call: OnnxNode, cell: _Cell, states: list[Value], backward: bool) -> list[Value]:
    """The outputs of all steps, then the last states. Past a sequence's length, states rest and outputs are zero."""
    length, batch = cell.projected.shape[:2]
    lengths = None if call.optional(4) is None else reshaped(call, call[4], [batch, 1])

    def step(inner: OnnxNode, iteration: Var, old: list[Value]) -> list[Value]:
        time = length - 1 - iteration if backward else iteration
        new = getattr(cell, call.op.lower())(inner, picked(inner, cell.projected, 0, time), *old)
        if lengths is None:
            return [*new, new[0]]

        def while_running(end: Expr, now: Expr, otherwise: Expr | float = 0.0) -> Expr:
            return scalar.select(time < scalar.subscript(end), now, otherwise)

        return [inner.map(while_running, lengths, *pair) for pair in (*zip(new, old, strict=True), new[:1])]

    *last, outputs = scan(call, length, states, step)
    return [sliced(call, outputs, 0, length - 1, length, -1) if backward else outputs, *last]


@converts(*_GATES)
def _recurrent(call: OnnxNode) -> list[Value]:
    batch_first, way = call.attribute("layout", 0), call.attribute("direction")
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}.get(way, [])
    call.require(bool(ways), f"{way!r} is not a direction")
    call.require(call[0].ndim == call[1].ndim == call[2].ndim == 3, "its input and weights must have three dimensions")

    def time_first(x: Value) -> Value:
        return transposed(call, x, [1, 0, 2]) if batch_first else x

    x, size = time_first(call[0]), call[2].shape[2]
    declared = call.attribute("hidden_size", size)
    call.require(arith.index(size).equal(declared), "hidden_size is {}, but its weights are for {}", declared, size)
    for weights in filter(None, map(call.optional, (1, 2, 3, 7))):
        call.require(
            arith.index(weights.shape[0]).equal(len(ways)),
            "{} must be for {} directions, not {}",
            repr(weights.name),
            len(ways),
            weights.shape[0],
        )
    shape = [len(ways), x.shape[1], size]
    starts = [
        filled(call, shape, 0, x.dtype) if call.optional(at) is None else reshaped(call, time_first(call[at]), shape)
        for at in ((5, 6) if call.op == "LSTM" else (5,))
    ]
    runs = [
        _run(call, _Cell(call, x, at, activations), [picked(call, start, 0, at) for start in starts], ways[at])
        for at, activations in enumerate(_activations(call, len(ways)))
    ]
    outputs, *states = (
        joined(
            call, [reshaped(call, part, [*part.shape[:-2], 1, *part.shape[-2:]]) for part in parts], parts[0].ndim - 2
        )
        for parts in zip(*runs, strict=True)
    )
    return [transposed(call, outputs, [2, 0, 1, 3]) if batch_first else outputs, *map(time_first, states)]
