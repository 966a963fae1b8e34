"""The knobs that a template defines, and the entities that it is given for them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from tilewright.classic.errors import ClassicValueError
from tilewright.classic.topi.utils import get_const_int
from tilewright.driver.ignored import warn_ignored
from tilewright.errors import ScheduleError
from tilewright.ir.expr import Var
from tilewright.schedule import Schedule


class InstantiationError(ScheduleError, ValueError):
    """A template's way to refuse a configuration."""


@dataclass(eq=False)
class VirtualAxis:
    """Stands for an axis while the space is defined. It cannot be scheduled."""

    length: int = -1


@dataclass(repr=False)
class _Entity:
    value: Any
    kind: ClassVar[str]

    def __repr__(self) -> str:
        return str(self.value)


class SplitEntity(_Entity):
    kind, size = "sp", property(lambda self: self.value)

    def apply(self, sch: Schedule, op: Any, axis: Var) -> list[Var]:
        loops = [axis]
        for at in range(1, len(self.size)):
            loops[-1:] = sch[op].split(loops[-1], math.prod(self.size[at:]))
        return loops


class ReorderEntity(_Entity):
    kind, perm = "re", property(lambda self: self.value)

    def apply(self, sch: Schedule, op: Any, axes: Sequence[Var]) -> list[Var]:
        ordered = [axes[at] for at in self.perm if at < len(axes)]
        sch[op].reorder(*ordered)
        return ordered


class AnnotateEntity(_Entity):
    kind, anns = "an", property(lambda self: self.value)

    def apply(
        self,
        sch: Schedule,
        op: Any,
        axes: Sequence[Var],
        axis_lens: Sequence[int] | None = None,
        max_unroll: int | None = None,
        vec_size: Sequence[int] | None = None,
        cfg: Any = None,
    ) -> list[Var]:
        for at, (axis, mark) in enumerate(zip(axes, self.anns, strict=False)):
            length = axis_lens[at] if axis_lens else None
            too_long = mark == "unroll" and max_unroll and length and length > max_unroll
            if cfg is not None and (too_long or (mark == "vec" and vec_size and length not in vec_size)):
                cfg.raise_error(f"the loop {axis.name!r} of {length} steps is not one to {mark}")
            if mark != "none":
                (sch[op].unroll if mark == "unroll" else sch[op].vectorize)(axis)
        return list(axes)


class OtherOptionEntity(_Entity):
    kind, val = "ot", property(lambda self: self.value)


_KINDS = {kind.kind: kind for kind in (SplitEntity, ReorderEntity, AnnotateEntity, OtherOptionEntity)}


def _length(axis: Any) -> int:
    return axis.length if isinstance(axis, VirtualAxis) else get_const_int(axis.size if isinstance(axis, Var) else axis)


