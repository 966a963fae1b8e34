"""Details that scripts rely on: counts, spaces, refusals, intrinsics, and runners that name a tracker."""

import json
import socket

import numpy as np
import pytest
from support.classic import auto_scheduler, autotvm, evaluate, te, topi, tvm
from support.kernels import assert_close, random_array

from tilewright.errors import TilewrightWarning


def product(dtype="float32", other=None, total=None, sizes=(32, 32, 8)):
    rows, columns, depth = sizes
    A, B = te.placeholder((rows, depth), dtype, "A"), te.placeholder((columns, depth), other or dtype, "B")
    k, total = te.reduce_axis((0, depth), "k"), total or dtype
    return A, B, te.compute((rows, columns), lambda i, j: te.sum(A[i, k].astype(total) * B[j, k].astype(total), k))


def test_flop_counts():
    def flop(tensor):
        return autotvm.task.compute_flop(te.create_schedule(tensor.op))

    A, B, C = product()
    assert flop(te.compute((1024,), lambda i: C[i // 32, i % 32])) == 2 * 32 * 32 * 8
    assert flop(te.compute((32, 32), lambda i, j: A[i, 0] * B[j, 0])) == 32 * 32
    assert flop(topi.max(A)) == 32 * 8
    with pytest.raises(RuntimeError, match="no arithmetic"):
        flop(topi.transpose(A))


def test_filtered_and_fallback_spaces():
    space = autotvm.ConfigSpace()
    for name in "xy":
        space.define_split(name, space.axis(8), num_outputs=2)
    space.multi_filter(lambda e: e["x"].size[1] * e["y"].size[1] <= 2)
    assert (len(space), space.range_length, space.knob2point(space.point2knob(7))) == (3, 16, 7)
    with pytest.raises(IndexError, match="multi_filter"):
        space.get(15)
    fallback = autotvm.task.space.FallbackConfigEntity()
    fallback.define_split("n", fallback.axis(128), num_outputs=3)
    fallback.fallback_split("n", [-1, 8, 4])
    fallback.define_split("n", fallback.axis(128), num_outputs=3)
    assert fallback["n"].size == [4, 8, 4]


def test_a_workload_key_is_json_with_shapes():
    dag = auto_scheduler.ComputeDAG(list(product()))
    assert json.loads(key := dag.workload_key())[1:] == [[32, 8], [32, 8], [32, 32]]
    assert auto_scheduler.utils.decode_workload_key(key)[1] == (32, 8, 32, 8, 32, 32)
    assert auto_scheduler.ComputeDAG(auto_scheduler.register_workload_tensors(key, dag.tensors)).tensors == dag.tensors


def test_refusals():
    A, k = te.placeholder((4, 4), "float16"), te.reduce_axis((0, 4))
    assert te.compute((4,), lambda i: te.sum(A[i, k], k)).dtype == "float16"
    with pytest.raises(tvm.TVMError, match="whole of a stage"):
        te.compute((4,), lambda i: te.sum(A[i, k], k) + 1)
    with te.tag_scope("outer"):
        with pytest.raises(ValueError, match="do not nest"), te.tag_scope("inner"):
            pass
        with pytest.raises(ValueError, match="inside the scope"):
            te.compute((4,), lambda i: A[i, 0], tag="own")


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh", "erf", "cos"])
def test_an_intrinsic_has_its_name(name):
    assert getattr(topi, name)(te.placeholder((3,))).op.body[0].op.name == f"tir.{name}"


def test_a_missing_attribute_gives_advice():
    A, _, C = product()
    schedule = te.create_schedule(C.op)
    for thing in (
        A,
        C.op,
        A[0, 0],
        schedule,
        schedule[C],
        tvm.cpu(),
        tvm.nd.empty(1),
        tvm.target.Target("llvm"),
        tvm.nd,
    ):
        assert not hasattr(thing, "absent")
        with pytest.raises(tvm.TVMError, match=r"absent is not supported; see .*classic\.md"):
            thing.absent  # noqa: B018


@pytest.mark.parametrize("types", [("float32",), ("uint8", "int8", "int32")])
def test_a_declared_intrinsic(rng, types, monkeypatch):
    def tensorized(declared):
        A, B, C = product(*types)
        s = te.create_schedule(C.op)
        (outer, lanes), (steps, depth) = s[C].split(C.op.axis[1], 16), s[C].split(C.op.reduce_axis[0], 4)
        s[C].reorder(outer, steps, lanes, depth)
        buffers = {
            declared: tvm.tir.decl_buffer(declared.shape, declared.dtype, offset_factor=1, strides=[te.var("s"), 1])
        }
        s[C].tensorize(lanes, te.decl_tensor_intrin(declared.op, None, binds=buffers))
        s[C].pragma(outer, "import_llvm", tvm.contrib.clang.create_llvm("void f() {}"))
        return A, B, C, s

    monkeypatch.setattr("tilewright.driver.ignored._warned", set())
    with pytest.warns(TilewrightWarning, match="formula is compiled instead"):
        A, B, C, s = tensorized(product(*types, sizes=(1, 16, 4))[2])
    a, b = (rng.integers(0, 100, (32, 8)).astype(t.dtype) for t in (A, B))
    assert_close(evaluate([A, B], C, [a, b], s), a.astype(C.dtype) @ b.astype(C.dtype).T)
    with pytest.raises(tvm.TVMError, match=r"spatial loops of \[8\], but .* has \[16\]"):
        tensorized(product(*types, sizes=(1, 8, 4))[2])
    with pytest.raises(tvm.TVMError, match="is float64"):
        tensorized(product("float64")[2])


def test_a_tracker_is_never_contacted(monkeypatch, tmp_path, rng):
    monkeypatch.delenv("TILEWRIGHT_RAY", raising=False)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it opened an address"))
    with pytest.warns(TilewrightWarning, match="measures on this machine, not on 'board'"):
        runner = auto_scheduler.RPCRunner("board", "127.0.0.1", 9190, 1, 4, 20, repeat=2)
    assert (runner.timeout, runner.repeat) == (20, 2)
    task, log = auto_scheduler.SearchTask(compute_dag=auto_scheduler.ComputeDAG(list(product()))), tmp_path / "log"
    task.tune(auto_scheduler.TuningOptions(2, runner=runner, measure_callbacks=[auto_scheduler.RecordToFile(log)]))
    tvm.build(*task.apply_best(log)).export_library(tmp_path / "product.tar")
    with pytest.warns(TilewrightWarning, match="no RPC"):
        remote = tvm.rpc.connect_tracker("127.0.0.1", 9190).request("board")
    remote.upload(tmp_path / "product.tar")
    a, c = tvm.nd.array(random_array(rng, (32, 8)), remote.cpu()), tvm.nd.array(np.zeros((32, 32), "float32"))
    remote.load_module("product.tar")(a, a, c)
    assert_close(c.numpy(), a.numpy() @ a.numpy().T)
