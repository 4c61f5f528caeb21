"""Draws the slots of a pool of states, and holds a kernel to leaving every other state alone.

State 0 is vLLM's null block. A slot of 0 or below is padding.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from kernels.contract import Control, Kernel
from kernels.draw import Draw
from kernels.faults import has_strides, with_values
from kernels.spec import Spec
from kernels.tolerance import Bound

PADDING, ENDS = "padding among the slots", "the last and the first slot"


def size(requests: int) -> int:
    return requests + 3


def slots(draw: Draw, requests: int, padding: slice = slice(0), *, has_ends: bool = False) -> Tensor:
    """Draw distinct slots. The two at the ends of the pool come first or stay free, and padding is 0 and -1 in turn."""
    last = size(requests) - 1
    chosen = [*[last, 1] * has_ends, *draw.random.sample(range(2, last), requests)][:requests]
    chosen[padding] = [-(place % 2) for place in range(len(chosen[padding]))]
    return draw.tensor(chosen, torch.int32)


def unused(pool: Tensor, slots: Tensor) -> Tensor:
    """Mark the states that no request has."""
    return pool.new_ones(len(pool), dtype=torch.bool).index_fill(0, slots[slots > 0].long(), False)


def bound(got: Tensor, before: Tensor, slots: Tensor, expected: Tensor, allowed: Tensor | None = None) -> Bound:
    """Expect these states in the slots that are no padding, and exactly the old contents everywhere else."""
    used = slots[slots > 0].long()
    whole = before.to(expected.dtype).index_copy(0, used, expected)
    return Bound("state", got, whole, 0.0 if allowed is None else torch.zeros_like(whole).index_copy_(0, used, allowed))


def controls(spec: Spec, right: Kernel) -> Iterator[Control]:
    """Yield the mistakes in addressing a pool."""
    pool_at, slots_at = map(spec.arguments.index, ("state", "slots"))

    def given(change: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Kernel:
        def kernel(*args: Tensor) -> None:
            changed = list(args)
            changed[pool_at], changed[slots_at] = change(args[pool_at], args[slots_at])
            right(*changed)

        return kernel

    def cleared_by_padding(slot: int) -> Kernel:
        def kernel(*args: Tensor) -> None:
            right(*args)
            if (args[slots_at] == slot).any():
                args[pool_at][slot] = 0

        return kernel

    def by_row(pool: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        return pool, torch.arange(1, len(slots) + 1, device=slots.device).where(slots > 0, slots)

    count = "requests" if "requests" in spec.axes else "tokens"
    yield Control("the state not written back", "parity", given(lambda pool, slots: (pool.clone(), slots)))
    yield Control("the request's row taken for its slot", "parity", given(by_row))
    on_a_copy = given(lambda pool, slots: (pool.contiguous(), slots))
    yield Control("a copy of the pool updated", "boundaries", on_a_copy, has_strides)
    yield Control("padding written to the null block", "boundaries", cleared_by_padding(0), with_values(PADDING))
    two_paddings, two_ends = with_values(PADDING, **{count: 3}), with_values(ENDS, **{count: 2, "tokens": 2})
    yield Control("a slot of -1 taken for the last", "boundaries", cleared_by_padding(-1), two_paddings)
    without_first = given(lambda pool, slots: (pool, slots * (slots != 1)))
    yield Control("slot 1 taken for padding", "boundaries", without_first, two_ends)
