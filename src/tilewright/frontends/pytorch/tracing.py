"""Modules by way of TorchScript's tracer and ONNX, for what `torch.export` or the ATen importer cannot take.

That way has no guarantees: it fixes whatever passes through Python, and loses some writes. So it is watched as it
traces, and what is built from it is compared with the module.
"""

import contextlib
import io
import logging
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from tilewright.errors import ModelError, TilewrightError
from tilewright.frontends.aten.tensors import array_of
from tilewright.frontends.pytorch import eager
from tilewright.frontends.pytorch.examples import Examples, Flat, Parameters, with_tensors
from tilewright.frontends.pytorch.failures import first_line
from tilewright.frontends.pytorch.model import Convention, Exported, TorchModel
from tilewright.frontends.pytorch.tensors import tensor_of
from tilewright.runtime.model import Model

_OPSET = 17
_INTO_PYTHON = {"__bool__", "__int__", "__float__", "__index__", "__array__", "item", "tolist", "numpy", "equal"}
_OF_SIZES = {"aten::size", "aten::numel", "aten::_shape_as_tensor"}
ADVICE = 'torch.compile(module, backend="tilewright") takes any module'


class _DataWatcher(TorchFunctionMode):
    """Refuses to let a value that depends on the data of the `inputs` pass into Python, where the trace ends."""

    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._inputs = {torch._C._get_value_trace(tensor).unique() for tensor in inputs}

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in _INTO_PYTHON and self._reads_data(args[0]):
            frames = [
                frame for frame in traceback.extract_stack()[:-1] if not frame.filename.startswith(torch.__path__[0])
            ]
            raise ModelError(
                f"the module turns data into a Python value at {frames[-1].filename}:{frames[-1].lineno} "
                f"({frames[-1].line}), and tracing would fix it; use tensor operations such as torch.where"
            )
        return function(*args, **(kwargs or {}))

    def _reads_data(self, tensor: torch.Tensor) -> bool:
        pending, seen = [torch._C._get_value_trace(tensor)], set[int]()
        while pending:
            value = pending.pop()
            if value.unique() not in seen and value.node().kind() not in _OF_SIZES:
                seen.add(value.unique())
                pending += value.node().inputs()
        return not seen.isdisjoint(self._inputs)


class _Watched(Flat):
    """A flat module that gives only tensors, and keeps the whole `result`."""

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with _DataWatcher(tensors):  # Any such mode also turns off the fused attention, which has no ONNX form.
            self.result = super().forward(*tensors)
        return tuple(filter(torch.is_tensor, pytree.tree_leaves(self.result)))


def trace_module(module: torch.nn.Module, examples: Examples, behaviour: eager.Behaviour) -> Exported:
    """A module as an ONNX model, with the check that is due before anything built from it is used."""
    for name in (*behaviour.written, *behaviour.written_inputs):
        raise ModelError(f"the module writes to {name!r}, and tracing would lose that")
    dynamic: dict[str, dict[int, str]] = {}
    for size, places in examples.open.items():
        for name, dim in places:
            dynamic.setdefault(name, {})[dim] = size
    with eager.borrowed(module) as scratch:
        is_script = isinstance(scratch, torch.jit.ScriptModule)  # Which cannot be traced again.
        flat = scratch if is_script else _Watched(scratch, examples)
        model = export_flat(flat, examples.copied().tensors, dynamic, type(module).__name__)
    result = behaviour.first if is_script else flat.result
    convention = Convention(
        examples.parameters,
        {name: leaf for name, leaf in examples.leaves.items() if not torch.is_tensor(leaf)},
        with_tensors(result, [torch.empty(0)] * len(model.graph.output)),
        # The tracer makes a tensor of each size.
        numbers=[
            at for at, leaf in enumerate(_leaves_beside_tensors(behaviour.first, result)) if not torch.is_tensor(leaf)
        ],
    )

    def verify(built: Model) -> None:
        compare(TorchModel(built, convention, None), module, examples, behaviour.is_random)

    return Exported(model, {name: array_of(x) for name, x in examples.tensors.items()}, convention, verify=verify)


def _leaves_beside_tensors(tree: Any, twin: Any) -> list[Any]:
    """The leaves of `tree` that stand where `twin` has tensors."""
    pairs = zip(pytree.tree_leaves(tree), pytree.tree_leaves(twin), strict=False)
    return [leaf for leaf, other in pairs if torch.is_tensor(other)]


