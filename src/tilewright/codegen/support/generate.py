"""Turns the C files here into LLVM IR. After changing one, run `python -m tilewright.codegen.support.generate`."""

import hashlib
import re
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
_FLAGS = "--target=x86_64-linux-gnu -std=c11 -ffreestanding -nostdlibinc -fPIC -O1 -Wall -Wextra -Werror"
_AS_IR = "-fno-discard-value-names -fno-asynchronous-unwind-tables -fno-stack-protector -S -emit-llvm -o -"
# All targets agree on the sizes of C's types, so without these the IR is the same for each.
_OF_ONE_TARGET = re.compile(
    r'^(target |source_filename|; ModuleID|!llvm\.).*\n| "(target-cpu|target-features|tune-cpu)"="[^"]*"', re.MULTILINE
)


def heading(source: Path) -> str:
    """The first line of the IR of `source`. It ties the two together, even for someone who has no clang."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in (source, *sorted(FOLDER.glob("*.h")))))
    return f"; Written by generate.py from {source.name} and its headers, whose SHA-256 is {digest.hexdigest()}\n"


def translate(source: Path) -> str:
    command = ["clang", *_FLAGS.split(), *_AS_IR.split(), source.name]
    text = subprocess.run(command, cwd=FOLDER, stdout=subprocess.PIPE, text=True, check=True).stdout
    return heading(source) + _OF_ONE_TARGET.sub("", text)


if __name__ == "__main__":
    for path in FOLDER.glob("*.c"):
        path.with_suffix(".ll").write_text(translate(path))
