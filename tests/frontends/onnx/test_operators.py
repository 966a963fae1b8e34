"""The onnx package's own test of each operator: a right answer or a refusal by name, never anything else."""

import re

import onnx
import pytest
from conformance import PAGE, PASSED, WRONG, cases, outcome, subjects

from tilewright.frontends.onnx.builtin import CONVERTERS

_SHARDS = 24
_SAMPLED = 5  # Without --long, one case in so many.


@pytest.mark.parametrize("shard", range(_SHARDS))
def test_cases(shard, request):
    complete = {
        op for op, passed, total in re.findall(r"\| (\w+) \| (\d+) / (\d+)", PAGE.read_text()) if passed == total
    }
    if f"in onnx {onnx.__version__}," not in PAGE.read_text():
        complete = set()  # Another release has other cases.
    chosen = cases()[shard :: _SHARDS * (1 if request.config.getoption("long") else _SAMPLED)]
    outcomes = {case.name: outcome(case) for case in chosen}
    assert not {
        name: reason
        for name, (verdict, reason) in outcomes.items()
        if verdict == WRONG or (verdict != PASSED and subjects()[name] in complete)
    }
    assert any(verdict == PASSED for verdict, _ in outcomes.values())


def test_every_converter_is_a_known_operator():
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    theirs = {(schema.domain, schema.name) for schema in get_all_operator_schema()}
    assert not [key for key in CONVERTERS if not onnx.defs.has(key[1], key[0]) and key not in theirs]
