"""Fits the cost model's coefficients to the times of random kernels under random schedules, and reports its error.

    python benchmarks/cost_model.py compile FOLDER    # draws and compiles the kernels; takes up where it stopped
    python benchmarks/cost_model.py time FOLDER       # needs a quiet machine
    python benchmarks/cost_model.py fit FOLDER --write
    python benchmarks/cost_model.py recount FOLDER    # after a change to the features, in place of timing again

Every third kernel is held out of the fit, and the figures are for those. *Error* is that of a schedule's estimated
time. *Regret* is how much slower the schedule that is estimated fastest is than the fastest of the kernel's.
"""

import argparse
import json
import pickle
import random
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import print_header, print_row
from scipy.optimize import least_squares

from tilewright.autoschedule import cost
from tilewright.backends.build import KernelDraft, compile_draft
from tilewright.driver.collector import seldom_collecting
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.frontends.zoo import Network
from tilewright.search.stopwatch import CompiledCandidate, Stopwatch
from tilewright.target import parse_target, runs_here

NAMES = list(cost.FEATURES)
PRIORS = np.array([cost.PRIORS[name] for name in NAMES])
AVX2 = "llvm -mcpu=x86-64-v3"
CYCLES = (1e5, 2e7)  # In a shorter kernel the call would show, and a longer one would take too long to time.
SCHEDULES = 6
MODELLED_KNOBS = (".rule", ".tile", ".block", ".blocks")  # The others change no feature.
COLD_BYTES = 64 << 20  # Weights come from memory, as in a model.
ROUNDS, SECONDS = 5, 0.012
NOISE = 0.05  # A relative difference between two schedules of one kernel that is too small to learn from.
LEVEL_WEIGHT = 0.3  # Of a kernel's common error against that between its schedules, which is what misleads the rules.


# Kernels.


def channels(draw, least=16, most=512):
    count = least * (most / least) ** draw.random()
    return max(least, round(count / (step := draw.choice((4, 8, 16, 16, 32)))) * step)


def image(net, draw, depth):
    """An input that is stored channels-last, as those within a model are. Deep ones are small."""
    side = draw.choice([side for side in (7, 10, 14, 19, 28, 38, 56, 80, 112) if 8e3 < side * side * depth < 5e5])
    x = net.op("Transpose", net.input("x", [1, side, side, depth]), perm=[0, 3, 1, 2])
    net.channels[x] = depth
    return x


def as_image(net, x):
    return net.finish(net.op("Transpose", x, perm=[0, 2, 3, 1]), None)


def convolution(net, draw):
    x = image(net, draw, channels(draw))
    return as_image(net, net.op("Relu", net.conv(x, channels(draw), draw.choice((1, 3, 5)), draw.choice((1, 1, 2)))))


def three_by_three(net, draw):
    depth = channels(draw, 32)
    return as_image(net, net.op("Relu", net.conv(image(net, draw, depth), depth, 3, draw.choice((1, 1, 1, 2)))))


def inverted_bottleneck(net, draw):
    depth = channels(draw, 16, 192)
    return as_image(net, net.inverted_bottleneck(image(net, draw, depth), 6, depth, draw.choice((1, 1, 2))))


def window(net, draw):
    x, side = image(net, draw, depth := channels(draw)), draw.choice((3, 3, 5, 7))
    if draw.random() < 0.3:
        return as_image(net, net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2]))
    return as_image(net, net.op("Relu", net.conv(x, depth, side, draw.choice((1, 2)), depth)))


def product(net, draw):
    rows, depth, width = draw.choice((1, 4, 20, 49, 128, 197, 400)), channels(draw, 64, 2048), channels(draw, 64, 2048)
    return net.finish(net.op("Relu", net.linear(net.input("x", [1, rows, depth]), depth, width)), None)


def large_product(net, draw):
    """The softmax combines the rows, which admits Strassen's algorithm."""
    rows, depth, width = draw.choice((128, 196, 256)), channels(draw, 256, 1536), channels(draw, 256, 1536)
    y = net.op("Relu", net.linear(net.input("x", [1, rows, depth]), depth, width))
    return net.finish(net.op("MatMul", net.normal([4, rows], 1), y), None)


def attention(net, draw):
    heads, length, size = draw.choice((2, 6, 12)), draw.choice((50, 128, 197, 384)), draw.choice((32, 64))
    queries, keys, values = (net.input(name, [heads, length, size]) for name in "qkv")
    scores = net.op("MatMul", queries, net.op("Transpose", keys, perm=[0, 2, 1]))
    return net.finish(net.op("MatMul", net.op("Softmax", scores), values), None)


