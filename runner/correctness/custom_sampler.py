"""Checks an author's own sampler, whose reference gives the distribution that each row's index is drawn from."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import log, sqrt
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Control
from kernels.domain import Domain
from kernels.draw import Draw, Tensors
from kernels.faults import corrupted
from kernels.tolerance import Bound
from runner.correctness.custom_operator import SIGNED, CustomOperatorOracle
from runner.system.errors import ReferenceUnavailable

_FALSE_ALARM = 1e-9
"""The most that a right sampler's chance of failing one test of its distribution may be."""
_ROWS_THAT_SHOW_BIAS = 256
_HARD: dict[str, Callable[[Tensor], Tensor]] = {
    "peaked": lambda p: (p / p.amax(-1, keepdim=True)) ** 4,
    "flat": torch.sqrt,
    "mostly zero": lambda p: p * (p >= p.amax(-1, keepdim=True) / 8),
}
"""Each of these changes the first float input, which holds probabilities."""


class CustomSamplerOracle(CustomOperatorOracle):
    def bounds(self, case: Case, outputs: tuple[Tensor, ...]) -> Iterator[Bound]:
        weights, drawn = self._weights(case), outputs[0].reshape(-1, 1)
        at = drawn.clamp(0, weights.shape[-1] - 1)
        own = weights.gather(1, at)
        is_possible = ((own > 0) & (at == drawn)).flatten()
        problem = "It drew an index to which the reference gives no probability."
        yield Bound("output0", drawn.flatten(), drawn.flatten().where(is_possible, weights.argmax(1)), problem=problem)

        # Whatever the order of a row, the probability up to a random point in the drawn index is uniform.
        places = torch.arange(weights.shape[-1], device=self.device)
        is_likelier = (weights > own) | ((weights == own) & (places < at))
        generator = torch.Generator(self.device).manual_seed(self._seed)
        inside = own.flatten() * torch.rand(len(own), generator=generator, device=self.device)
        totals, problem = weights.sum(1), "Its draws do not follow the reference's distribution."
        is_open = weights.amax(1) < totals / 2  # Rows with a nearly certain answer would dilute the others' evidence.
        for order, is_before in (("probability", is_likelier), ("index", places < at)):
            everywhere = ((weights * is_before).sum(1) + inside) / totals
            for quantiles in filter(len, (everywhere, everywhere[is_open])):
                count = len(quantiles)
                even = (torch.arange(count, device=self.device) + 0.5) / count
                allowed = sqrt(log(2 / _FALSE_ALARM) / (2 * count))  # The Dvoretzky-Kiefer-Wolfowitz inequality.
                yield Bound(f"{count} rows' quantiles by {order}", quantiles.sort().values, even, allowed, problem)

    def prepare(self, case: Case) -> None:
        self.plain(case)

    def _adapted(self, contract: Contract) -> Contract:
        def likeliest(*arguments: Any) -> Tensor:
            weights: Tensor = super(CustomSamplerOracle, self)._as_kernel(*arguments)[0]
            return weights.argmax(-1)

        def has_many_rows(case: Case) -> bool:
            return self.plain(case)[0].numel() >= _ROWS_THAT_SHOW_BIAS

        return replace(
            contract,
            edges={SIGNED: replace(contract.edges[SIGNED], values=lambda draw: {})},
            hard={name: partial(self._changed, change) for name, change in _HARD.items()},
            domain=Domain(inputs=(), distributions={}),
            controls=(
                Control("wrong shape that broadcasts", "parity", corrupted(contract.plain, lambda drawn: drawn[None])),
                Control("the next index", "parity", corrupted(contract.plain, lambda drawn: drawn + 1)),
                Control("always the likeliest index", "parity", likeliest, has_many_rows),
            ),
        )

    def _changed(self, change: Callable[[Tensor], Tensor], draw: Draw) -> Tensors:
        changed = {name: change(p) for name, p in self._activations.items()}
        return {name: p / p.sum(-1, keepdim=True) for name, p in changed.items()}

    def _rescaled(self, x: Tensor, draw: Draw) -> Tensor:
        return x.roll(draw.random.randrange(x.shape[-1]), -1) if x.numel() and x.dim() else x

    def _weights(self, case: Case) -> Tensor:
        self.plain(case)
        [(weights, _)] = self._cached(case).reference or []
        return weights.reshape(-1, weights.shape[-1]).float()

    def _run_plain(self, case: Case) -> tuple[Tensor, ...]:
        weights = super()._run_plain(case)
        self._cached(case).reference = [(weights[0], 0.0)]
        return self._drawn(weights)

    def _as_kernel(self, *arguments: Any) -> Any:
        return self._drawn(super()._as_kernel(*arguments))

    def _drawn(self, outputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        weights = outputs[0] if len(outputs) == 1 and outputs[0].dim() and outputs[0].is_floating_point() else None
        if weights is None or not ((weights >= 0).all() and weights.isfinite().all() and (weights.sum(-1) > 0).all()):
            raise ReferenceUnavailable("it does not return one tensor of probabilities")
        generator = torch.Generator(self.device).manual_seed(self._seed + 1)
        rows = weights.reshape(-1, weights.shape[-1]).float()
        return (torch.multinomial(rows, 1, generator=generator).view(weights.shape[:-1]),)
