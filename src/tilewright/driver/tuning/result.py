"""What comes of a tuning run, and how it is put to the user."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tilewright.search.comparison import FEWEST_ROUNDS, Comparison, Verdict
from tilewright.search.measurer import Failure
from tilewright.search.task import Task

_TOO_SHORT = f"the last race had time for fewer than {FEWEST_ROUNDS} rounds, too few to show a gain; allow more time"


@dataclass(frozen=True)
class TuneResult:
    """The outcome of tuning. Printed, it is a summary.

    `before` and `after` are median seconds for one run, untuned and tuned, from a race held after the winners were
    chosen; None if this machine cannot run the code. Each spread is half an interquartile range, and `verdict` says
    whether the two differ by more than noise. Each kernel is named in one of `improved`, `unconfirmed` (it has a new
    schedule, but that race showed no gain) and `kept_default`. `failures` counts trials by cause, and `examples`
    has one of each. Under a tolerance, `before` is the float32 model's, `error` is the tuned model's largest on the
    feeds, and `precisions` describes the choice.
    """

    trials: int
    failures: dict[str, int]
    before: float | None
    after: float | None
    notes: tuple[str, ...] = ()
    examples: dict[str, Failure] = field(default_factory=dict)
    before_spread: float | None = None
    after_spread: float | None = None
    verdict: Verdict | None = None
    improved: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()
    kept_default: tuple[str, ...] = ()
    error: float | None = None
    precisions: str = ""

    def __str__(self) -> str:
        tally = f"{self.trials} trials, {sum(self.failures.values())} failed"
        groups = {
            "improved": self.improved,
            "changed with no measurable gain": self.unconfirmed,
            "kept the default": self.kept_default,
        }
        kernels = ", ".join(f"{len(names)} {what}" for what, names in groups.items() if names or what == "improved")
        times = describe_times(self)
        return f"{times} after {tally}\nkernels: {kernels}\n{self.precisions}".strip() if times else tally


def describe_times(result: TuneResult) -> str | None:
    """Both times and the verdict. A ratio is given only if it is more than noise."""
    if not (result.verdict and result.before and result.after):
        return None
    scale, unit = (1e3, "ms") if result.before >= 1e-3 else (1e6, "us")
    before, after = (
        f"{scale * time:.2f} +/- {scale * (spread or 0):.2f} {unit}"
        for time, spread in ((result.before, result.before_spread), (result.after, result.after_spread))
    )
    ratio = max(result.before, result.after) / min(result.before, result.after)
    verdict = result.verdict if result.verdict == "no measurable gain" else f"{ratio:.2f}x {result.verdict}"
    return f"{before} -> {after} ({verdict})"


def with_times(result: TuneResult, race: Comparison) -> TuneResult:
    spreads: dict[str, Any] = {"before_spread": race.before_spread, "after_spread": race.after_spread}
    return replace(result, before=race.before, after=race.after, verdict=race.verdict, **spreads)


def with_race(result: TuneResult, whole: Comparison, kernels: Mapping[Task, Comparison | None]) -> TuneResult:
    """Adds the last race's figures. A kernel that has its default schedule is given as None."""
    changed = {task: race.verdict for task, race in kernels.items() if race}
    return replace(
        with_times(result, whole),
        improved=tuple(task.name for task, verdict in changed.items() if verdict == "faster"),
        unconfirmed=tuple(task.name for task, verdict in changed.items() if verdict != "faster"),
        kept_default=tuple(task.name for task in kernels if task not in changed),
        notes=(*result.notes, _TOO_SHORT) if whole.too_short else result.notes,
    )
