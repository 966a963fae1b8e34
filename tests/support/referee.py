"""What the references say of a model. They run in a process of their own, since ONNX Runtime may crash."""

import functools
import multiprocessing
import warnings
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from support.models import reference, reference_session

_MAX_MAGNITUDE = 1e3
_PROBES = (np.nan, 1e4, -1e4)  # A maximum or a comparison may hide any one of them.
# ONNX Runtime's extremes may drop a NaN, and then nothing shows that they have combined it with other values.
_MEANS = {"ReduceMax": "ReduceMean", "ReduceMin": "ReduceMean", "MaxPool": "AveragePool"}


def agree(result, expected):
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    if result.dtype.kind != "f":
        return np.array_equal(result, expected)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return np.allclose(result, expected, rtol=0, atol=2e-4 * scale, equal_nan=True)


def changed(result, before):
    """Which elements have other bits."""
    return result.view(f"u{result.itemsize}") != before.view(f"u{before.itemsize}")


def poisoned(feed, name, axis, samples, value):
    array = feed[name].copy()
    np.moveaxis(array, axis, 0)[samples] = value
    return feed | {name: array}


def agreed_outputs(model, feed, max_elements):
    """None unless both references give the same, moderate numbers."""
    return _apart(_agreed_outputs, model, feed, max_elements)


def independent_samples(model, feed, name, seed):
    """For each axis of that input along which no node combines values: the axis, one sample on it, and for each
    output a mask of the elements that belong to the other samples."""
    return _apart(_independent_samples, model, feed, name, seed) or []


@functools.cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _apart(function, *arguments):
    try:
        return _process().submit(function, *arguments).result()
    except BrokenProcessPool:
        _process.cache_clear()
        return None


def _agreed_outputs(model, feed, max_elements):
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            first = [np.asarray(array) for array in ReferenceEvaluator(model).run(None, feed)]
        if not all(array.size <= max_elements and (np.abs(array * 1.0) < _MAX_MAGNITUDE).all() for array in first):
            return None
        second = reference(model, feed)
    except Exception:
        return None
    return second if all(map(agree, first, second)) else None


def _independent_samples(model, feed, name, seed):
    outputs = [info.name for info in model.graph.output]
    inner = [value for node in model.graph.node for value in node.output if value not in outputs]
    model.graph.output.extend(onnx.ValueInfoProto(name=value) for value in inner)
    values = dict(zip([*outputs, *inner], reference(model, feed), strict=True))
    for node in model.graph.node:
        if node.op_type in _MEANS and values[node.output[0]].dtype.kind == "f":
            node.op_type = _MEANS[node.op_type]
    session = reference_session(model)
    try:
        clean = session.run(None, feed)
    except Exception:
        return []
    if any(array.shape != real.shape for array, real in zip(clean, values.values(), strict=True)):
        return []

    def reach(axis, samples):
        """For each value of the model, the elements that depend on `samples`; None if a shape does."""
        masks = [np.zeros(array.shape, bool) for array in clean]
        for probe in _PROBES:
            try:
                results = session.run(None, poisoned(feed, name, axis, samples, probe))
            except Exception:
                return None
            if any(result.shape != before.shape for result, before in zip(results, clean, strict=True)):
                return None
            masks = [mask | changed(*pair) for mask, *pair in zip(masks, results, clean, strict=True)]
        return masks

    def reach_of_the_rest(axis, samples):
        """None unless it stays apart from that of `samples`."""
        own, rest = reach(axis, samples), reach(axis, ~samples)
        apart = own and rest and not any((a & b).any() for a, b in zip(own, rest, strict=True))
        return rest if apart else None

    found, rng = [], np.random.default_rng(seed)
    for axis, size in enumerate(feed[name].shape):
        places, sample = np.arange(size), int(rng.integers(max(size, 1)))
        # One pixel may happen to be in no window, so neighbours are tried all along the axis first.
        if (
            size > 1
            and reach_of_the_rest(axis, places % 2 == 0)
            and (rest := reach_of_the_rest(axis, places == sample))
        ):
            found.append((axis, sample, rest[: len(outputs)]))
    return found
