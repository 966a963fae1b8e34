"""Building and measuring on a Ray cluster. Ray itself is imported only on connecting."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from tilewright.search.cluster.connection import connected
from tilewright.target import Target

if TYPE_CHECKING:
    from tilewright.search.cluster.pool import RayPool


@contextmanager
def open_cluster(address: str, target: Target, threads: int) -> Iterator[RayPool]:
    with connected(address):
        from tilewright.search.cluster.pool import RayPool

        with closing(RayPool(target, threads)) as pool:
            yield pool
