"""A user's formula gets Winograd's and Strassen's algorithms by its structure, and never mixes samples."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.kernels import assert_close, call, random_array

import tilewright as tw
from tilewright import te
from tilewright.analysis.evaluate import evaluate
from tilewright.search.lookup import record_of
from tilewright.search.records import BEST, RecordStore

WINOGRAD = ["direct", "winograd2", "winograd4", "winograd6"]


def convolution(image="nchw", weights="kcrs", padding="stage", stride=1, dilation=1, flip=False, **sizes):
    """The tensors of a 3x3 convolution with a bias and a ReLU, and NumPy's answer. Each letter is an axis."""
    size = {"n": 2, "c": 8, "k": 9, "h": 7, "w": 10, "r": 3, "s": 3} | sizes
    pad, start = (0 if padding == "none" else dilation), (-1 if padding == "centred" else 0)
    X, W = (te.placeholder([size[axis] for axis in order]) for order in (image, weights))
    bias, result = te.placeholder((size["k"],)), image.replace("c", "k")
    c, r, s = te.reduce_axis((0, size["c"])), *(te.reduce_axis((start, start + 3)) for _ in "rs")

    def shifted(at):
        at = at | {"h": at["h"] - pad, "w": at["w"] - pad}
        return te.all(at["h"] >= 0, at["h"] < size["h"], at["w"] >= 0, at["w"] < size["w"]), X[[at[a] for a in image]]

    padded = te.compute(
        [size[axis] + 2 * pad * (axis in "hw") for axis in image],
        lambda *i: te.if_then_else(*shifted(dict(zip(image, i, strict=True))), 0),
    )

    def element(*i):
        at = dict(zip(result, i, strict=True)) | {"c": c, "r": r - start, "s": s - start}
        weight = W[[at[axis] for axis in weights]]
        at |= {a: at[a] * stride + (2 - at[tap] if flip else at[tap]) * dilation for a, tap in ("hr", "ws")}
        inside, pixel = shifted(at)
        if padding == "where":
            return te.max(te.sum(pixel * weight, [c, r, s], where=inside) + bias[at["k"]], 0)
        pixel = {"none": pixel, "stage": padded[[at[a] for a in image]]}.get(padding, te.if_then_else(inside, pixel, 0))
        return te.max(te.sum(weight * pixel, [r, c, s]) + bias[at["k"]], 0)

    def reference(x, w, b):
        x = np.pad(np.einsum(f"{image}->{'n' * ('n' in image)}chw", x), [(0, 0)] * (x.ndim - 2) + [(pad, pad)] * 2)
        windows = sliding_window_view(x, [2 * dilation + 1] * 2, (-2, -1))[..., ::stride, ::stride, :, :]
        taps = windows[..., :: -dilation if flip else dilation, :: -dilation if flip else dilation].astype(float)
        y = np.einsum(f"{'n' * ('n' in image)}chwrs,{weights}->{result}", taps, w, optimize=True)
        return np.maximum(y + b.reshape([-1 if axis == "k" else 1 for axis in result]), 0)

    counts = size | {axis: (size[axis] + 2 * pad - 2 * dilation - 1) // stride + 1 for axis in "hw"}
    return [X, W, bias, te.compute([counts[axis] for axis in result], element)], reference


def product(rows=98, columns=256, depth=258, **labels):
    A, B, k = te.placeholder((rows, depth)), te.placeholder((depth, columns)), te.reduce_axis((0, depth))
    return [A, B, te.compute((rows, columns), lambda i, j: te.sum(A[i, k] * B[k, j], k), **labels)]


def variants_of(tensors, **options):
    (task,) = tw.tasks(tensors, **options)
    return task.variants


def records_choosing(tensors, variant, folder):
    (task,) = tw.tasks(tensors)
    RecordStore(folder / "records.jsonl").add(record_of(task, task.default_of(variant), BEST, 1.0))
    return folder / "records.jsonl"


def run_variant(tensors, variant, arrays, shape, folder):
    kernel = tw.build(tensors, records=records_choosing(tensors, variant, folder), require_tuned=True)
    assert "products" in kernel.source("loops")
    return call(kernel, arrays, (shape, "float32"))[0]


def inputs_for(tensors, rng):
    return [random_array(rng, tensor.shape) for tensor in tensors[:-1]]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"image": "nhwc", "weights": "rsck", "padding": "inline"},
        {"image": "hwcn", "weights": "krsc", "padding": "none"},
        {"image": "chw", "weights": "csrk", "padding": "centred"},
        {"padding": "where", "dilation": 2},
        {"flip": True, "padding": "inline"},
        {"stride": 2, "c": 64, "k": 64, "n": 1},
        {"n": 3, "h": 3, "w": 3},
    ],
    ids=str,
)
def test_a_convolution_has_winograd_however_it_is_written(form, rng):
    tensors, reference = convolution(**form)
    (task,), arrays = tw.tasks(tensors), inputs_for(tensors, rng)
    assert task.variants == (["direct", "strided_winograd2", "strided_winograd4"] if "stride" in form else WINOGRAD)
    for variant in task.variants:
        (result,) = evaluate(task.formula(variant).outputs, dict(zip(tensors, arrays, strict=False)))
        assert_close(result, reference(*arrays), 1e-4)


