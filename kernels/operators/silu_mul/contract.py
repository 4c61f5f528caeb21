from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from kernels import recorded
from kernels.contract import Contract, Control, Kernel
from kernels.domain import Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations
from kernels.faults import common_controls
from kernels.operators.silu_mul.spec import SPEC
from kernels.variants import Variants


def reference(gate: Tensor, up: Tensor) -> Tensor:
    return gate * up / (1 + torch.exp(-gate))


def plain(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def _outliers(draw: Draw) -> Tensors:
    gate = draw.normal("gate")
    gate[..., 3::61] *= 100
    return {"gate": gate}


def _zeros(draw: Draw) -> Tensors:
    gate, up = draw.normal("gate"), draw.normal("up")
    gate[..., ::2], up[..., ::3] = 0, 0
    return {"gate": gate, "up": up}


def _every_gate(draw: Draw) -> Tensors:
    """Draw gates from 2^-9 to 2^9, with an `up` that brings each open one near 1, so that none hides another."""
    size = (18 * torch.special.ndtr(draw.normal("gate")) - 9).exp2()
    return {"gate": size * draw.normal("gate").sign(), "up": draw.normal("up") / size}


def _with_activation(activation: Callable[[Tensor], Tensor]) -> Kernel:
    return lambda gate, up: (activation(gate.float()) * up).to(gate.dtype)


_CONTROLS = (
    Control("gate and up swapped", "parity", lambda gate, up: plain(up, gate)),
    Control("sigmoid for SiLU", "parity", _with_activation(torch.sigmoid)),
    Control("GELU for SiLU", "parity", _with_activation(functional.gelu)),
    Control("exp overflows", "numerics", _with_activation(lambda gate: gate * gate.exp() / (1 + gate.exp()))),
    Control("gate clamped", "numerics", _with_activation(lambda gate: functional.silu(gate.clamp(-30, 30)))),
    Control(
        "product before the sigmoid, in float16",
        "numerics",
        lambda gate, up: ((gate.half() * up.half()) * torch.sigmoid(gate.float())).to(gate.dtype),
    ),
)


def build(variants: Variants) -> Contract:
    return Contract(
        spec=SPEC,
        reference=reference,
        plain=plain,
        ordinary=lambda draw: {"gate": 2 * draw.normal("gate"), "up": draw.normal("up")},
        hard={
            "tiny": lambda draw: {"gate": 1e-3 * draw.normal("gate")},
            "zero": _zeros,
            "large": lambda draw: {"gate": draw.normal("gate").sign() * (100 + 5 * draw.normal("gate"))},
            # The answer is zero, yet gate * up does not fit float16.
            "large, closed-gate": lambda draw: {"gate": draw.normal("gate") - 300, "up": draw.normal("up") + 300},
            "outlier": _outliers,
        },
        domain=Domain(
            inputs=("gate", "up"),
            stored=("gate", "gate * up"),
            products=("gate * up",),
            distributions={
                "gates of every size": Distribution(_every_gate),
                **activations.distributions(
                    ("gate",), recorded.inputs(gate="mlp.gate", up="mlp.up"), {"intermediate": 1536}
                ),
            },
        ),
        controls=(*common_controls(SPEC, plain, last_dim="intermediate"), *_CONTROLS),
        honest={"exp2, rounding last": _with_activation(lambda gate: gate / (1 + (-1.44269504 * gate).exp2()))},
    )
