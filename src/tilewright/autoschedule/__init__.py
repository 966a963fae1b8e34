"""Rules that turn any formula into a space of schedules, whose first point is the default."""

from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.rules import auto_schedule, least_cycles

__all__ = ["Choices", "Setting", "auto_schedule", "least_cycles"]
