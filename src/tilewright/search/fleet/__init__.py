"""Building and measuring on a Ray cluster. Ray itself is imported only on connecting."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from tilewright.search.fleet.connection import connected
from tilewright.target import Target

if TYPE_CHECKING:
    from tilewright.search.fleet.crew import RayCrew


@contextmanager
def open_fleet(address: str, target: Target, threads: int) -> Iterator[RayCrew]:
    with connected(address):
        from tilewright.search.fleet.crew import RayCrew

        with closing(RayCrew(target, threads)) as crew:
            yield crew
