import json

import numpy as np
import onnx
import pytest
from support.kernels import assert_close
from support.models import parse, random_feed, reference, small_classifier

from tilewright.cli.options import parse_duration, parse_shapes
from tilewright.frontends import zoo
from tilewright.target import parse_target, runs_here


@pytest.fixture(autouse=True)
def network(cli, rng):
    onnx.save(small_classifier(rng, batch="n"), "net.onnx")


def test_tune_compile_run(cli, rng):
    source, shapes = onnx.load("net.onnx"), ("--input-shapes", "x:[2,3,16,16]")
    feed = random_feed(source, rng, n=2)
    np.savez("in.npz", **feed)

    assert json.loads(cli("tune", "net.onnx", "--trials", "8", "--json", *shapes).out)["trials"] == 8
    assert "4 tunable (4 tuned)" in cli("compile", "net.onnx", "--dump-code", "schedule", *shapes).out
    printed = cli("run", "net.tw", "--inputs", "in.npz", "--outputs", "out.npz", "--print-time", "--print-top", "2").out

    (expected,) = reference(source, feed)
    assert_close(np.load("out.npz")["output_0"], expected)
    assert "time: mean" in printed
    assert printed.splitlines()[3].split()[0] == str(expected.argmax())


def test_tasks_profile_and_bench(cli):
    tasks = json.loads(cli("tasks", "net.onnx", "--json").out)
    assert tasks[0]["shapes"] == "[n,3,16,16], [16,3,3,3] -> [n,8,8,16]"
    kernels = json.loads(cli("profile", "net.onnx", "--json").out)["kernels"]
    assert [kernel["name"] for kernel in kernels] == [task["name"] for task in tasks]
    assert all(kernel["seconds"] > 0 and kernel["share_of_peak"] > 0 for kernel in kernels)
    runtimes = json.loads(cli("bench", "net.onnx", "--rounds", "1", "--json").out)["runtimes"]
    assert list(runtimes) == ["tilewright", "onnxruntime", "openvino"]
    assert all(score["error"] < 1e-4 for score in runtimes.values())


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_bottleneck_tunes_with_tvmc_flags_and_too_many_repeats(cli, dilation):
    name, target = "inverted_bottleneck_c=312.onnx", "llvm -mcpu=skylake-avx512"
    onnx.save(zoo.bottleneck(dilation=dilation), name)
    printed = cli("tune", "--target", target, "--output", "log.json", "--number", "250", name, "--trials", "3")
    measured = runs_here(parse_target(target))
    assert printed.err.count("repeat counts were reduced" if measured else "nothing was timed") == 1
    assert not measured or "0 failed" in printed.out
    assert ("1 tuned" if measured else "1 estimated") in cli(
        "compile", "--target", target, "--tuning-records", "log.json", name
    ).out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("tune absent.onnx", 1, "cannot read the model 'absent.onnx'"),
        ("tune net.onnx --time soon", 2, "try 90s, 5m or 1h"),
        ("tune net.onnx --output net.onnx", 2, "is an input of this command"),
        ("tune net.onnx --tim 5m", 2, "--time"),
        ("tune net.onnx --target x86-64-v3 --target=x86-64-v4", 2, "run this command once for each"),
        ("compile net.onnx --target x86-64-v5", 2, "target 'x86-64-v5'"),
        ("compile net.onnx --threads many", 2, "--threads"),
        ("complie net.onnx", 2, "compile"),
        ("export net.onnx --output net.onnx", 1, "it is not a folder"),
        ("report net.onnx --output net.onnx", 2, "is an input of this command"),
        ("run net.onnx --device cuda", 2, "which is compiled for cpu"),
        ("compile zoo:resnet", 2, "the zoo has zoo:resnet18"),
        ("compile net.onnx --input-shapes x=1,3", 2, "write it like"),
        ("compile net.onnx --output nowhere/net.tw", 1, "its folder does not exist"),
        ("compile net.onnx --tuning-records absent.json", 1, "there are no records"),
        ("run net.onnx", 2, "whose size is open"),
        ("bench net.onnx --against tvm", 2, "choose from onnxruntime, openvino"),
        ("profile net.onnx --inputs net.onnx", 1, "is not an .npz file"),
    ],
)
def test_mistakes_get_a_short_message(cli, arguments, status, message):
    printed = cli(*arguments.split(), status=status)
    assert message in printed.err
    assert len(printed.err.splitlines()) <= 5
    assert not printed.out


def test_names_from_a_model_cannot_drive_the_terminal(cli):
    model = parse("(float[1] x) => (y) { y = Relu(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = "\x1b[2J[bold]"
    onnx.save(model, "odd.onnx")
    cli("compile", "odd.onnx")
    assert "'\\x1b[2J[bold]'" in cli("run", "odd.tw").out


def test_parsers():
    assert list(map(parse_duration, ["90", "45s", "5m", "5 min", "1h30m", "0.5H"])) == [90, 45, 300, 300, 5400, 1800]
    assert parse_shapes("input:0:[1, 3,-1] a/b c:[n],s:[]") == {"input:0": [1, 3, -1], "a/b c": ["n"], "s": []}
