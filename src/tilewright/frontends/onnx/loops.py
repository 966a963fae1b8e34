"""Builds the subgraphs of branches and loops, whose results may differ in shape from path to path."""

from collections.abc import Callable, Collection, Sequence

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode
from tilewright.frontends.onnx.views import filled, reshaped, sliced
from tilewright.graph.model import Repeat, Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ops import shapes

# From the node inside the loop, the iteration's number and the carried values, to whether to go on and the results.
Step = Callable[[OnnxNode, Var, list[Value]], tuple[Expr | bool, list[Value]]]


def outlives(size: Size, mark: Var) -> bool:
    """Whether `size` means something outside a subgraph that was begun just after `mark` was made."""
    return all(var.serial < mark.serial for var in arith.index(size).vars)


def common_value(
    call: OnnxNode, candidates: Sequence[Value], mark: Var, symbols: list[Var], rows_vary: bool = False
) -> Value:
    """A value that can stand for any of the candidates. Where they differ it has new `symbols`."""
    first = candidates[0]
    if any((other.ndim, other.dtype) != (first.ndim, first.dtype) for other in candidates):
        raise ModelError(
            f"the rank or element type of {first.name!r} depends on the path taken, which is not supported; "
            "if sizes decide the path, fix them with shapes="
        )
    shape: list[Size] = []
    for dim, size in enumerate(first.shape):
        if (
            outlives(size, mark)
            and all(arith.same(size, other.shape[dim]) for other in candidates)
            and not (rows_vary and dim == 0)
        ):
            shape.append(size)
        else:
            symbols.append(call.builder.new_symbol())
            shape.append(symbols[-1])
    return Value(call.name, tuple(shape), first.dtype)


def repeat(
    call: OnnxNode,
    trips: Size,
    start: Expr | bool,
    initial: Sequence[Value],
    step: Step,
    appended: Collection[int] = (),
) -> list[Value]:
    """The final value of each of `initial`, then the further results of `step`, stacked over the iterations.

    For the positions `appended`, a step gives only new rows, and must not look at the value that it gets.
    """
    initial = list(initial)
    carried = [at for at in range(len(initial)) if at not in appended]
    mark, iteration = Var("mark"), Var("iteration")

    # A dimension that the body changes becomes a symbol, which may in turn change others.
    # That is remembered for when an outer loop starts over, or nested loops would take exponential time.
    symbols: list[Var] = []
    current = [Value(value.name, value.shape, value.dtype) for value in initial]
    for at, dim in sorted(
        varying := call.builder.notes.maps[-1].setdefault(("varying", call.name, len(initial)), set())
    ):
        if at in carried and dim < current[at].ndim:
            symbols.append(call.builder.new_symbol())
            current[at].shape = tuple(shapes.replaced(current[at].shape, dim, symbols[-1]))
    changed = True
    while changed:
        inner, changed = call.nested(), False
        going, results = step(inner, iteration, current)
        for at in carried:
            value = current[at]
            for dim, size in enumerate(common_value(call, [value, results[at]], mark, []).shape):
                if not arith.same(size, value.shape[dim]) and value.shape[dim] not in set(symbols):
                    assert isinstance(size, Var)
                    value.shape, changed = tuple(shapes.replaced(value.shape, dim, size)), True
                    symbols.append(size)
                    varying.add((at, dim))

    for at in range(len(initial), len(results)):  # A stacked result is a row appended to an empty start.
        row = results[at]
        results[at] = reshaped(inner, row, [1, *row.shape])
        initial.append(filled(call, [0, *(size if outlives(size, mark) else 0 for size in row.shape)], 0, row.dtype))
    body, order = inner.builder.graph, [*carried, *(at for at in range(len(results)) if at not in carried)]
    body.inputs, body.outputs = [current[at] for at in carried], [inner.builder.fresh_copy(results[at]) for at in order]
    outputs = {at: common_value(call, [initial[at], results[at]], mark, symbols, at not in carried) for at in order}
    starts, (first, then) = [call.builder.fresh_copy(initial[at]) for at in order], map(scalar.convert, (start, going))
    call.builder.graph.nodes.append(
        Repeat(call.name, starts, list(outputs.values()), body, iteration, trips, first, then, symbols)
    )
    return [outputs[at] for at in range(len(results))]


def scan(
    call: OnnxNode, trips: Size, initial: Sequence[Value], step: Callable[[OnnxNode, Var, list[Value]], list[Value]]
) -> list[Value]:
    """A `repeat` that never ends early, so that its stacked results are known to have `trips` rows."""
    results = repeat(call, trips, True, initial, lambda *arguments: (True, step(*arguments)))
    return [x if at < len(initial) else sliced(call, x, 0, 0, trips) for at, x in enumerate(results)]
