from vllm.v1.attention.ops.triton_unified_attention import unified_attention


def attention(q, k_cache, v_cache, block_table, cu_seqlens_q, seq_lens, scale, out):
    unified_attention(
        q, k_cache, v_cache, out, cu_seqlens_q, max_seqlen_q=len(q), seqused_k=seq_lens,
        max_seqlen_k=block_table.shape[1] * k_cache.shape[1], softmax_scale=scale, causal=True, window_size=(-1, -1),
        block_table=block_table, softcap=0, q_descale=None, k_descale=None, v_descale=None,
    )  # fmt: skip
