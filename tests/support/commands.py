"""Running other programs from a test."""

import subprocess
import sys
import textwrap


def program(*command, status=0, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert finished.returncode == status, finished.stderr
    return finished.stderr if status else finished.stdout


def python(script, *arguments, **options):
    """Runs a script in a new interpreter, and returns what it printed."""
    return program(sys.executable, "-c", textwrap.dedent(script), *arguments, **options).strip()