def verify_script(
    model: Model, script: Any, tensors: Mapping[str, torch.Tensor], dynamic: Mapping[str, Mapping[int, str]]
) -> None:
    """Raises a `ModelError` unless `model`, built from what `export_flat` gave, does what the TorchScript does."""
    opened = {size: [(name, dim)] for name, sizes in dynamic.items() for dim, size in sizes.items()}
    examples, module = (
        Examples(Parameters(list(tensors)), tuple(tensors.values()), {}, opened).enlivened(),
        _Leaves(script),
    )
    is_random = False
    if eager.result_of(module, examples) is not None:  # The examples are made up, so the script may refuse them.
        behaviour = eager.Behaviour.observe(module, examples)
        is_random = behaviour.is_random
        for name in behaviour.written:
            raise ModelError(f"the script writes to {name.partition('.')[2]!r}, which would be lost. {ADVICE}")

    def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
        return list(map(tensor_of, model.run(dict(zip(tensors, map(array_of, inputs), strict=True)))))

    compare(run, module, examples, is_random)


class _Leaves(torch.nn.Module):
    """A TorchScript module or function, giving its results as a flat list of tensors."""

    def __init__(self, script: Any) -> None:
        super().__init__()
        self.script = script

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        return [torch.as_tensor(leaf) for leaf in pytree.tree_leaves(self.script(*inputs)) if leaf is not None]


def compare(model: Callable[..., Any], module: torch.nn.Module, examples: Examples, is_random: bool = False) -> None:
    """Raises a `ModelError` unless `model` does what `module` does, on the examples and at other sizes."""
    for given, expected in _cases(module, examples):
        copies = given.copied()
        try:
            fault = eager.difference(model(*copies.args, **copies.kwargs), expected, shapes_only=is_random)
        except TilewrightError as error:
            fault = str(error)
        else:
            if fault and eager.is_unstable(module, given, expected):
                logging.getLogger("tilewright").warning(
                    "cannot check the trace, as rounding changes the result: %s", fault
                )
                continue
        if fault and given.sizes == examples.sizes:
            raise ModelError(f"the trace differs from the module on the examples: {fault}. {ADVICE}")
        if fault:
            raise ModelError(
                f"the trace differs from the module at the sizes {given.sizes}: {fault}. Tracing fixes a size that "
                f"passes through len(), int() or an if; use x.shape, or leave it out of shapes=. {ADVICE}"
            )


def _cases(module: torch.nn.Module, examples: Examples) -> Iterator[tuple[Examples, Any]]:
    """Examples that the module accepts, with its results. Each open size has a second value in one, if it can."""
    lively = examples.enlivened()
    is_new = any(a is not b for a, b in zip(lively.tensors.values(), examples.tensors.values(), strict=True))
    for given in [examples, *[lively] * is_new]:
        if (expected := eager.result_of(module, given)) is not None:
            yield given, expected
    for at, candidates in enumerate(examples.at_other_sizes()):
        for given in candidates:
            if (expected := eager.result_of(module, given)) is not None:
                yield given, expected
                if at == 0:  # All of them have changed at once.
                    return
                break


def export_flat(
    module: torch.nn.Module, tensors: Mapping[str, torch.Tensor], dynamic: Mapping[str, Mapping[int, str]], label: str
) -> onnx.ModelProto:
    """The ONNX form of a module, or a TorchScript one, whose arguments are just `tensors`."""
    file = io.BytesIO()
    try:
        with torch.no_grad(), warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            # Clones, since the tracer takes one tensor given twice for a single input.
            examples = tuple(tensor.detach().clone() for tensor in tensors.values())
            torch.onnx.export(
                module,
                examples,
                file,
                input_names=list(tensors),
                dynamic_axes=dynamic,
                opset_version=_OPSET,
                dynamo=False,
            )
    except TilewrightError:
        raise
    except Exception as error:
        raise ModelError(f"PyTorch could not export {label} to ONNX: {first_line(error)}") from error
    model = onnx.load_from_string(file.getvalue())
    present = {info.name for info in model.graph.input}
    for name, tensor in tensors.items():
        if name not in present:  # The exporter drops inputs that nothing uses.
            kind = onnx.helper.np_dtype_to_tensor_dtype(array_of(tensor).dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, tensor.shape))
    return model
