from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from kernels import recorded
from kernels.contract import Contract, Control, Kernel
from kernels.domain import Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations, matmul
from kernels.faults import common_controls, in_float32
from kernels.operators.gated_mlp.spec import SPEC
from kernels.operators.silu_mul import contract as silu_mul
from kernels.variants import Variants

_HIDDEN = "x * w_gate * x * w_up"


def _mlp(multiply: matmul.Multiply, activate: Callable[[Tensor, Tensor], Tensor] = silu_mul.plain) -> Kernel:
    return lambda x, gate, up, down: multiply(activate(multiply(x, gate), multiply(x, up)), down)


def reference(x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    return matmul.reference(silu_mul.reference(matmul.reference(x, w_gate), matmul.reference(x, w_up)), w_down)


def terms(x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor, size_of_x: Tensor | None = None) -> Tensor:
    """Size the error, allowing that the activation is rounded on the way and that its own inputs may have cancelled.

    If x has errors too, add to first order what they make of the gate and of the value that it multiplies.
    """
    gate, up = matmul.reference(x, w_gate), matmul.reference(x, w_up)
    gate_terms, up_terms = matmul.terms(x, w_gate), matmul.terms(x, w_up)
    size = 1.5 * matmul.terms(silu_mul.reference(gate, up).abs() + 0.1 * gate_terms * up_terms, w_down)
    if size_of_x is None:
        return size
    gate_terms, up_terms = matmul.terms(size_of_x, w_gate), matmul.terms(size_of_x, w_up)
    slope = gate.sigmoid() * (1 + gate * (-gate).sigmoid())
    return size + matmul.terms(torch.hypot(slope * up * gate_terms, functional.silu(gate) * up_terms), w_down)


def _ordinary(draw: Draw) -> Tensors:
    return {"x": draw.normal("x") + 0.1} | {name: matmul.weights(draw, name) for name in SPEC.arguments[1:]}


def _with(activation: Callable[[Tensor], Tensor]) -> Kernel:
    return _mlp(matmul.plain, lambda gate, up: (activation(gate.float()) * up).to(gate.dtype))


def build(variants: Variants) -> Contract:
    plain = _mlp(matmul.plain)
    # With three products in a row, only float32 leaves room to tell how each was accumulated.
    products = [
        replace(control, shows_in=in_float32) if control.rung == "numerics" else control
        for control in matmul.controls(_mlp, "intermediate")
    ]
    return Contract(
        spec=SPEC,
        reference=reference,
        terms=terms,
        carried=lambda sizes, x, gate, up, down: terms(x, gate, up, down, sizes[0]),
        plain=plain,
        ordinary=_ordinary,
        hard={
            "zero": matmul.hard("w_up")["zero"],
            "large gate": lambda draw: {"w_gate": matmul.weights(draw, "w_gate", 60)},
        },
        domain=Domain(
            inputs=SPEC.arguments,
            stored=("x * w_gate", "x * w_up", _HIDDEN, f"{_HIDDEN} * w_down"),
            products=(f"{_HIDDEN} * w_down",),
            distributions=activations.distributions(
                ("x",), recorded.inputs(**{name: f"mlp.{name}" for name in SPEC.arguments}), {"hidden": 576}
            ),
        ),
        controls=(
            *common_controls(SPEC, plain, last_dim="hidden"),
            *products,
            Control("gate and up swapped", "parity", lambda x, gate, up, down: plain(x, up, gate, down)),
            Control("GELU for SiLU", "parity", _with(functional.gelu)),
            Control("exp overflows", "numerics", _with(lambda gate: gate * gate.exp() / (1 + torch.exp(gate)))),
        ),
        honest=matmul.honest(_mlp),
    )
