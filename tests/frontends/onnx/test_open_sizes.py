"""A model whose sizes are open accepts, refuses and computes what the same model does with them fixed."""

import re

import numpy as np
import pytest
from onnx import numpy_helper
from support.models import parse
from support.operator_table import EXEMPT, TABLE, call

import tilewright as tw
from tilewright import te
from tilewright.errors import ExecutionError, ModelError
from tilewright.frontends.custom import OPERATORS
from tilewright.frontends.onnx import import_model
from tilewright.frontends.onnx.builtin import CONVERTERS
from tilewright.ops.requirements import deferred_requirements


def variations(valid):
    """The valid sizes; then each changed alone, and together with those equal to it."""
    groups = [[name] for name in valid] + [[n for n in valid if valid[n] == size] for size in set(valid.values())]
    changed = [
        valid | dict.fromkeys(group, size)
        for group in groups
        for size in (0, 1, 2, max(valid[group[0]] - 1, 0), valid[group[0]] + 1)
    ]
    every = [valid, *changed, dict.fromkeys(valid, 0), dict.fromkeys(valid, 1)]
    return list({tuple(sizes.values()): sizes for sizes in every}.values())


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (ModelError, ExecutionError) as error:
        return error


def folded(use, feed):
    """The outputs with the inputs as constants, which takes no compiling; None if importing leaves work to a run."""
    model = use.model()
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in feed.items())
    nodes = import_model(model).nodes
    copied = [node.inputs[0].known for node in nodes if getattr(node, "op", "") == "Identity"]
    return copied if len(copied) == len(nodes) and all(array is not None for array in copied) else None


def disagreement(use, compiled, sizes, rng, may_compile):
    model, feed, shapes = use.model(), use.feed(sizes, rng), use.shapes(sizes)
    got, graph = outcome(compiled.run, feed), outcome(import_model, model, shapes)
    if isinstance(got, Exception):
        text, cause = str(got), str(got).partition("; the input")[0]
        if not re.match(r"in node '.*': .*(\d|empty|zero)", text) or re.search(r"\b(\w+_\d|n\d+)\b", cause):
            return f"the error lacks the node or the actual sizes: {got}"
        # Only for a constant does Reshape take 0 to mean the input's size; no exporter means that by an open one.
        if isinstance(graph, Exception) or "would stand for" in str(got):
            return None
    elif isinstance(graph, Exception):
        return f"only open sizes run; fixed ones give: {graph}"
    expected = folded(use, feed)
    if expected is None and (may_compile or (isinstance(got, Exception) and "out of range" not in str(got))):
        expected = outcome(tw.compile(model, shapes=shapes).run, feed)
    if isinstance(got, Exception):
        return f"only fixed sizes run; open ones give: {got}" if isinstance(expected, list) else None
    if isinstance(expected, Exception):
        return f"only open sizes run; fixed ones give: {expected}"
    for at, (result, output) in enumerate(zip(got, graph.outputs, strict=True)):
        if all(isinstance(size, int) for size in output.shape) and result.shape != output.shape:
            return f"the shape is {result.shape}, but {output.shape} with fixed sizes"
        step = 1 if result.dtype == "uint8" else 1e-4  # A requantised value may round either way.
        if expected and not np.allclose(result, expected[at], 1e-4, step, equal_nan=True):
            return f"the result is {result}, but {expected[at]} with fixed sizes"
    return None


@pytest.mark.parametrize("name", TABLE)
def test_open_and_fixed_sizes_agree(name, rng, request):
    use = TABLE[name]
    with deferred_requirements() as dropped:
        import_model(use.model())
    assert not dropped, "a converter calls `ops` outside Builder.checking"
    compiled = tw.compile(use.model(), threads=1)
    compiled.run(use.feed(use.open_sizes, rng))
    faults = [
        f"{use.shapes(sizes)}: {fault}"
        for sizes in variations(use.open_sizes)
        if (fault := disagreement(use, compiled, sizes, rng, request.config.getoption("long")))
    ]
    assert not faults, "\n".join(faults)


def test_the_table_has_every_converter():
    ops = {(node.domain, node.op_type) for use in TABLE.values() for node in use.model().graph.node}
    covered = {converter for key, converter in CONVERTERS.items() if key in ops or key[1] in EXEMPT}
    assert [key for key, converter in CONVERTERS.items() if converter not in covered] == []


