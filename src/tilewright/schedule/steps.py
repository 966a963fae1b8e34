"""Records each use of a primitive as plain data, and replays it.

A step is `[primitive, *arguments]`. A stage is named by its position in the schedule and a loop by
its position in the last stage named, both as they were just before the step.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from tilewright.errors import ScheduleError
from tilewright.ir.expr import Var
from tilewright.schedule.state import Owner, StageState
from tilewright.schedule.threads import ThreadAxis
from tilewright.tensor import Operation, Tensor

Step = list[Any]
_Method = TypeVar("_Method", bound=Callable[..., Any])

PRIMITIVES: dict[str, Callable[..., Any]] = {}


def primitive(method: _Method) -> _Method:
    """Makes a method of `Stage` or `Schedule` a step. It must check everything before it changes anything."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def recorded(self: Any, *args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        schedule = self.schedule
        arguments = _encode(schedule, bound.args[self is schedule :])
        result = method(*bound.args)
        schedule.steps.append([method.__name__, *arguments])
        return result

    PRIMITIVES[method.__name__] = recorded
    return cast(_Method, recorded)


def _encode(schedule: Owner, arguments: Sequence[Any]) -> list[Any]:
    current: StageState | None = None

    def encode(value: Any) -> Any:
        nonlocal current
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if isinstance(value, Var):
            return {"loop": (current or schedule.stages[-1]).position_of(value)}
        if isinstance(value, Tensor | Operation | StageState):
            stage = schedule[value]
            current = current if current and isinstance(value, Tensor) else stage
            output = {"output": stage.tensors.index(value)} if isinstance(value, Tensor) else {}
            return {"stage": schedule.stages.index(stage), **output}
        if isinstance(value, ThreadAxis):
            return value.tag
        if value is None or isinstance(value, str):
            return value
        try:
            return operator.index(value)
        except (TypeError, AttributeError):
            raise ScheduleError(f"a schedule step takes tensors, axes and whole numbers, not {value!r}") from None

    return encode(arguments)


def decode(schedule: Owner, step: Step) -> tuple[str, list[Any]]:
    """The name of a step's primitive, and its arguments as objects of `schedule`."""
    loops: list[Var] = []

    def resolve(value: Any) -> Any:
        nonlocal loops
        if isinstance(value, list):
            return [resolve(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "loop" in value:
            return loops[value["loop"]]
        stage = schedule.stages[value["stage"]]
        if "output" not in value or not loops:
            loops = stage.loops
        return stage.tensors[value["output"]] if "output" in value else stage

    try:
        name, *arguments = step
        if name in PRIMITIVES:
            return name, resolve(arguments)
    except (LookupError, TypeError, ValueError):
        pass
    raise ScheduleError(f"the step {step!r} does not fit this formula")


def apply(schedule: Owner, name: str, arguments: list[Any]) -> Any:
    receiver = [schedule] if hasattr(schedule, name) else []
    try:
        return PRIMITIVES[name](*receiver, *arguments)
    except (TypeError, AttributeError):
        raise ScheduleError(f"the step {name} does not take the arguments {arguments!r}") from None
