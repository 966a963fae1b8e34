"""The values that the tuner makes up for inputs that serve as indices."""

import numpy as np
import pytest

import tilewright as tw
from tilewright import te
from tilewright.errors import InputError
from tilewright.search.samples import Sample

COUNT = 4000


def invented(*tensors):
    (task,) = tw.tasks(list(tensors))
    return Sample(task, {}).arrays


@pytest.mark.parametrize(
    ("subscript", "lo", "hi"),
    [
        (lambda x, j: x, 0, 49),
        (lambda x, j: 2 * x + 1, 0, 24),
        (lambda x, j: x - 100, 100, 149),
        (lambda x, j: 10 - x, -39, 10),
        (lambda x, j: x * 4 + j, 0, 11),
        (lambda x, j: x // 3, 0, 149),
        (lambda x, j: te.min(te.max(x, 0), 49), 0, 49),
        (lambda x, j: te.if_then_else(x < 0, x + 50, x), 0, 49),
    ],
)
def test_an_index_takes_every_valid_value_and_no_other(subscript, lo, hi):
    data, index = te.placeholder((50,)), te.placeholder((COUNT,), "int32")
    _, values, _ = invented(data, index, te.compute((COUNT, 4), lambda i, j: data[subscript(index[i], j)]))
    assert (values.min(), values.max()) == (lo, hi)


def test_through_stages_nested_lookups_sums_and_floats():
    data, inner, outer = te.placeholder((41,)), te.placeholder((300,), "int64"), te.placeholder((COUNT,), "int32")
    shifted = te.compute((COUNT,), lambda i: outer[i] - 1000)
    _, a, b, _ = invented(data, inner, outer, te.compute((COUNT,), lambda i: data[inner[shifted[i]]]))
    assert (a.min(), a.max(), b.min(), b.max()) == (0, 40, 1000, 1299)
    _, a, b, _ = invented(data, inner, outer, te.compute((300,), lambda i: data[inner[i] + outer[i]]))
    assert a.max() == b.max() == 20
    where = te.placeholder((COUNT,))
    _, x, _ = invented(data, where, te.compute((COUNT,), lambda i: data[(where[i] * 10 + 20).astype("int32")]))
    assert -2 <= x.min() < -1.9 < 1.9 < x.max() <= 2


@pytest.mark.parametrize("from_zero", [False, True])
@pytest.mark.parametrize("block", [1, 4])
def test_row_pointers_ascend_over_all_the_entries(from_zero, block):
    values, columns = te.placeholder((900, block)), te.placeholder((900,), "int32")
    starts, x = te.placeholder((31,), "int32"), te.placeholder((80,))

    def row(i):
        k = te.reduce_axis((0, starts[i + 1] - starts[i]) if from_zero else (starts[i], starts[i + 1]))
        at, j = starts[i] + k if from_zero else k, te.reduce_axis((0, block))
        return te.sum(values[at, j] * x[columns[at] * block + j], [k, j])

    _, chosen, pointers, *_ = invented(values, columns, starts, x, te.compute((30,), row))
    assert (chosen.min(), chosen.max()) == (0, 80 // block - 1)
    assert (pointers[0], pointers[-1]) == (0, 900)
    assert (np.diff(pointers) >= 0).all()


def test_what_cannot_be_worked_out_is_asked_for_by_name():
    data, index = te.placeholder((5,), name="data"), te.placeholder((5,), "int", "index")
    tensors = [data, index, te.compute((5,), lambda h: data[index[h] * index[h] - 10_000])]
    with pytest.raises(InputError, match="supply valid values for 'index'"):
        tw.tune(tensors, trials=2)
    assert tw.tune(tensors, trials=2, inputs={"index": np.full(5, 100, "int32")}).failures == {}
