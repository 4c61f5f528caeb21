"""`headroom package` builds a head's wheel."""

from pathlib import Path

import click

from kernels.heads import Head
from runner.cli.parameters import read_head
from runner.cli.tree import CommandError, echo
from runner.export.wheel import NoPackage, package_of


@click.command(epilog="Exit status: 0 written, 2 usage or bad input.")
@click.argument("head", metavar="FILE", type=read_head)
@click.option("--into", metavar="DIR", type=Path, default=".", help="Where to write it.  [default: here]")
def package(head: Head, into: Path) -> None:
    """Make FILE, a baseline downloaded from its page, into a wheel for vLLM and transformers."""
    try:
        built = package_of(head)
        into.mkdir(parents=True, exist_ok=True)
        (path := into / built.filename).write_bytes(built.wheel())
    except (NoPackage, OSError) as error:
        raise CommandError(str(error), 2) from None
    for failure in built.failures:
        echo(f"Warning: {failure}", err=True)
    echo(path)
