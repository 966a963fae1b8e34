"""A formula as a PyTorch operator, with gradients and a rule for `vmap`."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tilewright.autodiff import gradient
from tilewright.driver.tune import tune
from tilewright.driver.tuning.budget import DEFAULT_SECONDS
from tilewright.driver.tuning.result import TuneResult
from tilewright.errors import FormulaError, InputError, UsageError
from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.frontends.custom import OPERATORS
from tilewright.graph.model import Value
from tilewright.integrations.pytorch.kernels import Choice, Forms, Kernels, trace
from tilewright.ir.expr import Affine, Const, Size, Var
from tilewright.tensor import Formula, Procedure, Tensor, placeholder
from tilewright.tensor.restating import restated

_serials = itertools.count()
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "mul": operator.mul, "floordiv": operator.floordiv, "mod": operator.mod, "min": torch.sym_min, "max": torch.sym_max,
}  # fmt: skip


def torch_operator(formula: Callable[..., Tensor]) -> TorchOperator:
    """Decorates a function from `te` tensors to one `te` tensor, so that it takes and gives PyTorch tensors."""
    return TorchOperator(formula)


class TorchOperator:
    """A formula that is registered with PyTorch as the operator `op`. Compiled graphs take in the formula itself."""

    def __init__(self, formula: Callable[..., Tensor], gradient_of: Kernels | None = None) -> None:
        self._formula, self._kernels = formula, Kernels(formula, gradient_of)
        self._gradients: dict[int, TorchOperator] = {}
        self._batched: dict[tuple[bool, ...], TorchOperator] = {}
        self._latest: Choice | None = None
        self._name = re.sub(r"\W", "", getattr(formula, "__name__", "formula"), flags=re.ASCII).strip("_")
        self._name = f"{self._name or 'formula'}_{next(_serials)}"
        registered = torch.library.custom_op(
            f"tilewright::{self._name}", self._run, mutates_args=(), schema="(Tensor[] inputs) -> Tensor"
        )
        registered.register_fake(self._fake)
        registered.register_autograd(
            lambda context, head: self._backward(context.saved_tensors, context.needs_input_grad[0], head),
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[0]),
        )
        registered.register_vmap(self._vmap)
        converts(f"tilewright.{self._name}")(self._convert)
        self.op = getattr(torch.ops.tilewright, self._name).default

    def __call__(self, *inputs: Any) -> Any:
        for at, value in enumerate(inputs):
            if not isinstance(value, torch.Tensor):
                raise InputError(f"the argument {at} must be a tensor, not a {type(value).__name__}")
        return self.op(list(inputs)) if torch.compiler.is_compiling() else _Apply.apply(self, *inputs)

    def __deepcopy__(self, memo: Any) -> TorchOperator:
        return self

    def source(self, *inputs: Any, form: str | None = None) -> str:
        """The kernel for tensors like `inputs`, or else for those of the last call, as `Kernel.source` gives it."""
        if inputs and isinstance(inputs[-1], str):
            inputs, form = inputs[:-1], inputs[-1]
        choice = self._kernels.choose(_forms(inputs)) if inputs else self._latest
        if choice is None:
            raise UsageError("the operator has no kernel yet; call it first, or give example tensors: source(x, y)")
        return choice.kernel.source(form)

    def tune(self, *inputs: Any, seconds: float = DEFAULT_SECONDS) -> list[TuneResult]:
        """Tunes, for inputs like these, the forward kernel and the gradient of each one that requires it."""
        head = torch.randn_like(self._run(inputs))
        jobs = [(self, inputs)]
        jobs += [(self._gradient(at), (*inputs, head)) for at, x in enumerate(inputs) if x.requires_grad]
        results = []
        for job, arguments in jobs:
            tensors = trace(job._formula, _forms(arguments))
            data = {tensor.name: value.detach() for tensor, value in zip(tensors, arguments, strict=False)}
            results.append(tune(tensors, seconds=seconds / len(jobs), inputs=data))
            job._kernels.forget_choices()
        return results

    def _run(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        choice = self._latest = self._kernels.choose(_forms(inputs))
        result = torch.empty(choice.tensors[-1].shape, dtype=getattr(torch, choice.tensors[-1].dtype))
        choice.run(*(value.detach() for value in inputs), result)
        return result

    def _fake(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """A result with no data. Symbolic sizes stay so, if the formula takes them."""
        traced = {size.node.expr: size for x in inputs for size in x.shape if isinstance(size, torch.SymInt)}
        symbols = {expr: Var(str(expr)) for expr in traced}
        with contextlib.suppress(Exception):
            forms = _forms(inputs, lambda size: symbols[size.node.expr] if isinstance(size, torch.SymInt) else size)
            output, values = (
                trace(self._formula, self._kernels.related(forms))[-1],
                {symbols[expr]: size for expr, size in traced.items()},
            )
            return torch.empty([_evaluated(size, values) for size in output.shape], dtype=getattr(torch, output.dtype))
        output = trace(self._formula, _forms(inputs))[-1]
        return torch.empty(output.shape, dtype=getattr(torch, output.dtype))

    def _convert(self, call: AtenNode, inputs: Sequence[Value]) -> Value:
        forms = self._kernels.related(tuple((x.dtype, x.shape) for x in inputs))
        inputs = [call.reshaped(x, shape) for x, (_, shape) in zip(inputs, forms, strict=True)]
        return call.apply(self._formula, *inputs, op=self._name.rpartition("_")[0].title().replace("_", ""))

    def _backward(self, inputs: Sequence[Any], wanted: Sequence[bool], head: torch.Tensor) -> list[Any]:
        return [self._gradient(at)(*inputs, head) if needed else None for at, needed in enumerate(wanted)]

    def _gradient(self, position: int) -> TorchOperator:
        """An operator like any other, of the inputs and then the head; so it has gradients too."""

        def formula(*tensors: Tensor) -> Tensor:
            return gradient(self._formula(*tensors[:-1]), tensors[position], tensors[-1])[0]

        if position not in self._gradients:
            formula.__name__ = f"{self._name}_gradient"
            self._gradients[position] = TorchOperator(formula, self._kernels)
        return self._gradients[position]

    def _vmap(self, info: Any, dims: Sequence[Sequence[int | None]], inputs: Sequence[torch.Tensor]) -> tuple[Any, int]:
        """One kernel for the whole batch: the formula with one more axis in every stage."""
        batched = tuple(dim is not None for dim in dims[0])
        inputs = [x if dim is None else x.movedim(dim, 0) for x, dim in zip(inputs, dims[0], strict=True)]
        pairs = list(zip(inputs, batched, strict=True))
        single = trace(self._formula, _forms([x.new_empty(x.shape[has:]) for x, has in pairs]))
        read = {tensor for op in Formula(single).ops for tensor in op.outputs}
        is_read = any(has and tensor in read for tensor, has in zip(single, batched, strict=False))
        if not is_read or any(isinstance(op, Procedure) for op in Formula(single).ops):
            return torch.stack([self.op([x[at] if has else x for x, has in pairs]) for at in range(info.batch_size)]), 0
        if batched not in self._batched:
            self._batched[batched] = TorchOperator(functools.partial(_over_batch, self._formula, batched))
        return self._batched[batched].op(inputs), 0


def _over_batch(formula: Callable[..., Tensor], batched: Sequence[bool], *tensors: Tensor) -> Tensor:
    samples = [placeholder(t.shape[1:], t.dtype) if has else t for t, has in zip(tensors, batched, strict=True)]
    batches = {sample: tensor for sample, tensor in zip(samples, tensors, strict=True) if sample is not tensor}
    return restated([formula(*samples)], batches)[0]


def _forms(inputs: Sequence[torch.Tensor], size_of: Callable[[Any], Size] = int) -> Forms:
    return tuple([(str(x.dtype).removeprefix("torch."), tuple(map(size_of, x.shape))) for x in inputs])


def _evaluated(size: Any, values: Mapping[Var, Any]) -> Any:
    """A size of ours as one of PyTorch's, given those of its symbols."""
    if isinstance(size, int | Const | Var):
        return values[size] if isinstance(size, Var) else int(size)
    parts = [_evaluated(arg, values) for arg in size.args]
    if isinstance(size, Affine):
        return sum(map(operator.mul, size.coefficients, parts), size.constant)
    if size.name not in _ON_SIZES:
        raise FormulaError(f"PyTorch's sizes have no {size.name!r}")
    return functools.reduce(_ON_SIZES[size.name], parts)


class _Apply(torch.autograd.Function):
    """An operator's call, for what a registered gradient does not serve: `torch.func`, and tracing to ONNX."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return arguments[0].op(list(arguments[1:]))

    @staticmethod
    def setup_context(context: Any, arguments: Sequence[Any], result: Any) -> None:
        context.operator = arguments[0]
        context.save_for_backward(*arguments[1:])

    @staticmethod
    def backward(context: Any, head: Any) -> tuple:
        return None, *context.operator._backward(context.saved_tensors, context.needs_input_grad[1:], head)

    @staticmethod
    def symbolic(graph: Any, owner: TorchOperator, *inputs: Any) -> Any:
        """In ONNX it is one node, which the importer turns back into the formula."""
        assert owner._latest is not None
        OPERATORS["tilewright", owner._name], output = owner._formula, owner._latest.tensors[-1]
        kind = inputs[0].type().with_dtype(getattr(torch, output.dtype)).with_sizes([None] * output.ndim)
        return graph.op(f"tilewright::{owner._name}", *inputs).setType(kind)
