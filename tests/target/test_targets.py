import math
import re

import pytest
from support.formulas import matmul

import tilewright as tw
from tilewright.errors import ExecutionError, UsageError
from tilewright.target import host, parse_target


@pytest.mark.parametrize(
    ("target", "present", "absent"),
    [
        ("llvm -mcpu=skylake-avx512", "vfmadd231ps.*zmm", r"\tmulps"),
        ("llvm -mcpu=haswell", "vfmadd231ps.*ymm", "zmm"),
        ("llvm -mcpu=x86-64", "mulps", "ymm|fmadd"),
        ("llvm -mtriple=aarch64-linux-gnu", r"fmla\sv\d+\.4s", "xmm"),
        ("llvm -mtriple=arm64-apple-darwin -mcpu=apple-m1", "fmla", "xmm"),
    ],
)
def test_code_uses_the_instructions_of_its_target(target, present, absent):
    assembly = tw.build(matmul(96, 96, 96), target=target).source("asm")
    assert re.search(present, assembly)
    assert not re.search(absent, assembly)


def test_code_for_another_machine_is_never_run(rng):
    other = "aarch64" if host.host_target().instructions.architecture == "x86_64" else "x86_64"
    kernel = tw.build(matmul(1, 1, 1), target=f"llvm -mtriple={other}-linux-gnu")
    with pytest.raises(ExecutionError, match=f"built for {other}"):
        kernel(*rng.random((3, 1, 1), "float32"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("llvm -mcpu=skylake-avx521", "try skylake-avx512"),
        ("llvm mcpu=haswell", "cannot read 'mcpu=haswell'"),
        ("llvm -mtriple=riscv64-linux-gnu", "not supported"),
        ("llvm -mtriple=aarch64-linux-gnu -mcpu=haswell", "avx2 does not exist on aarch64"),
        ('llvm -mcpu=x"y', "cannot read"),
        ("vulkan", "not supported"),
        ("", "not supported"),
    ],
)
def test_mistyped_targets(text, message):
    with pytest.raises(UsageError, match=message):
        parse_target(text)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_container_quotas(files, cores, tmp_path):
    for name, text in (files | {"membership": "0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host.cpu_quota(tmp_path, tmp_path / "membership") == cores


def test_threads_follow_affinity_and_quota(monkeypatch):
    monkeypatch.setattr(host.os, "sched_getaffinity", lambda _: {1000, 1001, 1002}, raising=False)
    monkeypatch.setattr(host, "cpu_quota", lambda: math.inf)
    assert host.resolve_threads(None) == 3
    monkeypatch.setattr(host, "cpu_quota", lambda: 0.5)
    assert host.resolve_threads(None) == 1


@pytest.mark.parametrize(
    ("cores", "present"),
    [(["fp asimd asimddp"] * 2, True), (["fp asimd asimddp", "fp asimd"], False), (["asimd"], False), ([], False)],
)
def test_arm_features_are_those_that_linux_reports_for_every_core(cores, present, tmp_path):
    (tmp_path / "cpuinfo").write_text("".join(f"Features\t: {core}\nCPU part\t: 0xd0c\n\n" for core in cores))
    assert host.arm_features("Linux", tmp_path / "cpuinfo") == {"neon", *["dotprod"] * present}


@pytest.mark.parametrize("present", [0, 1])
def test_arm_features_are_those_that_macos_reports(present, monkeypatch):
    monkeypatch.setattr(host, "_sysctl", {"hw.optional.arm.FEAT_DotProd": present}.get)
    assert host.arm_features("Darwin") == {"neon", *["dotprod"] * present}
