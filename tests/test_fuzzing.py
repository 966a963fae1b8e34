"""Mutated input for each parser that Tilewright has of its own. Only a TilewrightError may come out."""

import contextlib
import json
import math
import random
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
from support.kernels import assert_close
from support.paths import SAMPLES

import tilewright as tw
from tilewright import te
from tilewright.cli.options import parse_duration, parse_shapes
from tilewright.codegen.llvm.objects import support_object
from tilewright.errors import TilewrightWarning
from tilewright.runtime.model import read_model
from tilewright.target import parse_target

PIECES = [
    *" -=,:[]+.\"'\\\n\t\0%$/{}?",
    "-1",
    "0",
    "9" * 30,
    "9" * 5000,
    "é",
    "²",
    "٣",
    "\udc80",
    "\u202e",
    "inf",
    "1e9",
]
VALUES = [None, True, -1, 0, 1, 2, 3, 7, 2**31, 2**70, 0.5, math.nan, math.inf, "", "x", "1x1", [], [[]], [0, 0], {}]


def mutated_text(random, examples):
    text = random.choice(examples)
    for _ in range(random.randint(1, 3)):
        at, donor = random.randint(0, len(text)), random.choice(examples)
        piece = random.choice([random.choice(PIECES), donor[random.randrange(len(donor)) :], ""])
        text = text[:at] + piece + text[at + random.choice([0, 0, 1, 4]) :]
    return text


def mutated_json(random, data):
    """A copy with one value, at any depth, replaced, dropped or repeated."""
    if not isinstance(data, list | dict) or not data or random.random() < 0.05:
        return random.choice(VALUES)
    copy, key = data.copy(), random.choice(list(data) if isinstance(data, dict) else range(len(data)))
    action = random.random()
    if action < 0.1:
        del copy[key]
    elif action < 0.2 and isinstance(copy, list):
        copy.insert(random.randrange(len(copy)), copy[key])
    else:
        copy[key] = mutated_json(random, copy[key])
    return copy


def accepted(parse, texts):
    results = []
    for text in texts:
        with contextlib.suppress(tw.TilewrightError):
            results.append(parse(text))
    assert 0 < len(results) < len(texts)
    return results


@pytest.mark.seeds(3)
def test_a_target_that_parses_can_be_compiled_for(seed):
    examples = [
        "llvm -mcpu=skylake-avx512",
        "llvm -mtriple=aarch64-linux-gnu -mattr=+neon",
        "llvm -mtriple=arm64-apple-darwin -mcpu=apple-m1",
        "llvm -mtriple=x86_64-pc-linux-gnu -mattr=+avx2,+sse4.2 -device=x",
        "x86-64-v3",
        "cuda -arch=sm_90",
    ]
    chance = random.Random(seed)
    targets = accepted(parse_target, [mutated_text(chance, examples) for _ in range(1000)])
    for target in {target.triple: target for target in targets}.values():
        assert support_object(target)[:4] in (b"\x7fELF", b"\xcf\xfa\xed\xfe")


@pytest.mark.seeds(3)
def test_shapes_that_parse_can_be_written_back(seed):
    chance = random.Random(seed)
    texts = [mutated_text(chance, ["x:[1,3,224,224] y:[-1]", "input:0:[n, ?],s:[]"]) for _ in range(1000)]
    for shapes in accepted(parse_shapes, texts):
        assert parse_shapes(" ".join(f"{name}:[{','.join(map(str, s))}]" for name, s in shapes.items())) == shapes
        assert all(isinstance(size, str) or -1 <= size < 2**62 for shape in shapes.values() for size in shape)


@pytest.mark.seeds(3)
def test_durations_are_positive_and_finite(seed):
    chance = random.Random(seed)
    texts = [mutated_text(chance, ["90", "1h30m", "0.5 min", "45s"]) for _ in range(1000)]
    assert all(0 < seconds < math.inf for seconds in accepted(parse_duration, texts))


def product():
    a, b, k = te.placeholder((12, 20)), te.placeholder((20, 36)), te.reduce_axis((0, 20))
    return [a, b, te.compute((12, 36), lambda i, j: te.sum(a[i, k] * b[k, j], k))]


@pytest.fixture(scope="module")
def winner(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "records.jsonl"
    tw.tune(product(), trials=1, records=path)
    return json.loads(path.read_text().splitlines()[0])


@pytest.mark.seeds(3)
def test_no_record_changes_the_answer(seed, winner, cli, rng):
    chance, path = random.Random(seed), Path("records.jsonl")
    a, b = rng.standard_normal((12, 20), np.float32), rng.standard_normal((20, 36), np.float32)
    used = set()
    for _ in range(40):
        field = chance.choice(["steps", "steps", "choices", chance.choice(list(winner))])
        line = json.dumps(winner | {field: mutated_json(chance, winner[field])}, separators=(",", ":"))
        line = mutated_text(chance, [line]) if chance.random() < 0.2 else line
        path.write_text(json.dumps(winner | {"outcome": "slower"}) + f"\n{line}\n", errors="surrogateescape")
        with warnings.catch_warnings(action="ignore", category=TilewrightWarning):
            kernel, result = tw.build(product(), records=path), np.full((12, 36), np.nan, np.float32)
        kernel(a, b, result)
        assert_close(result, a @ b)
        used.add(kernel.tuned)
        cli("records", "show", path)
        cli("records", "prune", path)
    assert used == {True, False}


@pytest.mark.parametrize("sample", ["version1.tw", "version2.tw"])
@pytest.mark.seeds(3)
def test_a_manifest_may_say_anything_under_a_good_checksum(seed, sample, tmp_path):
    data, chance = (SAMPLES / sample).read_bytes(), random.Random(seed)
    (size,) = struct.unpack_from("<Q", data, 16)
    manifest, sections = json.loads(data[24 : 24 + size]), data[24 + size :]

    def read(changed):
        text = json.dumps(changed).encode()
        header = data[:12] + struct.pack("<IQ", zlib.crc32(text + sections), len(text))
        (tmp_path / "odd.tw").write_bytes(header + text + sections)
        model = read_model(tmp_path / "odd.tw", 1)
        return [port.describe() for port in model.inputs], [kernel.source() for kernel in model.kernels]

    accepted(read, [mutated_json(chance, manifest) for _ in range(300)])
