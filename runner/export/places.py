"""Where each operator sits in a transformers model, or why it has no place there."""

_ATTENTION = "with the sdpa implementation, no padding and no sliding window"
_GENERATE = "generate() applies the caller's logits processors and torch's own random numbers, outside the model"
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
    "attention_prefill": f"attention over a whole prompt, {_ATTENTION}",
    "attention_decode": f"attention for one new token, {_ATTENTION}. The default cache is then kept in blocks",
    "kv_cache_append": "adding one new token to the default cache, under the same conditions as attention_decode",
}
_NO_PLACE = {
    "sampling": _GENERATE,
    "topk": _GENERATE,
    "quantize_fp8": "a stock model has no FP8 activations",
    **dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter"), _COLLECTIVE),
}


def why_no_place(operator: str) -> str:
    """Empty if it has one."""
    return "" if operator in PLACES else _NO_PLACE.get(operator, "the package knows no module that computes it")
