"""The search strategy: start from each variant's default, and walk to neighbours of whatever is best."""

import random
from collections.abc import Iterable, Iterator

from tilewright.autoschedule.choices import is_minor
from tilewright.search.task import Candidate, Task

_PLAUSIBLE = 1.8  # Variants estimated at more than this times the best are not worth measuring.
_CLOSE = 1.12  # A variant measured within this of the best may overtake it once tuned.
_RANDOM_DRAWS = 40  # In a row with nothing new, before the space counts as exhausted.

_Point = tuple[str, dict[str, str]]


class NeighbourSearch:
    def __init__(self, task: Task, start: Candidate, tried: Iterable[str]) -> None:
        self.task = task
        self.best = start
        self.tried = {*tried, start.identity}
        self._visited: set[tuple] = set()
        self._leaders: dict[str, tuple[float, Candidate]] = {start.variant: (1.0, start)}  # Times relative to the best.
        self._random = random.Random(task.key)
        self._defaults = iter(task.plausible(_PLAUSIBLE))

    def report(self, candidate: Candidate, ratio: float, is_new_best: bool) -> None:
        if is_new_best:
            self._leaders = {variant: (time / ratio, leader) for variant, (time, leader) in self._leaders.items()}
            self._leaders[candidate.variant], self.best = (1.0, candidate), candidate
        elif candidate.variant != self.best.variant and ratio < self._leaders.get(candidate.variant, (9e9,))[0]:
            self._leaders[candidate.variant] = ratio, candidate

    def propose(self) -> Candidate | None:
        """A schedule that has not been tried, or None if there are no more."""
        for candidate in self._candidates():
            if candidate.identity not in self.tried:
                self.tried.add(candidate.identity)
                return candidate
        return None

    def _candidates(self) -> Iterator[Candidate]:
        for default in self._defaults:  # noqa: UP028  (`yield from` would close it with this generator)
            yield default
        for variant, wanted in self._points():
            point = variant, *sorted(wanted.items())
            if point not in self._visited:
                self._visited.add(point)
                yield self.task.propose(variant, wanted)

    def _points(self) -> Iterator[_Point]:
        """One knob changed, the most promising options first; then several at random."""
        leaders = [leader for time, leader in self._leaders.values() if time < _CLOSE]
        moves = [
            (rank + 2 * (leader is not self.best) + 3 * is_minor(knob), leader.variant, leader.choices | {knob: option})
            for leader in leaders
            for knob, options in leader.offered.items()
            for rank, option in enumerate(options)
            if option != leader.choices.get(knob)
        ]
        yield from ((variant, wanted) for _, variant, wanted in sorted(moves, key=lambda move: move[0]))
        for _ in range(_RANDOM_DRAWS):
            leader = self._random.choice(leaders)
            knobs = self._random.sample(
                sorted(leader.offered), min(len(leader.offered), self._random.choice((2, 2, 3)))
            )
            changes = {
                knob: leader.offered[knob][int(len(leader.offered[knob]) * self._random.random() ** 1.5)]
                for knob in knobs
            }
            yield leader.variant, leader.choices | changes
