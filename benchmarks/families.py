"""Untuned speed over many families of torchvision models, against the faster of ONNX Runtime and OpenVINO."""

import numpy as np
import onnx
from common import cached, export_torch, faster_peer, geometric_mean, milliseconds, parser, print_header, print_row

import tilewright as tw
from tilewright.tools.bench import PEERS, compare

FAMILIES = (
    "squeezenet1_1", "googlenet", "densenet121", "resnext50_32x4d", "regnet_y_400mf", "shufflenet_v2_x1_0",
    "mobilenet_v3_large", "efficientnet_b0", "convnext_tiny", "vgg11", "vit_b_32",
    "lraspp_mobilenet_v3_large", "deeplabv3_resnet50",
)  # fmt: skip


def write(name, path):
    import torch
    import torchvision

    torch.manual_seed(0)
    options = {"weights_backbone": None} if name.startswith(("lraspp", "deeplab")) else {}
    options |= {"aux_logits": False, "init_weights": True} if name == "googlenet" else {}
    model = torchvision.models.get_model(name, weights=None, **options)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
            if isinstance(module, torch.nn.Linear) and not module.weight.any():
                module.weight.normal_(std=0.02)
        model.train()(torch.randn(4, 3, 224, 224))  # Fits the batch norms, or random weights blow up or vanish.
    export_torch(model, torch.randn(1, 3, 224, 224), path)


def family_file(name):
    return cached(name, lambda path: write(name, path))


def load_family(name):
    """The model and its input."""
    feed = {"input": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    return onnx.load(family_file(name)), feed


def main():
    arguments = parser(__doc__)
    arguments.add_argument("names", nargs="*", default=FAMILIES)
    options = arguments.parse_args()
    ratios = {threads: [] for threads in options.threads}
    print_header("Model", "Threads", "Tilewright, ms", "ONNX Runtime", "OpenVINO", "Speed", "Error")
    for name in options.names:
        source, feed = load_family(name)
        for threads in options.threads:
            model = tw.compile(source, threads=threads, records=False)
            scores = compare({"ours": model}, source, feed, PEERS, threads, options.rounds)
            ratios[threads].append(faster_peer(scores).ratio)
            print_row(
                name,
                threads,
                *map(milliseconds, scores.values()),
                f"{ratios[threads][-1]:.2f}×",
                f"{scores['onnxruntime'].error:.0e}",
            )
    for threads, values in ratios.items():
        print(f"\n{threads} threads: geometric mean {geometric_mean(values):.2f}×, lowest {min(values):.2f}×")


if __name__ == "__main__":
    main()
