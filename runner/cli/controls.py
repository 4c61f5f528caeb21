"""`headroom controls`: the whole matrix, operator by fault."""

import argparse
import secrets
from collections.abc import Sequence
from datetime import date

from rich.console import Console
from rich.table import Table

from kernels import operators
from runner.cli.verify import read_seed
from runner.results import controls as records
from runner.results.controls import Cell, Matrix


def main(program: str, argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog=f"{program} controls",
        description="Break each operator on purpose, and show that the ladder's cases catch it.",
        epilog="Exit status: 0 the matrix holds, 1 it does not, 2 usage. A whole run is kept for the portal's page.",
    )
    parser.add_argument("names", nargs="*", metavar="OPERATOR", type=str.lower, help="all of them by default")
    parser.add_argument("--json", action="store_true", help="print the matrix as JSON")
    parser.add_argument("--seed", type=read_seed, default=secrets.randbits(48), help="repeat an earlier run")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if not operators.is_known(name)]:
        parser.error(f"{unknown[0]} is not one of {', '.join(operators.names())}")

    from runner.hardware import machine  # These import torch, which a usage error should not wait for.
    from runner.ladder.controls.matrix import try_operator

    console = Console(stderr=options.json, markup=False, highlight=False)
    device, found = machine.gpu() or machine.cpu(), {}
    for name in options.names or operators.names():
        with console.status(name):
            found[name] = try_operator(name, "cpu" if device is machine.cpu() else "cuda", options.seed)
        console.print(_table(name, found[name]))
    matrix = Matrix(device=device.name, day=date.today(), seed=options.seed, operators=found)
    if not options.names:
        records.kept().parent.mkdir(parents=True, exist_ok=True)
        records.kept().write_text(matrix.model_dump_json())
    held = sum(cell.holds for cell in matrix.cells)
    console.print(f"{held} of {len(matrix.cells)} cells hold, on {device.name}, with seed {matrix.seed}.", style="bold")
    if options.json:
        print(matrix.model_dump_json())
    return 0 if matrix.holds else 1


def _table(name: str, cells: Sequence[Cell]) -> Table:
    table = Table("Kernel", "Rung", "Result", "Case", title=name, title_justify="left", box=None, padding=(0, 2, 0, 0))
    for cell in cells:
        table.add_row(cell.name, cell.rung, cell.result, cell.case, style=None if cell.holds else "bold red")
    return table
