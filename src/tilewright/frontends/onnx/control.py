"""If, Loop and Scan."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence

import onnx

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import Call, converts
from tilewright.frontends.onnx.items import Absent, Item, Listed, Packed, common_rank
from tilewright.frontends.onnx.loops import common_value, repeat, scan
from tilewright.frontends.onnx.sequences import packed
from tilewright.frontends.onnx.structure import names_read
from tilewright.frontends.onnx.views import moved, picked, sliced
from tilewright.graph.builder import known_value
from tilewright.graph.model import Branch, Value
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Const, Expr, Var
from tilewright.ops.requirements import axis_of

_NO_LIMIT = 2**63 - 1


def _tensors(call: Call, item: Item) -> list[Value]:
    """What stands for an item that enters or leaves a subgraph."""
    if isinstance(item, Absent):
        raise ModelError("an optional that may or may not be empty, depending on the path taken, is not supported")
    if isinstance(item, Value):
        return [item]
    sequence = packed(call, item)
    return [sequence.values, sequence.shapes]


def _item(tensors: Iterator[Value], *alike: Item) -> Item:
    """The way back from `_tensors`, for something that may be any of `alike`."""
    if all(isinstance(item, Value) for item in alike):
        return next(tensors)
    sequences = [item for item in alike if isinstance(item, Listed | Packed)]
    if len(sequences) < len(alike):
        raise ModelError("a result is a tensor on one path and a sequence on another")
    return Packed(next(tensors), next(tensors), common_rank(*sequences))


def _run_body(inner: Call, body: onnx.GraphProto, inputs: Sequence[Item]) -> list[Item]:
    inner.require(len(inputs) == len(body.input), f"its body takes {len(body.input)} inputs, not {len(inputs)}")
    return inner.scope.run_graph(body, {info.name: item for info, item in zip(body.input, inputs, strict=True)})


def _only_tensors(items: Sequence[Item]) -> list[Value]:
    if not all(isinstance(item, Value) for item in items):
        raise ModelError("its body gives a sequence or optional where a tensor is needed")
    return [item for item in items if isinstance(item, Value)]


@converts("If", typed=True)
def _if(call: Call) -> list[Item]:
    condition, sides = call.builder.scalars(call[0])[0], [call.attribute("then_branch"), call.attribute("else_branch")]
    call.require(len(sides[0].output) == len(sides[1].output), "its branches have different numbers of outputs")
    if isinstance(condition, Const):
        return call.scope.inner().run_graph(sides[not condition.value], {})
    mark, graphs, results = Var("mark"), [], []
    for side in sides:
        inner = call.nested()
        results.append(_run_body(inner, side, []))
        graphs.append(inner.builder.graph)
        graphs[-1].outputs = [inner.builder.fresh_copy(x) for item in results[-1] for x in _tensors(inner, item)]
    symbols: list[Var] = []
    outputs = [
        common_value(call, pair, mark, symbols) for pair in zip(graphs[0].outputs, graphs[1].outputs, strict=True)
    ]
    call.builder.graph.nodes.append(Branch(call.name, [], outputs, condition, graphs[0], graphs[1], symbols))
    tensors = iter(outputs)
    return [_item(tensors, *pair) for pair in zip(*results, strict=True)]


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
def _loop(call: Call) -> list[Item]:
    body = copy.copy(call.attribute("body"))
    initial = [call.item(at) for at in range(2, len(body.input))]
    call.require(len(body.output) > len(initial), "its body has too few outputs")
    (trips,), given = call.sizes(0) or [_NO_LIMIT], call.scalar(1)
    extended, groups = _take_out_appends(body, len(initial)), [_tensors(call, item) for item in initial]
    owners = [at for at, group in enumerate(groups) for _ in group]
    results: list[Item] = []

    def step(inner: Call, iteration: Var, current: list[Value]) -> tuple[Expr | bool, list[Value]]:
        counters = [known_value("iteration", [iteration], []), known_value("condition", [True], [], dtypes.BOOL)]
        tensors = iter(current)
        proceed, *results[:] = _run_body(inner, body, [*counters, *(_item(tensors, item) for item in initial)])
        carried = [x for item in results[: len(initial)] for x in _tensors(inner, item)]
        going = given is None or inner.builder.scalars(_only_tensors([proceed])[0])[0]
        return going, [*carried, *_only_tensors(results[len(initial) :])]

    starts, appended = [x for group in groups for x in group], [n for n, at in enumerate(owners) if at in extended]
    finals = iter(repeat(call, trips, given is None or given, starts, step, appended))
    return [*(_item(finals, *pair) for pair in zip(initial, results, strict=False)), *finals]


@converts("Scan", typed=True)
def _scan(call: Call) -> list[Value]:
    if call.version >= 9:
        return _scanned(call, call.inputs, call.attribute("scan_input_directions"))
    # Opset 8 puts a batch axis first on everything.
    call.without_inputs(0)

    def one_of_batch(inner: Call, at: Var, _: list[Value]) -> list[Value]:
        return _scanned(inner, [picked(inner, x, 0, at) for x in call.inputs], call.attribute("directions"))

    return scan(call, call[1].shape[0], [], one_of_batch)


def _scanned(call: Call, inputs: list[Value], reversed_inputs: list[int] | None) -> list[Value]:
    body, count = call.attribute("body"), call.attribute("num_scan_inputs")
    call.require(0 < count <= len(inputs), "num_scan_inputs must be from one to the number of inputs")
    states, sources = inputs[:-count], inputs[-count:]
    axes = [axis_of(a, x.ndim) for a, x in zip(call.attribute("scan_input_axes", [0] * count), sources, strict=True)]
    trips = sources[0].shape[axes[0]]
    for x, axis in zip(sources, axes, strict=True):
        call.require(arith.index(x.shape[axis]).equal(trips), "its scanned inputs differ in length")

    def step(inner: Call, at: Var, current: list[Value]) -> list[Value]:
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
