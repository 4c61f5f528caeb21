from collections.abc import Iterator

import torch
from torch import Tensor

from kernels.contract import Contract, Control
from kernels.domain import RECORDED, Distribution, Domain
from kernels.families import logits as rows
from kernels.faults import at_least, common_controls, corrupted, has_tail
from kernels.operators.topk.spec import SPEC
from kernels.size_domain import PEAKS_LAST
from kernels.tolerance import Bound
from kernels.variants import Variants

Pair = tuple[Tensor, Tensor]

_ALL = {"tokens": rows.KINDS, "vocab": 8}


def bounds(outputs: Pair, logits: Tensor, k: int) -> Iterator[Bound]:
    values, indices = outputs
    yield Bound("values", values, logits.sort(descending=True).values[:, :k])
    yield from rows.index_bounds("indices", indices, logits.shape[1])
    yield Bound("logits at the indices", logits.gather(1, indices), values, problem="An index points at another value.")


def plain(logits: Tensor, k: int) -> Pair:
    values, indices = logits.topk(k)
    return values, indices


def _first(logits: Tensor, k: int, count: int) -> Pair:
    return plain(logits[:, : max(count, k)], k)


def _first_index_of_each_value(logits: Tensor, k: int) -> Pair:
    values, _ = plain(logits, k)
    return values, (logits[:, None] == values[..., None]).byte().argmax(-1)


def _past_the_end(logits: Tensor, k: int) -> Pair:
    values, indices = plain(logits, k)
    return values, indices + logits.shape[1] * values.isinf()


def _last_of_ties(logits: Tensor, k: int) -> Pair:
    values, indices = logits.flip(1).sort(descending=True, stable=True)
    return values[:, :k], logits.shape[1] - 1 - indices[:, :k]


def build(variants: Variants) -> Contract:
    return Contract(
        spec=SPEC,
        bounds=bounds,
        plain=plain,
        ordinary=lambda draw: {"logits": rows.ordinary(draw)},
        edges=rows.EDGES,
        far={PEAKS_LAST: rows.peaks_last},
        hard=rows.HARD,
        domain=Domain(
            inputs=("logits",),
            scalars={"k": (1, 20)},
            distributions={
                rows.SHAPED: Distribution(
                    rows.shaped, {"tokens": rows.KINDS}, {"tokens": 3 * rows.KINDS, "vocab": rows.VOCABULARY}
                ),
                "every logit wanted": Distribution(rows.shaped, _ALL, _ALL, {"k": _ALL["vocab"]}),
                RECORDED: Distribution(rows.RECORDED_LOGITS, {"tokens": 1}, {"vocab": rows.RECORDED_VOCAB}),
            },
        ),
        controls=(
            *common_controls(SPEC, plain, last_dim=None),
            Control("ascending", "parity", lambda logits, k: tuple(each.flip(1) for each in plain(logits, k))),
            Control("indices in int32", "parity", corrupted(plain, Tensor.int, 1)),
            Control("k ignored", "boundaries", lambda logits, k: plain(logits, 20)),
            Control("truncated vocabulary", "boundaries", lambda x, k: _first(x, k, 2**17), at_least("vocab", 151936)),
            Control("tail dropped", "boundaries", lambda x, k: _first(x, k, x.shape[1] // 64 * 64), has_tail("vocab")),
            Control("an index past the end for -inf", "boundaries", _past_the_end),
            Control("one index for tied values", "numerics", _first_index_of_each_value),
            Control("maximum starts at zero", "numerics", lambda logits, k: plain(torch.relu(logits), k)),
            rows.finite_infinity(plain),
        ),
        honest={"the last of tied values first": _last_of_ties},
    )
