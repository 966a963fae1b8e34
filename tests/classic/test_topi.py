"""topi against NumPy and PyTorch, under the plain and the default schedules, and its gradients."""

import numpy as np
import pytest
from support.classic import evaluate, te, topi, tvm
from support.kernels import assert_close, random_array

torch = pytest.importorskip("torch")
F, nn, refs = torch.nn.functional, topi.nn, topi.testing
INDICES = np.int32([[5, -2], [0, 2]])
IMAGE, LAST = (2, 4, 7, 8), (2, 7, 8, 4)


def by_torch(function):
    return lambda *arrays: function(*map(torch.from_numpy, arrays)).numpy()


def channels_last(function, *order):
    """`order` takes the weights to PyTorch's layout."""
    return by_torch(lambda x, *w: function(x.permute(0, 3, 1, 2), *(t.permute(order) for t in w)).permute(0, 2, 3, 1))


# The operator, its reference, and each input as a shape or as the array itself.
CASES = {
    "broadcast": (
        lambda a, b: topi.maximum(a, b) * topi.subtract(2, b),
        lambda a, b: np.maximum(a, b) * (2 - b),
        (3, 1),
        (4,),
    ),
    "integers": (lambda i: topi.divide(i, 2) + topi.floor_mod(i, 3), lambda i: np.fix(i / 2) + i % 3, INDICES),
    "where": (
        lambda a: topi.where(topi.greater(a, 0), topi.sign(a), topi.clip(a, -1, 0)),
        lambda a: np.where(a > 0, 1, a.clip(-1, 0)),
        (9,),
    ),
    "sum": (lambda a: topi.sum(topi.elemwise_sum([a, a, topi.full_like(a, 1)])), lambda a: np.sum(2 * a + 1), (3, 4)),
    "min": (lambda a: topi.min(a, (0, -1), True), lambda a: a.min((0, -1), keepdims=True), (3, 4, 5)),
    "all": (lambda i: topi.all(topi.less(i, 3), 1), lambda i: (i < 3).all(1), INDICES),
    "argmax": (topi.argmax, np.argmax, (3, 4)),
    "last argmin": (lambda i: topi.argmin(topi.abs(i), 0, select_last_index=True), lambda i: [1, 1], INDICES),
    "views": (
        lambda a: topi.flip(topi.transpose(topi.squeeze(topi.expand_dims(a, -1, 2))), 1),
        lambda a: a.T[:, ::-1],
        (3, 4),
    ),
    "short reshape": (lambda a: topi.reshape(a, (2, 4)), lambda a: a.ravel()[:8].reshape(2, 4), (3, 4)),
    "slice": (lambda a: topi.strided_slice(a, [-1, 1], [0, 99], [-2, 2]), lambda a: a[-1:0:-2, 1::2], (5, 6, 2)),
    "split": (
        lambda a: topi.stack(topi.split(a, 3, -1)[::-1], 1),
        lambda a: np.stack(np.split(a, 3, -1)[::-1], 1),
        (2, 6),
    ),
    "tile": (
        lambda a: topi.tile(topi.repeat(a, 2, 0), (2, 1, 3)),
        lambda a: np.tile(a.repeat(2, 0), (2, 1, 3)),
        (2, 3),
    ),
    "layout": (
        lambda a: topi.layout_transform(a, "NC2c", "CN3c"),
        lambda a: a.reshape(4, 2, 3).swapaxes(0, 1),
        (4, 3, 2),
    ),
    "take": (topi.take, lambda a, i: a.take(i, mode="clip"), (2, 2), INDICES),
    "take wrap": (
        lambda a, i: topi.take(a, i, 1, mode="wrap"),
        lambda a, i: a.take(i, 1, mode="wrap"),
        (2, 3, 4),
        INDICES,
    ),
    "gather": (lambda a, i: topi.gather(a, 0, i), lambda a, i: refs.gather_python(a, 0, i), (6, 2), INDICES),
    "gather_nd": (topi.gather_nd, refs.gather_nd_python, (6, 3, 2), INDICES),
    "one_hot": (
        lambda i: topi.one_hot(i, 2, -1, 3, 1, "float32"),
        lambda i: refs.one_hot(i, 2, -1, 3, 1, "float32"),
        INDICES,
    ),
    "arange": (lambda a: topi.arange(1, 2, 0.4) + topi.shape(a), lambda a: np.arange(1, 2, 0.4) + a.shape, (2, 3, 4)),
    "meshgrid": (lambda *a: topi.stack(topi.meshgrid(a, "xy")), lambda *a: np.stack(np.meshgrid(*a)), (2,), (3,), (4,)),
    "collapse": (lambda a: topi.collapse_sum(a, (3, 1)), lambda a: a.sum((0, 2))[:, None], (2, 3, 4)),
    "batch_norm": (
        lambda x, a, b: nn.batch_norm(x, a, b, a, topi.exp(b))[0],
        by_torch(lambda x, a, b: F.batch_norm(x, a, b.exp(), a, b)),
        IMAGE,
        (4,),
        (4,),
    ),
    "einsum": (lambda a, b: topi.einsum("iij,jk", a, b), lambda a, b: np.einsum("iij,jk", a, b), (3, 3, 4), (4, 2)),
    "tensordot": (
        lambda a, b: topi.tensordot(a, b, ((0, 2), (1, 0))),
        lambda a, b: np.tensordot(a, b, ((0, 2), (1, 0))),
        (2, 3, 4),
        (4, 2, 5),
    ),
    "matmul": (lambda a, b: topi.matmul(a, b, True), lambda a, b: a.T @ b, (3, 4), (3, 5)),
    "cumsum": (topi.cumsum, np.cumsum, (3, 4)),
    "argsort": (lambda a: topi.argsort(a, axis=0) + topi.sort(a), lambda a: a.argsort(0) + np.sort(a), (5, 4)),
    "dense": (nn.dense, by_torch(F.linear), (3, 5), (4, 5), (4,)),
    "batch_matmul": (nn.batch_matmul, refs.batch_matmul, (1, 3, 5), (2, 4, 5)),
    "softmax": (
        lambda a: nn.softmax(a, 0) + nn.log_softmax(a),
        by_torch(lambda a: a.softmax(0) + a.log_softmax(1)),
        (3, 5),
    ),
    "layer_norm": (
        lambda *a: nn.layer_norm(*a, [1]),
        by_torch(lambda a, *w: F.layer_norm(a, (5,), *w)),
        (3, 5),
        (5,),
        (5,),
    ),
    "prelu": (
        lambda a, s: nn.leaky_relu(nn.prelu(a, s), 0.1),
        by_torch(lambda a, s: F.leaky_relu(F.prelu(a, s), 0.1)),
        IMAGE,
        (4,),
    ),
    "pad": (
        lambda a: nn.pad(nn.dilate(a, (1, 3)), (1, 0), (0, 2), 7),
        lambda a: np.pad(refs.dilate_python(a, (1, 3)), ((1, 0), (0, 2)), constant_values=7),
        (3, 4),
    ),
    "conv": (
        lambda x, w: nn.conv2d(x, w, (2, 1), (1, 2), (1, 2)),
        by_torch(lambda x, w: F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2))),
        IMAGE,
        (3, 4, 3, 3),
    ),
    "conv same": (
        lambda x, w: nn.conv2d_nchw(x, w, 1, "SAME", 1),
        by_torch(lambda x, w: F.conv2d(F.pad(x, (2, 1, 1, 0)), w)),
        IMAGE,
        (3, 4, 2, 4),
    ),
    "conv nhwc": (
        lambda x, w: nn.conv2d(x, w, 2, 1, 1, "NHWC"),
        channels_last(lambda x, w: F.conv2d(x, w, None, 2, 1), 3, 2, 0, 1),
        LAST,
        (3, 3, 4, 5),
    ),
    "conv hwcn": (
        lambda x, w: nn.conv2d_hwcn(x, w, 1, 1, 1),
        lambda x, w: refs.conv2d_hwcn_python(x, w, 1, 1),
        (6, 6, 3, 2),
        (3, 3, 3, 4),
    ),
    "conv groups": (
        lambda x, w: nn.group_conv2d_nchw(x, w, 1, 0, 1, 2),
        lambda x, w: refs.conv2d_nchw_python(x, w, 1, 0, 2),
        IMAGE,
        (6, 2, 3, 3),
    ),
    "depthwise": (
        lambda x, w: nn.depthwise_conv2d_nchw(x, w, 1, 1, 1),
        by_torch(lambda x, w: F.conv2d(x, w.reshape(8, 1, 3, 3), None, 1, 1, 1, 4)),
        IMAGE,
        (4, 2, 3, 3),
    ),
    "depthwise nhwc": (
        lambda x, w: nn.depthwise_conv2d_nhwc(x, w, 2, "SAME", 1),
        lambda x, w: refs.depthwise_conv2d_python_nhwc(x, w, 2, "SAME"),
        LAST,
        (3, 3, 4, 2),
    ),
    "conv1d": (
        lambda x, w: nn.conv1d(x, w, 2, 1, 2),
        lambda x, w: refs.conv1d_ncw_python(x, w, 2, 1, 2),
        (2, 3, 9),
        (4, 3, 3),
    ),
    "conv3d": (
        lambda x, w: nn.conv3d_ncdhw(x, w, 1, 1, 1, 1),
        by_torch(lambda x, w: F.conv3d(x, w, None, 1, 1)),
        (1, 2, 3, 4, 5),
        (2, 2, 3, 3, 3),
    ),
    "transposed": (
        lambda x, w: nn.conv2d_transpose_nchw(x, w, (2, 2), 1, "float32", (1, 0)),
        by_torch(lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, (1, 0))),
        IMAGE,
        (4, 3, 3, 3),
    ),
    "transposed reference": (
        lambda x, w: nn.conv2d_transpose_nchw(x, w, 2, (1, 0, 0, 1), "float32", 1),
        lambda x, w: refs.conv2d_transpose_nchw_python(x, w, 2, (1, 0, 0, 1), 1),
        IMAGE,
        (4, 3, 3, 2),
    ),
    "winograd": (
        lambda x, w: nn.conv2d.conv2d_winograd_nhwc(x, w, 1, 1, 1, "float32"),
        lambda x, w: refs.conv2d_nhwc_python(x, w, 1, 1),
        LAST,
        (3, 3, 4, 5),
    ),
    "max pool": (
        lambda x: nn.pool2d(x, (3, 2), (2, 2), (1, 1), (1, 0, 1, 0), "max", True),
        by_torch(lambda x: F.max_pool2d(x, (3, 2), 2, (1, 0), 1, True)),
        IMAGE,
    ),
    "avg pool": (
        lambda x: nn.pool(x, (3, 3), (2, 2), (1,) * 4, "avg", layout="NHWC"),
        channels_last(lambda x: F.avg_pool2d(x, 3, 2, 1)),
        LAST,
    ),
    "pool reference": (
        lambda x: nn.pool1d(x, [3], [2], [2], [2, 1], "avg", True, "NWC", False),
        lambda x: refs.poolnd_python(x, [3], [2], [2], [2], [1], "avg", False, True, layout="NWC"),
        (2, 9, 3),
    ),
    "adaptive pool": (
        lambda x: nn.adaptive_pool(x, (3, 5), "avg") + nn.global_pool(x, "max"),
        by_torch(lambda x: F.adaptive_avg_pool2d(x, (3, 5)) + x.amax((2, 3), True)),
        IMAGE,
    ),
    "upsampling": (lambda x: nn.upsampling(x, 2, 3), by_torch(lambda x: F.interpolate(x, scale_factor=(2, 3))), IMAGE),
}
SCHEDULED = ["sum", "argmax", "take", "cumsum", "dense", "softmax", "conv", "depthwise", "max pool", "adaptive pool"]