def test_a_window_that_does_not_fit_is_named_with_both_sizes(rng):
    use = TABLE["classifier"]
    compiled = tw.compile(use.model())
    for side in (4, 6):
        with pytest.raises(ExecutionError, match=f"in node 'c': a window of 7 does not fit in a dimension of {side}"):
            compiled.run(use.feed(dict.fromkeys(use.open_sizes, side), rng))


def test_no_stage_of_a_users_formula_has_a_negative_size(monkeypatch):
    def tail_sum(x):
        tail = te.compute((x.shape[0] - 3,), lambda i: x[i + 3], name="tail")
        k = te.reduce_axis((0, tail.shape[0]))
        return te.compute((1,), lambda _: te.sum(tail[k], axis=k))

    monkeypatch.setitem(OPERATORS, ("com.microsoft", "TailSum"), tail_sum)
    compiled = tw.compile(call("ms.TailSum", x="f 5").model())
    assert [compiled(np.ones(size, "float32")).item() for size in (3, 5)] == [0, 2]
    with pytest.raises(ExecutionError, match="in node 'y': a dimension of 'tail' would be negative: -2"):
        compiled(np.ones(1, "float32"))


# A node, its operands but the last, and values for that one, which decides sizes.
DECIDED_BY_DATA = {
    "Reshape": ({"x": "f 1! 1!"}, [[-1, -1], [-2, 1], [0, -1], [1, 2], [-1, 1]]),
    "Expand": ({"x": "f 1! 3!"}, [[2, 1], [-1, 3], [0, 3], [2, 2]]),
    "Tile": ({"x": "f 2! 3!"}, [[2, 0], [-1, 1], [1, 2]]),
    'Pad<mode="edge">': ({"x": "f 3!"}, [[-2, -2], [-3, 1], [1, -1], [-1, -2], [2, -4]]),
    "y, z = Split": ({"x": "f 3!"}, [[4, -1], [1, 1], [0, 3]]),
    "y, z = TopK": ({"x": "f 3!"}, [[-1], [0], [3], [4]]),
    "ConstantOfShape": ({}, [[2, 0], [-1, -1], [0, -1]]),
    "Squeeze": ({"x": "f 1! 2! 1!"}, [[0, 2], [0, 1], [0, -3], [0, 3]]),
    "Range": ({"start": 5, "limit": 1}, [0, 2, -3]),
    "Resize": ({"x": "f 4!", "_roi": None}, [[-1.0], [0.0], [0.1], [1.5], [float("nan")], [float("inf")]]),
}


@pytest.mark.parametrize("text", DECIDED_BY_DATA)
def test_sizes_from_inputs_and_from_constants_agree(text, rng):
    operands, values = DECIDED_BY_DATA[text]
    example = np.asarray(values[0])
    kind, dtype = ("f", "float32") if example.dtype == float else ("l", "int64")
    compiled = tw.compile(call(text, **operands, last=kind + "".join(f" {n}!" for n in example.shape)).model())
    for value in values:
        use = call(text, **operands, last=value)
        feed = use.feed({}, rng)
        got, fixed = outcome(compiled.run, feed | {"last": np.asarray(value, dtype)}), outcome(tw.compile, use.model())
        assert isinstance(got, Exception) == isinstance(fixed, Exception), (value, got, fixed)
        if not isinstance(got, Exception):
            for result, expected in zip(got, fixed.run(feed), strict=True):
                np.testing.assert_array_equal(result, expected, strict=True)


def test_no_stage_of_a_kernel_has_a_negative_size():
    x = te.placeholder((te.var("n"),), name="x")
    tail, k = te.compute((x.shape[0] - 3,), lambda i: x[i + 3], name="tail"), te.reduce_axis((0, x.shape[0] - 3))
    kernel, total = tw.build([x, te.compute((1,), lambda _: te.sum(tail[k], axis=k))]), np.zeros(1, "float32")
    kernel(np.ones(5, "float32"), total)
    assert total == 2
    with pytest.raises(ExecutionError, match="a dimension of 'tail' would be negative: -2"):
        kernel(np.ones(1, "float32"), total)


@pytest.mark.parametrize("shapes", [None, {"x": (2, 0, 4, 3)}], ids=["open", "fixed"])
def test_a_size_that_reshape_copies_cancels_even_if_it_is_zero(shapes):
    model = parse("(float[2,n,4,m] x) => (y) { to = Constant<value_ints=[0, 0, 3, -1]>() y = Reshape(x, to) }")
    assert tw.compile(model, shapes=shapes)(np.zeros((2, 0, 4, 3), "float32")).shape == (2, 0, 3, 4)
