"""Reads the tiles that were tuned for each card, which are in tiles.json."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import torch
import triton

FEW_TOKENS = 16
TABLE = json.loads(Path(__file__).with_name("tiles.json").read_text())


@cache
def card() -> str:
    """Return the table's name for this GPU. One that has not been tuned for gets the first card's tiles."""
    name = torch.cuda.get_device_name()
    return next((each for each in TABLE if each in name), next(iter(TABLE)))


def tile_of(kernel: str, tokens: int) -> SimpleNamespace:
    return SimpleNamespace(**TABLE[card()]["few" if tokens <= FEW_TOKENS else "many"][kernel])


def padded(tokens: int) -> int:
    """Return the width of a product's tile of tokens."""
    return max(triton.next_power_of_2(tokens), FEW_TOKENS)
