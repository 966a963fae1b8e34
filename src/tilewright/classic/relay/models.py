"""`IRModule`, the importers that make one, and the passes that take one."""

from __future__ import annotations

import base64
import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright.classic import arrays
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.names import RELAY_ADVICE
from tilewright.classic.passes import PassContext
from tilewright.classic.relay import expressions
from tilewright.classic.relay.expressions import Function, Op
from tilewright.classic.relay.lowering import register_formulas, to_onnx
from tilewright.classic.relay.writer import DOMAIN
from tilewright.classic.targets import target_or_current, thread_count
from tilewright.driver.ignored import warn_ignored, warn_once
from tilewright.driver.options import Options
from tilewright.errors import FileError, UsageError
from tilewright.graph.layouts import LAYOUT_NAMES
from tilewright.ir.expr import Expr

Params = dict[str, arrays.NDArray]


@dataclass(repr=False)
class IRModule:
    """A model. Unless it was built by hand, as a `function`, it is also its own "main".

    Weights that are not bound are inputs of `model`.
    """

    model: onnx.ModelProto = None  # type: ignore[assignment]
    shapes: dict[str, list[Any]] = field(default_factory=dict)
    layout: str = "auto"
    function: Function | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, onnx.ModelProto):
            functions, self.model = self.model or {}, onnx.ModelProto()
            if not isinstance(functions, Mapping):
                raise UsageError('an IRModule is made of {"main": function}; for an expression, use IRModule.from_expr')
            for name, function in functions.items():
                self[name] = function

    @staticmethod
    def from_expr(expr: Any) -> IRModule:
        return replace(checked(expr))

    def __getitem__(self, name: str) -> Any:
        if name != "main" or not self.model.graph.output:
            raise KeyError(name)
        return self.function or replace(self)

    def __setitem__(self, name: str, function: Any) -> None:
        if name != "main":
            raise UnsupportedError(f"a second function, {name!r},", 'call the relay.Function itself from "main"')
        vars(self).update(vars(checked(function)))

    def __bool__(self) -> bool:
        return True

    @property
    def body(self) -> Any:
        raise UnsupportedError("reading a Relay function's body", RELAY_ADVICE)

    def _inputs(self) -> list[onnx.ValueInfoProto]:
        bound = {tensor.name for tensor in self.model.graph.initializer}
        return [info for info in self.model.graph.input if info.name not in bound]

    @property
    def params(self) -> list[Any]:
        """The inputs, each with a `name_hint` and a type that has a `shape` and a `dtype`."""
        if self.function:
            return self.function.params
        found = []
        for info in self._inputs():
            tensor = info.type.tensor_type
            shape = tuple(self.shapes.get(info.name) or [dim.dim_param or dim.dim_value for dim in tensor.shape.dim])
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            kind = SimpleNamespace(shape=shape, concrete_shape=shape, dtype=dtype)
            found.append(SimpleNamespace(name_hint=info.name, checked_type=kind, type_annotation=kind))
        return found

    def astext(self, show_meta_data: bool = False) -> str:
        if self.function:
            return self.function.astext(show_meta_data).replace("fn ", "def @main", 1)
        inputs = (f"%{p.name_hint}: {p.checked_type.dtype}{list(p.checked_type.shape)}" for p in self.params)
        lines = [
            f"%{', %'.join(node.output)} = {node.op_type}({', '.join(f'%{name}' for name in node.input)});"
            for node in self.model.graph.node
        ]
        results = ", ".join(f"%{info.name}" for info in self.model.graph.output)
        return "\n  ".join([f"def @main({', '.join(inputs)}) {{", *lines, results]) + "\n}"

    __repr__ = astext


def checked(mod: Any, *context: Any) -> IRModule:
    del context  # As a pass it is given one, and changes nothing.
    if isinstance(mod, expressions.Expr | expressions.TupleWrapper):
        function = mod if isinstance(mod, Function) else Function(expressions.free_vars(mod), mod)
        return IRModule(to_onnx(function), function=function)
    if not isinstance(mod, IRModule):
        raise UsageError(f"a model is an IRModule or a Relay expression; a {type(mod).__name__} is not one")
    return mod