@pytest.mark.parametrize("image", ["nchw", "nhwc"])
def test_winograd_runs_at_any_size_and_keeps_samples_apart(image, rng, tmp_path):
    tensors, reference = convolution(image, n=te.var("n"), h=te.var("h"))
    x = random_array(rng, [{"n": 3, "c": 8, "h": 9, "w": 10}[axis] for axis in image])
    arrays = [x, *inputs_for(tensors[1:], rng)]
    expected = reference(*arrays)
    clean = run_variant(tensors, "winograd4", arrays, expected.shape, tmp_path)
    assert_close(clean, expected, 1e-4)
    x[1] = np.nan
    np.testing.assert_array_equal(run_variant(tensors, "winograd4", arrays, clean.shape, tmp_path)[::2], clean[::2])


def test_other_windows_are_left_alone():
    X, W = te.placeholder((16, 14, 14)), te.placeholder((16, 16, 3, 3))
    c, r, s = (te.reduce_axis((0, n)) for n in (16, 3, 3))
    for element in (
        lambda k, h, w: te.max(X[c, h + r, w + s] * W[k, c, r, s], [c, r, s]),
        lambda k, h, w: te.sum(X[k, h + r, w + s] * W[k, c, r, s], [c, r, s]),
        lambda k, h, w: te.sum(X[c, h + r, w + s] * W[k, c, r, h % 3], [c, r, s]),
        lambda k, h, w: te.sum(X[c, h + r, w + s] * W[k, c, r, s], [c, r, s], where=r <= s),
        lambda k, h, w: te.sum(X[c, h + r, w + s] * W[k, c, r, s], [c, r, s], where=k < h),
        lambda k, h, w: te.sum(X[h, h + r, w + s] * W[k, c, r, s], [c, r, s]),
        lambda k, h, w: te.sum(X[h + 2 * r, h + r, w + s] * W[k, c, r, s], [c, r, s]),
    ):
        assert variants_of([X, W, te.compute((16, 12, 12), element)]) == ["direct"]


def test_winograd_is_the_default_only_where_its_transform_of_the_weights_pays():
    def default(**sizes):
        tensors, _ = convolution("nhwc", "rsck", n=1, **sizes)
        return tw.tasks(tensors, target="llvm -mcpu=znver4", threads=1)[0].default.variant

    assert default(c=64, k=64, h=56, w=56).startswith("winograd")
    assert default(c=512, k=512, h=2, w=2) == "direct"


def test_the_option_and_a_schedule_of_ones_own_keep_the_formula_as_written(tmp_path):
    tensors, _ = convolution()
    records = records_choosing(tensors, "winograd2", tmp_path)
    assert variants_of(tensors, fast_algorithms=False) == ["direct"]
    assert tw.tasks(tensors)[0].key == tw.tasks(tensors, fast_algorithms=False)[0].key
    assert "products" not in tw.build(tensors, records=records, fast_algorithms=False).source("loops")
    assert "products" not in tw.build(tensors, te.create_schedule(tensors[-1].op)).source("loops")


def reduced(C, *axes):
    steps = {axis: te.reduce_axis((0, C.shape[axis])) for axis in axes}
    shape = [1 if axis in steps else size for axis, size in enumerate(C.shape)]
    return te.compute(shape, lambda *i: te.max(C[[steps.get(at, x) for at, x in enumerate(i)]], list(steps.values())))


def test_strassen_needs_rows_and_columns_that_the_formula_combines_or_the_users_word():
    A, B, C = product()
    for kept_apart in ([C], [reduced(C, 0)], [reduced(C, 1)], [C, reduced(C, 0, 1)]):
        assert variants_of([A, B, *kept_apart]) == ["direct"]
    assert variants_of([A, B, reduced(C, 0, 1)]) == ["direct", "strassen"]
    declared = product(attrs={"one_sample": True})
    assert variants_of(declared) == ["direct", "strassen"]
    assert variants_of(declared, fast_algorithms=False) == ["direct"]


def test_strassen_on_two_matrices(rng, tmp_path):
    tensors = product(rows=97, attrs={"one_sample": True})
    a, b = inputs_for(tensors, rng)
    assert_close(run_variant(tensors, "strassen", [a, b], (97, 256), tmp_path), a.astype(float) @ b, 1e-4)


def test_strassen_on_a_batch_of_transposed_matrices_with_an_epilogue(rng, tmp_path):
    A, B, k = te.placeholder((2, 256, 96)), te.placeholder((258, 2, 256)), te.reduce_axis((0, 256))
    C = te.compute(
        (96, 2, 258), lambda i, n, j: te.sum(B[j, n, k] * A[n, k, i], k) - B[j, n, i], attrs={"one_sample": True}
    )
    a, b = inputs_for([A, B, C], rng)
    expected = np.einsum("nki,jnk->inj", a.astype(float), b, optimize=True) - b[..., :96].T
    a[1] = np.nan
    assert_close(run_variant([A, B, C], "strassen", [a, b], C.shape, tmp_path)[:, 0], expected[:, 0], 1e-4)
