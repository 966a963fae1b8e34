"""Ties outputs to the next run's inputs. A cache that only grows at its end is then appended to where it lies."""

import functools
import re
from collections.abc import Mapping
from typing import Literal

from tilewright.errors import ModelError, UsageError
from tilewright.graph.builder import GraphBuilder
from tilewright.graph.model import Extend, Graph, Operator, Require, Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Size, Var
from tilewright.ops import shapes
from tilewright.runtime.program import State, capacity_for

StateRequest = Mapping[str, str] | Literal["auto"] | None
# How the name of a state's output follows from that of its input.
_USUAL_NAMES = [
    *((r"past_key_values|past", new) for new in ("present", "present_key_values", "new_past")),
    *((r"^", prefix) for prefix in ("next_", "new_", "out_", "updated_")),
    *((r"$", suffix) for suffix in ("N", "n", "_out", "_next", "_new")),
    *((r"(?<![a-z])in(?![a-z])", "out"), (r"0$", "n"), (r"prev(ious)?", "next")),
]


def pairs_of(graph: Graph, request: StateRequest) -> list[tuple[int, int]]:
    """The positions of each state's input and output."""
    inputs, outputs = ([value.name for value in side] for side in (graph.inputs, graph.outputs))
    known = f"the inputs are {', '.join(map(repr, inputs))}, and the outputs {', '.join(map(repr, outputs))}"
    if request == "auto":
        guesses = ((name, re.sub(old, new, name, count=1)) for name in inputs for old, new in _USUAL_NAMES[::-1])
        if not (request := {name: guess for name, guess in guesses if guess != name and guess in outputs}):
            raise UsageError(
                f'state="auto" found no names such as past and present; give a dict from inputs to outputs: {known}'
            )
    if not isinstance(request, Mapping | None):
        raise UsageError(f'state must be "auto" or a dict from inputs to outputs, not {request!r}')
    request = request or {}
    for name, made in request.items():
        if name not in inputs or made not in outputs or list(request.values()).count(made) > 1:
            raise UsageError(f"state must tie each input to an output of its own, not {name!r} to {made!r}: {known}")
    return [(inputs.index(name), outputs.index(made)) for name, made in request.items()]


def implied_shapes(graph: Graph, request: StateRequest) -> dict[str, list[int | str]]:
    """The shapes of the states that leave open a dimension which can have only one value, such as a head's size."""
    forced: dict[Size, int] = {}
    for node in (node for node in graph.nodes if isinstance(node, Require) and arith.is_op(node.condition, "eq")):
        gap = node.condition.args[0] - node.condition.args[1]
        terms, constant = arith.terms_of(gap)
        forced |= {atom: -constant * c for atom, c in terms.items() if len(terms) == 1 and abs(c) == 1}
    states = [graph.inputs[at] for at, _ in pairs_of(graph, request)]
    return {
        state.name: [size if isinstance(size, int) else forced.get(size, "") for size in state.shape]
        for state in states
        if any(size in forced for size in state.shape)
    }


def tie_states(graph: Graph, request: StateRequest, in_place: bool) -> None:
    pairs = pairs_of(graph, request)
    tied = {at for at, _ in pairs}
    fed = {size: (at, dim) for at, x in enumerate(graph.inputs) if at not in tied for dim, size in enumerate(x.shape)}
    users, producers = graph.users(), {value: node for node in graph.nodes for value in node.outputs}
    replaced: dict[object, list] = {}
    for at, made in pairs:
        old, new = graph.inputs[at], graph.outputs[made]
        graph.nodes += _requirements(old, new)
        copy, readers = producers[new], [node for node in users[new] if node is not None]
        source = producers.get(copy.inputs[0]) if isinstance(copy, Operator) and copy.op == "Identity" else None
        is_movable = in_place and users.get(old) == [source] and all(isinstance(node, Operator) for node in readers)
        axis = _appended_axis(source, old) if is_movable else None
        if isinstance(source, Operator) and axis is not None:
            replaced |= {source: _extending(source, new, axis), copy: []}
            for reader in readers:  # The output will have room to spare, or no memory of its own.
                reader.inputs = [source.outputs[0] if value is new else value for value in reader.inputs]
        start = [
            size if isinstance(size, int) else 0 if dim == axis else fed.get(size, int(arith.same(size, after)))
            for dim, (size, after) in enumerate(zip(old.shape, new.shape, strict=True))
        ]
        graph.states.append(State(at, made, axis, tuple(start)))
    graph.nodes = [part for node in graph.nodes for part in replaced.get(node, [node])]


def _requirements(old: Value, new: Value) -> list[Require]:
    """That the output can be the next run's input."""
    text = "{} is {}{}, so it cannot be the state {}, which is {}{}"
    parts = (repr(new.name), new.dtype, new.shape, repr(old.name), old.dtype, old.shape)
    if (old.dtype, old.ndim) != (new.dtype, new.ndim):
        raise ModelError(text.format(*parts))
    builder, pairs = GraphBuilder(), zip(old.shape, new.shape, strict=True)
    builder.require(
        new.name, scalar.all_of(arith.index(b).equal(a) for a, b in pairs if isinstance(a, int)), text, *parts
    )
    return builder.graph.nodes


def _appended_axis(node: object, old: Value) -> int | None:
    """The axis along which `node` only appends to `old`, if it does."""
    if not isinstance(node, Operator) or node.inputs[0] is not old or not all(v.is_computed for v in node.inputs):
        return None
    if node.op == "Append":
        return 2 if node.inputs[2].dtype == "int32" else None
    if node.op != "Concat" or len(node.inputs) != 2:
        return None
    sizes = enumerate(zip(old.shape, node.inputs[1].shape, node.outputs[0].shape, strict=True))
    return next((dim for dim, (a, b, both) in sizes if isinstance(a, Var) and arith.same(a + b, both)), None)


def _extending(node: Operator, port: Value, axis: int) -> list:
    """The nodes that give the result of `node` as a view of the cache, and the cache as the model's output `port`."""
    (whole,) = node.outputs
    length = whole.shape[axis]
    cache = Value(whole.name, tuple(shapes.replaced(whole.shape, axis, capacity_for(length))), whole.dtype)
    builder = GraphBuilder()
    builder.apply(node.name, "Slice", functools.partial(shapes.strided_slice, cuts={axis: (0, 1, length)}), [cache])
    builder.graph.nodes[-1].outputs = [whole]
    return [Extend(node.name, node.inputs, [cache, port], axis), *builder.graph.nodes]
