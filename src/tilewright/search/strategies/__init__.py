"""Strategies say which points of a task's space to try. The engine in `search.engine` does the rest.

Each is a generator over a `History`, which it reads afresh whenever it is resumed. It may repeat itself,
since the engine passes over what has been tried.
"""

from tilewright.errors import UsageError
from tilewright.search.strategies.evolution import evolutionary
from tilewright.search.strategies.history import History, KnobValues, Strategy, Trial
from tilewright.search.strategies.learned import learned
from tilewright.search.strategies.neighbours import neighbours
from tilewright.search.strategies.plain import grid, random

__all__ = ["STRATEGIES", "History", "KnobValues", "Strategy", "Trial", "check_strategy"]

STRATEGIES: dict[str, Strategy] = {
    strategy.__name__: strategy for strategy in (neighbours, learned, evolutionary, random, grid)
}


def check_strategy(name: str) -> None:
    if name not in ("auto", *STRATEGIES):
        raise UsageError(f"there is no strategy {name!r}; choose from auto, {', '.join(STRATEGIES)}")