def rows(net, draw):
    x = net.input("x", [channels(draw, 64, 1024), width := channels(draw, 64, 1024)])
    op = draw.choice(("Softmax", "LayerNormalization", "Erf", "Transpose"))
    return net.finish(net.op(op, x, *[net.near(width, 1)] * (op == "LayerNormalization")), None)


KINDS = (
    *(convolution, three_by_three, inverted_bottleneck, product, attention),
    *(convolution, three_by_three, inverted_bottleneck, large_product, window, rows),
)


def draw_task(draw, kind):
    """The heaviest task of a random model of this kind."""
    while True:
        target = AVX2 if draw.random() < 0.2 and runs_here(parse_target(AVX2)) else None
        tasks = plan_for(kind(Network(), draw), Options.parse(target, draw.choice((1, 2)))).tasks
        task = max(tasks, key=lambda task: task.operations)
        if CYCLES[0] < task.default.cycles < CYCLES[1]:
            return task


def draw_candidates(draw, task):
    """The defaults of its best variants, then those with one or two knobs turned."""
    defaults = task.plausible(1.4)[:3]
    found = {candidate.identity: candidate for candidate in defaults}
    for _ in range(3 * SCHEDULES):
        parent = draw.choice(defaults)
        knobs = [knob for knob in parent.offered if knob.endswith(MODELLED_KNOBS)]
        if knobs and len(found) < SCHEDULES:
            weights = [4 if knob.endswith(".blocks") else 2 if knob.endswith(".tile") else 1 for knob in knobs]
            turned = draw.choices(knobs, weights, k=draw.choice((1, 1, 2)))
            candidate = task.propose(parent.variant, {knob: draw.choice(parent.offered[knob]) for knob in turned})
            if all(candidate.features != other.features for other in found.values()):
                found[candidate.identity] = candidate
    return list(found.values())


def compile_kernels(folder, count):
    cost.COEFFICIENTS.update(cost.PRIORS)  # So that a seed draws the same schedules whatever was fitted last.
    folder.mkdir(parents=True, exist_ok=True)
    for seed in (seed for seed in range(count) if not (folder / f"{seed}.pickle").exists()):
        draw, kind = random.Random(seed), KINDS[seed % len(KINDS)]
        task, schedules, programs = draw_task(draw, kind), [], []
        for candidate in draw_candidates(draw, task):
            kernel = KernelDraft(candidate.formula, candidate.schedule, task.target)
            programs.append(
                CompiledCandidate(candidate.identity, compile_draft(kernel.draft), kernel.weight_bytes, None)
            )
            schedules.append(
                {"variant": candidate.variant, "choices": candidate.choices, "features": candidate.features}
            )
        about = {"seed": seed, "kind": kind.__name__, "shapes": shapes_of(task), "target": str(task.target)}
        kernel = about | {"threads": task.threads, "schedules": schedules}
        (folder / f"{seed}.pickle").write_bytes(pickle.dumps((kernel, programs)))
        print(*about.values(), flush=True)


def shapes_of(task):
    return [list(tensor.shape) for tensor in task.formula().arguments if tensor not in task.weights]


def recount(folder):
    """Replaces the features in times.jsonl by what the rules count now for the same choices."""
    cost.COEFFICIENTS.update(cost.PRIORS)
    kept = []
    for kernel in read_times(folder):
        task = draw_task(random.Random(kernel["seed"]), KINDS[kernel["seed"] % len(KINDS)])
        if shapes_of(task) == kernel["shapes"]:  # Otherwise the seed now draws another kernel.
            again = [(old, task.propose(old["variant"], old["choices"])) for old in kernel["schedules"]]
            schedules = [old | {"features": new.features} for old, new in again if new.choices == old["choices"]]
            kept += [kernel | {"schedules": schedules}] * bool(schedules)
    (folder / "times.jsonl").write_text("".join(f"{json.dumps(kernel)}\n" for kernel in kept))


# Timing.


def time_kernels(folder):
    """Adds the kernels that it lacks to times.jsonl. A kernel's schedules take turns."""
    watch, timed = Stopwatch(), {kernel["seed"] for kernel in read_times(folder)}
    for path in sorted(folder.glob("*.pickle"), key=lambda path: int(path.stem)):
        if int(path.stem) not in timed:
            kernel, programs = pickle.loads(path.read_bytes())
            arrays = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in kernel["shapes"]]
            watch.set_up(arrays, kernel["threads"], COLD_BYTES)
            rounds = [[watch.fastest(program, SECONDS) for program in programs] for _ in range(ROUNDS)]
            for schedule, seconds in zip(kernel["schedules"], zip(*rounds, strict=True), strict=True):
                schedule["seconds"] = seconds
            with (folder / "times.jsonl").open("a") as file:
                print(json.dumps(kernel), file=file)


