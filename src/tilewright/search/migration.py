"""Brings the records of earlier releases up to date as they are read."""

import contextlib
import re
from collections.abc import Mapping

from tilewright.errors import ScheduleError
from tilewright.intrinsics.bytes import GROUP
from tilewright.schedule import Schedule

TEMPLATE = "template"  # The variant whose knobs are the user's own.


def renamed_choices(variant: str, choices: Mapping[str, str]) -> dict[str, str]:
    """The first release called the elementwise rule "sweep", and the knob that transposes an operand "turn"."""
    if variant == TEMPLATE:
        return dict(choices)
    return {
        re.sub(r"\.turn$", ".transpose", knob): re.sub(r"^sweep", "elementwise", value)
        for knob, value in choices.items()
    }


def with_intrinsics(schedule: Schedule) -> Schedule:
    """The first release had no `tensorize`. It asked for an instruction by a sum of four within a vector loop."""
    for stage in schedule.stages:
        for loop in [loop for loop, kind in stage.kinds.items() if kind == "vectorized"]:
            if [(stage.kinds.get(inner), inner.hi + 1) for inner in stage.loops_within(loop)] == [("unrolled", GROUP)]:
                with contextlib.suppress(ScheduleError):  # No instruction is like it.
                    stage.tensorize(loop)
    return schedule
