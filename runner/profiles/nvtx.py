"""Reads an engine's steps from the report nvtx_gpu_proj_trace, where a file has it beside cuda_gpu_trace."""

import re
from collections.abc import Iterator

from kernels.tables import Layout, find_table
from runner.profiles import engines, limits
from runner.profiles.cells import amount, time_column

_LONGEST_LINE = 1000
_HEADER = re.compile(r"projected\W?start", re.IGNORECASE)
_NAME = re.compile(r'"?:?([^",;\t|]*)')
"""The name comes first. nsys puts a colon before it if the range has no domain."""


class StepRanges:
    def __init__(self) -> None:
        self._lines: list[str] = []

    def pick_from(self, lines: Iterator[str]) -> Iterator[str]:
        """Pass every line on, and keep the report's header and those of its rows that are steps."""
        for line in lines:
            if len(line) < _LONGEST_LINE and (_step(line) if self._lines else _HEADER.search(line)):
                if len(self._lines) > limits.MAX_NVTX_STEPS:
                    raise limits.too_many("steps", limits.MAX_NVTX_STEPS)
                self._lines.append(line)
            yield line

    def __iter__(self) -> Iterator[tuple[engines.Step, float, float]]:
        """Yield each step's kind, and its start and duration on the GPU. Ranks repeat the steps, so one is read."""
        layout = Layout(required=lambda keys: ["name"] * ("name" in keys), skips_ragged_rows=True)
        if not (table := find_table(self._lines, layout, place=lambda number: f"NVTX step {number - 1}")):
            return
        columns = time_column(table, "Projected Start"), time_column(table, "Projected Duration")
        first = None
        for row in table.rows:
            first = first or row
            if (
                row.cells["pid"] == first.cells["pid"]
                and row.cells[columns[0][0]]
                and (step := _step(row.cells["name"]))
            ):
                start, duration = (amount(row, heading) * unit for heading, unit in columns)
                yield step, start, duration


def _step(text: str) -> engines.Step | None:
    name = _NAME.match(text)
    return engines.step(name[1]) if name and not name[1].isdigit() else None
