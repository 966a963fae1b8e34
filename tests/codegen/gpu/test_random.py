"""A GPU schedule never changes the answer."""

import json

import numpy as np
import pytest
from support.gpu import random_gpu_schedule
from support.kernels import assert_close, call
from support.random_formulas import SIZES, Pipeline, pipeline_with_empty_sizes
from support.random_schedules import RandomChoices

import tilewright as tw
from tilewright import te
from tilewright.autoschedule import Setting
from tilewright.autoschedule.gpu.rules import auto_schedule
from tilewright.target import parse_target
from tilewright.tensor import Formula

pytestmark = pytest.mark.filterwarnings("ignore:.*may read outside")


@pytest.fixture(autouse=True)
def few_on_pocl(seed, gpu_target, request):
    """Its compiler takes seconds for each barrier. Oclgrind runs them all."""
    is_pocl = gpu_target == "opencl" and parse_target("opencl").machine.startswith(("pthread", "cpu"))
    if is_pocl and seed >= 3 and not request.config.getoption("long"):
        pytest.skip("needs --long")


def check(pipeline, schedule, target):
    tensors, output = [*pipeline.inputs, pipeline.output], (pipeline.expected.shape, pipeline.dtype)
    (result,) = call(tw.build(tensors, schedule, target=target), pipeline.arrays, output)
    (on_cpu,) = call(tw.build(tensors, te.create_schedule(pipeline.output)), pipeline.arrays, output)
    assert_close(result, on_cpu, 1e-4)


@pytest.mark.seeds(24)
def test_random_formula_under_random_gpu_schedule(seed, gpu_target):
    rng = np.random.default_rng(50_000 + seed)
    pipeline = Pipeline(rng, sizes=SIZES if seed % 2 else (4, 8, 24, 32))  # Multiples of four allow vectors.
    check(pipeline, random_gpu_schedule(rng, Formula([*pipeline.inputs, pipeline.output]), gpu_target), gpu_target)


@pytest.mark.seeds(6)
def test_empty_dimensions(seed, gpu_target):
    check(pipeline_with_empty_sizes(np.random.default_rng(70_000 + seed)), None, gpu_target)


@pytest.mark.seeds(12)
def test_every_point_of_the_automatic_space_is_legal_right_and_replayable(seed, gpu_target):
    rng = np.random.default_rng(60_000 + seed)
    pipeline = Pipeline(rng, sizes=(1, 3, 8, 17, 33, 64, 70, 132))
    formula = Formula([*pipeline.inputs, pipeline.output])
    schedule, _ = auto_schedule(formula, Setting(parse_target(gpu_target), 1), RandomChoices(rng) if seed % 4 else None)
    namespace = {}
    exec(te.create_schedule(pipeline.output).replay(json.loads(json.dumps(schedule.steps))).to_python(), namespace)
    check(pipeline, namespace["schedule"]([pipeline.output]), gpu_target)
