"""Tuning with Ray, on loopback and with its usage reporting off. Ray runs in processes of its own."""

import importlib.util
import json
import socket
import sys
from dataclasses import replace

import onnx
import pytest
from support.commands import program, python
from support.models import small_classifier
from support.paths import TESTS

from tilewright.target import parse_target

if importlib.util.find_spec("ray") is None:
    pytest.skip("needs the ray extra", allow_module_level=True)


def test_a_cluster_of_mixed_hardware_that_loses_nodes(tmp_path):
    printed = program(sys.executable, "-m", "support.cluster", tmp_path, cwd=TESTS)
    seen = json.loads(printed.splitlines()[-1])
    assert seen["free_cpus"] == 0
    assert seen["compile"] == ["first", "other", "second"]
    assert seen["measure"] == ["first", "second"]
    assert (seen["trials"], seen["failures"], seen["tuned"]) == (20, {}, True)
    assert "3 built, 2 measured, 1 lost; not measuring: 1 because it is another, not" in seen["summary"]
    assert "the last node that could measure was lost" in seen["all_lost"]
    assert "no node of the Ray cluster can measure" in seen["foreign"]
    assert "is built for" in seen["foreign"]


def test_a_local_cluster(cli, rng):
    onnx.save(small_classifier(rng), "net.onnx")
    printed = program(sys.executable, "-m", "tilewright", "tune", "net.onnx", "--ray", "local", "--trials", 8, "--json")
    result = json.loads(printed)
    assert (result["trials"], result["failures"]) == (8, {})
    assert "Ray nodes: 1 built, 1 measured" in result["notes"]
    assert "4 tuned" in cli("compile", "net.onnx").out


@pytest.mark.long
def test_a_cluster_measures_what_the_driver_cannot_run(cli, rng):
    onnx.save(small_classifier(rng), "net.onnx")
    script = """
        import tilewright as tw, tilewright.driver.tune as tuning
        tuning.why_cannot_time = lambda target: "this is a laptop"
        result = tw.tune("net.onnx", trials=8, ray="local")
        print(result.trials, result.after > 0, all(kernel.tuned for kernel in tw.compile("net.onnx").kernels))
        print(*result.notes)
    """
    assert python(script).startswith("8 True True\nthis machine cannot time the whole model (this is a laptop)")


# Ray never starts here, and the function by which it would look for an outside address is taken away.
IMPORTED_FIRST = """
    import ray, sys, tilewright as tw
    from ray._private import ray_constants, services
    from tilewright.search.cluster.connection import connected
    sys.stderr = sys.stdout
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda *_: "off loopback"
    ray.init = lambda *_, **__: print("starts at", services.get_node_ip_address())
    ray.shutdown = lambda: None

    def attempt():
        try:
            with connected("local"):
                print("connected")
        except tw.TilewrightError as error:
            print(error)

    attempt()
    print("afterwards", services.get_node_ip_address())
    ray.is_initialized = lambda: True
    for host in ("127.0.0.1", "192.0.2.1"):
        ray.nodes = lambda: [{"NodeManagerAddress": host}]
        attempt()
    del ray_constants.ENABLE_RAY_CLUSTER
    attempt()
"""


def test_local_stays_on_loopback_or_refuses_when_ray_was_imported_first():
    start, joined, afterwards, own, outside, unknown = python(IMPORTED_FIRST).splitlines()
    assert start in ("starts at 127.0.0.1", "starts at ::1")
    assert (joined, afterwards, own) == ("connected", "afterwards off loopback", "connected")
    assert "connected to a Ray cluster with a node at 192.0.2.1" in outside
    assert "cannot keep this release of Ray on loopback" in unknown


def test_a_wrong_address_is_reported_at_once(cli, rng):
    onnx.save(small_classifier(rng), "net.onnx")
    assert "or HOST:PORT, not 'locl'" in cli("tune", "net.onnx", "--ray", "locl", status=2).err
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"no Ray cluster answers at '{address}'" in cli("tune", "net.onnx", "--ray", address, status=1).err


def test_the_nodes_that_measure_are_alike_and_have_the_cores():
    from tilewright.search.cluster.nodes import Hardware, measuring_model, objection_to

    nodes = [Hardware(cpu, cores, b"", None) for cpu, cores in [("znver3", 8), *[("haswell", 2)] * 2, ("znver2", 4)]]

    def measuring(target, threads):
        wanted = measuring_model(nodes, target, threads)
        return [at for at, node in enumerate(nodes) if not objection_to(node, wanted, target, threads)]

    assert measuring(parse_target("x86-64-v3"), 2) == [1, 2]
    assert measuring(parse_target("x86-64-v3"), 6) == [0]
    assert measuring(parse_target("x86-64-v3"), 16) == []
    assert measuring(replace(parse_target("znver2"), l3_cache=1), 2) == [3]
