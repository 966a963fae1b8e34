"""Builds and times a model with and without its records, and gathers what the report shows."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.analysis.work import count_operations
from tilewright.driver.compile import build_plan
from tilewright.driver.plan import Plan
from tilewright.driver.profiling import Profile, compare, feed_for, observe_sizes, profile_in_turns
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.model import Model
from tilewright.search.comparison import FEWEST_ROUNDS, Comparison
from tilewright.search.lookup import choose, is_exact
from tilewright.search.measurer import SLOWER
from tilewright.search.pool import LocalPool
from tilewright.search.records import BEST, RecordsArgument, RecordStore
from tilewright.search.roofline import Roofline, bytes_touched
from tilewright.search.task import Task
from tilewright.target import Target, why_cannot_time
from tilewright.tools.report.history import Moment, course

_TIMING_SECONDS = 3.0
_IMPOSSIBLE_RATE = 1e20  # A probe that failed counts as taking no time.
_TITLES = {"schedule": "Schedule", "loops": "Loops", "llvm": "LLVM IR"}


@dataclass(frozen=True)
class Layer:
    """A kernel. Its times, operations and bytes are of all its `count` calls; the times are zero if unmeasured."""

    position: int
    kernel: KernelInfo
    count: int
    shapes: str
    nodes: list[str]
    before: float
    after: float
    outcome: str  # What its record does for it.
    operations: int  # Of the algorithm that runs, so that Winograd stays under the roof.
    bytes: int
    trials: int
    course: list[Moment]

    @property
    def rate(self) -> float:
        return self.operations / self.after if self.after else 0.0

    @property
    def sources(self) -> dict[str, str]:
        forms = ("schedule", "loops", self.kernel.language)
        return {_TITLES.get(form, form.upper()): self.kernel.source(form) for form in forms}


@dataclass(frozen=True)
class Roof:
    operations_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class Findings:
    target: Target
    threads: int
    untimed: str | None  # Why nothing could be measured.
    race: Comparison
    roof: Roof | None
    layers: list[Layer]
    course: list[Moment]
    failures: dict[str, int]
    precisions: str

    @property
    def has_records(self) -> bool:
        return any(layer.kernel.origin != "default" for layer in self.layers)


def examine(plan: Plan, records: RecordsArgument, inputs: Mapping[str, Any] | None) -> Findings:
    target, store = plan.options.target, RecordStore(records)
    untimed, model = why_cannot_time(target), build_plan(plan, records)
    changed = [
        task for task in plan.tasks if any(choose(v, store)[0].identity != v.default.identity for v in task.versions)
    ]
    nothing = Profile([0.0], {task: [0.0] for task in plan.tasks})
    before, after = (nothing, nothing) if untimed else _before_and_after(plan, model, inputs, bool(changed))

    def outcome(task: Task) -> str:
        verdict = compare(before, after, task).verdict
        return "kept its default" if task not in changed else "improved" if verdict == "faster" else verdict

    trials = {
        task: [r for r in store.of_family(task.family) if r.measured and any(is_exact(r, v) for v in task.versions)]
        for task in plan.tasks
    }
    nodes: dict[Any, list[str]] = {task: [] for task in plan.tasks}
    for region, use in plan.uses.items():
        nodes[use.task] += [operator.name for operator in region.operators]
    layers = [
        Layer(
            position,
            kernel,
            task.count,
            task.describe(),
            list(dict.fromkeys(nodes[task])),
            before.tasks[task],
            after.tasks[task],
            outcome(task),
            task.count * count_operations(task.formula(kernel.variant), task.sizes),
            task.count * bytes_touched(task),
            len({record.identity for record in trials[task]}),
            course({task: trials[task]}),
        )
        for position, (task, kernel) in enumerate(zip(plan.tasks, model.kernels, strict=True))
    ]
    failures = Counter(r.outcome for own in trials.values() for r in own if r.outcome not in (BEST, SLOWER))
    roof = None if untimed else _measure_roof(plan, layers)
    race, threads = compare(before, after), plan.options.threads
    return Findings(target, threads, untimed, race, roof, layers, course(trials), dict(failures), plan.precisions)


def _before_and_after(
    plan: Plan, model: Model, inputs: Mapping[str, Any] | None, changed: bool
) -> tuple[Profile, Profile]:
    """The profiles of the model without and with its records.

    Unless a schedule has changed, the two are one model, and are not passed off as differing.
    """
    feeds = [feed_for(plan, model, inputs)]
    models = [build_plan(plan, False), model] if changed else [model]
    observe_sizes(plan, model, feeds)
    profiles = profile_in_turns(plan, models, feeds, _TIMING_SECONDS, FEWEST_ROUNDS if changed else 1)
    return profiles[0], profiles[-1]


def _measure_roof(plan: Plan, layers: list[Layer]) -> Roof | None:
    """The machine's peak rates. The bandwidth is for the data of one run, or more than the second-level caches hold."""
    target, threads = plan.options.target, plan.options.threads
    with contextlib.closing(LocalPool()) as pool:
        roofline = Roofline(pool, target, threads)
        touched = max(sum(layer.bytes for layer in layers), 4 * target.l2_cache * threads)
        rates = roofline.peak(), roofline.bandwidth(touched)
    return Roof(*rates) if max(rates) < _IMPOSSIBLE_RATE else None
