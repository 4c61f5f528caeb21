"""Declares sampling's domain: each request's settings at the ends of their ranges, and draws from wide rows."""

from collections.abc import Callable

import torch
from torch import Tensor

from kernels.domain import RECORDED, Distribution, Domain
from kernels.draw import Draw, Tensors, Values
from kernels.families import logits as rows

ENDS = "settings at their ends"
NEARLY_FLAT = "draws from a nearly flat row"
PAIRS = 25
"""This many requests hold every pair of two settings' levels, and its square holds every combination of all four."""
DRAWS = 32

_LEAST, _BELOW_ONE = 2**-126, 1 - 2**-24

Request = tuple[Tensor, float, int, float]
"""A row of logits, with its temperature, top-k and top-p."""


def _at_the_ends(logits: Values) -> Values:
    def values(draw: Draw) -> Tensors:
        random, vocab = draw.random, draw["vocab"]
        a, b, c, d = (torch.arange(draw["tokens"], device=draw.device) // 5**digit for digit in range(4))

        def dealt(levels: list[float], index: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
            return draw.tensor(random.sample(levels, 5), dtype)[index % 5]

        some = round(vocab ** random.random())
        return logits(draw) | {
            "temperature": dealt([0, _LEAST, 10 ** random.uniform(-6, -1), 1, 1e30], a),
            "top_k": dealt([1, min(2, vocab), some, max(vocab - 1, 1), vocab], b, torch.int32),
            "top_p": dealt([_LEAST, 10 ** random.uniform(-9, -2), random.uniform(0.01, 1), _BELOW_ONE, 1], a + b + c),
            "uniform": dealt([0, 2**-24, 0.5, 0.9999 * random.random(), _BELOW_ONE], a + 2 * b + d),
        }

    return values


def _draws(request: Callable[[Draw, Tensor], Request], wide: bool = True) -> Distribution:
    """Make many draws with one request, which is built from a normal row."""

    def values(draw: Draw) -> Tensors:
        (row, temperature, top_k, top_p), count = request(draw, draw.normal([draw["vocab"]])), draw["tokens"]
        return {
            "logits": row.to(draw.dtype).expand(count, -1),
            "temperature": draw.tensor([temperature] * count, torch.float32),
            "top_k": draw.tensor([top_k] * count, torch.int32),
            "top_p": draw.tensor([top_p] * count, torch.float32),
            "uniform": (draw.tensor(draw.random.sample(range(count), count), torch.float32) + 0.5) / count,
        }

    sizes = {"tokens": 512, "vocab": rows.VOCABULARY} if wide else {"tokens": 2**12, "vocab": 300}
    return Distribution(values, {"tokens": DRAWS}, sizes)


def _nearly_flat(row: Tensor) -> Tensor:
    """Put about half of the tokens on four close levels, and the others a little below."""
    return (row.ceil().clamp(max=4) / 16).where(row > 0, -0.25)


def _cut_by_top_k(draw: Draw, row: Tensor) -> Request:
    return _nearly_flat(row), 1, max(int((row > 0).sum()), 1), 1


def _cut_by_top_p(draw: Draw, row: Tensor) -> Request:
    """Cut just inside the lowest of the four levels, so that every rule for ties keeps nearly all of it."""
    mass = float(_nearly_flat(row).double().softmax(0)[row > 0].sum())
    return _nearly_flat(row), 1, len(row), 0.998 * mass or 1


def _long_tail(draw: Draw, row: Tensor) -> Request:
    """Give one token a third of the mass. Each of the others is too unlikely to matter, but not all together."""
    return (row == row.max()) * torch.tensor(len(row) / 2).log(), 1, len(row), 1


def _at_temperature(temperature: float) -> Distribution:
    """Scale the logits with the temperature, so that it cannot be raised or lowered unseen."""
    return _draws(lambda draw, row: (2 * row.round().clamp(max=3) * temperature, temperature, len(row), 1), wide=False)


DOMAIN = Domain(
    inputs=("logits",),
    distributions={
        ENDS: Distribution(
            _at_the_ends(lambda draw: {"logits": rows.ordinary(draw)}),
            {"tokens": PAIRS},
            {"tokens": PAIRS**2, "vocab": 5003},
        ),
        rows.SHAPED: Distribution(
            _at_the_ends(rows.shaped), {"tokens": PAIRS}, {"tokens": 5 * PAIRS, "vocab": rows.VOCABULARY}
        ),
        f"{ENDS}, on each kind of row": Distribution(
            _at_the_ends(rows.shaped), {"tokens": PAIRS}, {"tokens": PAIRS**2 * rows.KINDS, "vocab": 300}
        ),
        "draws from a flat row": _draws(lambda draw, row: (0 * row, 1, len(row), 1)),
        NEARLY_FLAT: _draws(lambda draw, row: (_nearly_flat(row), 1, len(row), 1)),
        f"{NEARLY_FLAT}, with a large top-k": _draws(_cut_by_top_k),
        f"{NEARLY_FLAT}, with top-p": _draws(_cut_by_top_p),
        "draws from a peak with a long tail": _draws(_long_tail),
        "draws at a low temperature": _at_temperature(2**-13),
        "draws at a high temperature": _at_temperature(2**10),
        RECORDED: Distribution(
            _at_the_ends(rows.RECORDED_LOGITS), wide={"tokens": PAIRS, "vocab": rows.RECORDED_VOCAB}
        ),
    },
)