def bind_params_by_name(func: Any, params: Mapping[str, Any] | None) -> Any:
    if isinstance(func, Function):
        bound = (param for param in func.params if param.name_hint in (params or {}))
        return expressions.bind(func, {p: expressions.Constant(params[p.name_hint]) for p in bound})  # type: ignore[index]
    names = [info.name for info in checked(func)._inputs() if info.name in (params or {})]
    if not params or not names:
        return func
    model = onnx.ModelProto()
    model.CopyFrom(func.model)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(params[name]), name) for name in names)
    return IRModule(model, {name: shape for name, shape in func.shapes.items() if name not in names}, func.layout)


def source_and_options(mod: IRModule, params: Mapping[str, Any] | None, target: Any) -> tuple[onnx.ModelProto, Options]:
    """The same for extracting tasks and for building, so that what is tuned is what is built."""
    bound, native = bind_params_by_name(checked(mod), params), target_or_current(target).native
    if any(entry.domain == DOMAIN for entry in bound.model.opset_import):
        register_formulas()
    return bound.model, Options.parse(native, thread_count(), bound.shapes, PassContext.level(), bound.layout)


def with_params(model: onnx.ModelProto, shapes: Mapping[str, Any] | None = None) -> tuple[IRModule, Params]:
    """Takes the weights out of `model`. Scalars and integers stay, since they often decide shapes."""
    graph, params = model.graph, {}
    declared = {info.name for info in graph.input}
    structural = {name for node in graph.node if node.op_type in ("Resize", "Upsample") for name in node.input[1:]}
    for at, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims and tensor.name not in structural:
            params[tensor.name] = arrays.array(numpy_helper.to_array(tensor))
            del graph.initializer[at]
    params = dict(reversed(params.items()))
    for name in (name for name in params if name not in declared):
        graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, params[name].shape))
    return IRModule(model, _open_shapes(shapes)), params


