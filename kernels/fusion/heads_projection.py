"""Restates the QKV projection's contract for a weight that comes as three views, and a result that is split."""

from dataclasses import replace

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Kernel
from kernels.draw import Draw, Tensors, Values
from kernels.faults import Condition
from kernels.fusion.heads_projection_spec import WEIGHTS, joined
from kernels.spec import Spec


def by_head(whole: Contract, spec: Spec) -> Contract:
    def split(values: Values) -> Values:
        def make(draw: Draw) -> Tensors:
            tensors = values(replace(draw, spec=whole.spec, case=_joined(draw.case)))
            if "weight" not in tensors:
                return tensors
            weights = tensors.pop("weight").unflatten(0, (-1, draw["head_dim"]))
            return tensors | dict(zip(WEIGHTS, weights.split([draw[dim] for dim in WEIGHTS.values()]), strict=True))

        return make

    def shows_in(condition: Condition) -> Condition:
        return lambda case: condition(_joined(case))

    assert whole.reference
    assert whole.terms
    products, carried = tuple(f"x * {name}" for name in WEIGHTS), whole.carried
    assert carried
    distributions = {
        name: replace(each, values=split(each.values)) for name, each in whole.domain.distributions.items()
    }
    return replace(
        whole,
        spec=spec,
        plain=_split(whole.plain),
        reference=_split(whole.reference),
        terms=_split(whole.terms),
        carried=lambda sizes, *args: _split(lambda *both: carried(sizes, *both))(*args),
        ordinary=split(whole.ordinary),
        hard={name: split(values) for name, values in whole.hard.items()},
        domain=replace(
            whole.domain, inputs=spec.arguments, stored=products, products=products, distributions=distributions
        ),
        controls=tuple(
            replace(each, kernel=_split(each.kernel), shows_in=shows_in(each.shows_in)) for each in whole.controls
        ),
        honest={name: _split(kernel) for name, kernel in whole.honest.items()},
    )


def _split(product: Kernel) -> Kernel:
    def kernel(x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        y = product(x, torch.cat(weights).flatten(0, 1))
        heads = [len(each) for each in weights]
        return tuple(each.contiguous() for each in y.unflatten(1, (sum(heads), weights[0].shape[1])).split(heads, 1))

    return kernel


def _joined(case: Case) -> Case:
    return replace(case, dims=joined(case.dims))
