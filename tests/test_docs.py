"""The manual's examples run, its links lead somewhere, and its references leave nothing out."""

import inspect
import re

import numpy as np
import pytest
import typer
from support.docs import follow
from support.models import assert_matches, parse
from support.paths import DOCS, ROOT

import tilewright as tw
from tilewright.autoschedule import rules
from tilewright.cli import app
from tilewright.frontends.onnx.builtin import CONVERTERS, table_of
from tilewright.schedule.steps import PRIMITIVES


@pytest.mark.parametrize(
    "page",
    [
        *(f"tutorials/{name}.md" for name in ("model", "kernel", "gradient", "tolerance", "pytorch")),
        "formulas.md",
        "schedules.md",
    ],
)
def test_the_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(page)


def test_the_example_operator_and_rule_work(monkeypatch, rng):
    written = follow("extending.md")
    assert table_of(written.values()) == {("", "LpNormalization"): written["_lp_normalization"]}
    monkeypatch.setattr("tilewright.frontends.onnx.ports.CONVERTERS", CONVERTERS | dict(table_of(written.values())))
    feed = {"x": rng.standard_normal((3, 70), np.float32)}
    for order in (1, 2):
        assert_matches(parse(f"(float[3, 70] x) => (y) {{ y = LpNormalization<p = {order}>(x) }}"), feed)

    monkeypatch.setattr(rules, "RULES", (*rules.RULES, written["copies"]))
    model = assert_matches(parse("(float[3, 70] x) => (y) { y = Neg(x) }"), feed)
    assert ".split(" in model.kernels[0].source("schedule")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def unmentioned(names, page):
    text = (DOCS / page).read_text()
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)]


def test_every_command_and_flag_is_described():
    commands = typer.main.get_command(app).commands
    flags = [(p.secondary_opts or p.opts)[0] for command in commands.values() for p in command.params]
    assert unmentioned([*commands, *(flag for flag in flags if flag.startswith("--"))], "command-line.md") == []


def test_every_public_name_and_argument_is_described():
    functions = (tw.compile, tw.load, tw.build, tw.tasks, tw.tune)
    arguments = [name for function in functions for name in inspect.signature(function).parameters]
    assert unmentioned([*tw.__all__, *arguments], "api.md") == []


def test_every_primitive_is_described():
    assert unmentioned(PRIMITIVES, "schedules.md") == []
