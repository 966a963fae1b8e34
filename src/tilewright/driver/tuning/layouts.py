"""Chooses layouts by timing each kernel where it stands in the whole model.

The model is built with all its images in each other layout in turn. Stretches of kernels that run faster in one of
those builds take its layout, and the mixture is kept only if it then wins a race of its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.backends import backend_of
from tilewright.driver.assemble import assemble
from tilewright.driver.layout_records import LayoutChoice, layout_record, layouts_are_open, recorded_layouts
from tilewright.driver.plan import Plan, Planner
from tilewright.driver.profiling import Profile, compare, feed_for, race_builds
from tilewright.driver.selection import select_from
from tilewright.driver.tuning.budget import Budget
from tilewright.errors import ExecutionError
from tilewright.graph.fusion import Region
from tilewright.runtime.model import Model
from tilewright.search.comparison import USUAL_ROUNDS
from tilewright.search.records import RecordStore

_BUILDS_TO_AFFORD = 15  # The search takes about three more builds, and should leave most of the time to the kernels.
_RUNS_TO_AFFORD = 500
_DOUBT = 1.04  # What another layout's time is multiplied by, so that noise alone changes nothing.
_CONVERSION = 1.1  # A kernel between two layouts is taken to cost this times its slower time in either.
_LEAST_GAIN = 0.02  # On paper, for the mixture to be worth building.


@dataclass(frozen=True)
class _Build:
    plan: Plan
    model: Model

    def region_seconds(self, profile: Profile) -> list[float]:
        uses = (self.plan.uses[node] if isinstance(node, Region) else None for node in self.plan.graph.nodes)
        return [profile.tasks[use.task] / use.task.count if use else 0.0 for use in uses]


def cheapest_path(seconds: np.ndarray) -> tuple[list[int], float]:
    """For `seconds[kernel, layout]`, the layout of each kernel's result and the total, by Viterbi's algorithm."""
    same = np.eye(seconds.shape[1], dtype=bool)
    totals, came_from = np.zeros(len(same)), []
    for times in seconds:
        steps = totals[:, None] + np.where(same, times, _CONVERSION * np.maximum.outer(times, times))
        came_from.append(steps.argmin(axis=0))
        totals = steps.min(axis=0)
    path = [int(totals.argmin())]
    for earlier in came_from[:0:-1]:
        path.append(int(earlier[path[-1]]))
    return path[::-1], float(totals.min())


def choose_layouts(
    planner: Planner, usual: Plan, samples: Sequence[Mapping], store: RecordStore, budget: Budget
) -> Plan:
    """The plan to tune, which is `usual` unless other layouts are recorded or prove faster now."""
    options = usual.options
    if not (layouts_are_open(options) and usual.layouts):
        return usual

    def planned(choice: LayoutChoice | None) -> Plan:
        return planner.plan(relayout=lambda _: choice) if choice else usual

    def build(plan: Plan) -> _Build:
        # With the recorded schedules, which other layouts must beat if an earlier run's work is to be given up.
        return _Build(plan, assemble(plan, select_from(plan.tasks, store)))

    def race(*builds: _Build) -> list[Profile]:
        return race_builds([(each.plan, each.model) for each in builds], [feed], budget.share(0.015, 2.0), USUAL_ROUNDS)

    earlier = recorded_layouts(usual.graph, options, store)
    if not budget.seconds or recorded_layouts(usual.graph, options, store, borrow=False) is not None:
        return planned(earlier)
    budget.report("building the untuned model")
    first = build(usual)
    if budget.seconds < _BUILDS_TO_AFFORD * budget.elapsed:
        return planned(earlier)
    feed = feed_for(usual, first.model, samples[0] if samples else None)
    try:
        (alone,) = race_builds([(usual, first.model)], [feed], 0)
    except ExecutionError:
        return planned(earlier)  # Tuning the kernels meets it again, and says what to do.
    if budget.seconds < _RUNS_TO_AFFORD * alone.total:
        return planned(earlier)

    budget.report("trying other layouts")
    names = backend_of(options.target).layouts_to_time
    builds = [first, *(build(planned(dict.fromkeys(range(len(usual.graph.nodes)), name))) for name in names)]
    seconds = np.transpose([each.region_seconds(profile) for each, profile in zip(builds, race(*builds), strict=True)])
    del builds
    path, total = cheapest_path(seconds * [1, *(_DOUBT for _ in names)])
    if total < (1 - _LEAST_GAIN) * seconds[:, 0].sum():
        choice = {position: names[column - 1] for position, column in enumerate(path) if column}
        mixed = build(planned(choice))
        before, after = race(first, mixed)
        if compare(before, after).verdict == "faster":
            store.add(layout_record(choice, usual.graph, options, after.total))
            return mixed.plan
    store.add(layout_record({}, usual.graph, options, alone.total))
    return usual
