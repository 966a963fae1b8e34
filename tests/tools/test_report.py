"""`tilewright report`, in a real browser."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from support.models import parse, small_classifier

import tilewright as tw
from tilewright.target import host_target
from tilewright.tools.report.history import Moment, course

HOSTILE = "</title></pre><img src=x onerror=alert(1)><script>alert(2)</script>{{ 7 * 7 }}&amp;\"'"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = (
        "headless disable-gpu disable-dev-shm-usage no-first-run disable-background-networking disable-component-update"
    )
    for flag in (*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def show(browser):
    def open_page(path, width=1200):
        browser.set_window_size(width, 900)
        browser.get(Path(path).resolve().as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")
        return lambda selector: browser.find_elements("css selector", selector)

    return open_page


def test_a_tuned_model(cli, show, rng):
    onnx.save(small_classifier(rng), "net.onnx")
    tw.tune("net.onnx", trials=16)
    times = json.loads(cli("report", "net.onnx", "--json").out)
    kernels = {kernel.name: kernel for kernel in tw.compile("net.onnx").kernels}
    find = show("net.html")

    figures = {term.text: value.text for term, value in zip(find("#latency dt"), find("#latency dd"), strict=True)}
    number, unit = figures["Tuned"].split()
    assert float(number) * {"ms": 1e-3, "µs": 1e-6}[unit] == pytest.approx(times["after"], rel=0.01)
    ratio = f"{times['before'] / times['after']:.2f}×"
    assert figures["Speed-up"] == {"faster": ratio, "slower": f"{ratio}, a loss"}.get(
        times["verdict"], times["verdict"]
    )
    schedules = [cell.text for cell in find("#layers td:last-child")]
    assert figures["Kernels improved"] == str(schedules.count("tuned: improved"))
    assert figures["Kept their default"] == str(schedules.count("tuned: kept its default"))
    assert figures["Kernels tuned"] == "4 of 4"
    assert figures["Schedules tried"] == "16"

    heights = [float(point.split(",")[1]) for point in find("#convergence polyline")[0].get_attribute("points").split()]
    assert heights == sorted(heights)  # Down the page, as the best time falls.
    assert len(find("#roofline circle")) == len(kernels)
    for chart in ("#convergence", "#roofline"):
        frame = find(f"{chart} svg")[0].rect
        for dot in (dot.rect for dot in find(f"{chart} circle")):
            assert frame["x"] < dot["x"] + dot["width"] / 2 < frame["x"] + frame["width"]
            assert frame["y"] < dot["y"] + dot["height"] / 2 < frame["y"] + frame["height"]
    shares = [float(cell.text.rstrip("%")) for cell in find("#layers td:nth-child(5)")]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.5)

    link = find("#layers a")[0]
    kernel, section = kernels[link.text], link.get_dom_attribute("href")
    assert not find(section)[0].is_displayed()
    link.click()
    find(f"{section} summary")[-1].click()
    shown = [block.text for block in find(f"{section} pre") if block.is_displayed()]
    assert [text.split() for text in shown] == [kernel.source(form).split() for form in ("schedule", "llvm")]
    show("net.html", width=400)


def test_names_stay_text_and_an_untuned_model_claims_no_gain(cli, show, browser):
    model = parse("(float[n, 8] x) => (y) { y = MatMul(x, w) }", w=np.ones((8, 8), "f"))
    model.graph.node[0].name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(model, "<b>&lt;.onnx")
    cli("report", "<b>&lt;.onnx", "--output", "page.html")
    find = show("page.html")
    assert find("script, img, b") == []
    assert browser.title.startswith("<b>&lt;.onnx")
    assert find(".node")[0].get_property("textContent") == HOSTILE
    assert [term.text for term in find("#latency dt")] == ["Untuned", "Kernels tuned", "Schedules tried"]
    assert "no measured trials" in find("#convergence")[0].text


def test_code_for_another_machine_is_shown_but_not_timed(cli, show, rng):
    onnx.save(small_classifier(rng), "net.onnx")
    other = "x86_64" if host_target().instructions.architecture == "aarch64" else "aarch64"
    cli("report", "net.onnx", "--target", f"llvm -mtriple={other}-linux-gnu")
    find = show("net.html")
    assert "Nothing was timed" in find("body")[0].text
    assert (len(find("#kernels > details")), find("#layers, svg")) == (4, [])


def test_the_course_of_tuning_leaves_out_pauses_failures_and_confirmations():
    class Task:
        def __init__(self, count):
            self.count = count

    def trials(*rows):
        return [SimpleNamespace(time=t, identity=i, outcome=o, seconds=s) for t, i, o, s in rows]

    twice = trials((100, "a", "best", 10), (103, "b", "slower", 12), (9000, "c", "best", 7), (9001, "a", "best", 1))
    once = trials((101, "a", "crash", None), (102, "b", "best", 5))
    expected = [Moment(0, 25, 25), Moment(2, 25, 25), Moment(3, 25, 29), Moment(4, 19, 19)]
    assert course({Task(2): twice, Task(1): once}) == expected
