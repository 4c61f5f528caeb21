"""Which operator a kernel belongs to, by its own name or by what launched it.

Where a name tells only the kind of work, it gets a family: a bare GEMM may be any projection. The first match counts.
"""

import re

from kernels import operators

FAMILIES = ("gemm", "attention", "moe", "collective", "reduction", "elementwise")
"""`attention` is an operator too: in vLLM one call serves both prefill and decode."""
LABELS = (None, *dict.fromkeys((*operators.names(), *FAMILIES)))
"""A label's place here stands for it in arrays."""

_KERNELS = {
    "collective": r"all_?reduce.*(norm|fusion)|all_?to_?all|nccl\w*(sendrecv|broadcast)",
    "reduce_scatter": r"reduce_?scatter",
    "all_reduce": r"all_?reduce|cross_device_reduce",
    "all_gather": r"all_?gather",
    "qk_norm_rope": r"qk_?(rms)?_?norm_?rope",
    "qk_norm": r"qk_?(rms)?_?norm",
    "add_rms_norm": r"add_?rms_?norm",
    "rms_norm": r"rms_?norm|rms_layernorm",
    "kv_cache_append": r"reshape_and_cache|concat_and_cache|store_kv_?cache|append_?paged_?kv|set_(mla_)?kv_buffer"
    r"|kv_cache_append",
    "attention_decode": r"paged_attention_(v[12]|ll4mi)|(batch|single)decodewith|attention_decode|decode_attention"
    r"|_fwd_(grouped_)?kernel_stage[12]|masked_multihead_attention|\bpa_(fwd|bf16|fp16)",
    # FlashAttention's kernels, and FlashInfer's "prefill" ones, serve decode steps too.
    "attention_prefill": r"attention_prefill|singleprefillwith|batchprefillwithragged|context_attention",
    "attention": r"flash_?(fwd|attn)|fmha|attention|attn_fwd|sdpa|batchprefillwith|merge_?(attn_)?states"
    r"|^reduce_segments",
    "rope": r"rotary|(?<![a-z])m?rope(?![a-z])",
    "moe_grouped_gemm": r"fused_moe_kernel|grouped_?(gemm|mm)|group_?gemm|matmul_ogs|moe_?gemm|marlin_moe|moe_wna16",
    "moe_router": r"topk_?gating|topk_?softmax|moe_?(topk|softmax|router|fused_gate)|grouped_topk",
    "moe_layer": r"moe_layer|fused_experts",
    "moe": r"(?<![a-z])f?moe|_combined_routing|bitmatrix|finalize_matmul_scatter|expert_tokens",
    "silu_mul": r"silu_(and_)?mul|mul_silu|swiglu|act_and_mul.*silu",
    "quantize_fp8": r"per_token_(scaled_)?(fp8_quant|quant_fp8)|quantize_fp8",
    "sampling": r"sampling|top_?k_?top_?p|top[kp]renorm|topkmask|multinomial|gumbel",
    "topk": r"top_?k",
    "gemm": r"(?<!implicit_)gemm|gemv|^cijk_|nvjet|matmul|splitkreduce|wvsplitk|marlin|machete|scaled_mm"
    r"|onednn_mm|weight_packed_linear|^triton_tem_fused_\w*mm|^aten::(linear|mm|addmm|bmm)$",
    "reduction": r"reduce_kernel|softmax|^triton_(red|per)_",
    "elementwise": r"elementwise|catarraybatchedcopy|^triton_poi_",
}

_SCOPES = {
    "qk_norm_rope": r"::\w*qk_norm_rope",
    "add_rms_norm": r"::\w*add_rms_?norm",
    "rms_norm": r"^nn\.module: \w*rmsnorm|::\w*rms_?norm",
    "rope": r"^nn\.module: \w*rotaryembedding|: apply_rotary_pos_emb$|::rotary_embedding",
    "silu_mul": r"^nn\.module: siluandmul|::silu_and_mul",
    "kv_cache_append": r"::(reshape_and_cache|unified_kv_cache_update)|cache_utils\.py\(\d+\): update$",
    "qkv_projection": r"^nn\.module: qkvparallellinear",
    "lm_head": r"^nn\.module: (logitsprocessor|parallellmhead)_|: compute_logits$",
    "sampling": r"^nn\.module: (topktopp)?sampler_",
    # Named models only: many others, vision towers among them, have an MLP with no gate or with GELU.
    "gated_mlp": r"^nn\.module: (llama|qwen[23](moe)?|mistral|smollm3|phi3|olmo2?|deepseekv[23])mlp_",
    "moe_layer": r"::\w*fused_experts|: fused_experts(_impl)?$",
    "attention": r"^aten::\w*(scaled_dot_product|flash_attention)|::unified_attention",
}

_KERNEL_RULES, _SCOPE_RULES = (
    [(label, re.compile(pattern)) for label, pattern in rules.items()] for rules in (_KERNELS, _SCOPES)
)
SCOPE_LABELS = (*_SCOPES, *(name for name in operators.names() if name not in _SCOPES))
"""Where scopes nest, the earlier one names the kernel."""

# AMD's norms are one template each, with a switch for the residual.
_AITER_NORM = re.compile(r"add_rmsnorm_quant_kernel.*?(?:lb([01])e|(true|false))")
_CK_NORM = re.compile(r"rmsnorm2dfusedaddenum[e)]([0-2])")
_ATEN = re.compile(r"(void )?(at::native::|(\w+_)?elementwise_kernel|reduce_kernel)")


def of_kernel(name: str) -> str | None:
    text = name.lower()
    if text in operators.names():
        return text
    if switch := _AITER_NORM.search(text) or _CK_NORM.search(text):
        return "rms_norm" if switch[switch.lastindex or 0] in ("0", "false") else "add_rms_norm"
    if text.startswith("triton_") and {"mean", "rsqrt"} <= (fused := set(text.split("_"))):
        # Inductor lists what it fused. Its "add" may be the epsilon's, so a residual cannot be told.
        return "rms_norm" if "pow" in fused and fused.isdisjoint({"sub", "var", "cos", "cat"}) else "reduction"
    # The function's own name goes first: its template arguments and parameters may mention anything.
    function = re.split(r"[<(]", re.sub(r"^.*?enable_if<.*?>::type|<unnamed>|\(anonymous namespace\)", "", text))[0]
    for part in (function,) if _ATEN.match(text) else (function, text):
        if label := _first(_KERNEL_RULES, part):
            return label
    return None


def of_scope(name: str) -> str | None:
    """For a PyTorch operator, a module, a Python function or an annotation that kernels are launched under."""
    text = name.lower().removeprefix("kernel:")
    return text if text in operators.names() else _first(_SCOPE_RULES, text)


def _first(rules: list[tuple[str, re.Pattern[str]]], text: str) -> str | None:
    return next((label for label, pattern in rules if pattern.search(text)), None)
