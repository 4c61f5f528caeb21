from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from kernels.contract import Contract, Control
from kernels.families.collective import collective
from kernels.operators.all_reduce.spec import SPEC
from kernels.tolerance import Bound
from kernels.variants import Variants


def reference(x: Tensor, group: None) -> Tensor:
    return x.cumsum(0)[-1].expand_as(x)


def plain(x: Tensor, group: None) -> Tensor:
    return x.float().sum(0).to(x.dtype).repeat(len(x), 1, 1)


def _agreement(outputs: tuple[Tensor], x: Tensor, group: None) -> Iterator[Bound]:
    """Require the same bits on every rank.

    Otherwise they drift apart layer by layer, and may sample different tokens.
    """
    [y] = outputs
    yield Bound("y", y, y[:1].expand_as(y), problem="The ranks disagree: do they all sum in the same order?")


def build(variants: Variants) -> Contract:
    mean = Control("wrong reduction: the mean", "parity", lambda x, group: plain(x / len(x), group))
    contract = collective(SPEC, reference, plain, sums=True, controls=(mean,))
    return replace(contract, bounds=_agreement)
