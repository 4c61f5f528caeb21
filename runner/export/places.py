"""Where each operator sits in a transformers model, or why it has no place there."""

from kernels import operators

_ATTENTION = "with no sliding window. Outside continuous batching it needs the sdpa implementation and no padding"
_SAMPLER = "the sampler of continuous batching. generate() applies the caller's logits processors instead"
_COLLECTIVE = "a model on one device calls no collective"

PLACES = {
    "rms_norm": "every RMSNorm that no fusion takes",
    "add_rms_norm": "each residual add and the norm after it, but for the model's last",
    "qk_norm": "Qwen3's norms of q and k",
    "rope": "the rotation of q and k",
    "qk_norm_rope": "Qwen3's norms and rotation of q and k",
    "qkv_projection": "q_proj, k_proj and v_proj, whose weights become views of one matrix",
    "output_projection": "o_proj",
    "lm_head": "lm_head",
    "silu_mul": "the activation of each MLP and of the experts",
    "gated_mlp": "each dense MLP",
    "moe_router": "the choice of experts",
    "moe_grouped_gemm": "both products of the experts",
    "attention_prefill": f"attention over prompts, {_ATTENTION}",
    "attention_decode": f"attention for one new token, {_ATTENTION}, and the default cache is then kept in blocks",
    "kv_cache_append": "adding new tokens to the cache, under the same conditions as attention_decode",
    "sampling": _SAMPLER,
    "topk": _SAMPLER,
    "quantize_fp8": "the input of each FP8Linear that has a scale for each row",
    "quantize_fp8_groups": "the input of each FP8Linear that has a scale for each block",
    "block_scaled_gemm": "the product of each FP8Linear that has a scale for each block",
    **{name: f"wherever {then} follows {first}" for name, (first, then) in operators.fusions().items()},
}
_NO_PLACE = dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter"), _COLLECTIVE)


def why_no_place(operator: str) -> str:
    """Empty if it has one."""
    return "" if operator in PLACES else _NO_PLACE.get(operator, "transformers has no module that computes it")
