"""Prints a schedule as Python that runs."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Sequence
from typing import Any

from tilewright.ir.expr import Var
from tilewright.schedule import steps
from tilewright.schedule.state import Owner, StageState
from tilewright.tensor import Tensor


class _Script:
    def __init__(self, schedule: Owner) -> None:
        self.schedule = schedule
        self.lines = ["s = te.create_schedule(outputs)"]
        self.names: dict[Any, str] = {}
        self.taken = {"s", "te", "outputs", "_"}

    def declare(self, item: Var | Tensor) -> str:
        # A user's name becomes an identifier and nothing more.
        base = re.sub(r"\W", "_", item.name, flags=re.ASCII).strip("_")[:40] or "t"
        name = base = f"t{base}" if base[0].isdigit() or keyword.iskeyword(base) else base
        count = 1
        while name in self.taken:
            count += 1
            name = f"{base}_{count}"
        self.taken.add(name)
        self.names[item] = name
        return name

    def show(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self.show, value))}]"
        if isinstance(value, StageState):
            return f"s[{self.show(value.tensors[0])}]"
        if isinstance(value, Tensor) and value not in self.names:
            stage = self.schedule[value]
            source = f"s.stages[{self.schedule.stages.index(stage)}].tensors[{stage.tensors.index(value)}]"
            self.lines.append(f"{self.declare(value)} = {source}")
        if isinstance(value, Var) and value not in self.names:
            stage = next(stage for stage in reversed(self.schedule.stages) if value in set(stage.loops))
            source = f"{self.show(stage)}.loops"
            names = ["_" if loop in self.names else self.declare(loop) for loop in stage.loops]
            self.lines.append(f"[{', '.join(names)}] = {source}")
        return self.names[value] if isinstance(value, Var | Tensor) else repr(value)

    def add(self, step: steps.Step) -> None:
        name, arguments = steps.decode(self.schedule, step)
        shown = [self.show(argument) for argument in arguments]
        receiver = "s" if hasattr(self.schedule, name) else shown.pop(0)
        parameters = list(inspect.signature(steps.PRIMITIVES[name]).parameters.values())[1:]
        for at, parameter in enumerate(parameters):
            if parameter.default is not parameter.empty:
                shown[at] = "" if shown[at] == repr(parameter.default) else f"{parameter.name}={shown[at]}"
        call = f"{receiver}.{name}({', '.join(filter(None, shown))})"
        result = steps.apply(self.schedule, name, arguments)
        results = result if isinstance(result, tuple) else () if result is None else (result,)
        self.lines.append(f"{', '.join(map(self.declare, results))} = {call}" if results else call)


def write_script(fresh: Owner, recorded: Sequence[steps.Step]) -> str:
    script = _Script(fresh)
    for step in recorded:
        script.add(step)
    body = "".join(f"    {line}\n" for line in [*script.lines, "return s"])
    return f"from tilewright import te\n\n\ndef schedule(outputs):\n{body}"
