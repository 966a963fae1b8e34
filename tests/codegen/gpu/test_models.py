"""Whole models for a GPU: running, saving and exporting them."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support.gpu import assert_compiles_without_spills
from support.kernels import assert_close, random_array
from support.models import Net, assert_matches, branching_network, parse, random_feed, reference, small_classifier
from support.paths import SUPPORT

import tilewright as tw
from tilewright.driver.assemble import assemble
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.errors import ExecutionError
from tilewright.frontends import zoo
from tilewright.graph.layouts import LAYOUT_NAMES
from tilewright.runtime.cuda.emulator import EmulatedDriver
from tilewright.runtime.cuda.nvrtc import why_no_nvrtc


def assert_kernels_compile(model):
    for kernel in model.kernels if model.kernels[0].language == "cuda" and not why_no_nvrtc() else ():
        assert_compiles_without_spills(kernel.source(), ["sm_80"])


def test_resnet18_at_a_small_size_with_mixed_layouts(rng, gpu_target):
    model = zoo.zoo_model("resnet18")
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = 48
    convolutions = [node.name for node in model.graph.node if node.op_type == "Conv"]
    options = {"layout": dict.fromkeys(convolutions[3:8], "NCHW"), "target": gpu_target}
    assert_kernels_compile(assert_matches(model, random_feed(model, rng), tolerance=1e-4, **options))


@pytest.mark.parametrize(("layout", "channels"), [("NHWC", 256), ("NCHW", 32)])
def test_the_mask_head_for_any_number_of_detections(layout, channels, rng, gpu_target):
    net, x = Net(rng, ["n", channels, 14, 14]), "x"
    for _ in range(4):
        x = net.op("Relu", net.conv(x, channels))
    weights = net.random(channels, channels, 2, 2, scale=channels**-0.5)
    x = net.op("Relu", net.op("ConvTranspose", x, weights, net.random(channels), strides=[2, 2]))
    model = net.model(net.op("Sigmoid", net.conv(x, 91, 1)))
    compiled = tw.compile(model, target=gpu_target, layout=layout)
    assert_kernels_compile(compiled)
    assert all(kernel.tunable and re.search("__shared__|__local", kernel.source()) for kernel in compiled.kernels)
    assert any(kernel.variant.startswith("winograd") for kernel in compiled.kernels) or channels < 256
    for count in (2, 0):
        assert_matches(model, random_feed(model, rng, n=count), compiled, 1e-4)


@pytest.mark.parametrize("level", range(4))
@pytest.mark.gpu
def test_the_tasks_are_the_tunable_kernels(level, rng):
    model = small_classifier(rng)
    compiled = assert_matches(model, random_feed(model, rng), opt_level=level, target="cuda")
    tasks = tw.tasks(model, opt_level=level, target="cuda")
    assert [task.name for task in tasks] == [kernel.name for kernel in compiled.kernels if kernel.tunable]


@pytest.mark.seeds(3)
def test_any_mix_of_layouts_and_algorithms_gives_the_same_answer(seed, gpu_target):
    rng = np.random.default_rng(seed)
    model = branching_network(rng, symbolic=seed % 3 == 2)
    layouts = {node.name: str(rng.choice(LAYOUT_NAMES)) for node in model.graph.node if node.op_type == "Conv"}
    plan = plan_for(model, Options.parse(gpu_target, 1, layout=layouts))
    compiled = assemble(plan, {task: (task.propose(str(rng.choice(task.variants))), "default") for task in plan.tasks})
    assert_matches(model, random_feed(model, rng, n=2, h=7, w=10), compiled, tolerance=1e-4)


def test_one_transformer_serves_every_batch_and_length(rng, gpu_target):
    model = zoo.bert(layers=1, width=64, heads=4, vocabulary=50)
    compiled = tw.compile(model, target=gpu_target)
    for shape in [(1, 1), (3, 70)]:
        assert_matches(
            model, {"input_ids": rng.integers(0, 50, shape), "attention_mask": np.ones(shape, "int64")}, compiled
        )


def test_a_kernel_takes_floats_that_the_model_has_read(rng, gpu_target):
    model = parse("(float[1,2,3,4] x, float[4] scales) => (y) { y = Resize(x, , scales) }")
    feed = {"x": random_array(rng, (1, 2, 3, 4)), "scales": np.float32([1, 1, 2, 1.5])}
    assert_matches(model, feed, target=gpu_target)


def dynamic_model():
    """Sizes that come from data, an operator that runs on the host, an index that can fail, a branch and a loop."""
    return parse("""(float[n,4] boxes, float[n] scores, int64[1] pick) => (kept, scanned, chosen) {
        b = Unsqueeze(boxes, first)
        s = Unsqueeze(scores, both)
        kept = NonMaxSuppression(b, s, limit, overlap)
        count = Size(kept)
        picked = Gather(boxes, pick)
        scanned = Loop(count, yes) <body = body (int64 i, bool going) => (bool again, float[] item) {
            step = Cast<to=1>(i)
            again = Less(step, cap)
            item = Mul(picked, step)
        }>
        many = Greater(count, three)
        chosen = If(many) <then_branch = a () => (float[] p) { p = Neg(boxes) },
                           else_branch = b () => (float[] q) { q = Relu(picked) }>
    }""", first=[0], both=[0, 1], limit=[7], overlap=np.float32([0.3]), yes=True, cap=np.float32(9), three=3,
    )  # fmt: skip


def dynamic_feed(rng, count, pick=0):
    corners = rng.uniform(0, 8, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 6, (count, 2))]).astype("float32")
    return {"boxes": boxes, "scores": rng.random(count, "float32"), "pick": np.array([pick])}


def test_a_dynamic_model_saved_and_loaded(tmp_path, rng, gpu_target):
    model = dynamic_model()
    compiled = tw.compile(model, target=gpu_target)
    compiled.save(tmp_path / "model.tw")
    loaded = tw.load(tmp_path / "model.tw")
    assert [kernel.source() for kernel in loaded.kernels] == [kernel.source(gpu_target) for kernel in compiled.kernels]
    for count in (30, 1):
        assert_matches(model, dynamic_feed(rng, count), loaded)


def run_exported(library, weights, feed, expected):
    """The status, and the outputs, of the exported entry function."""
    arrays = [np.ascontiguousarray(array) for array in (np.fromfile(weights, np.uint8), *feed.values())]
    dimensions = [size for array in arrays[1:] for size in array.shape]
    pointers = (ctypes.c_void_p * (len(arrays) + len(expected)))(*(array.ctypes.data for array in arrays))
    sizes = (ctypes.c_int64 * 32)(*dimensions)
    if status := library.net_run(pointers, sizes, None):
        return status, []
    remaining = iter(sizes[len(dimensions) :])
    shapes = [[next(remaining) for _ in like.shape] for like in expected]
    return 0, [
        np.frombuffer(ctypes.string_at(address, like.itemsize * int(np.prod(shape))), like.dtype).reshape(shape)
        for address, shape, like in zip(pointers[len(arrays) :], shapes, expected, strict=True)
    ]


@pytest.mark.gpu(emulated=True)
@pytest.mark.parametrize("dynamic", [False, True])
def test_an_exported_model_stands_alone(dynamic, cli, tmp_path, rng):
    model = dynamic_model() if dynamic else small_classifier(rng)
    feed = dynamic_feed(rng, 30) if dynamic else {"x": random_array(rng, (1, 3, 16, 16))}
    onnx.save(model, tmp_path / "net.onnx")
    cli("export", "net.onnx", "--target", "cuda -arch=sm_90", "--name", "net", "-o", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["net.cu", "net.weights"]
    if shutil.which("nvcc") and dynamic:
        subprocess.run(["nvcc", "-std=c++17", "-arch=sm_90", "-c", "out/net.cu"], check=True, timeout=120)

    text = (tmp_path / "out/net.cu").read_text().replace("#ifndef __CUDACC_RTC__", "#if 1")
    text = text.replace("#include <cuda_runtime.h>", SUPPORT.joinpath("cuda_runtime.h").read_text())
    text = re.sub(r"^( *)(\w+)<<<(.*), 0, stream>>>(.*);", r"\1launch(\3, [&] { \2\4; });", text, flags=re.MULTILINE)
    library, expected = ctypes.CDLL(EmulatedDriver().compile(text).decode()), reference(model, feed)
    for result, wanted in zip(run_exported(library, "out/net.weights", feed, expected)[1], expected, strict=True):
        assert_close(result, wanted, 1e-4)
    if dynamic:
        assert run_exported(library, "out/net.weights", dynamic_feed(rng, 5, pick=5), expected)[0] == 1
    assert ctypes.c_int.in_dll(library, "live_allocations").value == len(expected)


def test_top_k_scatters_and_running_totals_stay_on_the_device(rng, gpu_target):
    model = parse("""(float[n,50] x, int64[n,3] at, int64[m,1] rows) => (best, places, added, replaced) {
        running = CumSum(x, axis)
        best, places = TopK(running, k)
        few, unused = TopK(x, three)
        added = ScatterElements<axis=1, reduction="add">(x, at, few)
        new = GatherND(running, rows)
        replaced = ScatterND<reduction="add">(x, rows, new)
    }""", axis=1, k=[20], three=[3])  # fmt: skip
    compiled = tw.compile(model, target=gpu_target)
    assert not any("tw_upload" in kernel.source() for kernel in compiled.kernels)
    for count in (70, 1):
        indices = {"at": rng.integers(-50, 50, (count, 3)), "rows": rng.integers(0, count, (4, 1))}
        assert_matches(model, feed := {"x": random_array(rng, (count, 50))} | indices, compiled)
    with pytest.raises(ExecutionError, match=r"in node 'added'.*out of range"):
        compiled.run(feed | {"at": np.int64([[0, 50, 1]])})
