"""If and Loop."""

from collections.abc import Sequence

import onnx

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import Call, converts
from tilewright.frontends.onnx.importer import Scope, names_read
from tilewright.graph.builder import known_value
from tilewright.graph.model import Branch, Repeat, Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Size, Var
from tilewright.ops import shapes
from tilewright.tensor import compute

_NO_LIMIT = 2**63 - 1


def _outlives(size: Size, mark: Var) -> bool:
    """Whether `size` means something outside a subgraph that was begun just after `mark` was made."""
    return all(var.serial < mark.serial for var in arith.index(size).vars)


def _common_value(
    call: Call, candidates: Sequence[Value], mark: Var, symbols: list[Var], rows_vary: bool = False
) -> Value:
    """A value that can stand for any of the candidates. Where they differ it has new `symbols`."""
    first = candidates[0]
    if any((other.ndim, other.dtype) != (first.ndim, first.dtype) for other in candidates):
        raise ModelError(
            f"the rank or element type of {first.name!r} depends on the path taken, which is not supported"
        )
    shape: list[Size] = []
    for dim, size in enumerate(first.shape):
        if (
            _outlives(size, mark)
            and all(arith.same(size, other.shape[dim]) for other in candidates)
            and not (rows_vary and dim == 0)
        ):
            shape.append(size)
        else:
            symbols.append(call.builder.new_symbol())
            shape.append(symbols[-1])
    return Value(call.name, tuple(shape), first.dtype)


@converts("If")
def _if(call: Call) -> list[Value]:
    condition, sides = call.builder.scalars(call[0])[0], [call.attribute("then_branch"), call.attribute("else_branch")]
    if isinstance(condition, Const):
        return Scope(call.scope.model, call.builder, call.scope).run_graph(sides[not condition.value], {})
    mark, graphs = Var("mark"), []
    for side in sides:
        scope = call.scope.nested()
        scope.builder.graph.outputs = [scope.builder.fresh_copy(value) for value in scope.run_graph(side, {})]
        graphs.append(scope.builder.graph)
    call.require(len(graphs[0].outputs) == len(graphs[1].outputs), "its branches have different numbers of outputs")
    symbols: list[Var] = []
    outputs = [
        _common_value(call, pair, mark, symbols) for pair in zip(graphs[0].outputs, graphs[1].outputs, strict=True)
    ]
    call.builder.graph.nodes.append(Branch(call.name, [], outputs, condition, graphs[0], graphs[1], symbols))
    return outputs


def _take_out_appends(body: onnx.GraphProto, carried: int) -> set[int]:
    """Finds the carried values that are only ever extended by `Concat` on axis 0, and makes the body give
    just the new rows. Appending those takes linear time, where copying everything would take quadratic."""
    reads = [name for node in body.node for name in names_read(node)] + [output.name for output in body.output]
    found = set()
    for at in range(carried):
        old, new = body.input[at + 2].name, body.output[at + 1]
        for node in body.node:
            extends = (
                node.op_type == "Concat" and len(node.input) == 2 and (node.input[0], node.output[0]) == (old, new.name)
            )
            if extends and [a.i for a in node.attribute] == [0] and reads.count(old) == reads.count(new.name) == 1:
                new.name = node.input[1]
                body.node.remove(node)
                found.add(at)
                break
    return found


@converts("Loop")
def _loop(call: Call) -> list[Value]:
    body = onnx.GraphProto.FromString(call.attribute("body").SerializeToString())
    initial = [call[at] for at in range(2, len(body.input))]
    call.require(len(body.output) > len(initial), "its body has too few outputs")
    (trips,), given = call.sizes(0) or [_NO_LIMIT], call.scalar(1)
    appended = _take_out_appends(body, len(initial))
    carried = [at for at in range(len(initial)) if at not in appended]
    mark, iteration = Var("mark"), Var("iteration")

    # A dimension that the body changes becomes a symbol, which may in turn change others.
    symbols: list[Var] = []
    current = [Value(initial[at].name, initial[at].shape, initial[at].dtype) for at in carried]
    while True:
        scope = call.scope.nested()
        counters = [known_value("iteration", [iteration], []), known_value("condition", [True], [], dtypes.BOOL)]
        inputs = {
            body.input[at].name: value
            for at, value in [*enumerate(counters), *((at + 2, v) for at, v in zip(carried, current, strict=True))]
        }
        proceed, *results = scope.run_graph(body, inputs)
        changed = False
        for value, at in zip(current, carried, strict=True):
            wider = _common_value(call, [value, results[at]], mark, [])
            for dim, size in enumerate(wider.shape):
                if not arith.same(size, value.shape[dim]) and value.shape[dim] not in set(symbols):
                    assert isinstance(size, Var)
                    value.shape, changed = tuple(shapes.replaced(value.shape, dim, size)), True
                    symbols.append(size)
        if not changed:
            break

    inner, order = scope.builder, [*carried, *(at for at in range(len(results)) if at not in carried)]
    going: Expr = scalar.convert(True) if given is None else inner.scalars(proceed)[0]
    for at in range(len(initial), len(results)):  # A scanned output is a row appended to an empty start.
        row = results[at]
        (results[at],) = inner.apply(call.name, "Unsqueeze", lambda x: shapes.reshape(x, [1, *x.shape]), [row])
        empty = [0, *(size if _outlives(size, mark) else 0 for size in row.shape)]
        initial.append(
            call.apply(lambda shape=empty, row=row: compute(shape, lambda *i: scalar.const(0, row.dtype), "empty"))
        )
    inner.graph.inputs, inner.graph.outputs = current, [inner.fresh_copy(results[at]) for at in order]
    outputs = {at: _common_value(call, [initial[at], results[at]], mark, symbols, at not in carried) for at in order}
    starts = [call.builder.fresh_copy(initial[at]) for at in order]
    start = scalar.convert(True) if given is None else given
    call.builder.graph.nodes.append(
        Repeat(call.name, starts, list(outputs.values()), inner.graph, iteration, trips, start, going, symbols)
    )
    return [outputs[at] for at in range(len(results))]
