"""Running the manual's examples."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.commands import program
from support.paths import DOCS


def follow(page):
    """Runs a page's Python and shell blocks in order, and returns the Python names."""
    namespace = {"__name__": __name__}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
        elif "\ncc " in code and not shutil.which("cc"):
            pytest.skip("the rest needs a C compiler")
        else:
            program("sh", "-ec", code, env=os.environ | {"PATH": path})
    return namespace
