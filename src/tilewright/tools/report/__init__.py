"""One self-contained HTML page about a model: its speed, how tuning went, and every kernel."""

from importlib import resources

import jinja2

from tilewright.tools.report import charts
from tilewright.tools.report.findings import Findings, examine

__all__ = ["examine", "render"]


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1 if seconds * scale >= 10 else 2}f} {unit}"


def render(title: str, findings: Findings) -> bytes:
    """The report's page. Every value is escaped, and the page's own policy forbids scripts and requests as well."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["duration"] = _duration
    page = environment.from_string(resources.files(__name__).joinpath("page.html").read_text(encoding="utf-8"))
    return page.render(title=title, found=findings, charts=charts).encode(errors="replace")
