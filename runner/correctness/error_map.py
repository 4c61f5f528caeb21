"""Describes and draws, in text, where the wrong elements of a tensor lie."""

from math import prod

import torch
from torch import Tensor

_ROWS, _COLUMNS = 12, 64
_RIGHT, _SOME, _ALL = "·", "▒", "█"


def extent(wrong: Tensor) -> str:
    """Say how many elements are wrong, and between which indices they lie."""
    wrong = torch.atleast_1d(wrong)
    spans = [wrong.movedim(axis, 0).reshape(size, -1).any(1).nonzero() for axis, size in enumerate(wrong.shape)]
    within = ", ".join(f"{int(span[0])}:{int(span[-1]) + 1}" for span in spans)
    return f"{int(wrong.sum()):,} of {wrong.numel():,} elements differ, all within [{within}]"


def draw(name: str, wrong: Tensor) -> str:
    """Draw a map of the wrong elements. The first half of the dimensions runs down, and the rest across."""
    down, across = wrong.shape[: wrong.dim() // 2], wrong.shape[wrong.dim() // 2 :]
    grid = wrong.reshape(prod(down), prod(across)).cpu()
    height, width = -(-len(grid) // _ROWS), -(-grid.shape[1] // _COLUMNS)
    margin = len(str(len(grid)))
    lines = [
        f"{index * height:>{margin}} " + "".join(_mark(cell) for cell in band.split(width, 1))
        for index, band in enumerate(grid.split(height))
    ]
    title = f"{name}: {_sizes(down)} down, {_sizes(across)} across; a mark is {height} × {width} elements"
    return "\n".join([title, *lines, f"{_RIGHT} right  {_SOME} some wrong  {_ALL} all wrong"])


def _mark(cell: Tensor) -> str:
    return _ALL if cell.all() else _SOME if cell.any() else _RIGHT


def _sizes(shape: torch.Size) -> str:
    return " × ".join(map(str, shape)) or "1"
