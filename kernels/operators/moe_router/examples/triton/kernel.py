import torch
import triton
import triton.language as tl

MAX_EXPERTS = 1024


@triton.jit
def route_tokens(logits, weights, experts, count, k, RENORMALIZE: tl.constexpr, BLOCK: tl.constexpr):
    """Softmax over a row, then its k largest, one at a time."""
    token, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    row = tl.load(logits + token * count + lanes, lanes < count, other=float("-inf")).to(tl.float32)
    scores = tl.exp(row - tl.max(row))
    # A padding row may hold NaN, which equals no maximum. Its experts must be valid all the same.
    left = tl.where(lanes < count, tl.where(scores > 0, scores, 0.0), -1.0)
    best_scores, best_experts = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.int32)
    for rank in range(k):
        score = tl.max(left)
        expert = tl.min(tl.where(left == score, lanes, BLOCK))
        best_scores = tl.where(lanes == rank, score, best_scores)
        best_experts = tl.where(lanes == rank, expert, best_experts)
        left = tl.where(lanes == expert, -1.0, left)
    total = tl.sum(best_scores if RENORMALIZE else scores)
    tl.store(weights + token * k + lanes, best_scores / total, lanes < k)
    tl.store(experts + token * k + lanes, best_experts, lanes < k)


def moe_router(logits: torch.Tensor, k: int, renormalize: bool):
    tokens, count = logits.shape
    if count > MAX_EXPERTS:
        raise ValueError(f"{count} experts do not fit one program")
    weights = logits.new_empty(tokens, k, dtype=torch.float32)
    experts = logits.new_empty(tokens, k, dtype=torch.int64)
    if tokens:
        block = max(triton.next_power_of_2(count), 128)
        route_tokens[(tokens,)](logits.contiguous(), weights, experts, count, k, renormalize, block)
    return weights, experts
