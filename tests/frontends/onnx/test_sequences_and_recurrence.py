"""Sequences, Scan and recurrent layers, at lengths that only a run can tell."""

import numpy as np
import pytest
from support.kernels import random_array
from support.models import assert_matches, parse, random_feed

import tilewright as tw
from tilewright.errors import ExecutionError


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'activations=["LeakyRelu","Tanh"], activation_alpha=[0.3]'),
        ("GRU", "linear_before_reset=0"),
        ("GRU", "linear_before_reset=1, clip=0.7"),
        ("LSTM", "input_forget=0"),
        ("LSTM", "input_forget=1"),
    ],
)
def test_bidirectional_layers_over_sequences_of_unequal_length(op, attributes, rng):
    rows, is_lstm = {"RNN": 5, "GRU": 15, "LSTM": 20}[op], op == "LSTM"
    shapes = {"w": (2, rows, 3), "r": (2, rows, 5), "b": (2, 2 * rows), "p": (2, 15)}
    outputs, extra = ("y, h, c", ", start, p") if is_lstm else ("y, h", "")
    model = parse(
        f"""(float[t,n,3] x, int32[n] lengths, float[2,n,5] start) => ({outputs}) {{
            {outputs} = {op}<hidden_size=5, direction="bidirectional", {attributes}>(x, w, r, b, lengths, start{extra})
        }}""",
        **{name: random_array(rng, shape) / 2 for name, shape in shapes.items()},
    )
    compiled = tw.compile(model)
    for lengths in ([1], [6, 2, 4]):
        feed = random_feed(model, rng, t=max(lengths), n=len(lengths)) | {"lengths": np.int32(lengths)}
        assert_matches(model, feed, compiled)


def test_a_scan_along_other_axes_and_backwards(rng):
    model = parse("""(float[2] start, float[2,t] x, float[t,2] z) => (last, y) {
        last, y = Scan(start, x, z) <num_scan_inputs=2, scan_input_axes=[1,0], scan_input_directions=[0,1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] old, float[2] a, float[2] b) => (float[2] new, float[2] out) {
                new = Add(old, a)
                out = Mul(new, b)
            }>
    }""")
    assert assert_matches(model, random_feed(model, rng, t=5)).outputs[1].shape == (2, "t")


@pytest.mark.parametrize(
    ("insertion", "item", "joining"),
    [
        ("old, item", "Identity(row)", "axis=1, new_axis=1"),
        ("old, item", "Tile(row, repeats)", "axis=1"),
        ("old, item, zero", "Tile(row, repeats)", "axis=-1"),
    ],
)
def test_a_list_built_in_a_loop(insertion, item, joining, rng):
    model = parse(f"""(float[n,2,3] x) => (y) {{
        rows = SplitToSequence<keepdims=0>(x)
        count = SequenceLength(rows)
        none = SequenceEmpty()
        all = Loop(count, yes, none) <body = b (int64 i, bool on, seq(float[]) old) => (bool again, seq(float[]) new) {{
            again = Identity(on)
            row = SequenceAt(rows, i)
            spread = Mul(i, columns)
            repeats = Add(spread, ones)
            item = {item}
            new = SequenceInsert({insertion})
        }}>
        y = ConcatFromSequence<{joining}>(all)
    }}""", yes=True, zero=0, ones=[1, 1], columns=[0, 1])  # fmt: skip
    compiled = tw.compile(model)
    for length in (1, 4):
        assert_matches(model, random_feed(model, rng, n=length), compiled)
    with pytest.raises(ExecutionError, match="the sequence is empty"):
        compiled.run(random_feed(model, rng, n=0))


def test_splitting_erasing_and_reading_at_positions_from_data(rng):
    model = parse("""(float[2,n] x, int64 i, int64 j) => (y) {
        parts = SplitToSequence<axis=1>(x, three)
        rest = SequenceErase(parts, i)
        y = SequenceAt(rest, j)
    }""", three=3)  # fmt: skip
    compiled, x = tw.compile(model), random_array(rng, (2, 11))
    for i, j in [(0, 0), (1, -1), (-1, 2)]:
        assert_matches(model, {"x": x, "i": np.array(i), "j": np.array(j)}, compiled)
    with pytest.raises(ExecutionError, match="in node 'y': the position is outside the sequence"):
        compiled(x, 0, 3)


def test_a_sequence_is_a_port_for_each_tensor():
    model = parse("(seq(float[]) x) => (y) { y = SequenceInsert(x, w, first) }", w=np.float32([7]), first=0)
    compiled = tw.compile(model, shapes={"x": [(2,), ("n",)]})
    assert [port.name for port in (*compiled.inputs, *compiled.outputs)] == ["x.0", "x.1", "y.0", "y.1", "y.2"]
    assert [array.tolist() for array in compiled([1.0, 2.0], [3.0])] == [[7], [1, 2], [3]]
