"""`python -m runner PROGRAM COMMAND ...`, which the commands that need no portal hand over to."""

import sys
from importlib import import_module

_MODULES = {"import": "importing"}
"""The commands whose module in `runner.cli` has another name."""

if __name__ == "__main__":
    program, command, *arguments = sys.argv[1:]
    module = import_module(f"runner.cli.{_MODULES.get(command, command)}")
    try:
        sys.exit(module.main(program, arguments))
    except KeyboardInterrupt:
        sys.exit(130)
