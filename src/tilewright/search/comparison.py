"""What a race between untuned and tuned code shows: both times, their spread, and whether they really differ."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["faster", "no measurable gain", "slower"]
CLEAR_CHANGE = 0.01  # Where code and data happen to lie in memory is worth about this much.
FEWEST_ROUNDS = 5  # Identical code wins fewer in a row too often for a verdict to rest on them.
USUAL_ROUNDS = 9  # From here on, one disturbed round does not hide a gain.
_RISK = 2.0**-FEWEST_ROUNDS


@dataclass(frozen=True)
class Comparison:
    """Two median times in seconds, each with half its interquartile range, and bounds on the time saved."""

    before: float
    after: float
    before_spread: float
    after_spread: float
    least_saved: float
    most_saved: float

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> Comparison:
        """A comparison of the times of the same rounds, which must have had no part in choosing what is raced."""
        saved = _median_bounds([old - new for old, new in zip(before, after, strict=True)])
        return cls(statistics.median(before), statistics.median(after), _spread(before), _spread(after), *saved)

    @classmethod
    def unchanged(cls, times: Sequence[float]) -> Comparison:
        """The comparison for code that tuning left as it was, which has one time however often it is measured."""
        median, spread = statistics.median(times), _spread(times)
        return cls(median, median, spread, spread, 0.0, 0.0)

    @classmethod
    def total(cls, parts: Iterable[tuple[float, Comparison]]) -> Comparison:
        """The sum of kernels that were raced apart, each so many times."""
        rows = [[count * value for value in vars(part).values()] for count, part in parts if count]
        return cls(*(sum(row[at] for row in rows) for at in range(6)))

    @property
    def too_short(self) -> bool:
        return math.isinf(self.least_saved)

    @property
    def verdict(self) -> Verdict:
        margin = CLEAR_CHANGE * self.before
        if min(self.least_saved, self.before - self.after) > margin:
            return "faster"
        return "slower" if max(self.most_saved, self.before - self.after) < -margin else "no measurable gain"


def _spread(times: Sequence[float]) -> float:
    low, _, high = statistics.quantiles(times, method="inclusive") if len(times) > 1 else (0.0, 0.0, 0.0)
    return (high - low) / 2


def _median_bounds(values: Sequence[float]) -> tuple[float, float]:
    """The sign test's confidence interval, which assumes nothing about the shape of the noise."""
    count, ordered = len(values), [-math.inf, *sorted(values), math.inf]
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    rank = sum(tail <= _RISK for tail in tails)
    return ordered[rank], ordered[-1 - rank]
