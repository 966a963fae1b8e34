"""Tries what boosted trees, fitted to the trials so far, predict to be fastest.

The features are the knobs' values themselves, so a thousand points are scored without building one
schedule, and the records of earlier runs and other shapes are training data as they stand.
"""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilewright.search.strategies.evolution import evolutionary
from tilewright.search.strategies.history import History, KnobValues, Trial

_WARM_UP = 10  # Trials to learn from, at least.
_MOST_EXAMPLES = 1000
_RELATED_WEIGHT = 0.3
# For each fit: points by the predicted optimum, the best predicted of those drawn by chance, and bred ones.
_NEAR, _FAR, _BRED = 3, 1, 3
_DRAWS, _GENERATIONS, _PARENTS, _CHILDREN = 300, 3, 12, 20


def learned(history: History) -> Iterator[KnobValues]:
    proposed: set[frozenset] = set()
    while True:
        yield history.draw()  # Some chance goes with every fit, or the trees would see only what they already like.
        if sum(map(len, [history.trials, *history.related])) < _WARM_UP or not history.ranked():
            continue
        predict = _fit(history)
        proposed.update(_key((trial.variant, trial.choices)) for trial in history.trials)
        drawn = [history.draw() for _ in range(_DRAWS)]
        far = [drawn[at] for at in np.argsort(-predict(drawn), kind="stable")]
        for ranking, count in ((_climb(history, predict, far[:_PARENTS]), _NEAR), (far, _FAR)):
            for proposal in [proposal for proposal in ranking if _key(proposal) not in proposed][:count]:
                proposed.add(_key(proposal))
                yield proposal
        # Trees cannot foresee knobs that pay only together, but breeding can stumble on them.
        yield from itertools.islice(evolutionary(history), _BRED)


def _key(proposal: KnobValues) -> frozenset:
    return frozenset([proposal[0], *proposal[1].items()])


@functools.lru_cache(maxsize=1 << 16)
def _knob_features(knob: str, option: str) -> dict[str, float]:
    """Tile sizes and orders are numbers. They count by ratio, and so does the size of a whole tile."""
    if not re.fullmatch(r"-?\d+(x-?\d+)*", option):
        numbers = [int(digits) for digits in re.findall(r"\d{1,18}", option)]
        features = {f"{knob}={re.sub('[0-9]+', '', option)}": 1.0}
    else:
        numbers, features = [abs(int(part)) for part in option.split("x")], {}
    sizes = [math.log2(1 + number) for number in numbers]
    return features | {f"{knob}[{at}]": size for at, size in enumerate(sizes)} | {f"{knob}*": sum(sizes)}


def _features(proposal: KnobValues) -> dict[str, float]:
    features = {f"variant={proposal[0]}": 1.0}
    for knob, option in proposal[1].items():
        features.update(_knob_features(knob, option))
    return features


def _speeds(trials: Sequence[Trial]) -> list[float]:
    """The trials' speeds, from zero for a failure to one for the fastest, so that differences among the best count."""
    fastest = min((trial.seconds for trial in trials if trial.seconds), default=0.0)
    return [fastest / trial.seconds if trial.seconds else 0.0 for trial in trials]


def _fit(history: History) -> Callable[[Sequence[KnobValues]], np.ndarray]:
    from sklearn.ensemble import GradientBoostingRegressor
    from sklearn.feature_extraction import DictVectorizer

    examples = [
        (_features((trial.variant, trial.choices)), speed, 1.0 if trials is history.trials else _RELATED_WEIGHT)
        for trials in (*history.related, history.trials)
        for trial, speed in zip(trials, _speeds(trials), strict=True)
    ]
    features, speeds, weights = zip(*examples[-_MOST_EXAMPLES:], strict=True)
    columns = DictVectorizer(sparse=False, dtype=np.float32)
    trees = GradientBoostingRegressor(
        n_estimators=50, learning_rate=0.15, max_depth=4, max_features=0.5, random_state=history.random.getrandbits(32)
    )
    trees.fit(columns.fit_transform(features), speeds, sample_weight=weights)
    return lambda proposals: trees.predict(columns.transform(list(map(_features, proposals))))


def _climb(
    history: History, predict: Callable[[Sequence[KnobValues]], np.ndarray], pool: list[KnobValues]
) -> list[KnobValues]:
    """Points near the predicted optimum, best first."""
    scored: dict[frozenset, tuple[float, KnobValues]] = {}
    parents = [(trial.variant, trial.choices) for trial in history.ranked()[:_PARENTS]]
    for _ in range(_GENERATIONS):
        pool += [history.mutate(*parent) for parent in parents for _ in range(_CHILDREN)]
        scored.update((_key(proposal), (score, proposal)) for proposal, score in zip(pool, predict(pool), strict=True))
        ranking = [proposal for _, proposal in sorted(scored.values(), key=lambda entry: -entry[0])]
        parents, pool = ranking[:_PARENTS], []
    return ranking
