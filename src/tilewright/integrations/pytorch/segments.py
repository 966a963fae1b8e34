"""A part of an ATen graph that Tilewright compiles, and the builds that serve it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tilewright.driver.compile import compile
from tilewright.driver.tune import tune
from tilewright.errors import ExecutionError, FileError, InputError, TilewrightWarning, UsageError
from tilewright.frontends.aten.converter import example_of
from tilewright.frontends.pytorch.program import AtenProgram
from tilewright.frontends.pytorch.watching import Watch
from tilewright.integrations.pytorch.calling import Caller
from tilewright.integrations.pytorch.settings import Settings
from tilewright.runtime.model import Model

_SECONDS_A_KERNEL, _MOST_SECONDS = 3, 120  # Of tuning, for one segment.
Runner = Callable[[Sequence[Any]], Sequence[Any]]


@dataclass(frozen=True)
class _Build:
    """Compiled code, the weights that are frozen in it, and the positions of those that have changed before."""

    run: Runner
    frozen: Sequence[int]
    watch: Watch
    changed: frozenset[int]


def _is_weight(value: Any) -> bool:
    """Dynamo passes a module's parameters and buffers as arguments, and marks the buffers."""
    return isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")


class Segment:
    """Runs an ATen graph as compiled code. The weights among the placeholders named in `freezable` are compiled in.

    Dynamo uses one graph for all the modules of a class, so there is a build for each set of frozen weights. A weight
    that changes is frozen anew, and if it changes again becomes an input.
    """

    def __init__(self, module: torch.fx.GraphModule, settings: Settings, freezable: Collection[str]) -> None:
        self._module, self._settings, self._freezable = module, settings, freezable
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._weights: list[int] | None = None  # The positions of those that may be frozen.
        self._builds: dict[tuple[int, ...], _Build] = {}
        self._building = threading.Lock()

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        build = self._current(arguments) or self._build(arguments)
        try:
            return build.run(arguments)
        except (ExecutionError, InputError) as error:
            if not self._settings.fallback:
                raise
            failure = error
        # Usually the data is at fault, as with an index out of range, and this raises what eager would.
        results = self._module(*arguments)
        self._settings.leave_to_pytorch({self._description(): str(failure)})
        return results

    def _key(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple([id(arguments[at]) for at in self._weights or ()])

    def _current(self, arguments: Sequence[Any]) -> _Build | None:
        build = self._builds.get(self._key(arguments))
        return None if build is None or build.watch.changed([arguments[at] for at in build.frozen]) else build

    def _build(self, arguments: Sequence[Any]) -> _Build:
        with self._building:
            if self._weights is None:
                self._weights = [at for at, value in enumerate(arguments) if self._can_freeze(at, value)]
            if build := self._current(arguments):
                return build
            key, frozen, changed = self._key(arguments), self._weights, frozenset[int]()
            if stale := self._builds.get(key):
                fresh = {stale.frozen[at] for at in stale.watch.changed([arguments[at] for at in stale.frozen])}
                frozen, changed = [at for at in stale.frozen if at not in fresh & stale.changed], stale.changed | fresh
            else:
                for at in self._weights:
                    weakref.finalize(arguments[at], _forget, weakref.ref(self), key)
            run = self._runner(arguments, {self._inputs[at].name: arguments[at] for at in frozen})
            build = self._builds[key] = _Build(run, frozen, Watch([arguments[at] for at in frozen]), changed)
            return build

    def _can_freeze(self, at: int, value: Any) -> bool:
        node = self._inputs[at]
        is_candidate = node.name in self._freezable and _is_weight(value)
        return is_candidate and all(isinstance(size, int) for size in example_of(node).shape)

    def _runner(self, arguments: Sequence[Any], constants: Mapping[str, torch.Tensor]) -> Runner:
        # The backward pass is given views of weights, such as their transposes.
        pairs = zip(self._inputs, arguments, strict=True)
        weights = [node.name for node, value in pairs if _is_weight(value) or _is_weight(getattr(value, "_base", None))]
        try:
            program = AtenProgram(self._module, constants, [name for name in weights if name not in constants])
            model = self._compile(program, arguments)
        except (UsageError, FileError, TilewrightWarning):  # The options are at fault.
            raise
        except Exception as error:
            if not self._settings.fallback or self._settings.build.get("require_tuned"):
                raise
            self._settings.leave_to_pytorch({self._description(): f"{type(error).__name__}: {error}"})
            return lambda given: self._module(*given)
        return Caller(model, program.signature, list(map(example_of, self._module.graph.output_node().args[0])))

    def _compile(self, program: AtenProgram, arguments: Sequence[Any]) -> Model:
        options = self._settings.build
        if self._settings.tune:
            shared = {name: value for name, value in options.items() if name != "require_tuned"}
            untuned = sum(kernel.tunable and not kernel.tuned for kernel in compile(program, **shared).kernels)
            if untuned:
                with torch.random.fork_rng(devices=[]):
                    feed = program.feed(arguments)
                with contextlib.suppress(ExecutionError):  # Bad data, which the run itself will report.
                    tune(program, seconds=min(_SECONDS_A_KERNEL * untuned, _MOST_SECONDS), inputs=feed, **shared)
        return compile(program, **options)

    def _description(self) -> str:
        targets = [node.target for node in self._module.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
        return f"a graph of {', '.join(dict.fromkeys(map(str, targets)))}"


def _forget(segment: weakref.ref[Segment], key: tuple[int, ...]) -> None:
    if (alive := segment()) is not None:
        alive._builds.pop(key, None)
