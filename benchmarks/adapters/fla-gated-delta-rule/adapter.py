from fla.ops.gated_delta_rule import chunk_gated_delta_rule


def gated_delta_prefill(q, k, v, g, beta, initial_state, cu_seqlens):
    o, final_state = chunk_gated_delta_rule(
        q[None], k[None], v[None], g[None], beta[None], initial_state=initial_state, output_final_state=True,
        state_v_first=True, cu_seqlens=cu_seqlens, use_graph=True,
    )  # fmt: skip
    return o[0], final_state
