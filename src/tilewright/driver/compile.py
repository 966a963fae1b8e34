"""`tw.compile`: from a model's source to a model that runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilewright.driver.assemble import assemble
from tilewright.driver.cached import cached_model
from tilewright.driver.collector import seldom_collecting
from tilewright.driver.hints import with_names_as_hints
from tilewright.driver.options import Options, Shapes
from tilewright.driver.plan import Plan, plan_for
from tilewright.driver.selection import coverage_of, log_coverage, select
from tilewright.driver.sources import (
    as_aten,
    cache_key_of,
    is_formula,
    traced,
)
from tilewright.errors import UsageError
from tilewright.graph.layouts import LayoutRequest
from tilewright.graph.state import StateRequest
from tilewright.runtime.build import preference
from tilewright.runtime.model import Model, builds_of, bundle, executable_of
from tilewright.search.records import RecordsArgument
from tilewright.target import Target, parse_target
from tilewright.target.host import architecture_of, system_of, why_cannot_run


def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    shapes: Shapes = None,
    target: str | Sequence[str] | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    opt_level: int = 3,
    layout: LayoutRequest = "auto",
    fast_algorithms: bool = True,
    precision: str = "float32",
    tolerance: float | None = None,
    state: StateRequest = None,
    require_tuned: bool = False,
) -> Model:
    """Compiles an ONNX model, a "zoo:" name, a PyTorch module on `example_inputs`, or a program of `torch.export`.

    `state` ties inputs to the outputs that they take on the next run of a `Model.stream`.
    The examples' sizes are those to be fastest at, for any kind of model.
    Kernels that have been tuned use their records; the others get a default schedule, or with `require_tuned`
    are an error. Given several targets, the model runs the best build that this machine can, and saves them all.
    """
    if is_formula(source):
        raise UsageError("tw.compile takes a model; for a formula use tw.build")
    options = [
        Options.parse(each, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance, state)
        for each in _distinct(target)
    ]
    exported = traced(source, example_inputs, options[0])
    model, examples = (exported.model, None) if exported else (source, example_inputs)
    if exported and not as_aten(model):
        examples = exported.feed
    builds = [build_model(model, each, records, require_tuned, examples) for each in options]
    best = max(builds, key=lambda build: preference(executable_of(build).program.triple, build.features))
    if exported and exported.verify:
        is_comparable = _runs_here(best) and tolerance is None
        exported.verify(best if is_comparable else build_model(model, _for_host(options[0]), False, False, examples))
    settings: dict[str, Any] = options[0].keywords | {
        "target": target,
        "records": records,
        "require_tuned": require_tuned,
    }
    again = functools.partial(compile, **settings)
    best = exported.wrap(best) if exported else with_names_as_hints(best, source, shapes, again)
    return bundle(best, lambda: [each for build in builds for each in builds_of(build)]) if len(builds) > 1 else best


def _runs_here(model: Model) -> bool:
    program = executable_of(model).program
    return executable_of(model).in_main_memory and why_cannot_run(program.triple, program.features) is None


def _for_host(options: Options) -> Options:
    return replace(options, target=parse_target(None), tolerance=None)


def build_model(source: Any, options: Options, records: RecordsArgument, require_tuned: bool, examples: Any) -> Model:
    def build_anew() -> Model:
        plan = plan_for(source, options, examples, records)
        plan.built_once = True
        return build_plan(plan, records, require_tuned)

    model = cached_model(build_anew, cache_key_of(source), options, records, require_tuned, examples)
    log_coverage(coverage_of(model))
    return model


@seldom_collecting()
def build_plan(plan: Plan, records: RecordsArgument, require_tuned: bool = False) -> Model:
    selection, coverage = select(plan.tasks, records, require_tuned)
    reasons = {name: reason for reason, names in coverage.misses.items() for name in names}
    model = assemble(plan, selection)
    model.kernels = [replace(kernel, miss=reasons.get(kernel.name)) for kernel in model.kernels]
    return model


def _distinct(targets: Any) -> list[Target]:
    listed = targets if isinstance(targets, list | tuple) and targets else [targets]
    by_machine: dict[tuple, Target] = {}
    parsed = list(map(parse_target, listed))
    if len(kinds := dict.fromkeys(target.kind for target in parsed)) > 1:
        raise UsageError(f"a model has one kind of target, not {' and '.join(kinds)}; compile it for each separately")
    for target in parsed:
        machine = architecture_of(target.triple), system_of(target.triple), target.features
        if (twin := by_machine.setdefault(machine, target)) != target:
            raise UsageError(f"the targets {twin} and {target} run on the same machines, so loading could not choose")
    return list(by_machine.values())
