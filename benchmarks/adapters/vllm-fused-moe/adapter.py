import triton.language as tl
from vllm.model_executor.layers.activation import swiglustep_and_mul_triton
from vllm.model_executor.layers.fused_moe.fused_moe import invoke_fused_moe_triton_kernel, try_get_optimal_moe_config
from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size
from vllm.model_executor.layers.fused_moe.moe_fused_mul_sum import moe_fused_mul_sum


def moe_layer(x, w_gate_up, w_down, weights, expert_ids):
    (tokens, top_k), (experts, hidden, width) = expert_ids.shape, w_down.shape
    config = try_get_optimal_moe_config(w_gate_up.shape, w_down.shape, top_k, None, tokens)
    plan = moe_align_block_size(expert_ids.int(), config["BLOCK_SIZE_M"], experts)
    plain = (config, getattr(tl, str(x.dtype).removeprefix("torch.")), *[False] * 5)
    # No program writes the rows of an id of -1, so those that are summed start as zeros.
    both, down = x.new_empty(tokens, top_k, 2 * width), x.new_zeros(tokens, top_k, hidden)
    invoke_fused_moe_triton_kernel(x, w_gate_up, both, None, None, None, *plan, False, top_k, *plain)
    swiglustep_and_mul_triton(gated := x.new_empty(tokens * top_k, width), both.flatten(0, 1), limit=float("inf"))
    invoke_fused_moe_triton_kernel(gated, w_down, down, None, None, None, *plan, False, 1, *plain)
    return moe_fused_mul_sum(down, weights)
