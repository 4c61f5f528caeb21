"""Builds a fusion's spec from those of its parts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import lcm, prod
from typing import TypeVar

from kernels.fusion import calls
from kernels.fusion.parts import Part, Run
from kernels.fusion.runs import CACHE_WRITE
from kernels.size_domain import SizeDomain
from kernels.spec import Axis, Dims, Seat, Spec
from kernels.targets import TRANSFORMERS, VLLM

K = TypeVar("K")
T = TypeVar("T")


def build(run: Run) -> Spec:
    parts, specs, lead = run.parts, [part.spec for part in run.parts], run.lead.spec
    returned = run.results(run.arguments, lambda index, inputs: specs[index].outputs)
    *others, last = run.names
    return replace(
        lead,
        name="+".join(run.names),
        title=", then ".join(spec.title for spec in specs),
        summary=f"A fusion of {', '.join(others)} and {last}.",
        signature=f"({', '.join(run.arguments)}) -> ({', '.join(returned)})"
        + f", and it writes to {' and '.join(run.written)}" * bool(run.written),
        formula=". Then, of that result: ".join(spec.formula for spec in specs),
        aliases=(),
        axes=_axes(run),
        multiples=_merged(spec.multiples for spec in specs),
        several_tiles=_several_tiles(run),
        any_rank=False,
        size_domain=_size_domain(run),
        arguments=run.arguments,
        tensors=_tensors(run),
        scalars=_merged(part.by_fusions_arguments(part.spec.scalars) for part in parts),
        outputs=(*returned, *run.written),
        mutable=_own(run, lambda spec: spec.mutable),
        variants=tuple(dict.fromkeys(switch for spec in specs for switch in spec.variants)),
        block_index=next((spec.block_index for spec in specs if spec.block_index), ""),
        fuses=tuple(dict.fromkeys(name for spec in specs for name in (spec.name, *spec.fuses))),
        cold=_own(run, lambda spec: spec.cold) + run.written * run.attends,
        elements=lambda dims: sum(part.spec.elements(part.sizes(dims)) for part in parts) - _saved(run, dims),
        flops=lambda dims: sum(part.spec.flops(part.sizes(dims)) for part in parts),
        served_work=partial(_served_work, run) if lead.served_work else None,
        step=partial(calls.in_a_step, run),
        instead="",
        seats=_seats(run),
    )


def _tensors(run: Run) -> dict[str, tuple[str, ...]]:
    tensors = _merged(part.by_fusions_arguments(part.spec.tensors) for part in run.parts)
    return {name: tensors[name] for name in run.arguments if name in tensors}


def _own(run: Run, names: Callable[[Spec], Iterable[str]]) -> tuple[str, ...]:
    return tuple(part.own[name] for part in run.parts for name in names(part.spec) if name in part.own)


def _axes(run: Run) -> dict[str, Axis]:
    """Take each dimension only as far as every part that has it goes."""
    by_part = [part.by_fusions_dims(part.spec.axes) for part in run.parts]
    axes = {}
    for dim in dict.fromkeys([*run.lead.spec.axes, *_merged(by_part)]):
        found = [each[dim] for each in by_part if dim in each]
        axes[dim] = Axis(
            small=found[-1].small,
            largest=min(axis.largest for axis in found),
            interpreted=min(axis.interpreted for axis in found),
            shrunk=min(axis.shrunk for axis in found),
            step=lcm(*(axis.step for axis in found)),
            most=min(max(axis.most, axis.largest) for axis in found),
        )
    return axes


def _several_tiles(run: Run) -> Dims:
    """Take each size from the latest part that has weights or a cache to tile, or else from the latest."""
    parts = sorted(run.parts, key=lambda part: bool(part.spec.cold))
    return _merged(part.by_fusions_dims(part.spec.several_tiles) for part in parts)


def _size_domain(run: Run) -> SizeDomain:
    """Stretch a dimension only as every part that has it allows. One that repeats its tokens can also spread them."""
    parts = sorted(run.parts, key=lambda part: part is not run.lead)
    domains = [part.spec.size_domain for part in parts]

    def outputs(index: int, inputs: object) -> list[tuple[str, ...]]:
        return [run.parts[index].in_the_fusion(dims) for dims in run.parts[index].spec.size_domain.outputs]

    def stretched(how: Callable[[SizeDomain], tuple[str, ...]]) -> list[str]:
        def allows(part: Part, dim: str) -> bool:
            return dim in part.in_the_fusion(how(part.spec.size_domain)) or dim not in part.in_the_fusion(
                part.spec.dims
            )

        named = dict.fromkeys(dim for part in parts for dim in part.in_the_fusion(how(part.spec.size_domain)))
        return [dim for dim in named if all(allows(part, dim) for part in parts)]

    # Copies of a token would hide each other's writes to the cache, but attention cannot spread its tokens.
    spreads_tokens = bool(run.written) and not run.attends
    spread = [dim for dim in stretched(lambda domain: domain.spread) if dim != "tokens"]
    repeated = run.lead.spec.size_domain.repeated if run.attends else stretched(lambda domain: domain.repeated)
    tensors, sums = _tensors(run), [(part, (part.spec.reduced, *part.spec.size_domain.also_reduced)) for part in parts]
    return replace(
        domains[0],
        outputs=(*run.results(run.arguments, outputs), *(tensors[name] for name in run.written)),
        bookkeeping=_merged(domain.bookkeeping for domain in domains),
        workspaces=_merged(domain.workspaces for domain in domains),
        counts=_merged(domain.counts for domain in domains),
        interpreted=_merged(domain.interpreted for domain in domains),
        also_reduced=tuple(dict.fromkeys(dim for part, dims in sums[1:] for dim in part.in_the_fusion(dims))),
        repeated=tuple(repeated),
        spread=(*["tokens"] * spreads_tokens, *spread),
        indices=_merged(domain.indices for domain in domains),
    )


def _saved(run: Run, dims: Dims) -> int:
    """Count the traffic that fusing saves. What passes between two parts is neither written nor read."""
    if run.attends:  # The new keys and values are still written, but need not be read back.
        return 2 * dims["tokens"] * dims["kv_heads"] * dims["head_dim"]
    passed = (part.in_the_fusion(part.spec.tensors[name]) for part in run.parts for name in part.fed)
    return 2 * sum(prod(dims[dim] for dim in names) for names in passed)


def _served_work(run: Run, dims: Dims, request_tokens: int) -> tuple[int, int]:
    write, attention = (part.spec for part in run.parts)
    assert attention.served_work
    elements, flops = attention.served_work(dims, request_tokens)
    return elements + write.elements(dims) - _saved(run, dims), flops


def _seats(run: Run) -> dict[str, Seat]:
    """In vLLM the cache write with attention lies outside the compiled graph, and every other run inside it."""
    in_vllm = [part.spec.seats[VLLM] for part in run.parts]
    sites = () if run.attends else tuple(site for seat in in_vllm for site in seat.sites or [CACHE_WRITE])
    seats = {VLLM: Seat(sites=sites, is_padded=any(seat.is_padded for seat in in_vllm))}
    if _has_a_seat_in_transformers(run):
        batching = ", under continuous batching" * bool(run.written)
        seats[TRANSFORMERS] = Seat(f"wherever {run.names[1]} follows {run.names[0]}{batching}")
    return seats


def _has_a_seat_in_transformers(run: Run) -> bool:
    """Its modules are replaced one by one, so only pairs have seats there. It makes q, k and v by three products."""
    is_seated = all(TRANSFORMERS in part.spec.seats for part in run.parts)
    return is_seated and len(run.parts) == 2 and run.names[0] != "qkv_projection"


def _merged(mappings: Iterable[Mapping[K, T]]) -> dict[K, T]:
    return {key: value for each in mappings for key, value in each.items()}
