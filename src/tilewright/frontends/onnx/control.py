"""If, Loop and Scan."""

import copy
from collections import Counter
from collections.abc import Sequence

import onnx

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.forks import as_item, as_tensors, choose, united
from tilewright.frontends.onnx.items import Item
from tilewright.frontends.onnx.loops import repeat, scan
from tilewright.frontends.onnx.structure import names_read
from tilewright.frontends.onnx.views import moved, picked, sliced
from tilewright.graph.builder import known_value
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr, Var
from tilewright.ir.message import Message
from tilewright.ir.rewrite import free_vars
from tilewright.ops.requirements import axis_of

_NO_LIMIT = 2**63 - 1


def _run_body(inner: OnnxNode, body: onnx.GraphProto, inputs: Sequence[Item]) -> list[Item]:
    inner.require(len(inputs) == len(body.input), f"its body takes {len(body.input)} inputs, not {len(inputs)}")
    results = inner.scope.run_graph(body, {info.name: item for info, item in zip(body.input, inputs, strict=True)})
    return [united(inner, item) for item in results]


def _only_tensors(items: Sequence[Item]) -> list[Value]:
    if not all(isinstance(item, Value) for item in items):
        raise ModelError("its body gives a sequence or optional where a tensor is needed")
    return [item for item in items if isinstance(item, Value)]


@converts("If", typed=True)
def _if(call: OnnxNode) -> list[Item | None]:
    condition, sides = call.builder.scalars(call[0])[0], [call.attribute("then_branch"), call.attribute("else_branch")]
    call.require(len(sides[0].output) == len(sides[1].output), "its branches have different numbers of outputs")

    def side(inner: OnnxNode, taken: bool) -> list[Item]:
        inner.require(not sides[not taken].input, "its branches cannot take inputs")
        return inner.scope.run_graph(sides[not taken], {})

    sizes = free_vars([condition])
    reason = Message.of(f"where {' and '.join(['a size is {}'] * len(sizes))}, its branch cannot run", *sizes)
    # With fixed sizes, a branch that sizes rule out is never converted.
    return choose(call, condition, side, (lambda _: reason) if call[0].known is not None else None)


def _take_out_appends(body: onnx.GraphProto, carried: int) -> set[int]:
    """Finds the carried tensors and sequences that are only ever extended at the end, and makes the body give
    just the new part. Appending that takes linear time, where copying everything would take quadratic."""
    reads = Counter([*(name for node in body.node for name in names_read(node)), *(info.name for info in body.output)])
    found = set()
    for at in range(carried):
        old, new = body.input[at + 2].name, body.output[at + 1].name
        for node in body.node if reads[old] == reads[new] == 1 else ():
            if (node.domain, node.input[:1], len(node.input), node.output[:]) != ("", [old], 2, [new]):
                continue
            if node.op_type == "SequenceInsert":
                node.op_type = "SequenceConstruct"
            elif node.op_type != "Concat" or [attribute.i for attribute in node.attribute] != [0]:
                continue
            del node.input[0]
            found.add(at)
    return found


@converts("Loop", typed=True)
def _loop(call: OnnxNode) -> list[Item]:
    body = copy.copy(call.attribute("body"))
    initial = [call.item(at) for at in range(2, len(body.input))]
    call.require(len(body.output) > len(initial), "its body has too few outputs")
    (trips,), given = call.sizes(0) or [_NO_LIMIT], call.scalar(1)
    extended, groups = _take_out_appends(body, len(initial)), [as_tensors(call, item) for item in initial]
    owners = [at for at, group in enumerate(groups) for _ in group]
    results: list[Item] = []

    def step(inner: OnnxNode, iteration: Var, current: list[Value]) -> tuple[Expr | bool, list[Value]]:
        counters = [known_value("iteration", [iteration], []), known_value("condition", [True], [], dtypes.BOOL)]
        tensors = iter(current)
        proceed, *results[:] = _run_body(inner, body, [*counters, *(as_item(tensors, item) for item in initial)])
        carried = [x for item in results[: len(initial)] for x in as_tensors(inner, item)]
        going = given is None or inner.builder.scalars(_only_tensors([proceed])[0])[0]
        return going, [*carried, *_only_tensors(results[len(initial) :])]

    starts, appended = [x for group in groups for x in group], [n for n, at in enumerate(owners) if at in extended]
    finals = iter(repeat(call, trips, given is None or given, starts, step, appended))
    return [*(as_item(finals, *pair) for pair in zip(initial, results, strict=False)), *finals]


@converts("Scan", typed=True)
def _scan(call: OnnxNode) -> list[Value]:
    if call.version >= 9:
        return _scanned(call, call.inputs, call.attribute("scan_input_directions"))
    # Opset 8 puts a batch axis first on everything.
    call.without_inputs(0)

    def one_of_batch(inner: OnnxNode, at: Var, _: list[Value]) -> list[Value]:
        return _scanned(inner, [picked(inner, x, 0, at) for x in call.inputs], call.attribute("directions"))

    return scan(call, call[1].shape[0], [], one_of_batch)


def _scanned(call: OnnxNode, inputs: list[Value], reversed_inputs: list[int] | None) -> list[Value]:
    body, count = call.attribute("body"), call.attribute("num_scan_inputs")
    call.require(0 < count <= len(inputs), "num_scan_inputs must be from one to the number of inputs")
    states, sources = inputs[:-count], inputs[-count:]
    axes = [axis_of(a, x.ndim) for a, x in zip(call.attribute("scan_input_axes", [0] * count), sources, strict=True)]
    trips = sources[0].shape[axes[0]]
    for x, axis in zip(sources, axes, strict=True):
        call.require(
            arith.index(x.shape[axis]).equal(trips),
            "its scanned inputs differ in length: {} and {}",
            trips,
            x.shape[axis],
        )

    def step(inner: OnnxNode, at: Var, current: list[Value]) -> list[Value]:
        slices = [
            picked(inner, x, axis, trips - 1 - at if backward else at)
            for x, axis, backward in zip(sources, axes, reversed_inputs or [0] * count, strict=True)
        ]
        return _only_tensors(_run_body(inner, body, [*current, *slices]))

    results = scan(call, trips, states, step)
    stacks, zeros = results[len(states) :], [0] * (len(results) - len(states))
    placement = (call.attribute(name, zeros) for name in ("scan_output_axes", "scan_output_directions"))
    return results[: len(states)] + [
        moved(call, sliced(call, x, 0, trips - 1, trips, -1) if backward else x, 0, axis_of(axis, x.ndim))
        for x, axis, backward in zip(stacks, *placement, strict=True)
    ]
