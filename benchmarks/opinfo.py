"""Runs PyTorch's own operator database, OpInfo, through `torch.compile` and compares it with eager.

    python benchmarks/opinfo.py results.jsonl                       # carries on from where the file ends
    python benchmarks/opinfo.py results.jsonl --again wrong raises  # tries those once more
    python benchmarks/opinfo.py results.jsonl --page docs/pytorch-operators.md

Each operator is tried on a seeded choice of its samples, all in one graph, in a process whose crash is only a result.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import re
import signal
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_leaves

SUITES = {
    "float32": torch.float32,
    "gradient": torch.float32,
    "int64": torch.int64,
    "bfloat16": torch.bfloat16,
    "dynamic": torch.float32,
}
OUTCOMES = {
    "compiled": "Right, with no fallback",
    "fallback": "Right, with some of it run by PyTorch",
    "wrong": "Wrong",
    "raises": "Raises an error",
    "crashes": "Ends the process",
}
OPERATORS = {".".join(filter(None, (op.name, op.variant_test_name))): op for op in database.op_db}
SECONDS_ALLOWED = 150
# Their elements are whatever was in memory, or PyTorch leaves open which of several writes to one place stays.
UNDEFINED = re.compile(r"(new_)?empty.*|resize(_as)?_|nn\.functional\.max_unpool\dd")
# Which of several equal elements they point at is left open.
OPEN_TIES = ("topk", "kthvalue", "median", "nanmedian", "mode")
PREFACE = """# PyTorch's operators

`benchmarks/opinfo.py` writes this page. It runs OpInfo, the operator tests of PyTorch {version}, through
`torch.compile(backend="tilewright")` at `opt_level` {opt_level}, on up to {count} seeded samples of each operator.
Results, changed arguments and gradients are compared with eager's, to 2e-4 (0.04 in bfloat16). Of random and undefined
results, only shapes and types are compared. "No fallback" means `fullgraph=True` with `"fallback": False`. The columns
"gradient" and "dynamic" are in float32, the second with `dynamic=True`. Where a column has not tried every operator,
those tried are a random choice.
"""


def applies(name, suite):
    op = OPERATORS[name]
    supported = op.supported_backward_dtypes("cpu") if suite == "gradient" else op.supported_dtypes("cpu")
    return SUITES[suite] in supported and (suite != "gradient" or op.supports_autograd)


def samples_of(name, suite, count):
    """The same (args, kwargs) at every call, in new tensors. Samples that hold something come first."""
    torch.manual_seed(0)
    random.seed(0)
    listed = list(itertools.islice(OPERATORS[name].sample_inputs("cpu", SUITES[suite], suite == "gradient"), 200))
    random.Random(name + suite).shuffle(listed)
    listed.sort(key=lambda sample: isinstance(sample.input, torch.Tensor) and sample.input.numel() < 2)
    chosen = listed[: count - 1] + listed[count - 1 :][-1:]
    return [((sample.input, *sample.args), sample.kwargs) for sample in chosen]


def observed(function, samples):
    """For each sample: its results, its tensors afterwards, and their gradients for a fixed sum of the results."""
    results = [tree_leaves(result) for result in function(samples)]
    tensors = [[x for x in tree_leaves(sample) if isinstance(x, torch.Tensor)] for sample in samples]
    ends = [x for x in tree_leaves(results) if isinstance(x, torch.Tensor) and x.requires_grad]
    starts = [x for x in tree_leaves(tensors) if x.requires_grad]
    gradients = {}
    if ends and starts:
        torch.manual_seed(0)
        weights = [torch.randn(x.shape, dtype=x.dtype) if x.layout is torch.strided else x.detach() for x in ends]
        found = torch.autograd.grad(ends, starts, weights, allow_unused=True, materialize_grads=True)
        gradients = dict(zip(map(id, starts), found, strict=True))
    return [(own, given, [gradients.get(id(x)) for x in given]) for own, given in zip(results, tensors, strict=True)]


def difference(actual, expected, tolerance):
    try:
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    except (AssertionError, TypeError) as error:
        return " ".join(str(error).split())
    return None


def outline(results):
    return [str((x.shape, x.dtype)) if isinstance(x, torch.Tensor) else None for x in tree_leaves(results)]


def judge(name, suite, count, opt_level):
    """The outcome for one operator, and its cause. It is "skipped" if eager PyTorch cannot run the samples."""
    operator, tolerance = OPERATORS[name].op, 0.04 if suite == "bfloat16" else 2e-4

    def function(samples):
        return [operator(*args, **kwargs) for args, kwargs in samples]

    def eagerly(samples):
        for sample in samples:
            state = torch.get_rng_state()
            yield from function([sample])
            drew.append(not torch.equal(state, torch.get_rng_state()))

    def compiled(fallback):
        torch.compiler.reset()
        options = {"fallback": fallback, "threads": 1, "opt_level": opt_level}
        dynamic = suite == "dynamic"
        ours = torch.compile(function, backend="tilewright", fullgraph=not fallback, dynamic=dynamic, options=options)
        return observed(ours, samples_of(name, suite, count))

    drew = []  # Whether each sample took random numbers.
    try:
        expected = observed(eagerly, samples_of(name, suite, count))
    except Exception as error:
        return "skipped", repr(error)
    if not expected:
        return "skipped", "it has no samples"
    try:
        actual, outcome, cause = compiled(False), "compiled", ""
    except Exception as refusal:
        try:
            actual, outcome, cause = compiled(True), "fallback", str(refusal)
        except Exception as error:
            return "raises", f"{type(error).__name__}: {error}"
    for ours, eager, is_random in zip(actual, expected, drew, strict=True):
        if outline(ours) != outline(eager):
            return "wrong", f"it gives {outline(ours)}, not {outline(eager)}"
        if name in OPEN_TIES:
            del ours[0][1:], eager[0][1:]
        if is_random or UNDEFINED.fullmatch(name):
            cause = cause or "only shapes and types were compared"
        elif found := difference(ours, eager, tolerance):
            return "wrong", found
    return outcome, cause


def outcome_of(name, suite, count=4, opt_level=3):
    """As `judge`, without the database's own seeding around random operators, which no compiler can trace."""
    with warnings.catch_warnings(), mock.patch.object(database, "wrapper_set_seed", _unseeded):
        warnings.simplefilter("ignore")
        return judge(name, suite, count, opt_level)


