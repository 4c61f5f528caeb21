"""`headroom engine` tells this machine's runner and `verify` where an engine is installed."""

import os
import shutil
from pathlib import Path

import click

from kernels.targets import ENGINES
from runner.cli.tree import CommandError
from runner.engine.installed import ADDABLE, installer
from runner.sandbox.confinement import CODE
from runner.system.errors import InfrastructureError


@click.group(no_args_is_help=False)
def engine() -> None:
    """Manage the engines that kernels are judged in."""


@engine.command(epilog="Exit status: 0 added, 2 usage or an environment that cannot serve.")
@click.argument("name", type=click.Choice(ADDABLE, case_sensitive=False))
@click.option("--python", required=True, metavar="PATH", help="The interpreter, or its virtual environment.")
def add(name: str, python: str) -> None:
    """Try an environment that has the engine, and use it from now on."""
    path = Path(shutil.which(python) or python).expanduser().absolute()
    interpreter = path / "bin" / "python" if path.is_dir() else path
    import_path = (Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each)
    try:
        build = installer(name).add(interpreter, [each for each in import_path if each != CODE])
    except (InfrastructureError, OSError) as error:
        raise CommandError(str(error), 2) from None
    kind = "CPU" if build.device == "cpu" else "GPU"
    print(f"{ENGINES[name]} {build.version} now serves this machine's {kind} targets.")
