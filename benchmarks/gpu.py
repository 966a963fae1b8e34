"""Tuned kernels and models on a real GPU against PyTorch's (cuBLAS and cuDNN, with TF32 off).

Both are timed by events with cold caches, which leaves Python out. The last column has it in: it is the
ratio of wall-clock times over many calls in a row, which is what a whole model's goal is for.
"""

import argparse
import copy
import functools
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
from common import print_row
from torch.nn import functional
from winograd_backward import winograd_backward

import tilewright as tw
from tilewright import te
from tilewright.runtime.arrays import relative_error
from tilewright.runtime.cuda.device import open_device
from tilewright.runtime.cuda.timing import event_clock
from tilewright.target import parse_target, why_cannot_time

RESNET50_LAYERS = [(64, 56), (128, 28), (256, 14), (512, 7)]  # The channels and side of its 3x3 layers of stride 1.


def random(*shape):
    return torch.randn(shape, device="cuda")


def matmul(dtype, tuning, size=4096):
    A, B, k = te.placeholder((size, size), dtype), te.placeholder((size, size), dtype), te.reduce_axis((0, size))
    sums = te.compute((size, size), lambda i, j: te.sum(A[i, k].astype("float32") * B[k, j].astype("float32"), k))
    kernel = tuning(tw.build, [A, B, sums if dtype == "float32" else sums.astype(dtype)])
    a, b, c = random(3, size, size).to(getattr(torch, dtype))
    return lambda: kernel(a, b, c) or [c], [lambda: [a @ b]]


class ChannelsLast(torch.nn.Conv2d):
    def forward(self, x):
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def convolution(batch, channels, side, tuning):
    """Ours is in NHWC, as it is inside a model. PyTorch has the faster of its two layouts."""
    layer, x = ChannelsLast(channels, channels, 3, padding=1, bias=False).eval(), random(batch, side, side, channels)
    model = tuning(tw.compile, layer, (x.cpu(),))

    def theirs(layout):
        data, weights = (t.to(x.device).contiguous(memory_format=layout) for t in (x.permute(0, 3, 1, 2), layer.weight))
        return lambda: [functional.conv2d(data, weights, padding=1).permute(0, 2, 3, 1)]

    feed = {model.inputs[0].name: x}
    return lambda: model.run(feed), [theirs(torch.contiguous_format), theirs(torch.channels_last)]


def backward(channels, tuning):
    tensors = winograd_backward(channels)
    kernel = tuning(tw.build, tensors)
    data, weights, output, dy, gradient = (random(*tensor.shape) for tensor in tensors)

    def theirs():
        return [
            functional.conv2d(data, weights, padding=1),
            torch.nn.grad.conv2d_input(data.shape, weights, dy, padding=1),
        ]

    return lambda: kernel(data, weights, output, dy, gradient) or [output, gradient], [theirs]


def whole_model(name, tuning):
    """From transformers, with seeded weights."""
    import transformers

    if name == "BERT":
        module, x = transformers.BertModel(transformers.BertConfig()), torch.randint(30000, (1, 128))
    else:
        module, x = transformers.ResNetModel(transformers.ResNetConfig()), torch.randn(1, 3, 224, 224)
    model = tuning(tw.compile, module.eval(), (x,))
    module, x = copy.deepcopy(module).cuda(), x.cuda()
    return lambda: [model(x).last_hidden_state], [lambda: [module(x).last_hidden_state]]


CASES = {  # Each one's goal, and how it is made.
    "4096³ matmul, float32": (0.85, functools.partial(matmul, "float32")),
    "4096³ matmul, float16": (0.7, functools.partial(matmul, "float16")),
    **{f"{name}, batch 1": (1.5, functools.partial(whole_model, name)) for name in ("ResNet-50", "BERT")},
    "Winograd forward and backward": (1.0, functools.partial(backward, 512)),
    **{
        f"3×3, {channels} channels, {side}², batch {batch}": (
            1.0,
            functools.partial(convolution, batch, channels, side),
        )
        for batch in (32, 1)
        for channels, side in RESNET50_LAYERS
    },
}
COLUMNS = ["Kernel", "Tilewright, µs", "PyTorch, µs", "Speed", "Goal", "Error", "Speed with Python"]


def wall_seconds(function, calls=50):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def compare(name, goal, ours, rivals, rounds):
    clock = event_clock(open_device())
    theirs = min(rivals, key=lambda rival: rival() and clock.seconds(rival, 9))
    error = relative_error(*([torch.from_dlpack(x).float().cpu().numpy() for x in side()] for side in (ours, theirs)))
    pairs = [(clock.seconds(ours, 9), clock.seconds(theirs, 9)) for _ in range(rounds)]
    times = [f"{statistics.median(side) * 1e6:.0f}" for side in zip(*pairs, strict=True)]
    ratio = statistics.median(b / a for a, b in pairs)
    print_row(name, *times, f"{ratio:.2f}", goal, f"{error:.0e}", f"{wall_seconds(theirs) / wall_seconds(ours):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="Of tuning, for each kernel; 0 for none.")
    parser.add_argument("--case", type=int, help="Only this one, by its position. Only the first has the heading.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--list", action="store_true", help="Only name the cases.")
    options, target = parser.parse_args(), parse_target("cuda")
    if options.list:
        print(*CASES, sep="\n")
        return
    if reason := why_cannot_time(target):
        sys.exit(f"this benchmark needs a GPU, but {reason}")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    warnings.filterwarnings("ignore", ".*may read outside")

    def tuning(make, *source):
        with tempfile.TemporaryDirectory() as folder:
            records = Path(folder, "records.jsonl") if options.seconds else False
            if records:
                tw.tune(*source, seconds=options.seconds, target="cuda", records=records)
            return make(*source, target="cuda", records=records)

    if not options.case:
        print(f"{target}, PyTorch {torch.__version__}\n")
        print_row(*COLUMNS)
        print_row(*["---"] * len(COLUMNS))
    with torch.no_grad():
        for name, (goal, make) in list(CASES.items())[options.case :][: None if options.case is None else 1]:
            compare(name, goal, *make(tuning), options.rounds)


if __name__ == "__main__":
    main()
