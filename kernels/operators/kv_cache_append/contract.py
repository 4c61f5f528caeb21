from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control, Edge, Kernel
from kernels.domain import Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations, norm
from kernels.faults import at_least, common_controls
from kernels.operators.kv_cache_append.spec import SPEC
from kernels.tolerance import Bound
from kernels.variants import Variants


def bounds(outputs: tuple[Tensor, ...], *inputs: Tensor) -> Iterator[Bound]:
    """Require an exact copy, with every other slot keeping its contents."""
    k, v, k_cache, v_cache, slots = inputs
    for name, got, new, old in zip(SPEC.outputs, outputs, (k, v), (k_cache, v_cache), strict=True):
        expected = old.flatten(0, 1).index_copy(0, slots[slots >= 0], new[slots >= 0])
        yield Bound(name, got, expected.view_as(old))


def plain(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> None:
    real = slots != -1
    block, offset = slots[real] // k_cache.shape[1], slots[real] % k_cache.shape[1]
    k_cache[block, offset], v_cache[block, offset] = k[real], v[real]


def _cache_shape(draw: Draw) -> list[int]:
    return [draw["tokens"] // draw["block_size"] + 3, draw["block_size"], draw["kv_heads"], draw["head_dim"]]


def _slots(*first: int, padding: slice = slice(0)) -> Callable[[Draw], Tensors]:
    """Make shuffled slots that begin with those given. The cache's first and last slots stay free unless given."""

    def values(draw: Draw) -> Tensors:
        count = _cache_shape(draw)[0] * draw["block_size"]
        slots = [*(slot % count for slot in first), *draw.random.sample(range(1, count - 1), count - 2)]
        tensor = draw.tensor(slots[: draw["tokens"]], torch.int64)
        tensor[padding] = -1
        return {"slots": tensor}

    return values


def _ordinary(draw: Draw) -> Tensors:
    caches = {name: draw.normal(_cache_shape(draw)) for name in SPEC.outputs}
    return {"k": draw.normal("k"), "v": draw.normal("v"), **caches, **_slots()(draw)}


def _at(move: Callable[[Tensor, int], Tensor]) -> Kernel:
    def kernel(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> None:
        plain(k, v, k_cache, v_cache, move(slots, k_cache.shape[0] * k_cache.shape[1]))

    return kernel


def _blended(k: Tensor, v: Tensor, k_cache: Tensor, *rest: Tensor) -> None:
    plain(k + 0 * k_cache[0, 0], v, k_cache, *rest)


def build(variants: Variants) -> Contract:
    return Contract(
        spec=SPEC,
        bounds=bounds,
        plain=plain,
        ordinary=_ordinary,
        edges={
            "the last and the first slot": Edge(_slots(-1, 0)),
            "padding among the slots": Edge(_slots(padding=slice(0, None, 2))),
            "nothing but padding": Edge(_slots(padding=slice(None))),
        },
        hard=norm.hard("k", "v")
        | {"unused NaN": lambda draw: {name: torch.nan * draw.normal(_cache_shape(draw)) for name in SPEC.outputs}},
        domain=Domain(
            inputs=("k", "v"),
            distributions=activations.distributions(
                ("k", "v"), recorded.inputs(k="attention.k", v="attention.v"), {"head_dim": 64}
            ),
        ),
        controls=(
            *common_controls(SPEC, plain, last_dim=None),
            Control("keys and values swapped", "parity", lambda k, v, *rest: plain(v, k, *rest)),
            Control("partial write: keys only", "parity", lambda k, v, kc, vc, slots: plain(k, k, kc, kc, slots)),
            Control("stale KV offset", "boundaries", _at(lambda slots, count: (slots - 1).clamp(min=-1))),
            Control("padding written to the last slot", "boundaries", _at(lambda slots, count: slots % count)),
            Control("padding written to slot 0", "boundaries", _at(lambda slots, count: slots.clamp(min=0))),
            Control(
                "slot 0 taken for padding",
                "boundaries",
                _at(lambda slots, count: slots.where(slots > 0, -1)),
                at_least("tokens", 2),
            ),
            Control("old contents times zero", "numerics", _blended),
        ),
        honest={"tokens in reverse order": lambda k, v, kc, vc, s: plain(k.flip(0), v.flip(0), kc, vc, s.flip(0))},
    )
