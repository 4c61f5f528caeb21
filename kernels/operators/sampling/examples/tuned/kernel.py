import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_VOCAB = 2**19
GROUP = tl.constexpr(128)  # Neighbouring logits that share a maximum.
FEW = tl.constexpr(128)  # The most candidates that are compared all against all.
AT_ONCE = tl.constexpr(32)  # Groups.
TILE = tl.constexpr(4096)
NONE = tl.constexpr(float("-inf"))


@triton.jit
def find_maxima(logits, maxima, vocab, GROUPS: tl.constexpr):
    """The largest logit of each group. Only this pass reads the whole vocabulary, and it uses the whole GPU."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    row, group = tl.program_id(0).to(tl.int64), tl.program_id(1) * AT_ONCE + tl.arange(0, AT_ONCE)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    values = _load(logits + row * vocab, group[:, None] * GROUP + tl.arange(0, GROUP)[None, :], vocab)
    tl.store(maxima + row * GROUPS + group, tl.max(values, 1))


@triton.jit(do_not_specialize=["vocab"], do_not_specialize_on_alignment=["logits"])
def draw(logits, maxima, lists, temperature, top_k, top_p, uniform, tokens, vocab, GROUPS: tl.constexpr):
    """Top-k, then top-p, then a draw. Of tied candidates the first are kept, unless there are too many to list."""
    gdc_launch_dependents()
    row, place = tl.program_id(0).to(tl.int64), tl.arange(0, FEW)
    logits, groups, candidates = logits + row * vocab, lists + 2 * row * FEW, lists + (2 * row + 1) * FEW
    gdc_wait()
    peaks = _load(maxima + row * GROUPS, tl.arange(0, GROUPS), tl.cdiv(vocab, GROUP))
    heat, k = tl.load(temperature + row), tl.load(top_k + row)
    p, point = tl.load(top_p + row), tl.load(uniform + row)
    k, heat = tl.where(heat > 0, k, 1), tl.where(heat > 0, heat, 1.0)

    # k different logits reach the k-th largest of these maxima, so nothing under it can be among the top k.
    folded = tl.max(tl.reshape(peaks, [GROUPS // FEW, FEW]), 0)
    reaching = tl.sum((folded[None, :] >= folded[:, None]).to(tl.int32), 1)
    bound, largest = tl.max(tl.where(reaching >= k, folded, NONE)), tl.max(folded)
    count = _append(groups, 0, tl.arange(0, GROUPS), (peaks >= bound) & (peaks > NONE))
    if count <= FEW:
        count = _gather(logits, vocab, groups, count, bound, candidates)

    if count <= FEW:
        ids = tl.load(candidates + place, place < count, other=vocab)
        values = _load(logits, ids, vocab)
        # Ties are common in bfloat16, and keeping them all would widen both cuts.
        is_tied_before = (values[None, :] == values[:, None]) & (place[None, :] < place[:, None])
        is_above = (values[None, :] > values[:, None]) | is_tied_before
        ranks = tl.sum(is_above.to(tl.int32), 1)
        weights = tl.where(ranks < k, tl.exp((values - largest) / heat), 0.0)
        mass_above = tl.sum(tl.where(is_above, weights[None, :], 0.0), 1)
        weights = tl.where((mass_above < p * tl.sum(weights)) | (ranks == 0), weights, 0.0)
        token = _reached(ids, weights, point * tl.sum(weights))
    else:
        token = _search(logits, vocab, largest, heat, k, p, point)
    tl.store(tokens + row, tl.maximum(token, 0))  # Even a row of NaN gives a token that the model can look up.


@triton.jit
def _gather(logits, vocab, groups, count, bound, candidates):
    """List the tokens of these groups that reach the bound, and count them."""
    found = 0
    for start in range(0, count, AT_ONCE):
        at = start + tl.arange(0, AT_ONCE * GROUP) // GROUP
        ids = tl.load(groups + at, at < count, other=vocab) * GROUP + tl.arange(0, AT_ONCE * GROUP) % GROUP
        values = _load(logits, ids, vocab)
        found = _append(candidates, found, ids, (values >= bound) & (values > NONE))
    return found


@triton.jit
def _append(items, count, new, is_wanted):
    """Add the wanted ones to a list, as far as it has room. Gives the length that it would have."""
    ends = count + tl.cumsum(is_wanted.to(tl.int32), 0)
    tl.store(items + ends - 1, new, is_wanted & (ends <= FEW))
    tl.debug_barrier()  # Other threads read the list.
    return tl.max(ends)


@triton.jit
def _reached(ids, weights, point):
    """The last kept token that begins at or before the point. Rounding cannot carry that past the end."""
    begins = tl.cumsum(weights, 0) - weights
    first = tl.min(tl.where(weights > 0, ids, 2**31 - 1))
    return tl.max(tl.where((weights > 0) & ((begins <= point) | (ids == first)), ids, -1))


@triton.jit
def _search(logits, vocab, largest, heat, k, p, point):
    """The same draw among any number of candidates. Each cut takes a dozen passes over the row."""
    cut = _highest_cut(logits, vocab, largest, heat, NONE, k.to(tl.float32), False)
    cut = _highest_cut(logits, vocab, largest, heat, cut, p * _split(logits, vocab, largest, heat, cut, True)[0], True)
    point *= _split(logits, vocab, largest, heat, cut, True)[0]
    token = -1
    for start in range(0, vocab, TILE):
        ids = start + tl.arange(0, TILE)
        values = _load(logits, ids, vocab)
        weights = tl.where(values >= cut, tl.exp((values - largest) / heat), 0.0)
        if point >= 0:
            token = tl.maximum(token, _reached(ids, weights, point))
        point -= tl.sum(weights)
    return token


@triton.jit
def _highest_cut(logits, vocab, largest, heat, low, needed, BY_MASS: tl.constexpr):
    """The highest logit, from `low` up, that has `needed` at or above it. Both ends always lie on a logit."""
    low, high = _split(logits, vocab, largest, heat, low, False)[1], largest
    while low < high:
        middle = low / 2 + high / 2
        amount, above, below = _split(logits, vocab, largest, heat, tl.where(middle > low, middle, high), BY_MASS)
        low, high = tl.where(amount >= needed, above, low), tl.where(amount >= needed, high, below)
    return low


@triton.jit
def _split(logits, vocab, largest, heat, cut, BY_MASS: tl.constexpr):
    """The number of tokens at or above a cut, or their mass, and the nearest logit on each side of it."""
    amount, below = tl.zeros([TILE], tl.float32), tl.full([TILE], NONE, tl.float32)
    above = amount + largest
    for start in range(0, vocab, TILE):
        values = _load(logits, start + tl.arange(0, TILE), vocab)
        is_kept = (values >= cut) & (values > NONE)
        amount += tl.where(is_kept, tl.exp((values - largest) / heat) if BY_MASS else 1.0, 0.0)
        above = tl.where(is_kept, tl.minimum(above, values), above)
        below = tl.where(is_kept, below, tl.maximum(below, values))
    return tl.sum(amount), tl.min(above), tl.max(below)


@triton.jit
def _load(row, at, size):
    return tl.load(row + at, at < size, other=NONE).to(tl.float32)


def sampling(
    logits: torch.Tensor, temperature: torch.Tensor, top_k: torch.Tensor, top_p: torch.Tensor, uniform: torch.Tensor
) -> torch.Tensor:
    count, vocab = logits.shape
    if vocab > MAX_VOCAB:
        raise ValueError(f"the maxima of {vocab} logits do not fit one program")
    tokens = logits.new_empty(count, dtype=torch.int64)
    if count:
        logits, groups = logits.contiguous(), 2048 if vocab <= MAX_VOCAB // 2 else 4096
        maxima = logits.new_empty(count, groups, dtype=torch.float32)
        lists = logits.new_empty(count, 2, FEW.value, dtype=torch.int32)
        tiles = triton.cdiv(vocab, AT_ONCE.value * GROUP.value)
        find_maxima[(count, tiles)](logits, maxima, vocab, groups, launch_pdl=True)
        draw[(count,)](
            logits, maxima, lists, temperature, top_k, top_p, uniform, tokens, vocab, groups,
            num_warps=8, launch_pdl=True,
        )  # fmt: skip
    return tokens