def inputs_of(name, rng):
    arrays = [given if isinstance(given, np.ndarray) else random_array(rng, given) for given in CASES[name][2:]]
    return [te.placeholder(array.shape, array.dtype.name) for array in arrays], arrays


@pytest.mark.parametrize(("name", "scheduled"), [(name, False) for name in CASES] + [(n, True) for n in SCHEDULED])
def test_operators(name, scheduled, rng):
    (operator, reference), (tensors, arrays) = CASES[name][:2], inputs_of(name, rng)
    result = operator(*tensors)
    with tvm.target.Target("llvm"):
        schedule = topi.x86.schedule_whatever_it_is([result]) if scheduled else None
    assert_close(evaluate(tensors, result, arrays, schedule), reference(*arrays), 1e-4)
    assert [size.value for size in result.shape] == list(np.shape(reference(*arrays)))


@pytest.mark.parametrize("name", ["short reshape", "split", "take", "einsum", "softmax", "conv1d", "pool reference"])
def test_gradients_as_old_tests_check_them(name, rng):
    tensors, arrays = inputs_of(name, rng)
    result = topi.tanh(CASES[name][0](*tensors))
    floats = [tensor for tensor in tensors if tensor.dtype == "float32"]
    gradients = te.gradient(result, floats, head=topi.full_like(result, 1.0))
    found = [tvm.nd.empty(gradient.shape) for gradient in gradients]
    tvm.build(te.create_schedule([g.op for g in gradients]), [*gradients, *tensors])(*found, *arrays)
    forward, out = tvm.build(te.create_schedule(result.op), [result, *tensors]), tvm.nd.empty(result.shape)
    tvm.testing.check_numerical_grads(
        lambda *values: forward(out, *values) or out.numpy().sum(), arrays, [array.numpy() for array in found]
    )


