"""The result of the controls, which needs no torch to read."""

from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Literal

from runner.system.home import home
from runner.system.records import Record, Text

SHIPPED = Path(__file__).with_name("controls.json")
"""A run that comes with the release, shown until the command has been run here."""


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
    """The one that decided."""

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
    """The device, for each operator that was run on another."""

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.operators.values() for cell in cells]

    @property
    def holds(self) -> bool:
        return all(cell.holds for cell in self.cells)


def kept() -> Path:
    return home() / "controls.json"


def latest() -> Matrix:
    return Matrix.model_validate_json((kept() if kept().exists() else SHIPPED).read_bytes())