def _splits(length: int, policy: str, options: Mapping[str, Any]) -> Iterator[list[int]]:
    if policy == "candidate":
        yield from map(list, options["candidate"])
        return
    divisors = {size for size in range(1, math.isqrt(length) + 1) if length % size == 0}
    divisors |= {length // size for size in divisors}
    powers = {1 << bits for bits in range(length.bit_length())}
    pools = {"factors": divisors, "power2": powers, "verbose": divisors | powers}
    if policy not in pools:
        raise ClassicValueError(f"a split's policy is candidate, {', '.join(pools)}; not {policy!r}")
    sizes = sorted(size for size in pools[policy] if size <= options.get("max_factor", length))
    exact = options.get("no_tail", policy == "factors")

    def extend(inner: list[int]) -> Iterator[list[int]]:
        if len(inner) + 1 >= options["num_outputs"]:
            yield [-1, *inner]
            return
        for size in sizes:
            if (tile := size * math.prod(inner)) <= length and not (exact and length % tile):
                yield from extend([size, *inner])

    yield from extend([])


def _interleavings(chains: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Every order that keeps each chain's own."""
    if not any(chains):
        yield []
    for at, chain in enumerate(chains):
        for rest in _interleavings([*chains[:at], chain[1:], *chains[at + 1 :]]) if chain else ():
            yield [chain[0], *rest]


def _orders(axes: list[Any], policy: str, options: Mapping[str, Any]) -> list[list[int]]:
    count = len(axes)

    def positions(key: str) -> list[list[int]]:
        return [[axes.index(axis) for axis in group] for group in options[key]]

    if policy == "candidate":
        return positions("candidate")
    if policy == "interleave":
        outer = _interleavings([chain[:-1] for chain in positions("spatial")])
        inner = _interleavings([chain[-1:] for chain in positions("spatial")] + positions("reduce"))
        return [first + second for first, second in itertools.product(outer, inner)]
    intervals = {"identity": (0, 0), "all": (0, count), "interval_all": options.get("interval")}
    if not intervals.get(policy):
        raise ClassicValueError(f"an order's policy is candidate, interleave, {', '.join(intervals)}; not {policy!r}")
    begin, end = intervals[policy]  # type: ignore[misc]
    return [[*range(begin), *middle, *range(end, count)] for middle in itertools.permutations(range(begin, end))]


def _ignore_others(knob: str, options: Mapping[str, Any], *known: str) -> None:
    others = {name: value for name, value in options.items() if name not in known}
    warn_ignored(f"the knob {knob!r}", f"it takes only {', '.join(known)}", **others)


class ConfigSpace:
    """What `get_config()` gives. Each definition adds a knob to `space_map`, and `cfg[name]` is its first choice."""

    is_fallback = False

    def __init__(self, pick: Callable[[list[Any]], Any] = operator.itemgetter(0)) -> None:
        self._pick = pick
        self.space_map: dict[str, list[Any]] = {}
        self._entity_map: dict[str, Any] = {}
        self._lengths: dict[str, int] = {}
        self.filters: list[Callable[[Any], bool]] = []
        self.errors: list[str] = []
        self.flop: float = 0

    def _define(self, name: str, entities: Callable[[], list[Any]], outputs: int) -> list[VirtualAxis]:
        self.space_map[name] = entities()
        if not self.space_map[name]:
            raise ClassicValueError(f"the knob {name!r} has no choices; loosen its filter")
        self._entity_map[name] = self._pick(self.space_map[name])
        return [VirtualAxis() for _ in range(outputs)]

    def define_split(self, name: str, axis: Any, policy: str = "factors", **options: Any) -> list[VirtualAxis]:
        if "num_outputs" not in options and policy != "candidate":
            raise ClassicValueError(f"the split {name!r} needs num_outputs=")
        _ignore_others(name, options, "num_outputs", "filter", "candidate", "max_factor", "no_tail")
        self._lengths[name], keep = _length(axis), options.get("filter")
        count = options.get("num_outputs") or len(options["candidate"][0])
        return self._define(
            name, lambda: list(filter(keep, map(SplitEntity, _splits(self._lengths[name], policy, options)))), count
        )

    def define_reorder(self, name: str, axes: Sequence[Any], policy: str, **options: Any) -> list[VirtualAxis]:
        _ignore_others(name, options, "candidate", "spatial", "reduce", "interval")
        return self._define(name, lambda: list(map(ReorderEntity, _orders(list(axes), policy, options))), len(axes))

    def define_annotate(self, name: str, axes: Sequence[Any], policy: str) -> list[VirtualAxis]:
        marks = policy.replace("try", "none").split("_")
        if not set(marks) <= {"none", "unroll", "vec"}:
            raise ClassicValueError(f"an annotation's policy is try_unroll, try_vec or try_unroll_vec; not {policy!r}")
        every = itertools.product(marks, repeat=len(axes))
        return self._define(name, lambda: [AnnotateEntity(list(c)) for c in every if c.count("vec") <= 1], len(axes))

    def define_knob(self, name: str, candidate: Sequence[Any]) -> list[VirtualAxis]:
        return self._define(name, lambda: list(map(OtherOptionEntity, candidate)), 0)

    @staticmethod
    def axis(var: Any) -> VirtualAxis:
        return VirtualAxis(_length(var))

    reduce_axis = axis

    def multi_filter(self, filter: Callable[[Any], bool]) -> None:
        self.filters.append(filter)

    def add_flop(self, flop: Any) -> None:
        self.flop += float(getattr(flop, "value", flop))

    def raise_error(self, msg: str) -> None:
        self.errors.append(msg)

    def valid(self) -> bool:
        return not self.errors

    def fallback_split(self, name: str, constraints: Sequence[int]) -> None:
        rest, sizes = self._lengths[name], list[int]()
        for bound in reversed(constraints):
            sizes.insert(0, max(n for n in range(1, (rest if bound == -1 else bound) + 1) if rest % n == 0))
            rest //= sizes[0]
        self[name] = SplitEntity(sizes)

    def __getitem__(self, name: str) -> Any:
        return self._entity_map[name]

    def __setitem__(self, name: str, entity: Any) -> None:
        self._entity_map[name] = entity

    def __contains__(self, name: str) -> bool:
        return name in self._entity_map

    def __bool__(self) -> bool:
        return True

    @property
    def range_length(self) -> int:
        return math.prod(map(len, self.space_map.values()))

    def __len__(self) -> int:
        return self.subrange_length(0, self.range_length) if self.filters else min(self.range_length, 2**63 - 1)

    @property
    def dims(self) -> list[int]:
        return list(map(len, self.space_map.values()))

    def point2knob(self, point: int) -> list[int]:
        return [point // math.prod(self.dims[:at]) % count for at, count in enumerate(self.dims)]

    def knob2point(self, knob: Sequence[int]) -> int:
        return sum(position * math.prod(self.dims[:at]) for at, position in enumerate(knob))

    def _unfiltered(self, index: int) -> ConfigEntity:
        return self.at(dict(zip(self.space_map, self.point2knob(index), strict=True)))

    def is_index_valid(self, index: int) -> bool:
        return 0 <= index < self.range_length and all(keep(self._unfiltered(index)) for keep in self.filters)

    def subrange_length(self, start: int, end: int) -> int:
        return sum(map(self.is_index_valid, range(start, end)))

    def at(self, positions: Mapping[str, int]) -> ConfigEntity:
        """The configuration with the choices at these positions, and the first of any other knob."""
        index = 0
        for name, choices in reversed(self.space_map.items()):
            index = index * len(choices) + positions.get(name, 0)
        return ConfigEntity(index, None, {name: c[positions.get(name, 0)] for name, c in self.space_map.items()})

    def get(self, index: int) -> ConfigEntity:
        if not 0 <= index < self.range_length:
            raise IndexError(f"the space has {self.range_length} configurations, so none at {index}")
        if not self.is_index_valid(index):
            raise IndexError(f"a multi_filter has excluded the configuration at {index}")
        return self._unfiltered(index)

    def __repr__(self) -> str:
        knobs = (f"  {at} {name}: {len(choices)} choices" for at, (name, choices) in enumerate(self.space_map.items()))
        return "\n".join([f"ConfigSpace (len={self.range_length}, space_map=", *knobs, ")"])


class ConfigEntity(ConfigSpace):
    """One point of a space. Definitions leave its choices alone."""

    def __init__(self, index: int, code_hash: Any, entity_map: Mapping[str, Any], constraints: Any = None) -> None:
        del constraints  # The template states them again when it runs.
        super().__init__()
        self.index, self.code_hash, self._entity_map = index, code_hash, dict(entity_map)

    def _define(self, name: str, entities: Callable[[], list[Any]], outputs: int) -> list[VirtualAxis]:
        if name not in self:
            raise InstantiationError(
                f"the record has no knob {name!r}, so it cannot be replayed: the template has changed; tune it again"
            )
        return [VirtualAxis() for _ in range(outputs)]

    def to_json_dict(self) -> dict[str, Any]:
        entities = [[name, entity.kind, entity.value] for name, entity in self._entity_map.items()]
        return {"index": self.index, "code_hash": self.code_hash, "entity": entities}

    @staticmethod
    def from_json_dict(json_dict: Mapping[str, Any]) -> ConfigEntity:
        entities = {name: _KINDS[kind](value) for name, kind, value in json_dict["entity"]}
        return ConfigEntity(json_dict["index"], json_dict.get("code_hash"), entities)

    def __repr__(self) -> str:
        return f"{list(self._entity_map.items())},{self.code_hash},{self.index}"


class FallbackConfigEntity(ConfigSpace):
    """A knob that has been set keeps its value when it is defined again."""

    is_fallback = True

    def _define(self, name: str, entities: Callable[[], list[Any]], outputs: int) -> list[VirtualAxis]:
        earlier = {name: self[name]} if name in self else {}
        axes = super()._define(name, entities, outputs)
        self._entity_map |= earlier
        return axes

    def __repr__(self) -> str:
        return f"{list(self._entity_map.items())},None"
