"""The whole backward pass of common layers, from `te.gradient` and tuned, against PyTorch's on the same NCHW arrays.

Both are given the result of the forward pass.
"""

import statistics
import tempfile
import time
import timeit
from pathlib import Path

import torch
from common import geometric_mean, parser, print_header, print_row
from torch.nn import functional

import tilewright as tw
from tilewright import te
from tilewright.ops import broadcast, convolution, indexing, matrices, pooling, reductions, winograd
from tilewright.ops.windows import slide
from tilewright.runtime.arrays import relative_error

IMAGE = (8, 128, 28, 28)


def conv(stride=1, dilation=1, groups=1, tile=None):
    windows = [slide(IMAGE[2], 3, stride, dilation, (dilation, dilation))] * 2
    return (
        lambda x, w: winograd.convolve(x, w, windows, tile) if tile else convolution.convolve(x, w, windows, groups),
        lambda x, w: functional.conv2d(x, w, None, stride, dilation, dilation, groups),
        [IMAGE, (IMAGE[1], IMAGE[1] // groups, 3, 3)],
    )


def layer_norm(x, scale, bias):
    return broadcast.elementwise(lambda v, s, b: v * s + b, reductions.standardise(x, [1], 1e-5)[0], scale, bias)


POOL = [slide(IMAGE[2], 2, 2)] * 2
LAYERS = {
    "matmul": (matrices.matmul, torch.matmul, [(512, 768), (768, 768)]),
    "strided convolution": conv(stride=2),
    "dilated convolution": conv(dilation=2),
    "depthwise convolution": conv(groups=IMAGE[1]),
    "Winograd convolution": conv(tile=4),
    "average pool": (lambda x: pooling.average_pool(x, POOL, True), lambda x: functional.avg_pool2d(x, 2), [IMAGE]),
    "max pool": (lambda x: pooling.max_pool(x, POOL), lambda x: functional.max_pool2d(x, 2), [IMAGE]),
    "softmax": (lambda x: reductions.softmax(x, [1]), lambda x: x.softmax(1), [(2048, 512)]),
    "layer norm": (layer_norm, lambda x, s, b: functional.layer_norm(x, [768], s, b), [(1024, 768), (768,), (768,)]),
    "embedding": (lambda t, i: indexing.gather(t, i, 0), lambda t, i: functional.embedding(i, t), [(8192, 256), 4096]),
}


def turn(function):
    time.sleep(0.1)  # For the other library's threads to stop spinning.
    return statistics.median(timeit.repeat(function, number=1, repeat=9))


def measure(formula, reference, shapes, threads, options):
    values = [
        torch.randint(shapes[0][0], (s,)) if isinstance(s, int) else torch.randn(s, requires_grad=True) for s in shapes
    ]
    inputs = [te.placeholder(v.shape, str(v.dtype).removeprefix("torch.")) for v in values]
    result, wanted = reference(*values), [v for v in values if v.requires_grad]
    head, seed = te.placeholder(result.shape), torch.randn(result.shape)
    saved, output = te.placeholder(result.shape), formula(*inputs)
    tensors = [*inputs, saved, head, *te.gradient(output, inputs[: len(wanted)], head, saved={output: saved})]
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "records.jsonl") if options.seconds else False
        if records:
            tw.tune(tensors, seconds=options.seconds, threads=threads, records=records)
        kernel = tw.build(tensors, threads=threads, records=records)
    arrays = [value.detach().numpy() for value in (*values, result, seed, *map(torch.empty_like, wanted))]

    def theirs():
        return torch.autograd.grad(result, wanted, seed, retain_graph=True)

    pairs = [(turn(lambda: kernel(*arrays)), turn(theirs)) for _ in range(options.rounds)]
    error = relative_error(arrays[-len(wanted) :], [gradient.numpy() for gradient in theirs()])
    return *map(statistics.median, zip(*pairs, strict=True)), statistics.median(b / a for a, b in pairs), error


def main():
    arguments = parser(__doc__)
    arguments.add_argument("names", nargs="*", default=list(LAYERS))
    arguments.add_argument("--seconds", type=float, default=15, help="of tuning, for each layer; 0 for none")
    options = arguments.parse_args()
    print_header("Layer", "Threads", "Ours, ms", "PyTorch", "Speed", "Error")
    for threads in options.threads:
        torch.set_num_threads(threads)
        ratios = []
        for name in options.names:
            ours, theirs, ratio, error = measure(*LAYERS[name], threads, options)
            ratios.append(ratio)
            print_row(name, threads, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ratio:.2f}×", f"{error:.0e}")
        print_row("geometric mean", threads, "", "", f"{geometric_mean(ratios):.2f}×", "")


if __name__ == "__main__":
    main()
