"""Builds the contracts of collectives. They act on all ranks at once, so each tensor's first dimension is the rank."""

from collections.abc import Callable

import torch
from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control
from kernels.domain import RECORDED, Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations
from kernels.faults import common_controls, corrupted
from kernels.spec import Spec
from kernels.targets import RANKS

Collective = Callable[[Tensor, None], Tensor]


def _values(change: Callable[[Tensor], Tensor]) -> Callable[[Draw], Tensors]:
    return lambda draw: {"x": change(draw.normal([draw.ranks, draw["tokens"], draw["hidden"]]))}


def _recorded(draw: Draw) -> Tensors:
    """Give each rank an equal part of an MLP's result."""
    return {"x": recorded.fitted(draw, "norm.x", [draw.ranks, draw["tokens"], draw["hidden"]]) / draw.ranks}


def _without_last_rank(x: Tensor) -> Tensor:
    return torch.cat([x[:-1], torch.zeros_like(x[-1:])])


def collective(
    spec: Spec, reference: Collective, plain: Collective, *, sums: bool, controls: tuple[Control, ...]
) -> Contract:
    def only_on_rank_0(y: Tensor) -> Tensor:
        return torch.cat([y[:1], torch.zeros_like(y[1:])])

    def rounding_each_hop(x: Tensor, group: None) -> Tensor:
        total = x[-1]
        for each in reversed(x[:-1]):
            total = total + each
        return plain(torch.cat([total[None], torch.zeros_like(x[1:])]), group)

    return Contract(
        spec=spec,
        ranks=RANKS,
        reference=reference,
        plain=plain,
        # A ring rounds at every hop.
        terms=(lambda x, group: reference(x.abs(), group)) if sums else None,
        ordinary=_values(lambda x: x),
        hard={"tiny": _values(lambda x: 1e-3 * x), "large": _values(lambda x: 300 * x)},
        domain=Domain(
            inputs=("x",),
            stored=("x",) * sums,
            distributions={
                activations.SHAPED: Distribution(_values(activations.shaped)),
                RECORDED: Distribution(_recorded, {"hidden": 576}),
            },
        ),
        controls=(
            *common_controls(spec, plain, last_dim="hidden"),
            Control("a rank left out", "parity", lambda x, group: plain(_without_last_rank(x), group)),
            Control("only rank 0 gets the result", "parity", corrupted(plain, only_on_rank_0)),
            *controls,
        ),
        honest={"another reduction order, rounding at each hop": rounding_each_hop} if sums else {},
    )
