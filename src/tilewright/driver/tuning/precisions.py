"""Finds the fastest mix of precisions whose outputs stay within a tolerance of float32's.

Each layer's harm is measured alone, in one build that can round any of them; its gain is measured in builds that have
all of them narrow. Layers are then narrowed in order of harm for gain, as far as the whole model stays within bounds.
"""

from __future__ import annotations

import bisect
import collections
import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.backends import backend_of
from tilewright.driver.compile import build_plan
from tilewright.driver.mixes import Mix, range_of, record_of, weights_digest
from tilewright.driver.plan import Plan, Planner
from tilewright.driver.profiling import Feed, Profile, compare, invented_feed, race_builds
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.result import TuneResult, with_times
from tilewright.errors import InputError, UsageError
from tilewright.graph.fusion import Region
from tilewright.graph.integers import Range, layers_of
from tilewright.graph.model import Graph, Operator
from tilewright.graph.rehearsal import TYPES, add_switches, report_bounds
from tilewright.ir import dtypes
from tilewright.runtime.arrays import ordered_inputs, relative_error
from tilewright.runtime.model import Model
from tilewright.search.comparison import USUAL_ROUNDS, Comparison
from tilewright.search.records import RecordStore

_INVENTED_FEEDS = 6
_HELD_OUT = 3  # One feed in so many has no part in calibration.
_MARGIN, _BLIND_MARGIN = 1.25, 1.5  # On the largest error seen; the second if there are too few feeds to show a spread.
_DEVIATIONS = 4  # As sure as three would be, given that a dozen feeds only estimate the spread.


@dataclass(frozen=True)
class _Build:
    plan: Plan
    model: Model
    products: Sequence[Operator]

    def seconds_by_layer(self, profile: Profile) -> np.ndarray:
        """A kernel with no layer, such as a conversion, counts towards the next one."""
        seconds, pending = np.zeros(len(self.products)), 0.0
        positions = {product: at for at, product in enumerate(self.products)}
        for region in (node for node in self.plan.graph.nodes if isinstance(node, Region)):
            task = self.plan.uses[region].task
            pending += profile.tasks[task] / task.count
            if own := [positions[operator] for operator in region.operators if operator in positions]:
                seconds[own], pending = seconds[own] + pending / len(own), 0.0
        return seconds


@dataclass(frozen=True)
class _Step:
    """Narrowing one layer further."""

    layer: int
    dtype: str
    gain: float  # Seconds.
    harm: float  # The square of the error, since independent errors add up so.


def _bound(errors: Sequence[float]) -> float:
    """What the error on a new feed is taken to stay under."""
    if len(errors) < _HELD_OUT or not np.isfinite(errors).all():
        return _BLIND_MARGIN * max(errors)
    return max(_MARGIN * max(errors), statistics.mean(errors) + _DEVIATIONS * statistics.stdev(errors))


