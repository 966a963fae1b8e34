"""Exported models, compiled and run as C: on this machine, and for Arm under an emulator."""

import re
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.commands import program
from support.kernels import assert_close
from support.models import Net, parse, random_feed, reference, small_classifier
from support.paths import SUPPORT

import tilewright as tw
from tilewright.frontends import zoo

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic")
MACHINES = {
    "host": ("llvm", ["cc"], []),
    "arm": ("llvm -mtriple=aarch64-linux-gnu", ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
}
ARM_GCC = MACHINES["arm"][1]
WITH_DOT_PRODUCTS = {
    "dotprod": ("neoverse-n1", ARM_GCC, ["qemu-aarch64", "-cpu", "neoverse-n1"]),
    "i8mm": ("neoverse-v1", ARM_GCC, ["qemu-aarch64", "-cpu", "max"]),
    "no dotprod": ("neoverse-n1", ARM_GCC, ["qemu-aarch64", "-cpu", "cortex-a53"]),
    "no avxvnni": ("alderlake", ["x86_64-linux-gnu-gcc", "-static"], ["qemu-x86_64", "-cpu", "Haswell"]),
    "no avx512": ("cascadelake", ["x86_64-linux-gnu-gcc", "-static"], ["qemu-x86_64", "-cpu", "Haswell"]),
}
SELECTION = """(float[n, 3] x, int64[m] rows) => (picked, positive, total, any) {
    [pick] picked = Gather(x, rows)
    above = Greater(picked, zero)
    positive = NonZero(above)
    total = Loop(three, , x) <body = step (int64 i, bool go, float[n, 3] sum) => (bool again, float[n, 3] next) {
        again = Identity(go)
        next = Add(sum, x)
    }>
    top = ReduceMax<keepdims = 0>(x)
    any = Greater(top, zero)
}"""


def needs(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")


def selection():
    return parse(SELECTION, zero=np.float32(0), three=np.int64(3))


@pytest.fixture
def export(cli):
    def write(model, *flags, folder="out", status=0):
        onnx.save(model, "net.onnx")
        return cli("export", "net.onnx", "--output", folder, "--threads", 2, *flags, status=status)

    return write


@pytest.fixture
def example(export):
    """Builds a model's main.c, and returns a function that runs it."""

    def build(model, machine="host", *flags, tolerance=1e-4):
        target, compiler, emulator = (MACHINES | WITH_DOT_PRODUCTS)[machine]
        needs(compiler[0], *emulator[:1])
        export(model, "--target", target, *flags)
        program(*compiler, *STRICT, "main.c", "model.o", "-lm", "-pthread", "-o", "example", cwd="out")

        def run(feed, status=0):
            for at, array in enumerate(feed.values()):
                np.save(f"in{at}.npy", array)
            inputs = [f"in{at}.npy" for at in range(len(feed))]
            printed = program(*emulator, "out/example", "out/model.weights", *inputs, status=status)
            if status or not feed:
                return printed
            results = [np.load(f"output_{at}.npy") for at in range(len(model.graph.output))]
            for result, expected in zip(results, reference(model, feed), strict=True):
                assert result.dtype == expected.dtype
                assert_close(result, expected, tolerance)
            return printed

        return run

    return build


@pytest.mark.parametrize("machine", MACHINES)
def test_a_network_at_any_batch_size(example, machine, rng):
    model = small_classifier(rng, batch="n")
    run = example(model, machine)
    for batch in (1, 5):
        run(random_feed(model, rng, n=batch))
    assert run({}).startswith("output_0: float32[1, 10] ")


@pytest.mark.parametrize("machine", MACHINES)
def test_sizes_from_data_loops_and_errors(example, machine, rng):
    run, x = example(selection(), machine), rng.standard_normal((6, 3), np.float32)
    run({"x": x, "rows": np.array([5, 0, -1])})
    run({"x": x, "rows": np.array([], np.int64)})
    assert re.search(r"in node 'pick': .*61.* 6\b.*'rows'", run({"x": x, "rows": np.array([0, 61])}, status=1))
    assert "'x' must be float32[n, 3]" in run({"x": x[:, :2].copy(), "rows": np.array([0])}, status=1)
    assert "element type" in run({"x": x.astype(np.float64), "rows": np.array([0])}, status=1)


def test_winograd_depthwise_and_attention_on_arm(example, rng):
    net = Net(rng, [1, 35, 26, 26])
    x = net.conv(net.op("Relu", net.conv("x", 48)), 48, group=48, strides=[2, 2])
    x = net.op("MaxPool", net.op("Sigmoid", net.conv(x, 21, kernel=1)), kernel_shape=[2, 2])
    rows = net.op("Reshape", x, net.constant([3, 7, 144]))
    rows = net.op("LayerNormalization", rows, net.random(144), net.random(144))
    scores = net.op(
        "Mul", net.op("MatMul", rows, net.op("Transpose", rows, perm=[0, 2, 1])), net.constant(np.float32(0.01))
    )
    model = net.model(net.op("Tanh", net.op("Erf", net.op("MatMul", net.op("Softmax", scores), rows))))
    example(model, "arm")(random_feed(model, rng))


@pytest.mark.parametrize("machine", [*MACHINES, *WITH_DOT_PRODUCTS])
def test_int8_products_run_or_an_older_processor_is_told(example, machine, rng):
    weights, x = rng.integers(-64, 64, (64, 48), np.int8), rng.integers(0, 256, (9, 64), np.uint8)
    run = example(parse("(uint8[n, 64] x) => (y) { y = MatMulInteger(x, w) }", w=weights), machine)
    if machine.startswith("no "):
        assert "this processor lacks instructions" in run({"x": x}, status=1)
    else:
        run({"x": x})


def test_arms_bfloat16_and_four_bit_products(example, rng):
    x, weights = rng.standard_normal((9, 64), np.float32), rng.standard_normal((64, 48), np.float32)
    plain = parse("(float[9, 64] x) => (y) { y = MatMul(x, w) }", w=weights)
    codes = {"codes": rng.integers(0, 256, (48, 2, 16), "uint8"), "scales": rng.random(96, "float32")}
    node = "com.microsoft.MatMulNBits<K=64, N=48, bits=4, block_size=32, accuracy_level=4>(x, codes, scales)"
    packed = parse(f"(float[9, 64] x) => (y) {{ y = {node} }}", **codes)
    packed.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    for model, precision, instruction in [(plain, "bfloat16", "bfdot"), (packed, "float32", "sdot")]:
        kernels = tw.compile(model, target="neoverse-v1", precision=precision).kernels
        assert any(instruction in kernel.source("asm") for kernel in kernels)
        example(model, "i8mm", "--precision", precision, tolerance=1e-2)({"x": x})


def test_arms_narrow_convolutions(example, rng):
    net = Net(rng, [1, 3, 20, 20])
    network = net.model(net.conv(net.op("Relu", net.conv(net.conv("x", 32), 32)), 32))
    assert "bfcvt" in tw.compile(network, target="neoverse-v1", precision="bfloat16").kernels[1].source("asm")
    example(network, "i8mm", "--precision", "bfloat16", tolerance=2e-2)(random_feed(network, rng))
    weights, x = rng.integers(-64, 64, (32, 1, 3, 3), np.int8), rng.integers(0, 256, (1, 20, 20, 32), np.uint8)
    nodes = "t = Transpose<perm=[0,3,1,2]>(x) sums = ConvInteger<group=32>(t, w) y = Transpose<perm=[0,2,3,1]>(sums)"
    depthwise = parse(f"(uint8[1, 20, 20, 32] x) => (y) {{ {nodes} }}", w=weights)
    assert tw.compile(depthwise, target="neoverse-v1").kernels[0].variant == "window_words"
    example(depthwise, "i8mm")({"x": x})


@pytest.mark.long
def test_resnet_on_arm(example, rng):
    model = zoo.zoo_model("zoo:resnet18")
    example(model, "arm")(random_feed(model, rng))


def test_weights_of_another_model_or_damaged_ones_are_refused(example, export, rng):
    run, weights = example(small_classifier(rng)), Path("out/model.weights")
    good = weights.read_bytes()
    export(small_classifier(rng), folder="other")
    for bad in (
        Path("other/model.weights").read_bytes(),
        good[:-1],
        good + b"\0",
        good[:99] + bytes([good[99] ^ 1]) + good[100:],
    ):
        weights.write_bytes(bad)
        assert "are damaged, or were not exported with this code" in run({}, status=1)
    weights.unlink()
    assert "cannot open the weights 'out/model.weights'" in run({}, status=1)


def test_two_models_share_a_program_with_threads_and_a_fork(export, rng):
    needs("cc", "nm", "readelf")
    export(small_classifier(rng, batch="n"), "--name", "first")
    export(selection(), "--name", "second")
    driver = SUPPORT / "two_models.c"
    libraries = ("-L.", "-lsecond", "-Wl,-rpath,.", "-lm", "-pthread")
    program("cc", "-I.", driver, "first.o", *libraries, "-o", "both", cwd="out")
    assert program("./both", cwd="out") == "ok\n"

    shown = program("nm", "--extern-only", "--defined-only", "out/first.o").split()[2::3]
    assert shown == [f"first_{name}" for name in ("close", "free_outputs", "inputs", "open", "outputs", "run")]
    needed = re.findall(r"NEEDED.*\[(lib\w+)", program("readelf", "--dynamic", "out/libfirst.so"))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libpthread"}


def test_names_from_a_model_stay_text(example):
    name = '*/ #error "%s%n\\\n??/ $name \u202e\u00e9'
    model = parse("(float[n] x) => (y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "/* */"
    example(model)({name: np.float32([1, -2])})


def test_a_model_with_no_inputs(example):
    assert example(parse("() => (y) { y = Neg(two) }", two=np.float32(2)))({}) == "output_0: float32[] -2\n"


def test_for_a_mac(export, rng):
    export(small_classifier(rng), "--target", "llvm -mtriple=arm64-apple-darwin")
    code = Path("out/model.o").read_bytes()
    assert struct.unpack_from("<4I", code) == (0xFEEDFACF, 0x0100000C, 0, 1)  # 64-bit Mach-O, arm64, an object.
    assert b"_model_run\0" in code


def test_without_a_linker_no_stale_library_is_left(export, monkeypatch):
    needs("cc")
    assert "libmodel" in export(selection()).out
    monkeypatch.setenv("PATH", "")
    export(selection())
    assert sorted(path.name for path in Path("out").iterdir()) == ["main.c", "model.h", "model.o", "model.weights"]


def test_the_users_own_files_are_safe(export):
    Path("out").mkdir()
    Path("out/main.c").write_text("int main(void) {}")
    assert "'out/main.c' is not from an earlier export" in export(selection(), status=1).err
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [("main.c", "int main(void) {}")]
    assert "must be an identifier" in export(selection(), "--name", "../x", status=2).err
