"""Breeds the fastest schedules so far."""

from collections.abc import Iterator

from tilewright.search.strategies.history import History, KnobValues

_POPULATION = 12
_NEWCOMERS = 0.1  # The share of random points, which keeps the population from closing in on itself.


def evolutionary(history: History) -> Iterator[KnobValues]:
    random = history.random
    while True:
        population = history.ranked()[:_POPULATION]
        if len(population) < _POPULATION or random.random() < _NEWCOMERS:
            yield history.draw()
            continue
        mother, father = (population[min(random.sample(range(_POPULATION), 2))] for _ in range(2))
        inherited = father.choices if father.variant == mother.variant else {}
        child = mother.choices | {knob: option for knob, option in inherited.items() if random.random() < 0.5}
        yield history.mutate(mother.variant, child)
