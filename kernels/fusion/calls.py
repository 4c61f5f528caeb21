"""Lists the calls that a model makes to a fusion: those in which its parts really follow each other."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

from kernels.families import linears
from kernels.families.fp8_spec import QUANTISERS
from kernels.fusion.parts import Part, Run
from kernels.fusion.runs import NORMS
from kernels.layers import Attention, DeltaRule, LatentAttention
from kernels.spec import ORDINARY, Shape
from kernels.targets import Step, Target

_PRODUCTS = ("qkv_projection", "output_projection", "gated_mlp")


def in_a_step(run: Run, target: Target, step: Step) -> Iterator[Shape]:
    if obstacle(run, target):
        return
    for shapes in product(*(_calls(run, index, target, step) for index in range(len(run.parts)))):
        lead = shapes[run.parts.index(run.lead)]
        dims = {dim: size for shape in (lead, *shapes) for dim, size in shape.dims.items()}
        calls = min(shape.calls for shape in shapes)
        if calls and all(dims[dim] == size for shape in shapes for dim, size in shape.dims.items()):
            yield Shape(
                lead.seat,
                dims,
                calls,
                {name: value for shape in shapes for name, value in shape.scalars.items()},
                next((shape.values for shape in shapes if shape.values != ORDINARY), ORDINARY),
                {name: kind for shape in shapes for name, kind in shape.arrangements.items()},
                {name: value for shape in shapes for name, value in shape.variants.items()},
            )


def obstacle(run: Run, target: Target) -> str:
    """Say what keeps the parts from one kernel in this target, or return an empty string."""
    model, pairs = target.model, set(pairwise(run.names))
    adds_a_product = bool(pairs & {(name, "add_rms_norm") for name in _PRODUCTS})
    reasons = {
        "vLLM runs eagerly there, and only its compiled graph shows a run of layers": (
            target.seats_in_vllm and not target.compiles and not run.attends
        ),
        "its products are quantised": set(run.names) & set(_PRODUCTS) and linears.format_of(target) != linears.PLAIN,
        "an all-reduce comes before each addition": adds_a_product and target.tensor_parallel > 1,
        "a norm comes before each addition": adds_a_product and model.norms_per_layer != 2,
        "qk_norm comes before rope": ("qkv_projection", "rope") in pairs and model.has_qk_norm,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _calls(run: Run, index: int, target: Target, step: Step) -> list[Shape]:
    """List those calls of one part that can follow the part before it, under the fusion's names."""
    part, before = run.parts[index], run.names[index - 1] if index else ""
    shapes = [_renamed(part, shape) for shape in part.spec.step(target, step)]
    stack, adds = target.model.stack, before == "add_rms_norm"  # The model's first norm has nothing to add.
    if part.spec.name in NORMS:
        return shapes[:1]  # Any others are not of the hidden state.
    if part.spec.name in ("silu_mul", "gelu_mul"):
        return [shape for shape in shapes if shape.seat.startswith(linears.MLP)][: len(_dense_mlps(target))]
    if part.spec.name in QUANTISERS and before in NORMS:
        mixers = sum(isinstance(layer.mixer, Attention | LatentAttention | DeltaRule) for layer in stack)
        mlps = sum(bool(layer.mlp and not layer.experts) for layer in stack)
        return [replace(shape, calls=mixers - adds + mlps) for shape in shapes[:1]]
    if part.spec.name in QUANTISERS:
        return [shape for shape in shapes if shape.seat.endswith(linears.OF_ACTIVATION)]
    if part.spec.name == "qkv_projection" and adds and shapes and isinstance(stack[0].mixer, Attention):
        return [replace(shapes[0], calls=shapes[0].calls - 1), *shapes[1:]]
    is_last_alone = not target.seats_in_vllm and not stack[-1].experts  # transformers' last addition has no seat.
    if run.names[index:] == ("gated_mlp", "add_rms_norm") and is_last_alone and shapes:
        return [*shapes[:-1], replace(shapes[-1], calls=shapes[-1].calls - 1)]
    return shapes


def _dense_mlps(target: Target) -> list[object]:
    """List the kinds of MLP that are no expert's. An activation lists their calls before those of routed experts."""
    return [mlp for seat, mlp in linears.mlps(target.model) if seat == linears.MLP]


def _renamed(part: Part, shape: Shape) -> Shape:
    scalars, arrangements = part.by_fusions_arguments(shape.scalars), part.by_fusions_arguments(shape.arrangements)
    return replace(shape, dims=part.by_fusions_dims(shape.dims), scalars=scalars, arrangements=arrangements)
