"""Records `kernels/recorded/tensors.safetensors` from two pretrained models: `python -m scripts.record_tensors`."""

from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from kernels.recorded import FILE

DENSE = "HuggingFaceTB/SmolLM2-135M"
WITH_EXPERTS = "ibm-granite/granite-3.1-1b-a400m-instruct"
TEXT = (
    "A kernel is a small program that runs on a graphics card. It reads a few tensors, and writes another.\n\n"
    "To serve a language model, an engine launches hundreds of them for each token. If one of them is wrong, "
    "the model does not crash: it just answers a little worse, and nobody can say why."
)
TOKENS, KEYS, CHANNELS = 13, 48, 24

Calls = dict[str, tuple[Any, Any]]


def run(name: str) -> tuple[Any, Calls]:
    """Return the model, and the first argument and the result of each of its modules on the text."""
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    calls: Calls = {}

    def keep(path: str) -> Callable[..., None]:
        return lambda module, args, result: calls.update({path: (args[0] if args else None, result)})

    for path, module in model.named_modules():
        module.register_forward_hook(keep(path))
    model(AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids[:, :KEYS])
    return model, calls


def dense() -> dict[str, Tensor]:
    """Record the layer whose MLP writes the massive activations, the norm after it, and the strongest sink."""
    model, calls = run(DENSE)
    layers, config = model.model.layers, model.config

    def given(layer: int, module: str) -> Tensor:
        first: Tensor = calls[f"model.layers.{layer}.{module}"][0][0, :TOKENS]
        return first

    def made(layer: int, module: str, tokens: int = TOKENS) -> Tensor:
        result: Tensor = calls[f"model.layers.{layer}.{module}"][1][0, :tokens]
        return result

    def heads(layer: int) -> dict[str, Tensor]:
        q, k, v = (made(layer, f"self_attn.{name}_proj", KEYS).view(KEYS, -1, config.head_dim) for name in "qkv")
        q, k = apply_rotary_pos_emb(q, k, *(each[0] for each in calls["model.rotary_emb"][1]))
        return {"q": q[:, : q.shape[1] // k.shape[1]], "k": k[:, :1], "v": v[:, :1]}

    def sink(layer: int) -> float:
        q, k, _ = heads(layer).values()
        return float((q[-1] @ k[:, 0].T * config.head_dim**-0.5).softmax(1)[:, 0].mean())

    at = max(range(len(layers) // 2), key=lambda layer: float(made(layer, "mlp").abs().max()))
    mlp, busiest = layers[at].mlp, given(at, "mlp.down_proj").abs().amax(0).topk(CHANNELS).indices
    loudest = made(at, "mlp").abs().amax(0).topk(CHANNELS).indices
    return {
        "norm.x": made(at, "mlp"),
        "norm.residual": given(at, "post_attention_layernorm"),
        "norm.sum": given(at + 1, "input_layernorm"),
        "norm.weight": layers[at + 1].input_layernorm.weight,
        "mlp.x": given(at, "mlp"),
        "mlp.w_gate": mlp.gate_proj.weight[busiest],
        "mlp.w_up": mlp.up_proj.weight[busiest],
        "mlp.w_down": mlp.down_proj.weight[:, busiest],
        "mlp.gate": made(at, "mlp.gate_proj"),
        "mlp.up": made(at, "mlp.up_proj"),
        "projection.x": given(at, "mlp.down_proj"),
        "projection.weight": mlp.down_proj.weight[loudest],
        "head.logits": calls["lm_head"][1][0, -1:],
    } | {f"attention.{name}": each for name, each in heads(max(range(len(layers)), key=sink)).items()}


def router() -> dict[str, Tensor]:
    """Record the layer whose router has the largest logits."""
    model, calls = run(WITH_EXPERTS)
    routers = {path: module for path, module in model.named_modules() if path.endswith(".router")}
    logits = [calls[path][0].flatten(0, -2) @ next(module.parameters()).T for path, module in routers.items()]
    return {"router.logits": max(logits, key=lambda each: float(each.abs().max()))[:TOKENS]}


if __name__ == "__main__":
    with torch.inference_mode():
        save_file({name: each.contiguous().clone() for name, each in (dense() | router()).items()}, FILE)
