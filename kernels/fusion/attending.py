"""Builds the cases of the cache write with attention from attention's, by taking the new tokens out of the cache."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Control, Edge, Kernel
from kernels.draw import Draw, Tensors, Values
from kernels.families.heads_spec import CACHES
from kernels.fusion.parts import Run

FIRST_SLOT = "a new token in the first slot"
_NEW = dict(zip("kv", CACHES, strict=True))


def fields(run: Run, write: Contract, attention: Contract) -> dict[str, Any]:
    """Return the fields of the fusion's contract that are attention's, adapted to the further arguments."""

    def before_the_write(values: Values, *, is_stale: bool = True) -> Values:
        return lambda draw: _with_new_tokens(values(replace(draw, spec=attention.spec)), is_stale)

    def of_attention(function: Kernel | None) -> Kernel | None:
        places = [run.arguments.index(name) for name in attention.spec.arguments]
        return function and (lambda *args: function(*(args[place] for place in places)))

    def in_the_first_slot(draw: Draw) -> Tensors:
        batch = attention.ordinary(draw)
        table, blocks = batch["block_table"], len(batch["k_cache"])
        shift = int(_slots(batch)[0]) // draw["block_size"] if draw["tokens"] else 0
        batch["block_table"] = ((table - shift) % blocks).where(table >= 0, table)
        return batch | {name: batch[name].roll(-shift, 0) for name in CACHES}

    domain, edges = attention.domain, {**attention.edges, FIRST_SLOT: Edge(in_the_first_slot, {"context": 1})}
    distributions = {
        name: replace(each, values=before_the_write(each.values)) for name, each in domain.distributions.items()
    }
    assert attention.served
    assert attention.second_plain
    return {
        "ordinary": before_the_write(attention.ordinary),
        "served": before_the_write(attention.served),
        "edges": {name: replace(edge, values=before_the_write(edge.values)) for name, edge in edges.items()},
        "hard": {name: before_the_write(values) for name, values in attention.hard.items()},
        # These name a few blocks again and again, so a new token's slot may also be an old token's.
        "far": {name: before_the_write(values, is_stale=False) for name, values in attention.far.items()},
        "domain": replace(domain, distributions=distributions, alike=_NEW),
        "second_plain": run.kernel([write.plain, attention.second_plain]),
        "longest_sum": of_attention(attention.longest_sum),
        "padding": of_attention(attention.padding),
    }


def controls(run: Run, write: Contract, attention: Contract) -> list[Control]:
    """List the cache write's controls, each with the cases of attention's that show it, and the fusion's own."""

    def too_early(*args: Any) -> Any:
        named = dict(zip(run.arguments, args, strict=True))
        o = attention.plain(*(named[name] for name in attention.spec.arguments))
        write.plain(*(named[name] for name in write.spec.arguments))
        return o

    def unwritten(*args: Any) -> Any:
        copies = (arg.clone() if name in CACHES else arg for name, arg in zip(run.arguments, args, strict=True))
        return run.kernel([write.plain, attention.plain])(*copies)

    def has_padding(case: Case) -> bool:
        return case.values.startswith("padding") and case.dims["tokens"] > 2

    def has_the_first_slot(case: Case) -> bool:
        return case.values == FIRST_SLOT and case.dims["context"] == 1

    found = [
        Control("attention before the write", "parity", too_early),
        Control("cache unwritten", "parity", unwritten),
    ]
    for each in write.controls:
        if each.rung != "numerics":
            shows_in = {"padding": has_padding, "slot": has_the_first_slot}.get(each.name.split()[0], each.shows_in)
            found.append(replace(each, kernel=run.kernel([each.kernel, attention.plain]), shows_in=shows_in))
    return found


def _with_new_tokens(batch: Tensors, is_stale: bool) -> Tensors:
    """Add each query's key, value and slot. With `is_stale` the slots hold other values until they are written."""
    slots = _slots(batch)
    is_real = slots >= 0
    for name, cache in _NEW.items():
        by_slot = batch[cache].flatten(0, 1)
        batch[name] = by_slot[slots.clamp(min=0)].where(is_real[:, None, None], torch.nan)
        if is_stale:
            by_slot[slots[is_real]] = 1 - batch[name][is_real]
    return batch | {"slots": slots}


def _slots(batch: Tensors) -> Tensor:
    """Return the slot of each query's own token, which are the last ones of its request, or -1 for padding."""
    table, lengths, size = batch["block_table"].long(), batch["seq_lens"].long(), batch["k_cache"].shape[1]
    rows = torch.arange(len(batch["q"]), device=table.device)
    ends = batch["cu_seqlens_q"][1:].long() if "cu_seqlens_q" in batch else rows + 1
    request = torch.searchsorted(ends, rows, right=True).clamp(max=len(ends) - 1)
    position = lengths[request] - (ends[request] - rows)
    is_real = (rows < ends[request]) & (position >= 0)
    position = position * is_real
    return (table[request, position // size] * size + position % size).where(is_real, -1)
