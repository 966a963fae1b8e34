"""The precision of each layer of a model, as tuning within a tolerance chose it, and its place in the records."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.backends import backend_of
from tilewright.driver.options import Options
from tilewright.errors import UsageError
from tilewright.graph.integers import Range, compute_in_integers, layers_of
from tilewright.graph.model import DIRECT, Graph, Operator, Value
from tilewright.graph.narrowing import narrow_operands
from tilewright.graph.parameters import sources_of
from tilewright.graph.tracing import stand_in
from tilewright.ir import dtypes
from tilewright.search.records import BEST, Record, RecordStore
from tilewright.target import Target

_STEPS_TO_DOUBLE, _LEAST_PEAK = 8, 2.0**-60


@dataclass(frozen=True)
class Mix:
    """The type of each of a graph's `layers_of`, and the ranges of the inputs of those that are int8."""

    types: Sequence[str]
    ranges: Sequence[Range | None]
    summary: str = ""

    def apply(self, graph: Graph, target: Target) -> list[Operator]:
        """Narrows the graph. Returns each layer's product."""
        layers = layers_of(graph)
        chosen = list(zip(layers, self.types, self.ranges, strict=True))
        products = compute_in_integers(graph, {at: seen for at, dtype, seen in chosen if seen and dtype == "int8"})
        halved = {layer: dtype for layer, dtype, _ in chosen if dtype in dtypes.HALVES}
        for layer in halved:  # Another algorithm would round differently from what was measured.
            layer.algorithms = {DIRECT: layer.algorithms[DIRECT]}
        backend = backend_of(target)
        narrow_operands(graph, halved, backend.fast_types(target), any_depth=bool(backend.matrix_types(target)))
        return [products.get(layer, layer) for layer in layers]


def _peak_code(peak: float) -> int:
    return math.ceil(_STEPS_TO_DOUBLE * math.log2(max(peak, _LEAST_PEAK)) - 1e-6)


def range_of(peaks: Sequence[float], signed: bool) -> Range:
    """With each peak rounded up to a number that a record holds exactly."""
    return Range(tuple(2 ** (_peak_code(peak) / _STEPS_TO_DOUBLE) for peak in peaks), signed)


def weights_digest(graph: Graph) -> str:
    """Of what a mix depends on: the layers' shapes and the graph's float constants."""
    digest = hashlib.sha256(repr([layer.inputs[1].shape for layer in layers_of(graph)]).encode())
    values: dict[Value, None] = dict.fromkeys(v for part in graph.all_graphs() for n in part.nodes for v in n.inputs)
    for value in values:
        # A scalar may be worked out from sizes, which a mix does not depend on.
        if value.is_constant and dtypes.is_float(value.dtype) and value.size != 1:
            for source in sources_of({stand_in(value, "weight"): value}).values():
                if isinstance(source, np.ndarray):
                    digest.update(np.ravel(source).view("uint8").data)
    return f"mix-{digest.hexdigest()[:24]}"


def record_of(mix: Mix, weights: str, options: Options, seconds: float) -> Record:
    def spelled(dtype: str, seen: Range | None) -> str:
        if not seen or dtype != "int8":
            return dtype
        return " ".join([dtype, "signed" if seen.signed else "unsigned", *(str(_peak_code(p)) for p in seen.peaks)])

    choices = {str(at): spelled(*layer) for at, layer in enumerate(zip(mix.types, mix.ranges, strict=True))}
    key = weights, repr(float(options.tolerance or 0)), options.target.level, options.target.machine, options.threads
    return Record(*key, "precisions", BEST, True, seconds, "mix", "", [], choices, [], mix.summary, time=time.time())


def _mix_in(record: Record) -> Mix:
    layers = [text.split() for text in record.choices.values()]
    ranges = [
        Range(tuple(2 ** (int(code) / _STEPS_TO_DOUBLE) for code in words[2:]), words[1] == "signed")
        if words[1:]
        else None
        for words in layers
    ]
    return Mix([words[0] for words in layers], ranges, record.detail)


def recorded_mix(graph: Graph, options: Options, store: RecordStore) -> Mix:
    """The mix for these weights with the widest tolerance that is within the options'."""
    target, wanted = options.target, options.tolerance or 0.0
    try:
        found = [(float(record.formula), record, _mix_in(record)) for record in store.winners(weights_digest(graph))]
    except (ValueError, IndexError, OverflowError):
        found = []  # Edited by hand, and no more use than none.
    within = [entry for entry in found if entry[0] <= wanted and len(entry[2].types) == len(layers_of(graph))]
    if not within:
        others = f" (only for {', '.join(sorted({record.formula for _, record, _ in found}))})" if found else ""
        raise UsageError(
            f"the records have no choice of precisions for these weights within a tolerance of {wanted:g}{others}. "
            f"Make one with tw.tune(model, inputs=feeds, tolerance={wanted:g}), "
            f"or `tilewright tune MODEL --inputs FEED.npz --tolerance {wanted:g}`"
        )
    return max(reversed(within), key=lambda entry: (entry[1].instructions == target.level, entry[0]))[2]