class PrecisionSearch:
    """`samples` are the user's feeds. With none, it makes some up."""

    def __init__(self, planner: Planner, samples: Sequence[Mapping], budget: Budget) -> None:
        self._planner, self._budget, self._target = planner, budget, planner.options.target
        self._tolerance = planner.options.tolerance or 0.0
        budget.report("building the float32 model")
        start = budget.elapsed
        self._wide = self._build(self._survey)
        self.closing_seconds = budget.elapsed - start + budget.share(0.02, 3.0)
        plan, model = self._wide.plan, self._wide.model
        if not any(dtypes.is_float(port.dtype) for port in model.outputs):
            raise UsageError("tolerance bounds the error of float outputs, and this model has none")
        self.feeds: list[Feed] = [ordered_inputs(model.inputs, sample) for sample in samples]
        self.feeds = self.feeds or [invented_feed(plan, model, seed) for seed in range(_INVENTED_FEEDS)]
        self._references = [_run(model, feed) for feed in self.feeds]

    def _survey(self, graph: Graph) -> list[Operator]:
        self._weights = weights_digest(graph)
        return layers_of(graph)

    def _build(self, edit: Callable[[Graph], Sequence[Operator] | None]) -> _Build:
        products: list[Operator] = []
        plan = self._planner.plan(lambda graph: products.extend(edit(graph) or ()))
        return _Build(plan, build_plan(plan, False), products)

    def _build_mix(self, mix: Mix) -> _Build:
        return self._build(functools.partial(mix.apply, target=self._target))

    def _errors(self, model: Model, count: int | None = None, more_inputs: Sequence[np.ndarray] = ()) -> list[float]:
        """On each of the first `count` feeds, the largest error of a float output."""
        floats = [at for at, port in enumerate(model.outputs) if dtypes.is_float(port.dtype)]
        errors = []
        for feed, right in zip(self.feeds[:count], self._references, strict=False):
            results = _run(model, [*feed, *more_inputs])
            errors.append(relative_error([results[at] for at in floats], [right[at] for at in floats]))
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf).tolist()

    def _calibrate(self) -> list[Range]:
        """The first feed is held out, and so is every third after it."""
        self._budget.report("calibrating")
        probe = self._build(report_bounds).model
        feeds = [feed for at, feed in enumerate(self.feeds) if at % _HELD_OUT] or self.feeds
        bounds = list(zip(*(_run(probe, feed) for feed in feeds), strict=True))
        ranges = []
        for layer, lows, highs in zip(self._wide.products, bounds[::2], bounds[1::2], strict=True):
            low, high = np.minimum(np.min(lows, axis=0), 0), np.maximum(np.max(highs, axis=0), 0)
            if not np.isfinite([low, high]).all():
                raise InputError(f"on these inputs the layer {layer.name!r} meets infinity or NaN, so it has no range")
            ranges.append(range_of(np.maximum(-low, high).tolist(), bool((low < 0).any())))
        return ranges

    def _gains(self, ranges: Sequence[Range]) -> dict[str, np.ndarray]:
        """The seconds that each layer saves in each type that the target is fast at."""
        self._budget.report("timing the layers in each precision")
        fast = backend_of(self._target).fast_types(self._target)
        narrow = [dtype for dtype in TYPES[1:] if dtype in fast or dtype == "int8"]
        builds = [self._wide, *(self._build_mix(Mix([dtype] * len(ranges), ranges)) for dtype in narrow)]
        profiles = self._race(builds, self._budget.share(0.03, 5.0))
        wide, *others = (build.seconds_by_layer(profile) for build, profile in zip(builds, profiles, strict=True))
        self._seconds = profiles[0].total
        return {dtype: wide - seconds for dtype, seconds in zip(narrow, others, strict=True)}

    def _race(self, builds: Sequence[_Build], seconds: float) -> list[Profile]:
        return race_builds([(build.plan, build.model) for build in builds], self.feeds[:1], seconds, USUAL_ROUNDS)

    def _race_float32(self, build: _Build) -> Comparison:
        before, after = self._race([self._wide, build], self._budget.share(0.02, 3.0))
        return compare(before, after)

    def _steps(self, gains: Mapping[str, np.ndarray], rehearse: Callable[..., list[float]]) -> list[_Step]:
        """Every way of narrowing a layer that saves time, the least harmful for its gain first."""
        self._budget.report("measuring what each layer's rounding costs")
        layers = range(len(self._wide.products))
        rehearse([], 1)
        start = time.monotonic()
        rehearse([], 1)
        affordable = self._budget.share(0.15, 60.0) / ((time.monotonic() - start) * len(layers) * len(gains))
        steps = []
        for layer in layers:
            last = _Step(layer, "float32", 0.0, 0.0)
            for dtype, gain in ((dtype, float(gains[dtype][layer])) for dtype in gains):
                if gain > last.gain:
                    alone = replace(last, dtype=dtype, gain=gain)
                    alone = replace(alone, harm=float(np.square(rehearse([alone], max(1, int(affordable)))).mean()))
                    steps.append(replace(alone, gain=gain - last.gain, harm=max(alone.harm - last.harm, 0.0)))
                    last = alone
        return sorted(steps, key=lambda step: step.harm / step.gain)

    def _types_after(self, steps: Sequence[_Step]) -> list[str]:
        types = ["float32"] * len(self._wide.products)
        for step in steps:
            types[step.layer] = max(types[step.layer], step.dtype, key=TYPES.index)
        return types

    def choose(self, store: RecordStore) -> Mix:
        """Finds the mix, checks it as it will really be built, and records it."""
        mix, seconds = self._search() if self._wide.products else (Mix([], [], "no layer has constant weights"), 0.0)
        store.add(record_of(mix, self._weights, self._planner.options, seconds))
        return mix

    def _search(self) -> tuple[Mix, float]:
        ranges = self._calibrate()
        gains = self._gains(ranges)
        rehearsal = self._build(functools.partial(add_switches, ranges=ranges)).model

        def rehearse(steps: Sequence[_Step], count: int | None = None) -> list[float]:
            switches = [np.array(TYPES.index(dtype), "int32") for dtype in self._types_after(steps)]
            return self._errors(rehearsal, count, switches)

        steps = self._steps(gains, rehearse)
        self._budget.report("choosing the precisions")
        errors_after = functools.cache(lambda count: rehearse(steps[:count]))
        count = bisect.bisect(range(1, len(steps) + 1), self._tolerance, key=lambda count: _bound(errors_after(count)))
        shown = sorted({count, *(len(steps) * quarter // 4 for quarter in range(1, 5))} - {0})
        curve = [(self._speedup_after(steps[:at]), max(errors_after(at))) for at in shown]
        while count:
            mix = Mix(self._types_after(steps[:count]), ranges)
            build = self._build_mix(mix)
            if _bound(errors := self._errors(build.model)) <= self._tolerance:
                race = self._race_float32(build)
                if race.verdict == "faster":
                    return replace(mix, summary=self._summary(mix, max(errors), curve)), race.after
                break
            count -= -(-count // 8)
        mix = Mix(self._types_after([]), ranges)
        return replace(mix, summary=self._summary(mix, 0.0, curve)), self._seconds

    def _speedup_after(self, steps: Sequence[_Step]) -> float:
        return self._seconds / max(self._seconds - sum(step.gain for step in steps), self._seconds / 8)

    def _summary(self, mix: Mix, error: float, curve: Sequence[tuple[float, float]]) -> str:
        counts = ", ".join(f"{count} {dtype}" for dtype, count in collections.Counter(mix.types).most_common())
        wide = [layer.name for layer, dtype in zip(self._wide.products, mix.types, strict=True) if dtype == "float32"]
        held_out = len(self.feeds[::_HELD_OUT]) if len(self.feeds) > 1 else 0
        lines = [
            f"layers: {counts}; error at most {error:.2g} on {len(self.feeds)} feeds, {held_out} of them held out",
            "estimated speed against error: " + (", ".join(f"{a:.2f}x at {b:.2g}" for a, b in curve) or "no gain"),
            f"stayed in float32: {'all' if len(wide) == len(mix.types) else ', '.join(wide) or 'none'}",
        ]
        return "\n".join(lines)

    def against_float32(self, result: TuneResult, mix: Mix, plan: Plan, model: Model) -> TuneResult:
        """`result`, with the times and the error of the tuned `model` beside the untuned float32 one."""
        self._budget.report("timing against float32", result.trials)
        race = self._race_float32(_Build(plan, model, ()))
        few = len(self.feeds) < 2 * _HELD_OUT
        advice = [f"{len(self.feeds)} feeds say little about unseen inputs; give {2 * _HELD_OUT} or more"] * few
        error = max(self._errors(model))
        return replace(with_times(result, race), error=error, precisions=mix.summary, notes=(*result.notes, *advice))


def _run(model: Model, feed: Feed) -> list[np.ndarray]:
    return model.run({port.name: array for port, array in zip(model.inputs, feed, strict=True)})
