"""Timing a kernel by the host's clock."""

import time
from collections.abc import Callable


class Runner:
    """A kernel that has been given its arrays, so that it can be timed. Calling it fills the outputs among them."""

    def __init__(self, run: Callable[[], object]) -> None:
        self._run = run

    def __call__(self) -> None:
        self._run()

    def sample(self, number: int) -> float:
        """The seconds of one run, from about `number` in a row."""
        run, start = self._run, time.perf_counter()
        for _ in range(number):
            run()
        return (time.perf_counter() - start) / number