def _unseeded(operator, *args, **kwargs):
    return operator(*args, **kwargs)


def read(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {(name, suite): (outcome, cause) for name, suite, outcome, cause in map(json.loads, lines)}


def _work(path, cases, position, *settings):
    def record(*fields):
        with path.open("a") as file:
            print(json.dumps(fields), file=file)

    while position.value < len(cases):
        case = cases[position.value]
        signal.alarm(SECONDS_ALLOWED)
        outcome, cause = outcome_of(*case, *settings)
        record(*case, outcome, cause[:1000])
        position.value += 1


def run(path, cases, *settings):
    context = multiprocessing.get_context("fork")
    position = context.Value("i", 0)
    while position.value < len(cases):
        worker = context.Process(target=_work, args=(path, cases, position, *settings))
        worker.start()
        worker.join()
        if position.value < len(cases):
            with path.open("a") as file:
                print(json.dumps([*cases[position.value], "crashes", f"exit code {worker.exitcode}"]), file=file)
            position.value += 1


def tally(results):
    """A Markdown table of the outcomes."""
    counts = {suite: Counter(outcome for (_, own), (outcome, _) in results.items() if own == suite) for suite in SUITES}
    counts = {suite: count for suite, count in counts.items() if count}
    tried = {suite: count.total() - count["skipped"] for suite, count in counts.items()}
    rows = [["", *counts], ["---"] * (1 + len(counts))]
    rows.append(["Operators that it applies to", *(sum(applies(name, s) for name in OPERATORS) for s in counts)])
    rows.append(["Tried", *tried.values()])
    for outcome, label in OUTCOMES.items():
        rows.append([label, *(f"{count[outcome]} ({count[outcome] / tried[s]:.0%})" for s, count in counts.items())])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def page(results, count, opt_level):
    lines = [PREFACE.format(version=torch.__version__, count=count, opt_level=opt_level), tally(results)]
    for outcome, suite in itertools.product(list(OUTCOMES)[:0:-1], SUITES):
        names = sorted(name for (name, own), (found, _) in results.items() if (found, own) == (outcome, suite))
        inherited = [n for n in names if suite != "float32" and results.get((n, "float32"), ("",))[0] == outcome]
        if own := ", ".join(f"`{name}`" for name in names if name not in inherited):
            others = f"{len(inherited)} of those listed for float32, and " if inherited else ""
            lines += ["", f"## {OUTCOMES[outcome]}: {suite}", "", f"{others}{own}."]
    return "\n".join([*lines, ""])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="the file of outcomes so far, a line of JSON for each")
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=list(SUITES), help="none only reports")
    parser.add_argument("--only", default=".*", help="a regular expression for the operators' whole names")
    parser.add_argument("--again", nargs="+", choices=OUTCOMES, default=(), help="outcomes to try once more")
    parser.add_argument("--samples", type=int, default=4, help="how many of each operator's samples to take")
    parser.add_argument("--opt-level", type=int, default=3)
    parser.add_argument("--page", type=Path, help="where to write the tally, in Markdown")
    given = parser.parse_args()
    torch.set_num_threads(1)
    done = {case for case, (outcome, _) in read(given.results).items() if outcome not in given.again}
    names = [name for name in OPERATORS if re.fullmatch(given.only, name)]
    random.Random(0).shuffle(names)  # So that a run that is cut short is a fair sample.
    cases = [(name, suite) for suite in given.suites for name in names if applies(name, suite)]
    run(given.results, [case for case in cases if case not in done], given.samples, given.opt_level)
    print(tally(read(given.results)))
    if given.page:
        given.page.write_text(page(read(given.results), given.samples, given.opt_level))


if __name__ == "__main__":
    main()
