"""Walks outward from whatever is best. It suits the rules' spaces, whose options come best first by estimate."""

from collections.abc import Iterator

from tilewright.autoschedule.choices import is_minor
from tilewright.search.strategies.history import History, KnobValues, Trial

_CLOSE = 1.12  # A variant measured within this of the best may overtake it once tuned.


def neighbours(history: History) -> Iterator[KnobValues]:
    """One knob changed, the most promising options first; then several at random."""
    proposed: set[tuple] = set()
    random = history.random
    while True:
        leaders = _leaders(history)
        moves = [
            (
                rank + 2 * (leader is not leaders[0]) + 3 * is_minor(knob),
                leader.variant,
                leader.choices | {knob: option},
            )
            for leader in leaders
            for knob, options in leader.offered.items()
            for rank, option in enumerate(options)
            if option != leader.choices.get(knob)
        ]
        for _, variant, wanted in sorted(moves, key=lambda move: move[0]):
            if (key := (variant, *wanted.items())) not in proposed:
                proposed.add(key)
                yield variant, wanted
                break
        else:
            if not leaders:
                yield history.draw()
                continue
            leader = random.choice(leaders)
            offered = leader.offered
            knobs = random.sample(sorted(offered), min(len(offered), random.choice((2, 2, 3))))
            changes = {knob: offered[knob][int(len(offered[knob]) * random.random() ** 1.5)] for knob in knobs}
            yield leader.variant, leader.choices | changes


def _leaders(history: History) -> list[Trial]:
    """The best trial, then the best of each other variant that is close to it."""
    best = history.best
    if best is None or best.seconds is None:
        return []
    leaders = {best.variant: best}
    for trial in history.ranked():
        if trial.offered and (trial.seconds or 0) < _CLOSE * best.seconds:
            leaders.setdefault(trial.variant, trial)
    return list(leaders.values())