def read_times(folder):
    path = folder / "times.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


# Fitting.


@dataclass(frozen=True)
class Measured:
    """A kernel's schedules: a row of features and a time for each."""

    features: np.ndarray
    seconds: np.ndarray

    @staticmethod
    def of(kernel):
        schedules = kernel["schedules"]
        features = [[schedule["features"].get(name, 0) for name in NAMES] for schedule in schedules]
        return Measured(np.array(features), np.array([statistics.median(s["seconds"]) for s in schedules]))

    def log_rates(self, coefficients):
        """The logarithm of each schedule's estimated cycles over its seconds; all equal, if the estimates are right."""
        return np.log(self.features @ coefficients / self.seconds)

    def regret(self, coefficients):
        return self.seconds[np.argmin(self.features @ coefficients)] / self.seconds.min() - 1


def log_clock(kernels, coefficients):
    return np.median([kernel.log_rates(coefficients).mean() for kernel in kernels])


def fit(kernels, stiffness):
    """The coefficients, none negative, with the least relative error. Outliers count in proportion, not squared.

    To move one by its prior costs as much as an error of `stiffness` times the noise in one schedule, so those that
    the times say little of stay where they were. That of `multiply_adds` stays put: it defines the cycle.
    """
    units, free = np.where(PRIORS > 0, PRIORS, 1), np.array([name != "multiply_adds" for name in NAMES])

    def coefficients_at(point):
        return np.where(free, point[1:] * units, PRIORS)

    def residuals(point):
        errors = [kernel.log_rates(coefficients_at(point)) - point[0] for kernel in kernels]
        misses = np.concatenate([error - (1 - LEVEL_WEIGHT) * error.mean() for error in errors]) / NOISE
        softened = np.sign(misses) * np.sqrt(2 * (np.hypot(1, misses) - 1))
        return np.concatenate([softened, stiffness * (point[1:] - PRIORS / units)])

    start = np.array([log_clock(kernels, PRIORS), *(PRIORS / units + 1e-3)])
    return coefficients_at(least_squares(residuals, start, bounds=([-np.inf, *0 * PRIORS], np.inf)).x)


def figures(coefficients, fitted_on, kernels):
    """The median and the 90th percentile of the error, then the mean and the worst regret."""
    clock = log_clock(fitted_on, coefficients)
    errors = np.expm1(np.abs(np.concatenate([kernel.log_rates(coefficients) for kernel in kernels]) - clock))
    regrets = [kernel.regret(coefficients) for kernel in kernels]
    return *np.percentile(errors, (50, 90)), np.mean(regrets), max(regrets)


def fit_and_report(folder, stiffness, write):
    timed = read_times(folder)
    seen, held_out = ([Measured.of(k) for k in timed if (k["seed"] % 3 == 0) == held] for held in (False, True))
    fitted = np.array([float(f"{value:.3g}") for value in fit(seen, stiffness).round(5)])
    shipped = np.array([cost.COEFFICIENTS[name] for name in NAMES])
    print(f"{len(seen)} kernels fitted, {len(held_out)} held out, {sum(len(k['schedules']) for k in timed)} schedules")
    print_header("Coefficients", "Median error", "90th percentile", "Mean regret", "Worst regret")
    for label, coefficients in (("Priors", PRIORS), ("Installed", shipped), ("Fitted", fitted)):
        print_row(label, *(f"{figure:.1%}" for figure in figures(coefficients, seen, held_out)))
    print_header("Feature", "Prior", "Fitted", "Meaning")
    for name, value in zip(NAMES, fitted, strict=True):
        print_row(f"`{name}`", cost.FEATURES[name].prior, f"{value:g}", cost.FEATURES[name].meaning)
    if write:
        cost.COEFFICIENTS_FILE.write_text(json.dumps(dict(zip(NAMES, fitted.tolist(), strict=True)), indent=2) + "\n")


@seldom_collecting()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("compile", "time", "fit", "recount"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kernels", type=int, default=77, help="how many to compile")
    parser.add_argument("--stiffness", type=float, default=9, help="how firmly the fit holds to the priors")
    parser.add_argument("--write", action="store_true", help="make the fitted coefficients the package's")
    options = parser.parse_args()
    if options.step == "compile":
        compile_kernels(options.folder, options.kernels)
    elif options.step == "recount":
        recount(options.folder)
    elif options.step == "time":
        time_kernels(options.folder)
    else:
        fit_and_report(options.folder, options.stiffness, options.write)


if __name__ == "__main__":
    main()
