"""The importer's own work: inputs and outputs, symbols, and what it refuses."""

import pytest

torch = pytest.importorskip("torch")
from support.aten import check, compiled, runnable  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn import functional as F  # noqa: E402

from tilewright.errors import ExecutionError, ModelError  # noqa: E402
from tilewright.frontends.aten import decompositions, import_aten, why_unsupported  # noqa: E402


def traced(function, *arguments, mode="fake"):
    return make_fx(function, decompositions(), tracing_mode=mode)(*arguments)


def test_a_small_network_at_two_sizes():
    w, v, b = (torch.nn.Parameter(torch.randn(shape), False) for shape in ((4, 3, 3, 3), (5, 4), (5,)))

    def network(x):
        y = F.conv2d(x, w, stride=2, padding=1).relu().permute(0, 2, 3, 1)
        return F.linear(y.reshape(-1, 4), v, b)[1:-1] / x.shape[0] + 1, x.shape[2] * 2

    check(network, torch.randn(2, 3, 9, 8), also=[(torch.randn(5, 3, 12, 7),)])


def test_no_number_is_frozen():
    def function(x, n):
        return x * n + x.shape[0] ** 0.5, n // 2, n / x.shape[0], n > x.shape[0], None

    run = runnable(traced(function, torch.ones(3), 5, mode="symbolic"))
    for given in ((torch.ones(3), 5), (torch.ones(9), 4), (torch.ones(4), -7)):
        torch.testing.assert_close(run(*given), list(function(*given)))


def test_sizes_that_depend_on_data():
    def function(x):
        return x[x > 0] * 2, x.nonzero(), x.new_ones(1) * (x > 1).sum().item()

    check(function, torch.tensor([[1.0, 0, -2], [3, 0, 4]]), also=[(-torch.ones(4, 5),), (torch.randn(6, 7),)])


def test_channels_last_tensors_are_not_copied():
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    module = traced(lambda x: x * 2, x)
    assert import_aten(module).signature.inputs([x])[0].data_ptr() == x.data_ptr()
    (result,) = runnable(module)(x)
    torch.testing.assert_close(result, x * 2, check_stride=True)
    assert import_aten(module, keep_strides=False).graph.inputs[0].shape == x.shape


def test_constants_are_compiled_in_and_batch_norm_folds():
    def function(x, w, *statistics):
        return torch.ops.aten._native_batch_norm_legit_no_training(F.conv2d(x, w), *statistics, 0.1, 1e-5)[0].relu()

    arguments = torch.randn(1, 3, 6, 6), torch.randn(4, 3, 3, 3), *torch.rand(4, 4)
    module = traced(function, *arguments)
    names = [node.name for node in module.graph.find_nodes(op="placeholder")]
    run = runnable(module, constants=dict(zip(names[1:], arguments[1:], strict=True)))
    torch.testing.assert_close(run(*arguments), [function(*arguments)], rtol=1e-4, atol=1e-4)
    assert ([port.name for port in run.model.inputs], len(run.model.kernels)) == (names[:1], 1)
    assert "mul" not in run.model.kernels[0].name


def test_what_is_unsupported_is_named():
    module = traced(lambda x: (torch.linalg.inv_ex(x)[0], x.to(torch.complex64), x + 1), torch.eye(3))
    reasons = {node.name: why_unsupported(node) for node in module.graph.nodes}
    assert reasons["add"] is None
    assert "complex64" in reasons["_to_copy"]
    with pytest.raises(ModelError, match=r"linalg_inv_ex.*not supported(.|\n)*complex64"):
        import_aten(module)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: F.embedding(i - 1, x), "out of range: -1"),
        (lambda x, i: x[i + 3], "out of range: 3"),
        (lambda x, i: x.index_add(0, i - 1, x[:1]), "out of range: -1"),
        (lambda x, i: x.scatter(1, i.expand(3, 1) + 2, 1.0), "out of range: 2"),
        (lambda x, i: 1 // i, "divided by zero"),
    ],
)
def test_data_that_eager_refuses_fails_the_run(function, message):
    arguments = torch.ones(3, 2), torch.tensor([0])
    with pytest.raises((RuntimeError, IndexError)):
        function(*arguments)
    with pytest.raises(ExecutionError, match=message):
        compiled(function)(*arguments)
