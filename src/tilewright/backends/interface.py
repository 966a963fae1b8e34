"""The interface of a back end: all that differs between kinds of target, from schedule rules to timing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from tilewright.autoschedule import Choices, Setting
from tilewright.codegen.draft import Draft, Source
from tilewright.codegen.llvm.objects import compile_object, support_object
from tilewright.errors import UsageError
from tilewright.ir.stmt import Function
from tilewright.lower import Lowered, Lowering, lower
from tilewright.runtime.program import Program
from tilewright.schedule import Schedule
from tilewright.target import Target
from tilewright.tensor import Formula


class Backend(ABC):
    """How formulas become code for one kind of target. It has no state, and what it makes is plain data."""

    # Rules.

    layouts: Sequence[str]  # Those that "auto" may give an image: the usual one, then any that its estimates can judge.
    rewrites: Sequence[str]  # The algorithms that are worth deriving from a formula, such as "strassen".

    @abstractmethod
    def schedule(self, formula: Formula, setting: Setting, choices: Choices | None = None) -> tuple[Schedule, float]:
        """A schedule, and an estimate of its cycles that is good for ranking formulas of the same result."""

    @abstractmethod
    def least_cycles(self, formula: Formula, setting: Setting) -> float:
        """Roughly the best that `schedule` could estimate, found without scheduling."""

    # Passes.

    lowering: Lowering

    def lower(self, formula: Formula, schedule: Schedule, target: Target, name: str = "kernel") -> Lowered:
        return lower(formula, schedule, target, self.lowering, name)

    def lower_entry(self, entry: Function) -> Function:
        """A model's entry function, with its values kept wherever this back end's kernels expect them."""
        return entry

    # Emitting.

    language: str  # The name of the form that `emit` writes.
    translations: Mapping[str, Callable[[str, Target], str]]  # The other forms that a listing can be shown in.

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
