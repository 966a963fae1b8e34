"""Turns a strategy's proposals into schedules that have not been tried, going on from what the records know."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Iterator, Mapping

from tilewright.search.lookup import choose, earlier_records, similar_records
from tilewright.search.orders import Order, pack_variant
from tilewright.search.records import BEST, Record, RecordStore
from tilewright.search.strategies import STRATEGIES, History, KnobValues, Trial
from tilewright.search.task import Candidate, Point, Refused, Task

_PASSING_CAUSES = ("crash", "timeout")  # May be the machine's fault, so a later run tries again.
_PLAUSIBLE = 1.8  # Variants estimated at more than this times the best are measured only later:
_TRIALS_BEFORE_UNLIKELY = 24
_STALE_PROPOSALS = 60  # After this many in a row with nothing new, a strategy has little left to find.
_SIMILAR_TASKS = 3


def _trial(record: Record, scale: float = 1.0) -> Trial:
    return Trial(record.variant, record.choices, record.seconds and record.seconds * scale)


def _key(variant: str, wanted: Mapping[str, str]) -> tuple:
    return variant, frozenset(wanted.items())


class Search:
    """Whatever the strategy, it starts from the schedule that a build would use now, the default of each
    plausible variant, and the winners of similar shapes."""

    def __init__(self, task: Task, store: RecordStore, strategy: str, seed: int = 0) -> None:
        self.task = task
        self.history = History(random.Random(f"{task.key}{seed}"))
        self._earlier = [record for record in earlier_records(task, store) if record.outcome not in _PASSING_CAUSES]
        self._tried = {record.identity for record in self._earlier}
        self._instantiated: dict[tuple, Trial] = {}
        self._ordered: set[tuple] = set()
        self._packed = functools.cache(functools.partial(pack_variant, task))
        self._looks_at_each = False  # Whether the strategy needs to see each proposal scheduled before its next.
        self._unlikely: list[str] = []
        self.is_far_from_roofline = False  # Then the unlikely variants come next.
        self._stale = 0
        self._start: Candidate | None = choose(task, store)[0]

        similar = similar_records(task, store, _SIMILAR_TASKS)
        self.history.related = [[_trial(record) for record in records] for _, records in similar]
        self._strategy = task.strategy if strategy == "auto" else strategy
        self._proposals = self._all_proposals([(winner.variant, winner.choices) for winner, _ in similar])

    def _all_proposals(self, seeds: list[KnobValues]) -> Iterator[KnobValues]:
        plausible = self.task.plausible(_PLAUSIBLE)
        for default in plausible:
            self.history.learn_knobs(default.variant, default.offered)
        self._unlikely = [variant for variant in self.task.variants if variant not in self.history.knobs]
        yield from ((default.variant, default.choices) for default in plausible)
        yield from seeds
        for name in dict.fromkeys([self._strategy, "random", "grid"]):
            self._stale, self._looks_at_each = 0, name == "grid"
            while self._unlikely and name != self._strategy:
                yield self._unlikely.pop(0), {}
            for proposal in STRATEGIES[name](self.history):
                yield proposal
                while self._unlikely and name != "grid" and (self.is_far_from_roofline or self._has_had_its_turn):
                    yield self._unlikely.pop(0), {}
                if self._stale > _STALE_PROPOSALS and name != "grid":
                    break
            if name == "grid":
                return

    @property
    def _has_had_its_turn(self) -> bool:
        return len(self.history.trials) >= _TRIALS_BEFORE_UNLIKELY

    def propose(self, out_of_time: Callable[[], bool], patience: float) -> Candidate | Order | Refused | None:
        """The next candidate, or None if there is nothing new or no time to find it.

        What an order turns out to be must be passed to `admit`.
        """
        if start := self._start:
            self._start = None
            self._tried.add(start.identity)
            start = self.task.with_knobs(start)
            self._instantiated[_key(start.variant, start.choices)] = self._trial_of(start)
            return start
        while not out_of_time() and (proposal := next(self._proposals, None)):
            key = _key(*proposal)
            self._stale += 1
            if key in self._instantiated:
                self.history.latest = self._instantiated[key]
            elif not self._looks_at_each and (packed := self._packed(proposal[0])):
                if key not in self._ordered:
                    self._ordered.add(key)
                    return Order(packed, *proposal, patience, frozenset(self._tried))
            else:
                found = self._try(proposal, patience)
                is_filtered = isinstance(found, Refused) and found.filtered
                if self.admit(proposal, found.point if isinstance(found, Refused) else found, is_filtered):
                    return found
        return None

    def admit(self, proposal: KnobValues, point: Point, is_filtered: bool = False) -> bool:
        """Notes what a proposal came to. True if that is new, and so a trial."""
        self.history.latest = self._instantiated[_key(*proposal)] = self._trial_of(point)
        if point.identity in self._tried or is_filtered:
            return False
        self._tried.add(point.identity)
        self._stale = 0
        return True

    def _trial_of(self, point: Point) -> Trial:
        self.history.learn_knobs(point.variant, point.offered)
        return Trial(point.variant, point.choices, None, point.offered)

    def _try(self, proposal: KnobValues, patience: float) -> Candidate | Refused:
        try:
            return self.task.try_to_propose(*proposal, patience)
        except Refused as refusal:
            return refusal

    def report(self, point: Point, seconds: float | None, is_best: bool) -> None:
        history = self.history
        if self._earlier and seconds:
            # The machine's speed has changed since, by as much as the time of the schedule that both runs measured.
            same = [r.seconds for r in self._earlier if r.identity == point.identity and r.outcome == BEST]
            scale = seconds / same[-1] if same and same[-1] else 1.0
            history.trials[:0], self._earlier = [_trial(record, scale) for record in self._earlier], []
        history.learn_knobs(point.variant, point.offered)
        history.trials.append(Trial(point.variant, point.choices, seconds, point.offered))
        history.best = history.trials[-1] if is_best else history.best
