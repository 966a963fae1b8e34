"""Compiled code among threads, forks, signals and scarce memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.commands import python
from support.models import parse, random_feed

import tilewright as tw
from tilewright.errors import ExecutionError
from tilewright.frontends import zoo

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
COUNTING = """(int64 trips, float[4096] x) => (y) {
    y = Loop(trips, , x) <body = step (int64 i, bool go, float[4096] sum) => (bool again, float[4096] next) {
        again = Identity(go)
        next = Add(sum, x)
    }>
}"""
PRELUDE = """
import os, signal, sys, threading, time, numpy, tilewright as tw
path = sys.argv[1]
model = tw.load(path, threads=2)
x = numpy.ones(model.inputs[-1].shape, model.inputs[-1].dtype)
def status(field):
    return int(open("/proc/self/status").read().partition(field + ":")[2].split()[0])
if True:
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(source):
        path = tmp_path_factory.mktemp("saved") / "model.tw"
        tw.compile(source, threads=2).save(path)
        return path

    return {
        "network": save(zoo.bottleneck(32, 20)),
        "counting": save(parse(COUNTING)),
        "growing": save(
            parse("(int64[1] n) => (y) { ones = Expand(one, n) y = CumSum(ones, axis) }", one=np.float32(1), axis=0)
        ),
    }


def test_many_callers_of_several_models_and_results_are_never_reused(saved, rng):
    models = [tw.load(saved["network"], threads=2), tw.load(saved["network"], threads=4)]
    inputs = [random_feed(zoo.bottleneck(32, 20), rng)["input"] for _ in range(3)]
    expected = [models[0](x).copy() for x in inputs]
    with ThreadPoolExecutor(8) as callers:
        results = list(callers.map(lambda turn: models[turn % 2](inputs[turn % 3]), range(120)))
    del models[:]
    for turn, result in enumerate(results):
        np.testing.assert_array_equal(result, expected[turn % 3])


def test_an_error_in_one_caller_reaches_no_other():
    model = tw.compile(parse("(float[9] x, int64[1] at) => (y) { y = Gather(x, at) }"))

    def pick(at):
        try:
            return model(np.arange(9, dtype="f"), [at]).item()
        except ExecutionError:
            return None

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(pick, [*range(12)] * 50)) == [*range(9), None, None, None] * 50


def test_a_fork_while_other_threads_run_compile_and_load(saved):
    script = """
    first = model(x)
    stop = threading.Event()
    def repeat(action):
        while not stop.is_set():
            action()
    a, factors = tw.te.placeholder((8,)), iter(range(10**9))
    def build(factor):
        return tw.build([a, tw.te.compute((8,), lambda i: a[i] * factor)]).source("asm")
    build(1)
    for action in (lambda: model(x), lambda: tw.load(path), lambda: build(next(factors))):
        threading.Thread(target=repeat, args=[action]).start()
    for _ in range(20):
        if not os.fork():
            signal.alarm(30)
            os._exit(7 * all(numpy.array_equal(m(x), first) for m in (model, tw.load(path, threads=2))))
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    stop.set()
    """
    assert python(PRELUDE + script, saved["network"]).split() == ["7"] * 20


def test_a_fork_waits_for_every_call_into_llvm(saved):
    """Each call, down to freeing an object, must hold the lock that a fork takes."""
    script = """
    import gc, traceback, llvmlite.binding as llvm
    from tilewright.target import host, llvm_lock
    calls, unlocked = [], []
    def note():
        calls.append(1)
        if not llvm_lock._lock._is_owned():
            unlocked.append(traceback.format_stack(limit=8))
    llvm.ffi.register_lock_callback(note, lambda: None)
    host.host_target.cache_clear(), host.host_features.cache_clear()
    a = tw.te.placeholder((37,))
    kernel = tw.build([a, tw.te.compute((37,), lambda i: a[i] * os.getpid())])
    kernel(*numpy.ones((2, 37), "float32")), kernel.source("asm")
    cycle = [tw.load(path), kernel]
    cycle.append(cycle)
    before = len(calls)
    del model, kernel, cycle
    gc.collect()
    print(0 < before < len(calls), *(unlocked or [["all locked"]])[0])
    """
    assert python(PRELUDE + script, saved["network"]) == "True all locked"


@on_linux
def test_idle_workers_sleep(saved):
    script = """
    before = set(os.listdir("/proc/self/task"))
    model(x)
    (worker,) = set(os.listdir("/proc/self/task")) - before
    def activity():
        time.sleep(0.2)
        return [line for line in open(f"/proc/self/task/{worker}/status") if "State" in line or "ctxt" in line]
    print(any("sleeping" in (seen := activity())[0] and seen == activity() for _ in range(50)))
    """
    assert python(PRELUDE + script, saved["network"]) == "True"


@on_linux
def test_running_out_of_memory_is_an_error_and_the_model_goes_on(saved):
    script = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") * 1024 + (1 << 30), resource.RLIM_INFINITY))
    for count in (1 << 32, 1 << 62):
        try:
            model([count])
        except tw.TilewrightError as error:
            print(error)
    print(model([3]).tolist())
    """
    scarce, absurd, small = python(PRELUDE + script, saved["growing"]).splitlines()
    assert scarce.endswith("there is not enough memory")
    assert absurd.endswith("too large")
    assert small == "[1.0, 2.0, 3.0]"


def test_an_endless_loop_releases_the_gil_and_yields_to_signals(saved):
    script = """
    def time_out(*_):
        print(model(1, x)[0])
        raise TimeoutError
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, time_out)
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGINT):
        try:
            threading.Timer(0.3, os.kill, [os.getpid(), number]).start()  # It needs the GIL.
            model(1 << 62, x)
        except BaseException as error:
            print(type(error).__name__)
    print(model(4, x)[0])
    """
    printed = python(PRELUDE + script, saved["counting"]).split()
    assert printed == ["KeyboardInterrupt", "2.0", "TimeoutError", "KeyboardInterrupt", "5.0"]


@on_linux
def test_loading_and_dropping_leaks_nothing(saved):
    script = """
    import gc
    def footprint(cycles):
        for _ in range(cycles):
            tw.load(path, threads=2)(x)
        gc.collect()
        mappings = len(open("/proc/self/maps").readlines())
        return numpy.array([status("VmRSS"), mappings, status("Threads"), len(os.listdir("/proc/self/fd"))])
    before = footprint(100)
    print(*footprint(1000) - before)
    """
    kilobytes, mappings, threads, files = map(int, python(PRELUDE + script, saved["network"]).split())
    assert kilobytes < 1000
    assert mappings < 10
    assert threads == files == 0
