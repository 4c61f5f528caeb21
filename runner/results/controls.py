"""The results of `headroom controls`, in a form that needs no torch to read."""

from datetime import date
from enum import StrEnum
from pathlib import Path
from statistics import mode
from typing import Literal

from kernels.operators import files
from runner.system.home import home
from runner.system.records import Record, Text


class Result(StrEnum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    NOT_APPLIED = "could not be applied"
    PASSED = "passed"
    REJECTED = "was rejected"


class Cell(Record):
    name: str
    rung: str
    result: Result
    case: Text = ""
    """The case that decided the result."""

    @property
    def is_honest(self) -> bool:
        return self.result in (Result.PASSED, Result.REJECTED)

    @property
    def holds(self) -> bool:
        return self.result in (Result.CAUGHT, Result.PASSED)


class Matrix(Record):
    format: Literal[1] = 1
    device: Text
    day: date
    seed: int
    operators: dict[str, list[Cell]]
    elsewhere: dict[str, Text] = {}
    """The device of each operator that was run on another one than `device`."""

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.operators.values() for cell in cells]

    @property
    def holds(self) -> bool:
        return all(cell.holds for cell in self.cells)


def local_file() -> Path:
    return home() / "controls.json"


def latest() -> Matrix:
    """Return this machine's last whole run, or the shipped matrix if there has been none."""
    return Matrix.model_validate_json(local_file().read_bytes()) if local_file().exists() else shipped()


def shipped() -> Matrix:
    """Join the runs that the operators' folders hold. The most common run heads the matrix, and the rest are noted."""
    runs = {name: Matrix.model_validate_json(path.read_bytes()) for name, path in files("controls.json").items()}
    device, day, seed = mode((run.device, run.day, run.seed) for run in runs.values())
    elsewhere = {
        name: run.device if (run.day, run.seed) == (day, seed) else f"{run.device}, {run.day}, seed {run.seed}"
        for name, run in runs.items()
        if (run.device, run.day, run.seed) != (device, day, seed)
    }
    cells = {name: run.operators[name] for name, run in runs.items()}
    return Matrix(device=device, day=day, seed=seed, operators=cells, elsewhere=elsewhere)
