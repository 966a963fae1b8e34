"""Relay graphs that are built by hand, against NumPy and PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.classic import auto_scheduler, autotvm, relay, te, tvm
from support.kernels import assert_close, random_array

nn, image, vision = relay.nn, relay.image, relay.vision


def run(function, *arrays):
    params = [relay.var(f"x{at}", shape=a.shape, dtype=a.dtype.name) for at, a in enumerate(arrays)]
    main = relay.Function(params, function(*params))
    results = relay.create_executor("graph", device=tvm.cpu(), target="llvm").evaluate(main)(*arrays)
    results = [each.numpy() for each in (results if isinstance(results, list) else [results])]
    kinds = getattr(main.ret_type, "fields", [main.ret_type])
    assert [relay.TensorType(each.shape, each.dtype.name) for each in results] == kinds
    return results


def nhwc(function):
    return lambda x, *rest: function(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)


X, M = (2, 4, 6, 6), (3, 5)
CASES = {
    "arithmetic": (
        lambda x, y: (x + y) * relay.const(2.0) - relay.exp(-y) / x,
        lambda x, y: (x + y) * 2 - (-y).exp() / x,
        M,
        (5,),
    ),
    "where": (
        lambda x, y: relay.where(x > y, relay.clip(x, 0, 0.5), relay.ones_like(y)),
        lambda x, y: torch.where(x > y, x.clamp(0, 0.5), 1),
        M,
        M,
    ),
    "cast": (lambda x: x.astype("float16").astype("float32"), lambda x: x.half().float(), M),
    "reductions": (
        lambda x: [
            relay.sum(x, 1, exclude=True),
            relay.mean(x, (0, 2), True),
            relay.std(x, -1, unbiased=True),
            relay.logsumexp(x, 0),
        ],
        lambda x: [x.sum((0, 2, 3)), x.mean((0, 2), True), x.std(-1), x.logsumexp(0)],
        X,
    ),
    "positions": (
        lambda x: [relay.argmax(x, 1), *relay.topk(x, 2), relay.argsort(x)],
        lambda x: [x.argmax(1), *x.topk(2), x.argsort()],
        M,
    ),
    "reshapes": (
        lambda x: [relay.reshape(x, shape) for shape in ((0, -1), (-3, -2), (0, -4, 2, -1, -2), -1)],
        lambda x: [x.reshape(shape) for shape in ((2, 144), (8, 6, 6), (2, 2, 2, 6, 6), -1)],
        X,
    ),
    "pieces": (
        lambda x: [
            relay.concatenate(relay.split(x, [1, 3], 1), 1),
            relay.stack([x, x], 1),
            relay.strided_slice(x, [1, 4], [3, 0], [1, -2]),
        ],
        lambda x: [x, torch.stack([x, x], 1), x[1:, [4, 2]]],
        M,
    ),
    "lookups": (
        lambda x: [
            relay.take(x, relay.const([4, 0]), 1),
            relay.adv_index([x, relay.const([2, 0]), relay.const(1)]),
            relay.shape_of(x),
        ],
        lambda x: [x[:, [4, 0]], x[[2, 0], 1], torch.tensor(M)],
        M,
    ),
    "scatters": (
        lambda x, y: [
            relay.scatter_elements(x, relay.const([[2, 0, 2, 1, 1]]), y, 0, "add"),
            relay.scatter_nd(x, relay.const([[1]]), y),
        ],
        lambda x, y: [x.scatter_add(0, torch.tensor([[2, 0, 2, 1, 1]]), y), torch.cat([x[:1], y, x[2:]])],
        M,
        (1, 5),
    ),
    "conv2d": (
        lambda x, w: nn.conv2d(x, w, (2, 1), (1, 0, 2, 1), groups=2),
        lambda x, w: F.conv2d(F.pad(x, (0, 1, 1, 2)), w, None, (2, 1), groups=2),
        X,
        (6, 2, 3, 3),
    ),
    "depthwise": (
        lambda x, w: nn.conv2d(x, w, groups=6, data_layout="NHWC", kernel_layout="HWOI"),
        nhwc(lambda x, w: F.conv2d(x, w.permute(2, 3, 0, 1).reshape(12, 1, 3, 3), groups=6)),
        X,
        (3, 3, 6, 2),
    ),
    "transposed": (
        lambda x, w: nn.conv2d_transpose(x, w, 2, 1, output_padding=1),
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1),
        X,
        (4, 3, 3, 3),
    ),
    "pools": (
        lambda x: [
            nn.max_pool2d(x, 3, 2, ceil_mode=True),
            nn.avg_pool2d(x, 2, padding=1, layout="NHWC"),
            nn.global_avg_pool2d(x),
            nn.adaptive_max_pool2d(x, 4),
        ],
        lambda x: [
            F.max_pool2d(x, 3, 2, ceil_mode=True),
            nhwc(F.avg_pool2d)(x, 2, 1, 1, False, False),
            x.mean((2, 3), True),
            F.adaptive_max_pool2d(x, 4),
        ],
        X,
    ),
    "products": (
        lambda x, w: [nn.softmax(nn.dense(x, w)), nn.batch_matmul(relay.expand_dims(x, 0), relay.expand_dims(w, 0))],
        lambda x, w: [(x @ w.T).softmax(-1), (x @ w.T)[None]],
        M,
        (7, 5),
    ),
    "norms": (
        lambda x, a, b: [
            nn.batch_norm(x, a, b, b, a * a)[0],
            nn.instance_norm(x, a, b),
            nn.group_norm(x, a, b, 2),
            nn.lrn(x, 3),
            nn.prelu(x, a),
        ],
        lambda x, a, b: [
            F.batch_norm(x, b, a * a, a, b),
            F.instance_norm(x, weight=a, bias=b),
            F.group_norm(x, 2, a, b),
            F.local_response_norm(x, 3, 1e-5, 0.75, 2),
            F.prelu(x, a),
        ],
        X,
        (4,),
        (4,),
    ),
    "images": (
        lambda x: [
            image.resize2d(x, (9, 4)),
            nn.upsampling(x, 2, 2),
            nn.depth_to_space(x, 2, mode="CRD"),
            nn.pad(x, ((0, 0), (0, 0), (1, 2), (2, 0)), pad_mode="reflect"),
        ],
        lambda x: [
            F.interpolate(x, (9, 4), mode="bilinear"),
            F.interpolate(x, scale_factor=2),
            F.pixel_shuffle(x, 2),
            F.pad(x, (2, 0, 1, 2), "reflect"),
        ],
        X,
    ),
    "sampling": (
        lambda x, t: [
            image.grid_sample(x, image.affine_grid(t, (3, 5))),
            image.crop_and_resize(x, relay.const([[0.0, 0, 1, 1]]), relay.const([1]), (4, 9), "NCHW"),
        ],
        lambda x, t: [
            F.grid_sample(x, F.affine_grid(t, (2, 4, 3, 5), True), align_corners=True),
            F.interpolate(x[1:], (4, 9), mode="bilinear", align_corners=True),
        ],
        X,
        (2, 2, 3),
    ),
    "regions": (
        lambda x: [
            vision.roi_pool(x, relay.const([[1.0, 0, 2, 3, 5]]), (2, 2), 1),
            vision.roi_align(x, relay.const([[0, 0.5, 0.5, 4.5, 4.5]]), (2, 2), 1, 2),
        ],
        lambda x: [F.max_pool2d(x[1:, :, 2:, :4], 2), F.avg_pool2d(x[:1, :, 1:5, 1:5], 2)],
        X,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_operators(name, rng):
    ours, theirs, *shapes = CASES[name]
    arrays = [random_array(rng, shape) for shape in shapes]
    expected = theirs(*map(torch.from_numpy, arrays))
    for result, right in zip(run(ours, *arrays), expected if isinstance(expected, list) else [expected], strict=True):
        np.testing.assert_allclose(result, right.numpy(), rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_integer_layers(rng, dtype):
    x, w = (rng.integers(-128, 128, shape).astype(dtype) for shape in (X, (3, 4, 3, 3)))
    (result,) = run(lambda x, w: nn.conv2d(x, w, out_dtype="int32"), x, w)
    np.testing.assert_array_equal(result, F.conv2d(torch.from_numpy(x).double(), torch.from_numpy(w).double()))


def test_detections():
    rows = [
        [0, 0.8, 0, 0, 10, 10],
        [1, 0.1, 0, 0, 9, 9],
        [0, 0.7, 1, 1, 10, 10],
        [1, 0.9, 0, 0, 10, 9],
        [-1, 1, 0, 0, 1, 1],
    ]
    table, none = np.array([rows], "float32"), [-1] * 6

    def suppressed(x):
        count, valid, places = vision.get_valid_counts(x, 0.2)
        options = (
            {"return_indices": False},
            {"return_indices": False, "force_suppress": True, "invalid_to_bottom": True},
        )
        kept = [vision.non_max_suppression(valid, count, places, **each) for each in options]
        return [count, *kept, *vision.non_max_suppression(valid, count, places)]

    count, by_class, across, indices, number = run(suppressed, table)
    assert (count.tolist(), indices.tolist(), number.tolist()) == ([3], [[3, 0, -1, -1, -1]], [[2]])
    assert_close(by_class[0], np.array([rows[3], rows[0], *[none] * 3], "float32"))
    assert_close(across[0], np.array([rows[3], *[none] * 4], "float32"))


def test_anchors_are_made_and_decoded():
    scores = np.array([[[0.9, 0.1], [0.005, 0.2], [0.001, 0.7]]], "float32")
    moves = np.array([[0, 0, 0, 0, 1, 0, 0, 5 * np.log(2)]], "float32")

    def decode(image, scores, moves):
        anchors = vision.multibox_prior(image, [0.5])
        return [anchors, *vision.multibox_transform_loc(scores, moves, anchors)]

    anchors, boxes, count = run(decode, np.zeros((1, 1, 1, 2), "float32"), scores, moves)
    np.testing.assert_allclose(anchors[0], [[0.125, 0.25, 0.375, 0.75], [0.625, 0.25, 0.875, 0.75]])
    np.testing.assert_allclose(boxes[0], [[1, 0.7, 0.65, 0, 0.9, 1], [-1] * 6], atol=1e-6)
    assert count.tolist() == [1]


def test_types_are_inferred_with_symbols_and_implied_weights():
    n = te.size_var("n")
    x, w = relay.var("x", relay.TensorType((n, 10, 224, 224))), relay.var("w")
    y = relay.testing.run_infer_type(nn.conv2d(x, w, kernel_size=(3, 3), padding=(1, 1), channels=2))
    assert y.checked_type == relay.TensorType((n, 2, 224, 224), "float32") != relay.TensorType((1, 2, 224, 224))
    assert (y.op.name, y.attrs.channels, y.args[1].checked_type.concrete_shape) == ("nn.conv2d", 2, (2, 10, 3, 3))
    assert "nn.conv2d(%x, %w, " in y.astext()
    assert nn.batch_flatten(y).checked_type == relay.TensorType((n, 2 * 224 * 224))
    tvm.ir.assert_structural_equal(relay.Function([x], -x), relay.Function([z := relay.var("z", x.checked_type)], -z))
    assert not tvm.ir.structural_equal(-x, relay.abs(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda x: x + relay.var("y", shape=(4,)),
            r"relay.add cannot take \(Tensor\[\(2, 3\), float32\], Tensor\[\(4\)",
        ),
        (lambda x: x + relay.const(1), "float32 and int32"),
        (lambda x: nn.dense(x, relay.var("w")), "type of %w cannot be inferred"),
        (lambda x: relay.Function([], x), "%x, which is not among its parameters"),
        (lambda x: relay.reshape(x, relay.shape_of(x)), "newshape that only a run can tell"),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises(tvm.TVMError, match=message):
        tvm.IRModule.from_expr(make(relay.var("x", shape=(2, 3))))


@pytest.mark.parametrize("kind", ["graph", "vm", "debug"])
def test_any_size_on_every_executor(kind, rng):
    x, y = (relay.var("x", shape=(relay.Any(), 3)) for _ in range(2))
    mod = tvm.IRModule()
    mod["main"] = relay.Function([x, y], relay.Tuple([relay.concatenate([x, y], 0), relay.reshape(x, -1)]))
    assert relay.transform.InferType()(mod)["main"].ret_type.fields[0] == relay.TensorType((relay.Any(), 3))
    a, b = random_array(rng, (2, 3)), random_array(rng, (5, 3))
    joined, flat = relay.create_executor(kind, mod, tvm.cpu(), "llvm").evaluate()(a, b)
    np.testing.assert_array_equal(joined.numpy(), np.concatenate([a, b]))
    np.testing.assert_array_equal(flat.numpy(), a.ravel())
    assert relay.create_executor(kind).evaluate(relay.const(2) * relay.const(3)).numpy() == 6


def test_a_network_yields_tasks_and_runs_without_copies(rng):
    layers, data = relay.testing.layers, relay.var("data", shape=(1, 3, 8, 8))
    body = layers.conv2d(data, channels=4, kernel_size=(3, 3), name="conv")
    body = nn.batch_flatten(nn.relu(layers.batch_norm_infer(body, name="norm")))
    body = layers.dense_add_bias(body, units=5, name="head")
    mod, params = relay.testing.create_workload(relay.Function(relay.analysis.free_vars(body), body))
    assert len(autotvm.task.extract_from_program(mod["main"], params, "llvm", ops=[relay.op.get("nn.conv2d")])) == 1
    assert len(auto_scheduler.extract_tasks(mod, params, "llvm")[0]) in (1, 2)
    library = relay.build(tvm.ir.load_json(tvm.ir.save_json(mod)), "llvm", params=params)
    module = tvm.contrib.graph_executor.GraphModule(library["default"](tvm.cpu()))
    given, result = tvm.nd.empty((1, 3, 8, 8)), tvm.nd.empty((1, 5))
    module.set_input_zero_copy("data", given)
    module.set_output_zero_copy(0, result)
    given.copyfrom(random_array(rng, given.shape))
    module.run()
    x, filters, head = (torch.from_numpy(a.numpy()) for a in (given, params["conv_weight"], params["head_weight"]))
    assert_close(result.numpy(), ((F.conv2d(x, filters) / (1 + 1e-5) ** 0.5).relu().flatten(1) @ head.T).numpy())


def test_a_deep_graph_needs_no_recursion():
    x = y = relay.var("x", shape=(2,))
    for _ in range(1500):
        y = -y
    assert relay.analysis.free_vars(y) == [x]
    assert len(tvm.IRModule.from_expr(y).model.graph.node) > 1500
