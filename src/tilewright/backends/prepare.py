"""Prepares weights: computes the stages that read nothing else, with code compiled for this machine.

That covers widening, dequantising, scaling, transforms and packing. Whatever the target, the code runs here, and its
arithmetic is IEEE's in a fixed order, so every host makes the same bits.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tilewright.analysis.safety import guard_reads
from tilewright.backends.build import KernelDraft
from tilewright.backends.generic import GenericCall, generic_call
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Var
from tilewright.ir.rewrite import evaluate_shape, evaluate_size, rewriter, substituter, walk
from tilewright.runtime.arrays import aligned_bytes
from tilewright.target import resolve_threads
from tilewright.tensor import Compute, Tensor
from tilewright.tensor.core import topological_order

# For each placeholder, its elements or the tensor that computes them.
Sources = Mapping[Tensor, np.ndarray | Tensor]
_MAX_INLINED_NODES = 256
_BYTES_PER_THREAD = 1 << 20


class Preparation:
    """The compiled calls that compute `tensor`. Only reductions are stored on the way; the rest is inlined."""

    def __init__(self, tensor: Tensor, sources: Sources) -> None:
        self._sources = sources
        self.tensor = self._resolved(tensor)
        self._arrays: dict[Buffer, np.ndarray] = {}
        self._calls: list[tuple[GenericCall, tuple[Tensor, ...]]] = []
        self._inlined: dict[Buffer, tuple[Sequence[Var], Expr]] = {}
        inline = rewriter(self._read_through)
        for op in topological_order([self.tensor], lambda op: list(map(self._resolved, op.input_tensors))):
            first = op.outputs[0]
            if not isinstance(op, Compute):
                self._arrays[first] = np.asarray(sources[first]) if first.table is None else first.table
                continue
            body = list(map(inline, guard_reads(op)[0]))
            if op is self.tensor.op or op.reduction is not None or len(list(walk(*body))) > _MAX_INLINED_NODES:
                self._calls.append((generic_call(op.axis, body), op.outputs))
            else:
                self._inlined.update((output, (op.axis, value)) for output, value in zip(op.outputs, body, strict=True))
        del self._sources, self._inlined  # It holds on to no array but those that it reads.

    def _resolved(self, tensor: Tensor) -> Tensor:
        while isinstance(source := self._sources.get(tensor), Tensor):
            tensor = source
        return tensor

    def _read_through(self, node: Expr) -> Expr | None:
        if not isinstance(node, Load) or not isinstance(node.buffer, Tensor):
            return None
        tensor = self._resolved(node.buffer)
        if tensor not in self._inlined:
            return scalar.load(tensor, node.args)
        axes, value = self._inlined[tensor]
        return substituter(dict(zip(axes, node.args, strict=True)))(value)

    def into(self, memory: np.ndarray) -> None:
        """Writes the elements at the start of `memory`, an array of bytes."""
        shape, dtype = evaluate_shape(self.tensor.shape, {}), dtypes.to_numpy(self.tensor.dtype)
        result = np.ndarray(shape, dtype, memory)
        arrays = dict(self._arrays)
        if not self._calls:
            result[...] = arrays[self.tensor]
        last_use = {tensor: call for call, _ in self._calls for tensor in call.inputs}
        for call, outputs in self._calls:
            arrays.update(
                (t, result if t is self.tensor else np.empty(evaluate_shape(t.shape, {}), t.dtype)) for t in outputs
            )
            inputs = [arrays.pop(t) if last_use[t] is call else arrays[t] for t in call.inputs]
            call.run(inputs, [arrays[tensor] for tensor in outputs])

    def elements(self) -> np.ndarray:
        result = np.empty(evaluate_shape(self.tensor.shape, {}), self.tensor.dtype)
        self.into(result.reshape(-1).view(np.uint8))
        return result


def fill_weights(
    size: int, placed: list[tuple[int, Preparation]], on_done: Callable[[int, int], None] | None = None
) -> np.ndarray:
    """A block of `size` bytes with each weight at its offset. `on_done` is told how many are done, and of how many.

    It empties `placed` as it goes, so a stored array that nothing else holds is freed once it has been read.
    """
    block, count = aligned_bytes(size), len(placed)
    placed.sort(key=lambda item: evaluate_size(item[1].tensor.size, {}))

    def fill_largest(_: int) -> None:
        offset, preparation = placed.pop()
        preparation.into(block[offset:])

    with ThreadPoolExecutor(max(1, min(resolve_threads(None), size // _BYTES_PER_THREAD))) as pool:
        for done, _ in enumerate(pool.map(fill_largest, range(count)), 1):
            if on_done:
                on_done(done, count)
    return block


def pack_weights(kernel: KernelDraft, weights: Sources) -> np.ndarray:
    """The block of weights that one kernel runs with."""
    constants = zip(kernel.offsets, kernel.lowered.constants, strict=False)
    return fill_weights(kernel.weight_bytes, [(offset, Preparation(tensor, weights)) for offset, tensor in constants])
