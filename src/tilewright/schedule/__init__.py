"""Schedules: how a formula's loops are arranged. A schedule is a replayable list of steps."""

from tilewright.schedule.schedule import Schedule, Stage, create_schedule
from tilewright.schedule.threads import thread_axis

__all__ = ["Schedule", "Stage", "create_schedule", "thread_axis"]
