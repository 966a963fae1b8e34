"""A schedule never changes the answer."""

import json

import numpy as np
import pytest
from support.kernels import TARGETS, assert_close, call
from support.random_formulas import Pipeline, pipeline_with_empty_sizes
from support.random_schedules import RandomChoices, random_schedule

import tilewright as tw
from tilewright import te
from tilewright.analysis.evaluate import evaluate
from tilewright.autoschedule import Setting, auto_schedule
from tilewright.ir.expr import Var
from tilewright.target import parse_target
from tilewright.tensor import Formula

pytestmark = pytest.mark.filterwarnings("ignore:.*may read outside")


def check(pipeline, schedule, target):
    kernel = tw.build([*pipeline.inputs, pipeline.output], schedule, target=target, threads=3)
    (result,) = call(kernel, pipeline.arrays, (pipeline.expected.shape, pipeline.dtype))
    assert_close(result, pipeline.expected.astype(pipeline.dtype), 1e-4)


@pytest.mark.seeds(150)
def test_random_formula_under_random_schedule(seed):
    rng, target = np.random.default_rng(seed), TARGETS[seed % len(TARGETS)]
    pipeline = Pipeline(rng)
    check(pipeline, random_schedule(rng, pipeline.output, target), target)


@pytest.mark.seeds(80)
def test_every_point_of_the_automatic_space_is_legal_and_right(seed):
    rng, target = np.random.default_rng(10_000 + seed), TARGETS[seed % len(TARGETS)]
    pipeline = Pipeline(rng)
    formula = Formula([*pipeline.inputs, pipeline.output])
    schedule, _ = auto_schedule(formula, Setting(parse_target(target), 2), RandomChoices(rng) if seed % 4 else None)
    check(pipeline, schedule, target)


@pytest.mark.seeds(30)
def test_empty_dimensions(seed):
    rng, target = np.random.default_rng(40_000 + seed), TARGETS[seed % len(TARGETS)]
    pipeline = pipeline_with_empty_sizes(rng)
    check(pipeline, None, target)
    check(pipeline, random_schedule(rng, pipeline.output, target), target)


@pytest.mark.seeds(60)
def test_reference_evaluator(seed):
    pipeline = Pipeline(np.random.default_rng(20_000 + seed))
    given = dict(zip(pipeline.inputs, pipeline.arrays, strict=True))
    sizes = {
        size: n for t, a in given.items() for size, n in zip(t.shape, a.shape, strict=True) if isinstance(size, Var)
    }
    assert_close(evaluate([pipeline.output], given, sizes)[0], pipeline.expected.astype(pipeline.dtype), 1e-4)


@pytest.mark.seeds(30)
def test_steps_survive_json_and_python(seed):
    rng = np.random.default_rng(30_000 + seed)
    pipeline = Pipeline(rng)
    original = random_schedule(rng, pipeline.output, "llvm")
    twin = Pipeline(np.random.default_rng(30_000 + seed))

    replayed = te.create_schedule(twin.output).replay(json.loads(json.dumps(original.steps)))
    namespace = {}
    exec(original.to_python(), namespace)
    scripted = namespace["schedule"]([twin.output])

    assert replayed.steps == scripted.steps == original.steps
    check(twin, scripted, "llvm")
