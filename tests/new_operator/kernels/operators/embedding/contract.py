import torch
from kernels.operators.embedding.spec import SPEC
from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control, Edge
from kernels.domain import RECORDED, Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.faults import common_controls
from kernels.variants import Variants


def reference(ids: Tensor, weight: Tensor) -> Tensor:
    return weight[ids]


def plain(ids: Tensor, weight: Tensor) -> Tensor:
    return weight.index_select(0, ids)


def _ordinary(draw: Draw) -> Tensors:
    ids = draw.random.choices(range(draw["vocab"]), k=draw["tokens"])
    return {"ids": draw.tensor(ids, torch.int64), "weight": draw.normal("weight")}


def _last_row(draw: Draw) -> Tensors:
    return {"ids": draw.tensor([draw["vocab"] - 1] * draw["tokens"], torch.int64)}


def build(variants: Variants) -> Contract:
    return Contract(
        spec=SPEC,
        reference=reference,
        plain=plain,
        ordinary=_ordinary,
        edges={"the last row": Edge(_last_row)},
        hard={"tiny": lambda draw: {"weight": 1e-3 * draw.normal("weight")}},
        domain=Domain(
            inputs=("weight",),
            distributions={RECORDED: Distribution(recorded.inputs(weight="projection.weight"))},
        ),
        controls=(
            *common_controls(SPEC, plain, last_dim="hidden"),
            Control("the next row", "parity", lambda ids, weight: plain((ids + 1) % len(weight), weight)),
        ),
        honest={"rows gathered": lambda ids, weight: weight.gather(0, ids[:, None].expand(-1, weight.shape[1]))},
    )
