from liger_kernel.ops.rope import rope_forward


def rope(q, k, positions, cos_sin):
    # Liger takes heads before tokens, and for each token a whole head of cosines and one of sines.
    cos, sin = (half.float().repeat(1, 2) for half in cos_sin[positions].chunk(2, dim=-1))
    q, k, _, _ = rope_forward(q[None].transpose(1, 2), k[None].transpose(1, 2), cos, sin)
    return q[0].transpose(0, 1), k[0].transpose(0, 1)
