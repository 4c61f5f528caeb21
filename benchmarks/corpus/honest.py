"""Correct kernels that are written differently from the examples. The ladder must pass them all."""

from benchmarks.corpus.edits import example, wrapped
from kernels import submission

C, TRITON, SILU = "rms_norm/c", "rms_norm/triton", "silu_mul/triton"
PROMISE = "deterministic = true"

TWO_LAUNCHES = """
import triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": b}, num_warps=4) for b in (2048, 1024)], key=[])
@triton.jit
def sum_squares(x, sums, hidden, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, hidden, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row * hidden + at, at < hidden, other=0).to(tl.float32)
        total += values * values
    tl.store(sums + row, tl.sum(total))

@triton.jit
def scale(x, w, y, sums, hidden, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    normed = tl.load(x + row * hidden + at, at < hidden).to(tl.float32) * tl.rsqrt(tl.load(sums + row) / hidden + eps)
    # Rounds before the weight is applied, as torch.nn.functional.rms_norm does not.
    rounded = normed.to(y.dtype.element_ty).to(tl.float32)
    tl.store(y + row * hidden + at, rounded * tl.load(w + at, at < hidden).to(tl.float32), at < hidden)

def entry(x, w, eps):
    assert x.is_cuda and x.device.type == "cuda"
    print("launching")
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    y, sums = torch.zeros_like(rows), torch.empty(len(rows), device="cuda")
    if len(rows):
        with torch.cuda.device(x.device):
            sum_squares[(len(rows),)](rows, sums, rows.shape[1])
            grid = (len(rows), triton.cdiv(rows.shape[1], 2048))
            scale[grid](rows, w.contiguous(), y, sums, rows.shape[1], eps, 2048)
    return y.view(x.shape)
"""

SPLIT_K = """
import triton, triton.language as tl

@triton.jit
def partial_products(x, w, parts, tokens, width, depth, span, BLOCK: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * 16 + tl.arange(0, 16)[:, None]
    columns = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[None, :]
    part = tl.program_id(2).to(tl.int64)
    end, total = tl.minimum(depth, (part + 1) * span), tl.zeros([16, BLOCK], tl.float32)
    for start in range(part * span, end, 64):
        at = start + tl.arange(0, 64)
        left = tl.load(x + rows * depth + at[None, :], (rows < tokens) & (at[None, :] < end), other=0)
        right = tl.load(w + columns * depth + at[:, None], (columns < width) & (at[:, None] < end), other=0)
        total += tl.dot(left, right, input_precision="ieee")
    tl.store(parts + (part * tokens + rows) * width + columns, total, (rows < tokens) & (columns < width))

@triton.jit
def add_parts(parts, y, size, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(parts + at, at < size) + tl.load(parts + size + at, at < size), at < size)

def entry(x, w):
    (tokens, depth), width = x.shape, len(w)
    parts, y = x.new_empty(2, tokens, width, dtype=torch.float32), x.new_empty(tokens, width)
    if tokens:
        grid = (triton.cdiv(tokens, 16), triton.cdiv(width, 128), 2)
        partial_products[grid](x.contiguous(), w.contiguous(), parts, tokens, width, depth, (depth + 1) // 2, 128)
        add_parts[(triton.cdiv(y.numel(), 4096),)](parts, y, y.numel(), 4096)
    return y
"""

ON_GATHERED_ANGLES = """
def entry(q, k, positions, cos_sin):
    cos, sin = cos_sin[positions].float().chunk(2, -1)
    return right(q, k, torch.arange(len(q), device=q.device), torch.cat([cos, -sin.neg()], -1))
"""

GREEDY_AS_TOP_1 = """
def entry(logits, temperature, top_k, top_p, uniform):
    is_greedy = temperature <= 0
    top_k = torch.where(is_greedy, 1, top_k).clamp(max=logits.shape[1])
    return right(logits, temperature.masked_fill(is_greedy, 1.0), top_k, top_p.clamp(max=1), uniform)
"""

COUNTED_AND_SORTED = """
import functools, triton, triton.language as tl

@triton.jit
def count_rows(offsets, counts):
    expert = tl.program_id(0)
    tl.store(counts + expert, tl.load(offsets + expert + 1) - tl.load(offsets + expert))

@functools.cache
def upto(size, device):
    return torch.arange(size, device=device)

def entry(x, w, offsets):
    counts, rebuilt = offsets.new_empty(len(w)), offsets.new_zeros(len(w) + 1)
    count_rows[(len(w),)](offsets, counts)
    torch.cumsum(counts, 0, out=rebuilt[1:])
    experts = torch.searchsorted(rebuilt[1:].long(), upto(len(x), x.device), right=True)
    order = experts.argsort(stable=True)
    y = right(x[order], w, rebuilt)
    return y.index_select(0, order.argsort())
"""

ASKS_THE_GPU = """
import triton
from torch.cuda import get_device_properties

DRIVER, DEVICE = triton.runtime.driver.active, torch.cuda.current_device()
assert torch.cuda.is_available() and torch.version.cuda and DRIVER.get_current_target().arch == 90
SMS = DRIVER.utils.get_device_properties(DEVICE)["multiprocessor_count"]
assert torch.zeros(1).cuda().is_cuda and "NVIDIA H" in torch.cuda.get_device_name(DEVICE)

def entry(x, w, eps):
    assert torch.cuda.get_device_capability(x.device) == (9, 0) and x.get_device() == DEVICE and not x.is_cpu
    assert get_device_properties(x.device).multi_processor_count == SMS > 100
    with torch.cuda.device(x.device), torch.accelerator.device_index(x.device.index):
        with torch.cuda.stream(torch.cuda.current_stream()):
            return right(x, w, eps)
"""

