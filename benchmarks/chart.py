"""Draws the README's chart from the table of models in docs/performance.md."""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
NAMES = {
    "resnet18": "ResNet-18", "resnet50": "ResNet-50", "mobilenetv2": "MobileNetV2", "bottleneck": "Bottleneck",
    "minilm": "MiniLM", "bert": "BERT-base", "maskrcnn": "Mask R-CNN",
}  # fmt: skip


def table_of_models():
    _, section = (DOCS / "performance.md").read_text().split("\n## Models\n")
    lines = itertools.dropwhile(lambda line: line[:1] != "|", section.splitlines())
    header, _, *rows = (line.strip("| ").split(" | ") for line in itertools.takewhile(bool, lines))
    return [dict(zip(header, row, strict=True)) for row in rows]


def main():
    speeds = {(row["Model"], row["Threads"]): float(row["Speed"][:-1]) for row in table_of_models()}
    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False}
    )
    figure, axes = plt.subplots(figsize=(8, 2.8), layout="constrained")
    places = np.arange(len(NAMES))
    for threads, shift, colour in (("1", -0.2, "#9ecae1"), ("2", 0.2, "#2171b5")):
        heights, label = [speeds[name, threads] for name in NAMES], f"{threads} thread{'s' * (threads != '1')}"
        axes.bar_label(axes.bar(places + shift, heights, 0.4, color=colour, label=label), fmt="%.2f", fontsize=8)
    axes.axhline(1, color="#444444", linewidth=0.8, linestyle="--", label="the faster of ONNX Runtime and OpenVINO")
    axes.set(xticks=places, xticklabels=NAMES.values(), ylabel="times as fast")
    axes.legend(frameon=False, ncols=3, loc="upper left", fontsize=8)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
