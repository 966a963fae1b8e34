"""What the GPU tests share. They run under emulation, or on a real GPU with `pytest --gpu`."""

import pytest

from support.random_formulas import random_step
from tilewright import te
from tilewright.backends import backend_of
from tilewright.errors import ScheduleError
from tilewright.ir.stmt import BLOCK_KINDS, THREAD_KINDS
from tilewright.lower.nests import running_stages
from tilewright.runtime.cuda.nvrtc import compile_cuda, why_no_nvrtc
from tilewright.target import parse_target
from tilewright.tensor import Compute

needs_nvrtc = pytest.mark.skipif(why_no_nvrtc() is not None, reason="needs NVRTC")


def assert_compiles_without_spills(text, archs=("sm_80", "sm_90")):
    for arch in archs:
        compiled = compile_cuda(text, arch)
        assert compiled.cubin.startswith(b"\x7fELF")
        assert len(compiled.usage) == text.count("__global__")
        assert {name: use for name, use in compiled.usage.items() if use.spilled_bytes or use.stack_bytes} == {}


def _pick(rng, items):
    if not items:
        raise ScheduleError("nothing to choose from")
    return items[rng.integers(len(items))]


def _free_loops(stage, reducing):
    return [loop for loop in stage.loops if (loop in stage.reducing) == reducing and loop not in stage.kinds]


def _bind_part(rng, stage, loop, tags):
    """Binds a piece of the loop, cut off at either end, to an index that the stage does not use yet."""
    tag = _pick(rng, [tag for tag in tags if tag == "vthread" or tag not in stage.kinds.values()])
    size = _pick(rng, [2, 3] if tag == "vthread" else [2, 3, 4, 8, 16, 32, 64])
    stage.bind(stage.split(loop, nparts=size)[0] if rng.random() < 0.4 else stage.split(loop, size)[1], tag)


def _gpu_step(rng, s):
    stage = _pick(rng, [stage for stage in running_stages(s, s.outputs) if isinstance(stage.op, Compute)])

    def cache():
        scope = _pick(rng, ["shared", "shared", "local"])
        copy = s[s.cache_read(_pick(rng, s.inputs_of(stage)), scope, [stage.tensors[0]])]
        copy.compute_at(stage, _pick(rng, _free_loops(stage, True) or stage.loops))
        if rng.random() < 0.7 and scope == "shared":
            rest, lanes = copy.split(copy.fuse(*copy.loops), _pick(rng, [1, 2, 4]))
            copy.vectorize(lanes)
            copy.bind(rest, "threadIdx.x") if rng.random() < 0.5 else _bind_part(rng, copy, rest, THREAD_KINDS)
        if rng.random() < 0.5:
            copy.double_buffer()

    def attach():
        host = _pick(rng, s.readers_of(stage))
        stage.compute_at(host, _pick(rng, host.loops))
        stage.set_scope(_pick(rng, ["shared", "local"]))
        stage.kinds = {loop: kind for loop, kind in stage.kinds.items() if kind not in BLOCK_KINDS}

    def in_warps():
        team = stage.split(_pick(rng, _free_loops(stage, True)), nparts=_pick(rng, [32, 64]))[0]
        stage.bind(team, "threadIdx.x")

    def cache_operands():
        stage.cache_operands(stage.split(_pick(rng, _free_loops(stage, True)), _pick(rng, [2, 4, 8]))[0])

    _pick(rng, [
        lambda: _bind_part(rng, stage, _pick(rng, _free_loops(stage, False)), [*THREAD_KINDS, "vthread"]),
        lambda: _bind_part(rng, stage, _pick(rng, _free_loops(stage, False)), ["threadIdx.x", "vthread"]),
        lambda: _bind_part(rng, stage, _pick(rng, _free_loops(stage, True)), THREAD_KINDS),
        in_warps, in_warps,
        lambda: stage.bind(_pick(rng, _free_loops(stage, False)), _pick(rng, BLOCK_KINDS)),
        cache, cache, attach, attach, cache_operands, cache_operands,
        stage.double_buffer,
        lambda: stage.storage_align(_pick(rng, stage.op.axis), 8, int(rng.integers(8))),
        lambda: stage.pragma(_pick(rng, stage.loops), "auto_unroll_max_step", 16),
    ])()  # fmt: skip


def _bind_the_rest(s):
    for stage in running_stages(s, s.outputs):
        if not stage.attachment:
            stage.set_scope("global")
            if not any(kind in BLOCK_KINDS for kind in stage.kinds.values()) and _free_loops(stage, False):
                stage.bind(stage.split(_free_loops(stage, False)[0], nparts=3)[0], "blockIdx.x")
    return s


def random_gpu_schedule(rng, formula, target="cuda"):
    target = parse_target(target)
    s = te.create_schedule(formula.outputs)
    for _ in range(rng.integers(8, 30)):
        trial = s.copy()
        try:
            (random_step if rng.random() < 0.3 else _gpu_step)(rng, trial)
            backend_of(target).lower(formula, _bind_the_rest(trial.copy()), target)
            s = trial
        except ScheduleError:
            pass
    return _bind_the_rest(s)
