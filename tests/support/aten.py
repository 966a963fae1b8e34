"""Runs PyTorch functions through the ATen importer alone, with no door in between."""

import numpy as np
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.utils._pytree import tree_leaves

from tilewright.driver.compile import build_plan
from tilewright.driver.options import Options
from tilewright.driver.plan import make_plan
from tilewright.frontends.aten import decompositions, import_aten, partition
from tilewright.frontends.aten.tensors import array_of


def tensor_of(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def runnable(module, opt_level=3, **importing):
    """A function that computes what the ATen graph `module` does."""
    imported = import_aten(module, **importing)
    model = build_plan(make_plan(imported.graph, Options.parse(None, 1, opt_level=opt_level)), False)

    def run(*arguments):
        inputs = zip(model.inputs, imported.signature.inputs(arguments), strict=True)
        outputs = model.run({port.name: array_of(tensor) for port, tensor in inputs})
        return imported.signature.results([tensor_of(output) for output in outputs])

    run.model = model
    return run


def compiled(function, dynamic=False, opt_level=3):
    """`function`, and its gradient, compiled at the first call. `graphs` lists what was built."""

    def compiler(module, _):
        wrapped.graphs.append(runnable(module, opt_level))
        return make_boxed_func(wrapped.graphs[-1])

    torch.compiler.reset()
    backend = aot_autograd(fw_compiler=compiler, decompositions=decompositions(), partition_fn=partition)
    wrapped = torch.compile(lambda *arguments: function(*arguments), backend=backend, dynamic=dynamic, fullgraph=True)
    wrapped.graphs = []
    return wrapped


def results_and_gradients(function, arguments):
    """The results of `function`, and the gradients of a fixed weighting of them."""
    results = tree_leaves(function(*arguments))
    differentiable = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
    if not differentiable:
        return results
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(x.shape, generator=generator).to(x.dtype) for x in differentiable]
    leaves = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
    return [*results, *torch.autograd.grad(differentiable, leaves, weights, allow_unused=True, materialize_grads=True)]


def check(function, *arguments, also=(), tolerance=1e-4, **options):
    """Compares `function` with eager. `also` lists arguments of other sizes, for which it must not be built again."""
    ours = compiled(function, dynamic=bool(also), **options)
    for given in (arguments, *also):
        actual, expected = (results_and_gradients(each, given) for each in (ours, function))
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
        assert len(ours.graphs) <= 1 + any(getattr(x, "requires_grad", False) for x in actual)
    return ours
