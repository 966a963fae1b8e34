"""Turns the runtime's C files into LLVM IR. After changing one, run `python -m tilewright.codegen.support.generate`."""

import hashlib
import re
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
SOURCES = sorted([*FOLDER.glob("*.c"), *FOLDER.parents[1].glob("runtime/*/*.c")])
_FLAGS = "--target=x86_64-linux-gnu -std=c11 -ffreestanding -nostdlibinc -fPIC -O1 -Wall -Wextra -Werror"
_AS_IR = "-fno-discard-value-names -fno-asynchronous-unwind-tables -fno-stack-protector -S -emit-llvm -o -"
# All targets agree on the sizes of C's types, so without these the IR is the same for each.
_OF_ONE_TARGET = re.compile(
    r'^(target |source_filename|; ModuleID|!llvm\.).*\n| "(target-cpu|target-features|tune-cpu)"="[^"]*"', re.MULTILINE
)


def heading(source: Path) -> str:
    """The first line of the IR of `source`. It ties the two together, even for someone who has no clang."""
    headers = FOLDER.glob("*.h") if source.parent == FOLDER else source.parents[1].glob("gpu/*.h")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in (source, *sorted(headers))))
    return f"; Written by generate.py from {source.name} and its headers, whose SHA-256 is {digest.hexdigest()}\n"


def translate(source: Path) -> str:
    command = ["clang", *_FLAGS.split(), *_AS_IR.split(), source.name]
    text = subprocess.run(command, cwd=source.parent, stdout=subprocess.PIPE, text=True, check=True).stdout
    return heading(source) + _OF_ONE_TARGET.sub("", text)


if __name__ == "__main__":
    for path in SOURCES:
        path.with_suffix(".ll").write_text(translate(path))
