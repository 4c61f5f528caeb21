"""`headroom controls` tries every negative control of every operator."""

import secrets
from collections.abc import Sequence
from datetime import date

import click
from rich.console import Console
from rich.table import Table

from kernels import operators
from kernels.fusion import runs
from runner.cli.parameters import SEED
from runner.cli.tree import CommandError
from runner.results import controls as records
from runner.results.controls import Cell, Matrix
from runner.system.errors import CannotJudge
from runner.system.home import private_file


@click.command(epilog="Exit status: 0 the matrix holds, 1 it does not, 2 usage.")
@click.argument("names", nargs=-1, metavar="[OPERATOR]...", type=str.lower)
@click.option("--json", "as_json", is_flag=True, help="Print the matrix as JSON.")
@click.option("--seed", metavar="N", type=SEED, default=lambda: secrets.randbits(48), help="Repeat an earlier run.")
def controls(names: Sequence[str], as_json: bool, seed: int) -> int:
    """Break each operator on purpose, and show that the ladder's cases catch it.

    With no OPERATOR, all of them are tried, and the result is kept for the portal's page.
    """
    names = [runs.name_of(name.replace(" ", "").split("+")) for name in names]
    if unknown := [name for name in names if not operators.is_known(name)]:
        if "+" in unknown[0]:
            raise click.UsageError(f"{operators.why_no_fusion(unknown[0])}.")
        raise click.UsageError(f"{unknown[0]} is not one of {', '.join(operators.names())}.")

    from runner.hardware import machine  # These import torch, which a usage error should not wait for.
    from runner.ladder.controls.matrix import try_operator

    console = Console(stderr=as_json, markup=False, highlight=False)
    device, found = machine.gpu() or machine.cpu(), {}
    for name in names or operators.names():
        try:
            with console.status(name):
                found[name] = try_operator(name, "cpu" if device is machine.cpu() else "cuda", seed)
        except CannotJudge as reason:
            raise CommandError(f"{name}: {reason}", 1) from None
        console.print(_table(name, found[name]))
    matrix = Matrix(device=device.name, day=date.today(), seed=seed, operators=found)
    if not names:
        private_file(records.local_file()).write_text(matrix.model_dump_json())
    held = sum(cell.holds for cell in matrix.cells)
    console.print(f"{held} of {len(matrix.cells)} cells hold, on {device.name}, with seed {matrix.seed}.", style="bold")
    if as_json:
        print(matrix.model_dump_json())
    return 0 if matrix.holds else 1


def _table(name: str, cells: Sequence[Cell]) -> Table:
    table = Table("Kernel", "Check", "Result", "Case", title=name, title_justify="left", box=None, padding=(0, 2, 0, 0))
    for cell in cells:
        table.add_row(cell.name, cell.rung, cell.result, cell.case, style=None if cell.holds else "bold red")
    return table