@pytest.mark.parametrize(("tile", "side"), [(2, 3), (4, 3), (3, 5), (8, 7)])
def test_winograd_matrices(tile, side, rng):
    A, B, G = (evaluate([], m, []) for m in nn.winograd_util.winograd_transform_matrices(tile, side, "float64"))
    kernel, data = rng.standard_normal((side, side)), rng.standard_normal((tile + side - 1,) * 2)
    expected = F.conv2d(torch.from_numpy(data)[None], torch.from_numpy(kernel)[None, None])[0].numpy()
    assert_close(A.T @ ((G @ kernel @ G.T) * (B.T @ data @ B)) @ A, expected, 1e-7)
    if side == 3:
        assert A[:-1, 1].tolist() == [0, -1, 1, 0.5, -2][: tile + 1]


@pytest.mark.parametrize("blocked", [False, True])
def test_sparse_dense(blocked, rng):
    w, x = topi.sparse.utils.random_bsr_matrix(12, 8, 3, 2, 0.4, "float32"), random_array(rng, (5, 8))
    w = w if blocked else w.tocsr()
    arrays = [x, w.data, w.indices, w.indptr]
    tensors = [te.placeholder(array.shape, array.dtype.name) for array in arrays]
    assert_close(evaluate(tensors, nn.sparse_dense(*tensors, sparse_lhs=True), arrays), w @ x.T)


def test_a_convolution_keeps_the_stages_that_people_schedule():
    conv = nn.conv2d_nchw(te.placeholder((1, 4, 6, 6)), te.placeholder((2, 4, 3, 1)), 1, 0, 1)
    biased = conv + te.placeholder((2, 1, 1))
    out = nn.relu(biased)
    s, seen = te.create_schedule(out.op), []
    topi.utils.traverse_inline(s, out.op, seen.append)
    assert (s.outputs[0].output(0), out.op in s.outputs, conv.op in s.outputs) == (out, True, False)
    assert seen == [conv.op, biased.op, out.op]
    assert [stage.tensors[0] for stage in s.stages if stage.inlined] == [biased]
    assert (conv.op.tag, "pad" in conv.op.input_tensors[0].op.tag) == ("conv2d_nchw", True)
    assert [axis.dom.extent.value for axis in conv.op.reduce_axis] == [4, 3, 1]


def test_options_that_would_be_misread_are_refused():
    image = te.placeholder((1, 2, te.var("height"), 4))
    with pytest.raises(ValueError, match="not 'sum'"):
        nn.global_pool(image, "sum")
    with pytest.raises(tvm.TVMError, match=r"symbolic size height by 1\.5"):
        nn.upsampling(image, 1.5, 2)
