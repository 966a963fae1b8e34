"""`tilewright generate`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tilewright as tw
from tilewright.cli import options as o


def generate(
    folder: Annotated[Path, Argument(help="A decoder in ONNX, with its tokenizer and settings.")],
    prompt: str,
    max_new_tokens: Annotated[int, Option(min=1)] = 256,
    temperature: Annotated[float, Option(min=0, help="Zero always takes the likeliest token.")] = 0,
    top_k: Annotated[int | None, Option(min=1, help="Draw among this many tokens.")] = None,
    top_p: Annotated[float | None, Option(help="Draw among the likeliest tokens that make up this share.")] = None,
    seed: Annotated[int | None, Option(min=0)] = None,
    chat: Annotated[bool, Option(help="Use the folder's chat template, if it has one.")] = True,
    records: o.Records = None,
    target: o.Target = None,
    threads: o.Threads = None,
    precision: o.Precision = "float32",
) -> None:
    """Continue a prompt with a language model, printing the text as it comes."""
    model = tw.LanguageModel(
        folder, target=target, threads=threads, precision=precision, records=o.existing_records(records)
    )
    ids, times = model.encode(prompt, chat), [time.perf_counter()]
    tokens = model.generate(
        ids, max_new_tokens=max_new_tokens, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
    )

    def timed() -> Iterator[int]:
        for token in tokens:
            times.append(time.perf_counter())
            yield token

    for piece in model.decode(timed(), ids):
        print(piece, end="", flush=True)
    print(flush=True)
    start, first, *rest = times if len(times) > 1 else [*times, time.perf_counter()]
    rates = [f"prompt: {len(ids)} tokens, {len(ids) / (first - start):.0f} tokens a second"]
    rates += [f"answer: {len(rest) + 1} tokens, {len(rest) / (rest[-1] - first):.1f} tokens a second"] if rest else []
    print("; ".join(rates), file=sys.stderr)
