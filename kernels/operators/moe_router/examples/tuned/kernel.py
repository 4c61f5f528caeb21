import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_EXPERTS = 1024
TAKEN = tl.constexpr(-(2**31))


@triton.jit(do_not_specialize=["k"])
def route_tokens(logits, weights, experts, count, k, RENORMALIZE: tl.constexpr, BLOCK: tl.constexpr):
    """Softmax over a row, then its k largest. One warp holds the row, so no reduction needs a barrier."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    token, expert = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    row = tl.load(logits + token * count + expert, expert < count, other=float("-inf"))
    # A key holds the logit's 16 bits, made to sort as an integer, over the expert's number. One maximum finds both.
    bits = row.to(tl.int16, bitcast=True).to(tl.int32)
    keys = (tl.where(bits < 0, bits ^ 0x7FFF, bits) << 16) | (BLOCK - expert)
    keys = tl.where(expert < count, keys, TAKEN)  # A padding row's NaN may sort below -inf.
    ranks = tl.full([BLOCK], BLOCK, tl.int32)
    for rank in range(k):
        is_best = keys == tl.max(keys)
        ranks, keys = tl.where(is_best, rank, ranks), tl.where(is_best, TAKEN, keys)
    wide = row.to(tl.float32)
    scores = tl.exp(wide - tl.max(wide))
    total = tl.sum(tl.where(ranks < k, scores, 0.0) if RENORMALIZE else scores)
    tl.store(weights + token * k + ranks, scores / total, ranks < k)
    tl.store(experts + token * k + ranks, expert, ranks < k)


def moe_router(logits: torch.Tensor, k: int, renormalize: bool) -> tuple[torch.Tensor, torch.Tensor]:
    tokens, count = logits.shape
    if count > MAX_EXPERTS or logits.element_size() != 2:
        raise ValueError(f"a row must be at most {MAX_EXPERTS} logits of 16 bits")
    weights = logits.new_empty(tokens, k, dtype=torch.float32)
    experts = logits.new_empty(tokens, k, dtype=torch.int64)
    if tokens:
        block = max(triton.next_power_of_2(count), 128)
        route_tokens[(tokens,)](
            logits.contiguous(), weights, experts, count, k, renormalize, block, num_warps=1, launch_pdl=True
        )
    return weights, experts