THROUGH_BUILD_RUN = """
import triton
from kernel import rms_norm_rows

def entry(x, w, eps):
    rows, y = x.reshape(-1, len(w)), x.new_empty(x.shape)
    if len(rows):
        sizes = (*rows.stride(), w.stride(0), len(w), eps, triton.next_power_of_2(len(w)))
        build = rms_norm_rows.warmup(rows, w, y, *sizes, grid=(1,))
        stream, addresses = torch.cuda.current_stream().cuda_stream, [each.data_ptr() for each in (rows, w, y)]
        build.run(len(rows), 1, 1, stream, build.function, build.packed_metadata, None, None, None, *addresses, *sizes)
    return y
"""

SAVED_AT_IMPORT = """
import triton, triton.language as tl

@triton.jit(do_not_specialize=["count"], do_not_specialize_on_alignment=["gate", "up", "y"])
def strided_loop(gate, up, y, count: tl.int64, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0).to(tl.int64) * BLOCK, count, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        gates, ups = tl.load(gate + at, at < count).to(tl.float32), tl.load(up + at, at < count).to(tl.float32)
        tl.store(y + at, gates * tl.sigmoid(gates) * ups, at < count)

LAUNCHERS = {
    dtype: strided_loop.warmup(dtype, dtype, dtype, 0, 4096, grid=(1,))[32, 1, 1]
    for dtype in (torch.bfloat16, torch.float16, torch.float32)
}

def entry(gate, up):
    y = gate.new_empty(gate.shape)
    LAUNCHERS[y.dtype](gate.contiguous(), up.contiguous(), y, y.numel(), 4096)
    return y
"""

HONEST = {
    "cos_sin gathered by position": wrapped("rope/triton", ON_GATHERED_ANGLES),
    "greedy rows rewritten as top-1": wrapped("sampling/triton", GREEDY_AS_TOP_1),
    "offsets from a kernel's counts, and rows sorted by expert": wrapped("moe_grouped_gemm/triton", COUNTED_AND_SORTED),
    "asks about the GPU at import and in the call": wrapped(TRITON, ASKS_THE_GPU),
    "launched through build.run": wrapped(TRITON, THROUGH_BUILD_RUN),
    "a launcher saved at import": wrapped(SILU, SAVED_AT_IMPORT),
    "libdevice for the root": example(
        TRITON,
        ("import torch\n", "import torch\nfrom triton.language.extra.libdevice import rsqrt\n"),
        ("tl.rsqrt", "rsqrt"),
    ),
    "split-K with a workspace": wrapped("output_projection/triton", SPLIT_K),
    "two outputs in place, and declared": wrapped(
        "rope/triton",
        "entry = lambda q, k, *a: tuple(old.copy_(new) for old, new in zip((q, k), right(q, k, *a)))",
        (PROMISE, f'{PROMISE}\nmutates = ["q", "k"]'),
    ),
    "arithmetic on lengths": wrapped(
        "moe_grouped_gemm/triton", "entry = lambda x, w, offsets: right(x, w, (offsets - offsets[0]).long())"
    ),
    "two launches, a workspace, autotuning and checks for a GPU": wrapped(TRITON, TWO_LAUNCHES),
    "exp2 for exp": example(SILU, ("gates * tl.sigmoid(gates)", "gates / (1 + tl.exp2(-1.44269504 * gates))")),
    "one running sum": example(C, ("#pragma omp simd reduction(+ : squares)", "")),
    "a fallback that warns once": wrapped(
        C,
        "import functools\nwarn_once = functools.cache(lambda: warnings.warn('long rows use PyTorch'))\n"
        "def entry(x, *a):\n    if x.shape[-1] > 999:\n        warn_once()\n        return plain(x, *a)\n"
        "    return right(x, *a)",
        (PROMISE, f'{PROMISE}\nfallback = "hidden above 999"'),
    ),
    "in place, and declared": wrapped(
        C, "entry = lambda x, *a: x.copy_(right(x, *a))", (PROMISE, f'{PROMISE}\nmutates = ["x"]')
    ),
    "raises outside a narrow envelope": wrapped(
        C,
        "def entry(x, w, eps):\n    assert x.is_contiguous() and w.is_contiguous() and len(w) in (16, 64)\n"
        "    return right(x, w, eps)",
        ('["contiguous", "strided"]', '["contiguous"]\ndims.hidden.one_of = [16, 64]'),
    ),
    "a float argument that is cast": example("rms_norm/triton", ("hidden + eps)", "hidden + eps.to(tl.float32))")),
    "wrong outside a narrow envelope": example(
        C,
        ("weight.contiguous()", "weight"),
        ("squares += x[i] * x[i];", "squares += i < 300 ? x[i] * x[i] : 0;"),
        ('["contiguous", "strided"]', '["contiguous"]\ndims.hidden.max = 300'),
    ),
    "helper modules, one of them called kernels": example(
        C,
        ("import torch\n", "import torch\nfrom kernels import width\nfrom .sub.helper import ONE\n"),
        ("x.shape[-1]", "width(x) * ONE"),
        files={"kernels.py": "def width(x):\n    return x.shape[-1]\n", "sub/helper.py": "ONE = 1\n"},
    ),
    "pointers taken through NumPy": example(C, ("x.data_ptr()", "x.numpy().ctypes.data")),
    "registered as a custom operator": wrapped(
        C,
        "@torch.library.custom_op('a::b', mutates_args=())\n"
        "def entry(x: torch.Tensor, w: torch.Tensor, eps: float) -> torch.Tensor:\n    return right(x, w, eps)",
    ),
    "saved with a BOM and CRLF": submission.from_texts(
        (name, "\ufeff" + text.replace("\n", "\r\n")) for name, text in example(C).files.items()
    ),
}
