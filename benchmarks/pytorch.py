"""torch.compile with Tilewright, against eager PyTorch and Inductor: frozen inference, and a training step.

Each engine has a process of its own, and they take turns. A training step is the forward pass, the loss and the
backward pass. The time to the first result includes compiling, so it is given only with `--cold`.
"""

import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
import timeit

import torch
from common import geometric_mean, parser, print_header, print_row
from torch import nn
from torch.nn import functional

from tilewright.runtime.arrays import relative_error

ENGINES = ("tilewright", "eager", "inductor")


def convolution(inputs, outputs, size, stride=1, groups=1, activation=nn.ReLU):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation())


class Residual(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


def classifier(layers, width):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def residual_network():
    """ResNet-18's layers."""
    layers, width = [convolution(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for wider in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = wider // width
        body = convolution(width, wider, 3, stride) + convolution(wider, wider, 3, activation=nn.Identity)
        shortcut = convolution(width, wider, 1, stride, activation=nn.Identity) if stride > 1 else None
        layers, width = [*layers, Residual(body, shortcut), nn.ReLU()], wider
    return classifier(layers, width)


def mobile_network():
    """MobileNetV2's layers."""
    layers, width = [convolution(3, 32, 3, 2, activation=nn.ReLU6)], 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, outputs, repeats, first_stride in stages:
        for stride in [first_stride, *[1] * (repeats - 1)]:
            inner = width * expansion
            block = convolution(width, inner, 1, activation=nn.ReLU6) if expansion > 1 else nn.Sequential()
            block += convolution(inner, inner, 3, stride, inner, nn.ReLU6)
            block += convolution(inner, outputs, 1, activation=nn.Identity)
            layers, width = [*layers, Residual(block) if stride == 1 and width == outputs else block], outputs
    return classifier([*layers, convolution(width, 1280, 1, activation=nn.ReLU6)], 1280)


def encoder():
    layer = nn.TransformerEncoderLayer(384, 6, 1536, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 4)


class CausalAttention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.split, self.join = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        query, key, value = self.split(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.join(mixed.transpose(1, 2).flatten(2))


class Decoder(nn.Module):
    def __init__(self, words=4096, width=256, depth=4):
        super().__init__()
        self.words, self.places, self.layers = nn.Embedding(words, width), nn.Embedding(256, width), nn.Sequential()
        for _ in range(depth):
            widening = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
            self.layers.append(Residual(nn.Sequential(nn.LayerNorm(width), CausalAttention(width, 4))))
            self.layers.append(Residual(nn.Sequential(nn.LayerNorm(width), *widening)))
        self.layers += nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words, bias=False))

    def forward(self, tokens):
        return self.layers(self.words(tokens) + self.places(torch.arange(tokens.shape[1])))


# Each model, and its input for a batch size.
MODELS = {
    "residual": (residual_network, lambda batch: torch.randn(batch, 3, 224, 224)),
    "mobile": (mobile_network, lambda batch: torch.randn(batch, 3, 224, 224)),
    "encoder": (encoder, lambda batch: torch.randn(batch, 128, 384)),
    "decoder": (Decoder, lambda batch: torch.randint(4096, (batch, 128))),
}
BATCHES = {"inference": 1, "training": 4}


def prepare(name, mode, engine):
    """A function that does one step, and gives what there is to compare."""
    torch.manual_seed(0)
    make, make_input = MODELS[name]
    module, x, training = make(), make_input(BATCHES[mode]), mode == "training"
    with torch.no_grad():
        for part in module.modules():
            if isinstance(part, nn.BatchNorm2d):
                part.momentum = 1.0
        module(make_input(2))  # Fits the batch norms, or the result would be little but the last bias.
        classes = module(x).flatten(0, -2).shape
    labels = torch.randint(classes[1], classes[:1])
    module.train(training)

    def forward(x):
        return functional.cross_entropy(module(x).flatten(0, -2), labels) if training else module(x)

    if engine != "eager":
        options = {"freezing": not training} if engine == "inductor" else {"freeze": not training, "fallback": False}
        torch._inductor.config.freezing = options.get("freezing", False)  # Dynamo reads it too.
        forward = torch.compile(forward, backend=engine, options=options)

    def step():
        with torch.set_grad_enabled(training):
            result = forward(x)
        if training:
            module.zero_grad()
            result.backward()
        return result.detach()

    return step


def serve(connection, name, mode, engine, threads):
    """Sends the time to the first result and that result, and then the time of a step whenever it is asked."""
    import torch._inductor.config

    torch.set_num_threads(threads)
    step, start = prepare(name, mode, engine), time.perf_counter()
    result = step().numpy()
    connection.send((time.perf_counter() - start, result))
    while connection.recv():
        once = timeit.timeit(step, number=1)
        connection.send(statistics.median(timeit.repeat(step, number=1, repeat=max(1, min(50, int(0.15 / once))))))


def race(name, mode, engines, threads, rounds, cold):
    """For each engine, the seconds to its first result, that result, and the lower quartile of its steps' seconds."""
    context, connections = multiprocessing.get_context("spawn"), {}
    for engine in engines:
        connections[engine], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, name, mode, engine, threads)).start()
        theirs.close()
        if cold:  # They compile one at a time.
            connections[engine].poll(None)
    firsts = {engine: connection.recv() for engine, connection in connections.items()}
    times = {engine: [] for engine in engines}
    for _ in range(rounds):
        for engine, connection in connections.items():
            time.sleep(0.1)  # For the last one's threads to stop spinning.
            connection.send(True)
            times[engine].append(connection.recv())
    for connection in connections.values():
        connection.send(False)
    return {engine: (*firsts[engine], sorted(times[engine])[rounds // 4]) for engine in engines}


@contextlib.contextmanager
def empty_caches():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TILEWRIGHT_HOME=f"{folder}/ours", TORCHINDUCTOR_CACHE_DIR=f"{folder}/theirs")
        yield


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(threads=[2])
    arguments.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    arguments.add_argument("--modes", nargs="+", choices=BATCHES, default=list(BATCHES))
    arguments.add_argument("--peers", nargs="+", choices=ENGINES[1:], default=ENGINES[1:])
    arguments.add_argument("--cold", action="store_true", help="compile with empty caches, and time that")
    options = arguments.parse_args()
    engines = [ENGINES[0], *options.peers]
    times, firsts = [f"{engine}, ms" for engine in engines], [f"First result, {engine}, s" for engine in engines]
    print_header("Model", "Mode", "Threads", *times, "Speed", "Error", *firsts * options.cold)
    for threads in options.threads:
        for mode in options.modes:
            ratios = []
            for name in options.names:
                with empty_caches() if options.cold else contextlib.nullcontext():
                    first, results, steps = zip(
                        *race(name, mode, engines, threads, options.rounds, options.cold).values(), strict=True
                    )
                ratios.append(min(steps[1:]) / steps[0])
                # With dropout, which the encoder has in training, the engines draw different masks.
                error = relative_error([results[0]], [results[1]])
                cells = [*(f"{step * 1e3:.1f}" for step in steps), f"{ratios[-1]:.2f}×", f"{error:.0e}"]
                print_row(name, mode, threads, *cells, *(f"{seconds:.1f}" for seconds in first if options.cold))
            print_row("geometric mean", mode, threads, *[""] * len(engines), f"{geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    main()
