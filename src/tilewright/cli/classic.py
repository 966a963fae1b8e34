"""`classic`."""

from typing import Annotated

from typer import Argument

# Everything after the command's name belongs to the script.
SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}
_TVMC = ["-m", "tvm.driver.tvmc"]


def classic(arguments: Annotated[list[str], Argument(metavar="SCRIPT | -m MODULE | -c CODE [ARGS]...")]) -> None:
    """Run a script written for TVM 0.8 to 0.19, unchanged."""
    from tilewright.classic.running import run_as_main

    if arguments[:2] == _TVMC:
        arguments = ["-m", "tilewright", *arguments[2:]]
    run_as_main(arguments)
