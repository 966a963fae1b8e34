"""The memory plan: an offset in one block for every value whose size is fixed."""

import bisect
from typing import Any

from tilewright.codegen.entry import aligned
from tilewright.errors import CompileError


class Arena:
    """One block of memory. Told of each allocation and release in order, it reuses the tightest gap that fits."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order, never adjacent.
        self._live: dict[Any, tuple[int, int]] = {}
        self._history: list[tuple[bool, tuple[int, int]]] = []

    def __contains__(self, owner: Any) -> bool:
        return owner in self._live

    def allocate(self, owner: Any, count: int) -> int:
        count = aligned(max(count, 1))
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= count]
        at_end = [gap for gap in self._gaps[-1:] if gap[1] == self.size]
        gap = min(fitting or at_end, key=lambda gap: gap[1] - gap[0], default=None)
        start = self.size if gap is None else gap[0]
        if gap is not None:
            at = self._gaps.index(gap)
            self._gaps[at : at + 1] = [(start + count, gap[1])] if start + count < gap[1] else []
        self.size = max(self.size, start + count)
        self._live[owner] = start, start + count
        self._history.append((True, self._live[owner]))
        return start

    def release(self, owner: Any) -> None:
        start, end = self._live.pop(owner)
        self._history.append((False, (start, end)))
        neighbours = [gap for gap in self._gaps if gap[1] == start or gap[0] == end]
        self._gaps = [gap for gap in self._gaps if gap not in neighbours]
        bisect.insort(
            self._gaps, (min([start, *(gap[0] for gap in neighbours)]), max([end, *(gap[1] for gap in neighbours)]))
        )

    def check(self) -> None:
        """Proves, without the list of gaps, that no two values ever share a byte."""
        live: list[tuple[int, int]] = []
        for is_allocation, span in self._history:
            at = bisect.bisect_left(live, span)
            if not is_allocation:
                del live[at]
                continue
            if span[1] > self.size or any(
                span[0] < end and start < span[1] for start, end in live[max(at - 1, 0) : at + 1]
            ):
                raise CompileError(f"internal error: the memory plan uses bytes {span[0]} to {span[1]} twice")
            live.insert(at, span)
