"""What tuning gains on whole models: what `tune` reports, beside what other processes then measure.

A model with a tolerance is tuned on some real inputs, and its error is measured on others.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx
from common import cached, parser, print_header, print_row
from families import FAMILIES, load_family
from footprint import write_resnet50
from huggingface_hub import hf_hub_download
from layers import race
from models import load

import tilewright as tw
from tilewright.runtime.arrays import relative_error
from tilewright.search.workers import Worker
from tilewright.tools.peers import RuntimeRunner

GIVEN = 12  # Of 24 feeds.


def resnet50():
    """Crops of scikit-learn's two photographs, at two scales."""
    from sklearn.datasets import load_sample_images

    photographs, random, feeds = load_sample_images().images, np.random.default_rng(0), []
    for at in range(2 * GIVEN):
        image = (photographs[at % 2] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        side = random.integers(224, 420)
        rows, columns = (random.integers(size - side) + np.arange(224) * side // 224 for size in image.shape[:2])
        feeds.append({"input": np.ascontiguousarray(image[rows][:, columns].transpose(2, 0, 1)[None], "float32")})
    return onnx.load(cached("resnet50-timm", write_resnet50)), feeds, 0.03, 180


def minilm():
    """Passages of this project's manual."""
    from tokenizers import Tokenizer

    source, feed = load("minilm", 1)
    text = " ".join(page.read_text() for page in sorted(Path(__file__).parents[1].glob("docs/*.md")))
    tokens = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokens.enable_truncation(feed["input_ids"].size)
    passages = (text[at * 5000 :][:2000] for at in range(2 * GIVEN))
    return source, [feed | {"input_ids": np.array([tokens.encode(each).ids])} for each in passages], 0.01, 60


def small(name):
    source, feed = load_family(name)
    return source, [feed], None, 120


CASES = {make.__name__: make for make in (resnet50, minilm)} | {n: functools.partial(small, n) for n in FAMILIES}


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(threads=[2])
    arguments.add_argument("names", nargs="*", default=["resnet50", "minilm"], help=f"of {', '.join(CASES)}")
    arguments.add_argument("--tolerance", type=float, help="in place of the model's own")
    options = arguments.parse_args()
    workers = {name: Worker(RuntimeRunner) for name in ("tilewright", "untuned")}
    print_header("Model", "Tolerance", "Seconds", "Trials", "Reported", "Measured", "Largest error on unseen inputs")
    for name, threads in ((name, threads) for name in options.names for threads in options.threads):
        source, feeds, tolerance, seconds = CASES[name]()
        with tempfile.TemporaryDirectory() as folder:
            common = {"shapes": {key: array.shape for key, array in feeds[0].items()}, "threads": threads}
            own = {"records": Path(folder, "records"), "tolerance": options.tolerance or tolerance}
            result = tw.tune(source, inputs=feeds[:GIVEN], seconds=seconds, **common, **own)
            tuned, untuned = tw.compile(source, **common, **own), tw.compile(source, **common, records=False)
            paths = {runtime: Path(folder, runtime) for runtime in workers}
            for model, path in zip((tuned, untuned), paths.values(), strict=True):
                model.save(path)
            times, _ = race(workers, paths, feeds[0], threads, options.rounds)
        errors = [relative_error(tuned.run(feed), untuned.run(feed)) for feed in feeds[GIVEN:]]
        gains = (f"{gain:.2f}×" for gain in (result.before / result.after, times["untuned"] / times["tilewright"]))
        print_row(name, own["tolerance"] or "", seconds, result.trials, *gains, f"{max(errors):.4f}" if errors else "")
        print(result.precisions, end="\n" * bool(result.precisions))
    for worker in workers.values():
        worker.stop()


if __name__ == "__main__":
    main()
