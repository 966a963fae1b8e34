"""Schedules drawn at random: steps of any kind, and choices among the rules' options."""

from support.random_formulas import random_step
from tilewright import te
from tilewright.autoschedule import Choices
from tilewright.errors import ScheduleError
from tilewright.lower.nests import resolve_nests
from tilewright.target import parse_target


def random_schedule(rng, outputs, target):
    s = te.create_schedule(outputs)
    for _ in range(rng.integers(4, 30)):
        trial = s.copy()
        try:
            random_step(rng, trial)
            resolve_nests(trial, trial.outputs, parse_target(target))
            s = trial
        except ScheduleError:
            pass
    return s


class RandomChoices(Choices):
    def __init__(self, rng):
        super().__init__()
        self.rng = rng

    def pick(self, knob, options):
        return options[self.rng.integers(len(options))]
