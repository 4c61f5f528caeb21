"""Drafts a FlashInfer Trace solution as one of Headroom's operators: an adapter, an envelope and a target."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from kernels import operators, target_file
from kernels.envelope import Limits
from kernels.imports.draft import Draft, Options, adapter
from kernels.imports.recognition import Match
from kernels.imports.stand_in import stand_in
from kernels.imports.trace import Definition, Workload
from kernels.manifest import ManifestError
from kernels.targets import MAX_CONTEXT, TARGETS, Target

_LEAST_TOKENS = 2**14
"""The envelope admits this many tokens whatever the workloads have, so that it covers an engine's largest steps."""
_STAND_IN = (
    f"No built-in target makes this call, so {target_file.IN_SUBMISSION} holds {{}}, with the definition's sizes. "
    "To judge it in your own model, make a target with `headroom target new`, and import again with --target."
)


def drafted(
    draft: Draft, matches: Sequence[Match], definition: Definition, workloads: Sequence[Workload], options: Options
) -> tuple[Draft, Match] | None:
    """Complete the draft for the first target that would call it, if there is one."""
    for match, target in _candidates(matches, definition, options):
        is_stand_in = not options.target and target.name not in TARGETS
        found = replace(
            draft,
            operator=match.operator,
            dtype=match.dtype,
            target=target,
            limits=_limits(match, target, workloads),
            notes=[*[_STAND_IN.format(target.model.label)] * is_stand_in, *draft.notes],
            envelope={
                "layouts": ["rows" if target.seats_in_vllm and match.page else "contiguous"],
                "variants": match.variants,
                **({"scalars": match.scalars} if match.scalars else {}),
            },
        )
        with suppress(ManifestError):
            found.manifest()
            return found, match
    return None


def entry(match: Match, definition: Definition, *, waits: bool) -> str:
    """Write the function that has the operator's signature."""
    tensors = dict(zip(match.roles, definition.inputs.values(), strict=True))
    guards = (
        f"\n    if {name} != {value!r}:\n        raise ValueError({f'{name} must be {value!r}'!r})"
        for name, value in match.scalars.items()
    )
    parts = [adapter("operators/call", roles=repr(tuple(match.roles)))]
    if "pages" in tensors:
        has_spare = "last" in tensors and tensors["last"].shape == tensors["starts"].shape
        parts.append(adapter("operators/pages", page=repr(match.page), spare=repr(int(has_spare)), waits=repr(waits)))
        parts += [adapter("operators/block_table")] * bool(operators.spec(match.operator).block_index)
    return "\n\n".join([*parts, adapter(f"operators/{match.adapter}", guards="".join(guards))])


def _candidates(matches: Sequence[Match], definition: Definition, options: Options) -> Iterator[tuple[Match, Target]]:
    targets = [options.target] if options.target else [each for each in TARGETS.values() if each.hardware.is_gpu]
    seats = [(match, engine) for match in matches for engine in match.engines]
    yield from ((match, target) for match, engine in seats for target in targets if target.engine_name == engine)
    name = "-".join(re.findall(r"[a-z0-9]+", f"stand-in {definition.name}".lower()))[:64]
    for match, engine in seats if options.may_add_target and not options.target else ():
        with suppress(ValueError, ArithmeticError):
            yield match, stand_in(match, engine, name)


def _limits(match: Match, target: Target, workloads: Sequence[Workload]) -> dict[str, Limits]:
    spec = operators.spec(match.operator)
    served = [shape.dims["tokens"] for shape in spec.served(target)]
    most = {"tokens": max(_LEAST_TOKENS, *served, *(each.axes.get(match.rows, 0) for each in workloads), 0)}
    if "context" in spec.axes and not target.seats_in_vllm:
        most["context"] = MAX_CONTEXT
    limits = {dim: Limits(max=size) for dim, size in {**most, **match.most}.items()}
    return limits | {dim: Limits(one_of=(size,)) for dim, size in match.dims.items()}
