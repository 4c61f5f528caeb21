"""`headroom environment` defines the Python environments that give kernels their compiled dependencies."""

import re

import click

from kernels.source import ENVIRONMENT_PATTERN
from runner.cli.parameters import interpreter
from runner.cli.tree import CommandError, echo
from runner.engine.environment import Environment, import_path
from runner.engine.installed import ADDABLE
from runner.source import environments
from runner.system.errors import InfrastructureError


def _name(text: str) -> str:
    if not re.fullmatch(ENVIRONMENT_PATTERN, name := text.lower()):
        raise ValueError("A name has up to 40 letters, digits, dots, dashes and underscores.")
    if name in ADDABLE:
        raise ValueError(f"{name} is an engine's environment, which `engine add {name}` defines.")
    return name


@click.group(no_args_is_help=False)
def environment() -> None:
    """Manage the environments that a kernel's [source] may ask for."""


@environment.command(epilog="Exit status: 0 added, 2 usage or an environment in which no kernel can be checked.")
@click.argument("name", type=_name)
@click.option("--python", required=True, metavar="PATH", help="The interpreter, or its virtual environment.")
def add(name: str, python: str) -> None:
    """Try an environment, and offer it to kernels as NAME."""
    try:
        environments.add(name, Environment(python=interpreter(python), python_path=import_path()))
    except (InfrastructureError, OSError) as error:
        raise CommandError(str(error), 2) from None
    print(f"Kernels can now be checked in the environment {name}.")


@environment.command("list")
def list_() -> None:
    """List this machine's environments, the engines' among them."""
    for name, each in environments.defined().items():
        echo(f"{name}  {each.python}")


@environment.command()
@click.argument("name", type=_name)
def remove(name: str) -> None:
    """Stop offering an environment. Its files stay."""
    try:
        environments.remove(name)
    except FileNotFoundError:
        raise CommandError(f"There is no environment {name}.", 2) from None
