"""The kernels of a formula that is given as a function of tensors, for whatever shapes it meets."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.analysis.fingerprint import fingerprint
from tilewright.driver.build import build
from tilewright.driver.formulas import formula_task
from tilewright.driver.options import Options
from tilewright.errors import FormulaError
from tilewright.ir import arith
from tilewright.ir.expr import Size, Var
from tilewright.ir.rewrite import substitute
from tilewright.ops.shapes import identity
from tilewright.runtime.kernel import Kernel
from tilewright.schedule import create_schedule
from tilewright.search.records import RecordStore
from tilewright.tensor import Formula, Tensor, placeholder
from tilewright.tensor.restating import restated

Forms = tuple[tuple[str, tuple[Size, ...]], ...]  # The type and shape of each input.
_HOT_SECONDS = 1.0  # Once a shape has run for so long, a kernel of its own is worth building.
_MOST_SHAPES = 4096


def trace(formula: Callable[..., Tensor], forms: Forms) -> list[Tensor]:
    """Placeholders for the inputs, and then the formula's result."""
    tensors = [placeholder(shape, dtype, f"input{at}") for at, (dtype, shape) in enumerate(forms)]
    result = formula(*tensors)
    if not isinstance(result, Tensor):
        raise FormulaError(f"an operator's function must return one tensor made by te.compute, not {result!r}")
    return [*tensors, identity(result) if result in tensors else result]


@dataclass
class Choice:
    """The kernel for one set of shapes. `credit` is how much longer a general one may run on them."""

    kernel: Kernel
    tensors: list[Tensor]
    credit: float = float("inf")

    def run(self, *arrays: Any) -> None:
        start = time.perf_counter()
        self.kernel(*arrays)
        self.credit -= time.perf_counter() - start
        if self.credit < 0:
            self.kernel, self.credit = build(self.tensors), float("inf")


class Kernels:
    """One kernel with symbolic sizes serves every shape, but for those that have been tuned or are run a lot.

    Python code may treat a size in ways that a symbol cannot follow. So the function is also traced for each shape,
    and a general kernel is used only if its formula is the same there. For a gradient, whose last input is the
    head, that is asked of the function that it is the `gradient_of`.
    """

    def __init__(self, formula: Callable[..., Tensor], gradient_of: Kernels | None = None) -> None:
        self._formula, self._gradient_of = formula, gradient_of
        self._general: list[tuple[list[Tensor], Kernel]] = []
        self._chosen: dict[Forms, Choice] = {}

    def choose(self, forms: Forms) -> Choice:
        if (choice := self._chosen.get(forms)) is None:
            if len(self._chosen) >= _MOST_SHAPES:
                self.forget_choices()
            tensors = trace(self._formula, forms)
            is_tuned = RecordStore(None).winners(formula_task(tensors, Options.parse()).family)
            general = None if is_tuned else self._general_for(forms)
            choice = Choice(general, tensors, _HOT_SECONDS) if general else Choice(build(tensors), tensors)
            self._chosen[forms] = choice
        return choice

    def forget_choices(self) -> None:
        self._chosen.clear()

    def related(self, forms: Forms) -> Forms:
        """`forms`, with the shape of a gradient's head in terms of those of the other inputs."""
        if self._gradient_of is None:
            return forms
        others = self._gradient_of.related(forms[:-1])
        return *others, (forms[-1][0], trace(self._gradient_of._formula, others)[-1].shape)

    def _trace_original(self, forms: Forms) -> list[Tensor]:
        return self._gradient_of._trace_original(forms[:-1]) if self._gradient_of else trace(self._formula, forms)

    def _general_for(self, forms: Forms) -> Kernel | None:
        tensors = self._trace_original(forms)
        for general, kernel in self._general:
            if _specialises_to(general, tensors):
                return kernel
        for opened in (lambda dim: True, lambda dim: dim == 0):
            # Whatever stops the function here, it has just worked with numbers.
            with contextlib.suppress(Exception):
                symbolic = self.related(_with_symbols(forms, opened))
                general = self._trace_original(symbolic)
                if _specialises_to(general, tensors) and not create_schedule(general[-1]).overruns:
                    self._general.append((general, build(trace(self._formula, symbolic))))
                    return self._general[-1][1]
        return None


def _with_symbols(forms: Forms, opened: Callable[[int], bool]) -> Forms:
    """Equal sizes share a symbol, since the formula may rely on that. A size of one stays, since it may broadcast."""
    sizes = {size for _, shape in forms for dim, size in enumerate(shape) if opened(dim) and size not in (0, 1)}
    symbols = {size: Var(f"n{at}") for at, size in enumerate(sorted(sizes))}
    return tuple((dtype, tuple(symbols.get(size, size) for size in shape)) for dtype, shape in forms)


def _specialises_to(general: Sequence[Tensor], tensors: Sequence[Tensor]) -> bool:
    if [(t.dtype, t.ndim) for t in general] != [(t.dtype, t.ndim) for t in tensors]:
        return False
    inputs, sizes = dict(zip(general[:-1], tensors, strict=False)), dict[Var, Size]()
    for symbolic, tensor in inputs.items():
        for size, count in zip(symbolic.shape, tensor.shape, strict=True):
            if isinstance(size, Var):
                sizes.setdefault(size, count)
            if not arith.same(substitute(size, sizes), count):
                return False
    try:
        special = Formula([*tensors[:-1], *restated(general[-1:], inputs, sizes)])
    except FormulaError:  # A stage that is written as loops still reads the symbolic inputs.
        return False
    return fingerprint(special) == fingerprint(Formula(tensors))
