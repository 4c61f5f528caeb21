"""`headroom engine add vllm --python PATH`: tells this machine's runner and `verify` where vLLM is."""

import argparse
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from kernels.targets import VLLM
from runner.engine.vllm import installation
from runner.sandbox.confinement import CODE
from runner.system.errors import InfrastructureError


def main(program: str, argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog=f"{program} engine", description="The engines that kernels are judged in.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    add = actions.add_parser("add", help="try an environment that has the engine, and use it from now on")
    add.add_argument("engine", type=str.lower, choices=[VLLM])
    add.add_argument("--python", required=True, metavar="PATH", help="the interpreter, or its virtual environment")
    options = parser.parse_args(argv)
    python = Path(shutil.which(options.python) or options.python).expanduser().absolute()
    python = python / "bin" / "python" if python.is_dir() else python
    named = (Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each)
    try:
        build = installation.add(python, [each for each in named if each != CODE])
    except (InfrastructureError, OSError) as error:
        add.error(str(error))
    print(f"vLLM {build.version} now serves this machine's {'CPU' if build.device == 'cpu' else 'GPU'} targets.")
    return 0