def _open_shapes(shapes: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """The shapes, with -1 for each `relay.Any()`."""
    return {
        name: [-1 if isinstance(size, Expr) and size.vars else size for size in shape]
        for name, shape in (shapes or {}).items()
    }


def from_onnx(
    model: onnx.ModelProto,
    shape: Mapping[str, Any] | None = None,
    dtype: Any = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
    convert_config: Any = None,
) -> tuple[IRModule, Params]:
    """The inputs have the dtypes that the model declares."""
    if not isinstance(model, onnx.ModelProto):
        raise UsageError(f"from_onnx takes the result of onnx.load, not a {type(model).__name__}")
    warn_ignored("from_onnx", "operators are imported in one way", convert_config=convert_config or None)
    if dtype and dtype != "float32":
        declared = {port.name_hint: port.checked_type.dtype for port in IRModule(model).params}
        wanted = dtype if isinstance(dtype, Mapping) else dict.fromkeys(declared, dtype)
        unmet = [f"{name}: {kind}" for name, kind in wanted.items() if name in declared and declared[name] != kind]
        warn_ignored("from_onnx", "inputs have the dtypes that the model declares", dtype=unmet or None)
    own = onnx.ModelProto()
    own.CopyFrom(model)
    for entry in own.opset_import if opset else ():
        entry.version = opset if opset and entry.domain in ("", "ai.onnx") else entry.version
    return (IRModule(own, _open_shapes(shape)), {}) if freeze_params else with_params(own, shape)


def from_pytorch(
    script_module: Any,
    input_infos: Sequence[tuple[str, Any]],
    custom_convert_map: Any = None,
    default_dtype: str = "float32",
    **naming_options: Any,
) -> tuple[IRModule, Params]:
    import torch

    from tilewright.frontends.pytorch.tracing import export_flat, verify_script

    given = {name: value or None for name, value in naming_options.items()}
    warn_ignored("from_pytorch", "names and weights are as PyTorch exports them", **given)
    if custom_convert_map:
        raise UnsupportedError("custom_convert_map", "write the operator with tilewright.torch_operator")
    traced = [value.type() for value in script_module.graph.inputs()][1:] if hasattr(script_module, "graph") else []
    tensors, shapes = {}, {}
    for at, (name, info) in enumerate(input_infos):
        shape, dtype = info if len(info) == 2 and isinstance(info[1], str) else (info, None)
        shapes.update(_open_shapes({name: shape}))
        seen = traced[at] if at < len(traced) and isinstance(traced[at], torch.TensorType) else None
        sizes = [
            size if size >= 0 else ((seen and seen.sizes()) or [2] * len(shape))[dim]
            for dim, size in enumerate(shapes[name])
        ]
        kind = getattr(torch, dtype) if dtype else (seen and seen.dtype()) or getattr(torch, default_dtype)
        tensors[name] = torch.zeros(sizes, dtype=kind)
    dynamic = {name: {dim: f"{name}.{dim}" for dim, n in enumerate(shape) if n < 0} for name, shape in shapes.items()}
    label = getattr(script_module, "original_name", type(script_module).__name__)
    model = export_flat(script_module, tensors, dynamic, label)
    verify_script(tw.compile(model, shapes=shapes, records=False, opt_level=1), script_module, tensors, dynamic)
    return with_params(model, shapes)


def save_json(node: IRModule) -> str:
    model = base64.b64encode(checked(node).model.SerializeToString()).decode()
    return json.dumps({"onnx": model, "shapes": node.shapes, "layout": node.layout}, default=int)


def load_json(json_str: str) -> IRModule:
    try:
        fields = json.loads(json_str)
        return IRModule(onnx.load_from_string(base64.b64decode(fields["onnx"])), fields["shapes"], fields["layout"])
    except (ValueError, LookupError, TypeError, DecodeError):
        raise FileError("this module is damaged, or was saved by TVM itself; import the model again") from None


def save_param_dict(params: Mapping[str, Any]) -> bytes:
    """The weights as the bytes of an .npz file."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in params.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(value))
    return file.getvalue()


def load_param_dict(param_bytes: bytes) -> Params:
    try:
        with zipfile.ZipFile(io.BytesIO(param_bytes)) as archive:
            return {name[:-4]: arrays.array(np.load(archive.open(name))) for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError):
        raise FileError("these parameters are damaged, or were saved by TVM itself; import the model again") from None


Pass = Callable[[IRModule], IRModule]


def built_in_pass(*args: Any, **kwargs: Any) -> Pass:
    """Stands for the passes that only simplify. Compiling does their work, as far as `opt_level` asks."""
    warn_ignored(
        "a built-in pass", "compiling does its work, as far as opt_level asks", arguments=args or None, **kwargs
    )
    return checked


def ConvertLayout(desired_layouts: Mapping[str, Sequence[str]]) -> Pass:
    """One layout serves the whole model: that of its convolutions. Kernels are always repacked."""
    wanted = desired_layouts.get("nn.conv2d") or next(iter(desired_layouts.values()), ["auto"])
    layout = wanted[0] if wanted[0] in LAYOUT_NAMES else "auto"
    for op, (asked, *_) in ((op, layouts) for op, layouts in desired_layouts.items() if layouts):
        if asked not in (*LAYOUT_NAMES, "default"):
            warn_once(f"ConvertLayout ignores {asked!r} for {op}: the layouts are {', '.join(LAYOUT_NAMES)}")
        elif asked not in (layout, "default"):
            warn_once(f"ConvertLayout ignores {asked!r} for {op}: one layout serves the whole model, here {layout!r}")
    return lambda mod: replace(checked(mod), layout=layout)


def function_pass(pass_func: Any = None, opt_level: int | None = None, name: Any = None, required: Any = None) -> Any:
    """Good for binding parameters. A pass that looks inside the function fails when it does."""
    del opt_level, name, required  # Labels: a pass runs whenever it is called.
    if pass_func is None:
        return function_pass
    if isinstance(pass_func, type):
        raise UnsupportedError(f"the custom pass {pass_func.__name__}", RELAY_ADVICE)
    return lambda mod: checked(pass_func(mod["main"], mod, PassContext.current()))


def get_op(op_name: str) -> Op:
    return Op(op_name)


def structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> bool:
    """Types are equal as they stand; programs, if they lower to the same model but for their inputs' names."""
    del map_free_vars  # They always are.
    if not all(isinstance(side, IRModule | expressions.Expr) for side in (lhs, rhs)):
        return bool(lhs == rhs)

    def outline(side: Any) -> Any:
        mod = checked(side)
        graph, positions = mod.model.graph, {info.name: at for at, info in enumerate(mod.model.graph.input)}
        nodes = [(n.op_type, [positions.get(name, name) for name in n.input], n.attribute) for n in graph.node]
        return nodes, graph.initializer, [param.checked_type for param in mod.params]

    return outline(lhs) == outline(rhs)


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> None:
    if not structural_equal(lhs, rhs, map_free_vars):
        raise ClassicValueError(f"these differ:\n{lhs}\n{rhs}")
