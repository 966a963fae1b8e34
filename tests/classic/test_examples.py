"""Each example checks its own answers. None has a `__main__` guard, and none may run twice for that."""

import re

import pytest
from support.classic import run_classic
from support.paths import ROOT

EXAMPLES = ROOT / "examples/classic"
# Small arguments, and a pattern that the script prints exactly once.
RUNS = {
    "matmul_by_hand.py 64": "threads",
    "matmul_template.py 32 4": "best:",
    "auto_schedule_and_resume.py 8 2": "def schedule",
    "sparse_product.py 32 2": "Time of one run",
    "tune_network.py 8 8 1": "untuned",
    "detector.py 1": "conv_transpose.*for any number of detections",
    "backward.py 4": "the gradient is right",
    "gather.py": "None,1 error 0",
    "nnvm_network.py 2": "1 tasks, 1 kernels built from the log",
    "nnvm_network.py 1 cuda": "1 tasks, 1 kernels built from the log",
    "nnvm_network.py 1 intel_graphics": "1 tasks, 1 kernels built from the log",
}
FULL_SIZE = {
    "backward.py": "the gradient is right",
    "detector.py 1 --mask-rcnn": "100 detections",
    "nnvm_network.py 2 resnet": " ms",
}


@pytest.mark.parametrize("command", [*RUNS, *(pytest.param(command, marks=pytest.mark.long) for command in FULL_SIZE)])
def test_example(command, tmp_path):
    script, *arguments = command.split()
    if script == "detector.py":
        pytest.importorskip("torch")
    done = run_classic(EXAMPLES / script, *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert not re.search(r"Warning: .*(ignores|has no effect)", done.stderr)
    assert len(re.findall((RUNS | FULL_SIZE)[command], done.stdout)) == 1
    if script == "backward.py" and "llvm" not in arguments:
        assert "__global__" in done.stdout
        assert done.stderr.count("such reads give zero") == 1


def test_no_example_is_left_out():
    assert {command.split()[0] for command in RUNS} == {path.name for path in EXAMPLES.glob("*.py")}
