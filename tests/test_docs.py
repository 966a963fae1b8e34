import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_the_formula_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/formulas.md").read_text(), re.DOTALL)
    namespace = {}
    exec("\n".join(examples), namespace)
    assert namespace["kernel"].tuned


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
