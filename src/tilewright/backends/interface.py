"""The interface of a back end: all that differs between kinds of target, from schedule rules to timing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tilewright import intrinsics
from tilewright.autoschedule import Choices, Setting
from tilewright.backends.bands import Band
from tilewright.codegen.draft import Draft, Source
from tilewright.codegen.llvm.objects import compile_object, support_object
from tilewright.errors import UsageError
from tilewright.ir import dtypes
from tilewright.ir.stmt import Function
from tilewright.lower import Lowered, Lowering, lower
from tilewright.ops.online_softmax import Tiling
from tilewright.ops.softmax_products import Attention
from tilewright.runtime.program import Port, Program, State, Step
from tilewright.schedule import Schedule
from tilewright.target import Target, TargetKind, host_target
from tilewright.tensor import Formula


class Reviewer(NamedTuple):
    """A second opinion on schedules that cannot be timed, such as a compiler's report."""

    description: str
    slowdown: Callable[[Function, Target], float]  # At least one: how much worse than its estimate a kernel will be.


@dataclass(frozen=True)
class ModelCode:
    """A whole model as loop IR, to be exported. The first `input_count` of its `ports` are inputs."""

    target: Target
    threads: int
    kernels: Sequence[Function]
    entry: Function
    ports: tuple[Port, ...]
    input_count: int
    steps: tuple[Step, ...]
    weights: np.ndarray
    example_shapes: Sequence[Sequence[int]]  # Of the inputs.
    states: Sequence[State] = ()


class Backend(ABC):
    """How formulas become code for one kind of target. It has no state, and what it makes is plain data."""

    kind: TargetKind  # The target strings that it answers to.

    # Rules.

    # Those that "auto" may give an image: the usual one, then any that its estimates can judge against that.
    layouts: Sequence[str] = ("NHWC",)
    layouts_to_time: Sequence[str] = ()  # That tuning tries in place of the usual ones.
    rewrites: Sequence[str] = ()  # The algorithms that are worth deriving from a formula, such as "strassen".
    attention_tiling: Callable[[Attention, Target], Tiling] | None = None  # If its rules do an online softmax.
    bands: Sequence[Band] = ()  # The size classes, in order, for each of which a model's kernel has a version.

    @abstractmethod
    def schedule(self, formula: Formula, setting: Setting, choices: Choices | None = None) -> tuple[Schedule, float]:
        """A schedule, and an estimate of its cycles that is good for ranking formulas of the same result."""

    @abstractmethod
    def least_cycles(self, formula: Formula, setting: Setting) -> float:
        """Roughly the best that `schedule` could estimate, found without scheduling."""

    def fast_types(self, target: Target) -> list[str]:
        """The 16-bit floats whose products are faster there than those of float32."""
        return [dtype for dtype in dtypes.HALVES if intrinsics.multiplies_faster(dtype, target)]

    def matrix_types(self, target: Target) -> list[str]:
        """Those of them that gain so much that attention takes them too, and a 16-bit model rounds its operands."""
        return []

    # Passes.

    lowering: Lowering

    def lower(self, formula: Formula, schedule: Schedule, target: Target, name: str = "kernel") -> Lowered:
        return lower(formula, schedule, target, self.lowering, name)

    def lower_entry(self, entry: Function) -> Function:
        """A model's entry function, with its values kept wherever this back end's kernels expect them."""
        return entry

    # Emitting.

    language: str  # The name of the form that `emit` writes.
    translations: Mapping[str, Callable[[str, Target], str]] = MappingProxyType({})  # Other forms of a listing.

    @abstractmethod
    def emit(self, function: Function, target: Target) -> Source:
        """One kernel's code. An unknown statement or expression is a `CompileError`."""

    def translate(self, listing: str, form: str, target: Target) -> str:
        """A kernel's listing in another form, such as assembly."""
        if form == self.language:
            return listing
        if form not in self.translations:
            forms = ", ".join(f'"{name}"' for name in (self.language, *self.translations, "loops"))
            raise UsageError(f'a source for {target} is {forms} or "schedule", not {form!r}')
        return self.translations[form](listing, target)

    def compile(self, source: Source, target: Target) -> bytes:
        """The object file that defines a kernel's function for the entry to call."""
        return compile_object(source.text, target)

    def link(self, draft: Draft, kernels: Sequence[bytes]) -> Program:
        """The whole program, given what `compile` made of each of the draft's kernels."""
        target = draft.target
        # The entry is straight-line calls, which gain nothing from optimising and can be very long.
        objects = (*kernels, compile_object(draft.entry.text, target, optimise=False))
        support = support_object(target)
        return Program(
            target.triple, draft.features, support, objects, draft.inputs, draft.outputs, draft.messages, draft.steps
        )

    def export(self, model: ModelCode, name: str, marker: str) -> Mapping[str, Any]:
        """The files for a program with no Python, by name. Sources begin with `marker`; None is one that failed."""
        raise UsageError(f'a model for "{self.kind.name}" cannot be exported; save it as a .tw file instead')

    # Loading and timing. The `Executable` that a program's `runtime` names does both, with no need of the compiler.

    # For each of the roofline's probes that its rules can run at the machine's limit, the knob values that do.
    probes: Mapping[str, Mapping[str, str]] = MappingProxyType({})

    def precompile(self, program: Program, target: Target) -> Program:
        """The program with any compiling done that loading would do, which keeps that out of the worker that times."""
        return program

    def peak(self, target: Target, measure: Callable[[], float]) -> tuple[float, str]:
        """The most float32 operations a second, and how that is known. `measure` times a matrix product."""
        return measure(), "measured"

    def local_machine(self) -> str:
        """The model of whatever would do the arithmetic here."""
        return host_target().machine

    def timing_resources(self, cores: int) -> Mapping[str, int]:
        """What a worker holds while it times kernels that could use so many `cores`, by a cluster's names."""
        return {"CPU": cores}

    def reviewer(self) -> Reviewer | None:
        """What can improve on the rules' estimates when nothing can be timed, if there is such a thing here."""
        return None
