"""What a model's open sizes are expected to be: as in the examples, or by a guess. Only speed depends on it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.analysis.work import DEFAULT_SIZE, typical
from tilewright.codegen.entry import ports_of
from tilewright.errors import InputError
from tilewright.graph.model import DefineSize, Graph, ReadSizes, Require, Value
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Buffer, Op, Size, Var
from tilewright.ir.rewrite import substitute
from tilewright.runtime.arrays import ordered_inputs

DEFAULT_BATCH, DEFAULT_IMAGE_SIDE, DEFAULT_LENGTH = 1, 224, 128
_LIKELY_CAP = 4096
# What a guess should leave in every layer. An image of 224 by 224 usually ends with 49 pixels.
_LEAST_LENGTH, _LEAST_PIXELS = 96, 32
_MOST_DOUBLINGS = 12


def guess_sizes(graph: Graph) -> dict[Var, int]:
    """The usual batch, image or length. Lengths and sides then double for as long as some layer is left tiny."""
    guesses: dict[Var, int] = {}
    for value in graph.inputs:
        for dim, size in enumerate(value.shape):
            if isinstance(size, Var):
                guesses.setdefault(size, _usual_size(value, dim))

    def doubled(times: int) -> dict[Var, int]:
        return with_derived(graph, {var: n if n == DEFAULT_BATCH else n << times for var, n in guesses.items()})

    shapes = {value.shape for node in _nodes(graph) for value in node.outputs}
    sizes = usual = doubled(0)
    if not (tiny := [shape for shape in shapes if _is_tiny(shape, usual)]):
        return usual
    largest = doubled(_MOST_DOUBLINGS)
    tiny = [shape for shape in tiny if not _is_tiny(shape, largest)]  # The others never grow.
    for times in range(1, _MOST_DOUBLINGS + 1):
        if not any(_is_tiny(shape, sizes) for shape in tiny):
            break
        if not _refusals(graph, larger := doubled(times)) <= _refusals(graph, sizes):
            break
        sizes = larger
    return sizes


def _usual_size(value: Value, dim: int) -> int:
    is_image = value.ndim >= 3 and value.shape[-3] in (1, 3) and dtypes.is_float(value.dtype)
    if is_image and dim >= value.ndim - 2:
        return DEFAULT_IMAGE_SIDE
    return DEFAULT_LENGTH if dim or value.ndim == 1 else DEFAULT_BATCH


def _nodes(graph: Graph) -> Iterator[Any]:
    return (node for part in graph.all_graphs() for node in part.nodes)


def _is_tiny(shape: Sequence[Size], sizes: Mapping[Var, int]) -> bool:
    opened = [count for size in shape if not isinstance(size, int) and (count := typical(size, sizes)) != 1]
    return math.prod(opened) < (_LEAST_PIXELS if len(opened) > 1 else _LEAST_LENGTH)


def _refusals(graph: Graph, sizes: Mapping[Var, int]) -> set[Require]:
    checks = (node for node in graph.nodes if isinstance(node, Require))
    return {node for node in checks if scalar.is_const(substitute(node.condition, sizes), 0)}


def with_derived(graph: Graph, given: Mapping[Var, int]) -> dict[Var, int]:
    """The `given` sizes, and those that follow from them."""
    sizes = dict(given)
    for node in _nodes(graph):
        if isinstance(node, DefineSize):
            sizes[node.symbol] = typical(node.definition, sizes) or DEFAULT_SIZE
        for size in (size for value in node.outputs for size in value.shape):
            # A count that the model caps, as in "the best 100", usually reaches its cap.
            if isinstance(size, Op) and size.name == "min" and isinstance(size.args[0], Var) and size.hi <= _LIKELY_CAP:
                sizes.setdefault(size.args[0], int(size.hi))
    return sizes


def as_expected(graph: Graph, guesses: Mapping[Var, int], expected: Mapping[Any, int]) -> dict[Var, int]:
    """The `guesses`, but for the symbols that are `expected` to be otherwise, themselves or by name."""
    if not expected:
        return dict(guesses)
    read = [symbol for node in _nodes(graph) if isinstance(node, ReadSizes) for symbol in node.symbols]
    known = {symbol: expected.get(symbol) or expected.get(symbol.name) for symbol in (*guesses, *read)}
    return with_derived(graph, {**guesses, **{symbol: size for symbol, size in known.items() if size}})


def example_feed(graph: Graph, examples: Any) -> dict[str, np.ndarray]:
    """A user's examples by the inputs' names. They may be a dict, a tuple in the inputs' order, or one array."""
    ports = ports_of([Buffer(value.name, value.shape, value.dtype) for value in graph.inputs])
    if not isinstance(examples, Mapping):
        listed = examples if isinstance(examples, tuple) else (examples,)
        if len(listed) != len(ports):
            names = ", ".join(port.name for port in ports)
            raise InputError(f"the model takes {len(ports)} inputs ({names}), but there are {len(listed)} examples")
        examples = {port.name: array for port, array in zip(ports, listed, strict=True)}
    feed = dict(zip((port.name for port in ports), ordered_inputs(ports, examples), strict=True))
    for port, array in zip(ports, feed.values(), strict=True):
        pairs = zip(port.shape, array.shape, strict=False)
        if array.ndim != len(port.shape) or any(isinstance(size, int) and size != n for size, n in pairs):
            raise InputError(f"{port.name!r} must be {port.describe()}, but its example has the shape {array.shape}")
    return feed


def sizes_in(graph: Graph, feed: Mapping[str, np.ndarray]) -> dict[Var, int]:
    pairs = (pair for value in graph.inputs for pair in zip(value.shape, feed[value.name].shape, strict=True))
    return {size: count for size, count in pairs if isinstance(size, Var) and count}
