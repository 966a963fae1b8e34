"""Templates: a user's own schedule, with knobs for the tuner to turn."""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from tilewright.analysis.fingerprint import digest, fingerprint, outline, skeleton
from tilewright.autoschedule import Choices
from tilewright.errors import ScheduleError, UsageError
from tilewright.ir.expr import Var
from tilewright.lower.nests import resolve_nests
from tilewright.schedule import Schedule, Stage
from tilewright.search.migration import TEMPLATE
from tilewright.search.strategies import History, KnobValues, Trial
from tilewright.search.strategies.plain import grid
from tilewright.search.task import Candidate, Point, Refused, Task
from tilewright.target import Target
from tilewright.tensor import Formula, Tensor

_Option = TypeVar("_Option")
Template = Callable[["Knobs"], tuple[Schedule, Sequence[Tensor]]]

_LARGEST_SYMBOLIC_TILE = 256
_MOST_LOOPS_TO_PERMUTE = 7
_TRIES_FOR_A_DEFAULT = 2000
_PATIENCE = 60  # Seconds for one call of a template.


@functools.cache
def _tilings(extent: int | None, count: int, exact: bool) -> list[tuple[int, ...]]:
    """The sizes of `count` inner loops, outermost first, that fit in `extent`. All ones come first."""
    if count == 0:
        return [()]
    most = max(1, _LARGEST_SYMBOLIC_TILE if extent is None else extent)
    small = [size for size in range(1, math.isqrt(most) + 1) if most % size == 0]
    sizes = {*small, *(most // size for size in small)} | (
        set() if exact else {1 << n for n in range(most.bit_length())}
    )
    return [(*outer, size) for size in sorted(sizes) for outer in _tilings(-(-most // size), count - 1, exact)]


def _label(option: Any, position: int) -> str:
    """What a record calls the option. Anything but plain data may print differently next time."""
    parts = option if isinstance(option, tuple | list) and option else [option]
    plain = all(isinstance(part, numbers.Real | str | None) for part in parts)
    return "x".join(map(str, parts)) if plain else f"#{position}"


class Knobs:
    """What a template is called with. Each method asks for one decision, by a name that is unique in the template.

    Untuned, every knob takes its first option. Which knobs are asked for may depend on earlier answers.
    """

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._names: set[str] = set()

    def choose(self, name: str, options: Iterable[_Option]) -> _Option:
        """One of `options`, which may be anything."""
        if not isinstance(name, str) or name in self._names:
            raise UsageError(f"each knob needs a name of its own, which {name!r} is not")
        self._names.add(name)
        labelled: dict[str, _Option] = {}
        for position, option in enumerate(options):
            label = _label(option, position)
            labelled[label if label not in labelled else f"#{position}"] = option
        if not labelled:
            raise ScheduleError(f"the knob {name!r} has no options; loosen its filter")
        return labelled[self._choices.pick(name, list(labelled))]

    def split(
        self,
        name: str,
        stage: Stage,
        axis: Var,
        parts: int = 2,
        *,
        exact: bool = True,
        filter: Callable[..., bool] | None = None,
    ) -> tuple[Var, ...]:
        """Splits `axis` into `parts` loops, and returns them outermost first.

        The inner sizes divide the extent; with `exact=False`, or if the extent is symbolic, they may also be
        powers of two. `filter` is called with them, outermost first, and says whether to offer them.
        """
        stage.position_of(axis)
        if not isinstance(parts, int) or parts < 2:
            raise UsageError(f"the knob {name!r} must split into two parts or more, not {parts!r}")
        tilings = _tilings(axis.size if isinstance(axis.size, int) else None, parts - 1, exact)
        loops = [axis]
        for size in reversed(self.choose(name, (sizes for sizes in tilings if filter is None or filter(*sizes)))):
            loops[:1] = stage.split(loops[0], size)
        return tuple(loops)

    def reorder(self, name: str, stage: Stage, *axes: Var) -> tuple[Var, ...]:
        """Puts `axes` in any order, the given one first, and returns them in that order."""
        if len(axes) > _MOST_LOOPS_TO_PERMUTE:
            raise UsageError(f"the knob {name!r} has too many orders; list the ones to try with choose")
        ordered = tuple(axes[at] for at in self.choose(name, itertools.permutations(range(len(axes)))))
        stage.reorder(*ordered)
        return ordered

    def require(self, condition: bool) -> None:
        """Leaves this combination of choices out of the space unless `condition` holds."""
        if not condition:
            point = Point(TEMPLATE, self._choices.taken, self._choices.offered)
            raise Refused(point, "its knobs.require is not met", filtered=True)


@dataclass(frozen=True, eq=False)
class _Instance(Candidate):
    @cached_property
    def identity(self) -> str:
        """Knobs may change the formula as well as the steps."""
        return digest(sorted(self.choices.items()), self.schedule.steps)


class TemplateTask(Task):
    strategy = "evolutionary"

    def __init__(self, template: Template, target: Target, threads: int, name: str | None = None) -> None:
        name = name or getattr(getattr(template, "func", template), "__name__", TEMPLATE)
        super().__init__(name, [TEMPLATE], lambda _: self.default.formula, target, threads)
        self._template = template

    def _digest(self, formula: str) -> str:
        return digest(formula, TEMPLATE, list(self.default.offered))

    @cached_property
    def key(self) -> str:
        return self._digest(fingerprint(self.formula()))

    @cached_property
    def family(self) -> str:
        return self._digest(skeleton(self.formula()))

    @cached_property
    def form(self) -> str:
        return self._digest(outline(self.formula()))

    def propose(self, variant: str, wanted: Mapping[str, str] | None = None) -> Candidate:
        return self.try_to_propose(variant, wanted or {}, _PATIENCE)

    def _instantiate(self, variant: str, choices: Choices) -> Candidate:
        result = self._template(Knobs(choices))
        if not isinstance(result, tuple | list) or len(result) != 2 or not isinstance(result[0], Schedule):
            raise UsageError(f"the template {self.name!r} must return a schedule and its list of tensors")
        formula = Formula(result[1])
        resolve_nests(result[0], formula.outputs, self.target)
        return _Instance(variant, choices.taken, choices.offered, formula, result[0])

    def restore(self, variant: str, choices: dict[str, str], steps: list[Any]) -> Candidate:
        candidate = self.propose(variant, choices)
        if candidate.schedule.steps != steps:
            raise ScheduleError(f"the template {self.name!r} has changed")
        return candidate

    def default_of(self, variant: str) -> Candidate:
        return self._first_legal

    def plausible(self, slack: float = 1.0) -> list[Candidate]:
        return [self._first_legal]

    @cached_property
    def _first_legal(self) -> Candidate:
        history = History(random.Random(0), {TEMPLATE: {}})
        refusals = []
        for proposal in _in_order_then_at_random(history):
            try:
                return self.propose(*proposal)
            except Refused as refusal:
                refusals.append(refusal)
                if refusal.cause == "timeout":
                    break
                history.latest = Trial(TEMPLATE, refusal.point.choices, None, refusal.point.offered)
                history.learn_knobs(TEMPLATE, refusal.point.offered)
        first = min(refusals, key=lambda refusal: refusal.filtered)
        raise ScheduleError(
            f"the template {self.name!r} gave no schedule in {len(refusals)} tries: {first}"
        ) from first.__cause__


def _in_order_then_at_random(history: History) -> Iterator[KnobValues]:
    in_order = grid(history)
    yield from itertools.islice(in_order, _TRIES_FOR_A_DEFAULT // 10)
    if next(in_order, None):
        yield from (history.draw() for _ in range(_TRIES_FOR_A_DEFAULT * 9 // 10))
