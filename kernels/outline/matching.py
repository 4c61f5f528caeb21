"""Matches the parameters of somebody's function to an operator's arguments, by name and then by place."""

import re
from collections.abc import Mapping, Sequence

from kernels.spec import Spec

_OTHER_NAMES = {
    "x": "input inputs inp hidden_states hidden a activations",
    "residual": "r res",
    "weight": "w gamma weights scale g b",
    "eps": "epsilon variance_epsilon rms_norm_eps norm_eps",
    "gate": "a x x1",
    "up": "b y x2",
    "q": "query queries xq",
    "k": "key keys xk top_k topk",
    "v": "value values",
    "k_cache": "key_cache k key k_buffer",
    "v_cache": "value_cache v value v_buffer",
    "slots": "slot_mapping loc cache_indices ssm_state_indices conv_state_indices state_indices",
    "block_table": "block_tables page_table",
    "cu_seqlens_q": "query_start_loc qo_indptr cu_seqlens",
    "cu_seqlens": "query_start_loc",
    "seq_lens": "seqused_k cache_seqlens context_lens kv_lens",
    "scale": "softmax_scale sm_scale scaling routed_scaling_factor",
    "soft_cap": "softcap logits_soft_cap logit_cap",
    "window": "sliding_window",
    "positions": "position_ids pos",
    "cos_sin": "cos_sin_cache",
    "logits": "x input scores gating_output router_logits",
    "w_gate_up": "w1 w13 gate_up_proj",
    "w_down": "w2 down_proj",
    "weights": "topk_weights routing_weights",
    "expert_ids": "topk_ids selected_experts",
    "x_scale": "as a_scale scale_a",
    "weight_scale": "bs b_scale scale_b w_scale",
    "dtype": "out_dtype output_dtype",
    "state": "conv_state conv_states ssm_state initial_state",
    "has_state": "has_initial_state",
    "y": "out output",
    "o": "out output",
}
"""What libraries call each argument, the likeliest first."""
OUTPUT_NAMES = ("out", "output", "o", "y", "result", "dst")


def plain(name: str) -> str:
    """Strip a parameter's name of its case, and of a suffix that only says that it is a pointer."""
    return re.sub(r"_?ptr$", "", name.lower()).strip("_")


def match(spec: Spec, theirs: Sequence[str], required: Sequence[str]) -> dict[str, str]:
    """Map their parameters to our arguments. Each is used once, and an equal name goes before another."""
    found: dict[str, str] = {}
    for others in (dict[str, str](), _OTHER_NAMES):
        for ours in spec.arguments:
            if ours not in found.values():
                found |= _by_name(ours, others, [name for name in theirs if name not in found])
    ours_left = [name for name in spec.arguments if name not in found.values()]
    theirs_left = [name for name in required if name not in found and plain(name) not in OUTPUT_NAMES]
    # A place says nothing of a table of lengths or indices, whose forms differ.
    is_plain = len(ours_left) == len(theirs_left) and set(ours_left) <= {*spec.tensors, *spec.scalars}
    return found | (dict(zip(theirs_left, ours_left, strict=True)) if is_plain else {})


def _by_name(ours: str, others: Mapping[str, str], theirs: Sequence[str]) -> dict[str, str]:
    wanted = (ours, *others.get(ours, "").split())
    return next(({name: ours} for each in wanted for name in theirs if plain(name) == each), {})
