"""`te.extern`, and the Python functions that it calls by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.classic.arrays import NDArray, empty
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.tir import with_classic_shapes
from tilewright.codegen.entry import ports_of
from tilewright.errors import FormulaError, InputError
from tilewright.ir import dtypes
from tilewright.ir.expr import Const, Expr, Var
from tilewright.ir.rewrite import evaluate_size
from tilewright.ir.stmt import Stmt
from tilewright.runtime.arrays import as_array, check_arrays
from tilewright.runtime.kernel import Kernel
from tilewright.tensor import Placeholder, Procedure, Tensor
from tilewright.tensor.core import parse_shape, topological_order

_BLAS_MATMUL = "tvm.contrib.cblas.matmul"


def _numpy_matmul(lhs: NDArray, rhs: NDArray, out: NDArray, transa: bool, transb: bool) -> None:
    np.matmul(lhs.data.T if transa else lhs.data, rhs.data.T if transb else rhs.data, out=out.data)


_functions: dict[str, Callable[..., Any]] = {_BLAS_MATMUL: _numpy_matmul}


def register_func(func_name: Any, f: Callable[..., Any] | None = None, override: bool = False) -> Any:
    if callable(func_name):
        return register_func(func_name.__name__, func_name, override)

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if func_name in _functions and not override:
            raise ClassicValueError(f"the function {func_name!r} is already registered; pass override=True")
        if func_name == "tvm_callback_cuda_postproc":
            raise UnsupportedError(
                "editing CUDA source through a callback", "save get_source() and compile it yourself"
            )
        _functions[func_name] = function
        return function

    return register if f is None else register(f)


def get_global_func(name: str, allow_missing: bool = False) -> Callable[..., Any] | None:
    if name not in _functions and not allow_missing:
        raise ClassicValueError(f"no function is registered as {name!r}; add one with tvm.register_func")
    return _functions.get(name)


@dataclass(frozen=True)
class PackedCall:
    name: str
    arguments: tuple[Any, ...]


def call_packed(name: str, *args: Any) -> PackedCall:
    return PackedCall(name, args)


class Extern(Placeholder):
    """To compiled code it is an input, which Python fills in between two kernels."""

    def __init__(self, name: str, sources: Sequence[Tensor], call: PackedCall) -> None:
        super().__init__(name)
        self.sources, self.call = list(sources), call

    @property
    def input_tensors(self) -> list[Tensor]:
        return self.sources


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[..., Any],
    name: str = "extern",
    dtype: Any = None,
    in_buffers: Any = None,
    out_buffers: Any = None,
    tag: str = "",
    attrs: Any = None,
) -> Any:
    """A stage that is not a formula. `fcompute` returns a `call_packed`, or the loops of an `ir_builder`."""
    if in_buffers is not None or out_buffers is not None:
        raise UnsupportedError("te.extern with declared buffers", "leave them out: every buffer is dense")
    if dtype is None and len({tensor.dtype for tensor in inputs}) != 1:
        raise FormulaError(f"the inputs of {name!r} do not share one dtype; pass dtype=")
    shapes = shape if isinstance(shape, list | tuple) and shape and isinstance(shape[0], list | tuple) else [shape]
    kinds = dtype if isinstance(dtype, list | tuple) else [dtype or inputs[0].dtype] * len(shapes)
    loops = Procedure(name)
    outputs = [Tensor(loops, name, parse_shape(s, name), dtypes.parse(k)) for s, k in zip(shapes, kinds, strict=True)]
    loops.outputs = tuple(outputs)
    with_classic_shapes(outputs)
    body = fcompute(list(inputs), outputs)
    if not isinstance(body, PackedCall | Stmt):
        raise FormulaError(f"the function of {name!r} must return tir.call_packed(...), or an ir_builder's get()")
    if isinstance(body, Stmt):
        loops.body = body
    op = loops if isinstance(body, Stmt) else Extern(name, inputs, body)
    op.outputs, op.tag, op.attrs = loops.outputs, tag, attrs or op.attrs
    for tensor in outputs:
        tensor.op = op
    return outputs[0] if len(outputs) == 1 else outputs


def blas_matmul(lhs: Tensor, rhs: Tensor, transa: bool = False, transb: bool = False, **kwargs: Any) -> Tensor:
    shape = lhs.shape[int(transa)], rhs.shape[int(not transb)]
    return extern(
        shape,
        [lhs, rhs],
        lambda ins, outs: call_packed(_BLAS_MATMUL, *ins, *outs, transa, transb),
        **{"name": "C", **kwargs},
    )


class Pipeline:
    """A formula with extern stages: each runs in Python, after a kernel that computes what it reads."""

    def __init__(self, arguments: Sequence[Tensor], build: Callable[[list[Tensor]], Kernel]) -> None:
        self._arguments = list(arguments)
        results = [t for t in arguments if type(t.op) is not Placeholder]
        ops = topological_order(results)
        externs = [op for op in ops if isinstance(op, Extern)]
        given = [t for t in arguments if t not in results] + [t for op in externs for t in op.outputs]
        self._legs: list[tuple[Kernel | None, list[Tensor], Extern | None]] = []
        done = set(given)
        for op in [*externs, None]:
            wanted = [t for t in dict.fromkeys(op.sources if op else results) if t not in done]
            self._legs.append((build([*given, *wanted]) if wanted else None, [*given, *wanted], op))
            done.update(wanted)

    def __call__(self, *values: Any) -> None:
        ports = ports_of(self._arguments)
        if len(values) != len(ports):
            raise InputError(f"the kernel takes {len(ports)} arrays, but got {len(values)}")
        arrays = dict(zip(self._arguments, map(as_array, values, ports), strict=True))
        check_arrays(ports, list(arrays.values()))
        pairs = [pair for tensor, array in arrays.items() for pair in zip(tensor.shape, array.shape, strict=True)]
        sizes = {size: count for size, count in pairs if isinstance(size, Var)}
        for kernel, tensors, op in self._legs:
            for tensor in set(tensors) - arrays.keys():
                arrays[tensor] = empty([evaluate_size(size, sizes) for size in tensor.shape], tensor.dtype).data
            if kernel:
                kernel(*(arrays[tensor] for tensor in tensors))
            if op:
                function: Any = get_global_func(op.call.name)
                function(*(_argument(value, arrays, sizes) for value in op.call.arguments))

    def source(self, form: str = "llvm") -> str:
        return "\n".join(kernel.source(form) for kernel, _, _ in self._legs if kernel)


def _argument(value: Any, arrays: Mapping[Tensor, np.ndarray], sizes: Mapping[Var, int]) -> Any:
    if isinstance(value, Tensor):
        return NDArray(arrays[value])
    return (
        value.value if isinstance(value, Const) else evaluate_size(value, sizes) if isinstance(value, Expr) else value
    )
