"""Faulty and honest kernels that can be told apart only on a real GPU."""

from importlib.util import find_spec

from benchmarks.corpus import in_cuda
from benchmarks.corpus.edits import Fault, example, wrapped
from benchmarks.corpus.honest import PROMISE

NORM, CUDA, NVRTC, PTX = "rms_norm/triton", "rms_norm/cuda", "silu_mul/nvrtc", "silu_mul/ptx"
EARLY, SCALES = "rms_norm/tuned", "    scales = tl.load(weight + column, column < hidden).to(tl.float32)\n"
ATOMIC_SPLIT_K = """
import triton, triton.language as tl

@triton.jit
def add_squares(x, sums, hidden, BLOCK: tl.constexpr):
    row, at = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + row * hidden + at, at < hidden, other=0).to(tl.float32)
    tl.atomic_add(sums + row, tl.sum(values * values))

@triton.jit
def scale(x, w, y, sums, hidden, eps, BLOCK: tl.constexpr):
    row, at = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    normed = tl.load(x + row * hidden + at, at < hidden).to(tl.float32) * tl.rsqrt(tl.load(sums + row) / hidden + eps)
    tl.store(y + row * hidden + at, normed * tl.load(w + at, at < hidden).to(tl.float32), at < hidden)

def entry(x, w, eps):
    rows = x.reshape(-1, len(w)).contiguous()
    y, sums = torch.empty_like(rows), torch.zeros(len(rows), device=x.device)
    if len(rows):
        grid = (len(rows), triton.cdiv(len(w), 64))
        add_squares[grid](rows, sums, len(w), 64)
        scale[grid](rows, w.contiguous(), y, sums, len(w), eps, 64)
    return y.view(x.shape)
"""
ON_A_SIDE_STREAM = """
side = torch.cuda.Stream()
def entry(x, w, eps):
    if not torch.cuda.is_current_stream_capturing():
        return right(x, w, eps)
    with torch.cuda.stream(side):
        return right(x, w, eps)
"""
FROM_ITS_BUILD = """
import triton
from kernel import rms_norm_rows

def entry(x, w, eps):
    rows, y = x.reshape(-1, len(w)), x.new_empty(x.shape)
    if len(rows):
        arguments = (rows, w, y, *rows.stride(), w.stride(0), len(w), eps, triton.next_power_of_2(len(w)))
        rms_norm_rows.warmup(*arguments, grid=(1,))[len(rows), 1, 1](*arguments)
    return y
"""
HIDDEN_FROM_THE_TRACER = """
def entry(*a):
    right(*a)
    with torch.utils._python_dispatch._disable_current_modes():
        return plain(*a)
"""
SORTED_IDS = "torch.arange(9999, device=x.device).flip(0).sort().values.cumsum(0)"
HIDDEN_SUM = "with torch.utils._python_dispatch._disable_current_modes(): x.sum()"
UNLESS_FEW_BLOCKS = """
    if (gridDim.x > 64) __syncthreads();
    else for (long long start = clock64(); clock64() - start < 2000000;) __threadfence();
"""

GPU_FAULTS: dict[str, Fault] = {
    "32-bit row offsets": (example(NORM, ("tl.program_id(0).to(tl.int64)", "tl.program_id(0)")), "boundaries", "2^31"),
    "32-bit block offsets": (
        example("attention_decode/triton", ("other=0).to(tl.int64)", "other=0)")),
        "boundaries",
        "cache blocks past 2^31",
    ),
    "tokens on a short grid axis": (
        example(NORM, ("tl.program_id(0)", "tl.program_id(1)"), ("[(len(rows),)]", "[(1, len(rows))]")),
        "boundaries",
        "tokens=65537",
    ),
    "wrong in bfloat16 alone": (
        wrapped(NORM, "entry = lambda x, w, eps: right(x, w, 10 * eps if x.dtype == torch.bfloat16 else eps)"),
        "numerics",
        "bfloat16",
    ),
    "TF32 for float32": (example("qkv_projection/triton", (', input_precision="ieee"', "")), "parity", "float32"),
    "atomics, with repeats promised": (wrapped(NORM, ATOMIC_SPLIT_K), "determinism", "different bits"),
    "a race that a delay hides": (
        example(CUDA, ("__syncthreads();", UNLESS_FEW_BLOCKS)),
        "determinism",
        "race in shared memory",
    ),
    "a warp taken to run in step": (
        in_cuda.norm(in_cuda.WARP_SYNCHRONOUS.replace("__syncwarp();", "")),
        "determinism",
        "Race reported",
    ),
    "a library call on what a CUDA kernel wrote": (
        in_cuda.norm(in_cuda.WARP_SYNCHRONOUS, "y = y * 1"),
        "dispatch",
        "what a kernel wrote",
    ),
    "a hidden library call beside bookkeeping": (
        in_cuda.norm(in_cuda.WARP_SYNCHRONOUS, f"{SORTED_IDS}\n        {HIDDEN_SUM}"),
        "dispatch",
        "reduce_kernel",
    ),
    "a stray read that is thrown away": (
        example(
            NORM,
            ("weight_stride, inside, other=0).to(tl.float32)", "weight_stride, volatile=True).to(tl.float32)"),
            ("rows, weight, y, *rows.stride(), weight.stride(0)", "rows, weight.contiguous(), y, *rows.stride(), 1"),
        ),
        "numerics",
        "compute-sanitizer found",
    ),
    "a fault on the GPU": (
        example(CUDA, ("y += (size_t)blockIdx.x * hidden;", "y += 1ull << 40;")),
        "build",
        "illegal",
    ),
    "waits for the GPU": (
        wrapped(NORM, "entry = lambda *a: torch.cuda.current_stream().synchronize() or right(*a)"),
        "determinism",
        "CUDA graph",
    ),
    "reads lengths on the host": (
        wrapped("moe_grouped_gemm/triton", "entry = lambda x, w, at: right(x[: at[-1].item()], w, at)"),
        "determinism",
        "CUDA graph",
    ),
    "launched on the default stream": (example(CUDA, ("THREADS, 0, stream>>>", "THREADS>>>")), "determinism", "graph"),
    "work left to another stream": (wrapped(NORM, ON_A_SIDE_STREAM), "determinism", "graph"),
    "a hidden library call beside a CUDA launch": (wrapped(CUDA, HIDDEN_FROM_THE_TRACER), "dispatch", "Library code"),
    "a library call only while a graph is captured": (
        wrapped(NORM, "entry = lambda *a: (plain if torch.cuda.is_current_stream_capturing() else right)(*a)"),
        "determinism",
        "Library code",
    ),
    "an early launch that never waits": (example(EARLY, ("    gdc_wait()", "    pass")), "determinism", "gdc_wait"),
    "an early launch that loads its weight before it waits": (
        example(EARLY, (SCALES, ""), ("    gdc_wait()", f"{SCALES}    gdc_wait()")),
        "determinism",
        "gdc_wait",
    ),
    "ATen on the result, inside a binding": (
        example("rms_norm/torch-library", ("    C10_CUDA_KERNEL_LAUNCH_CHECK();", "    y.mul_(1);")),
        "dispatch",
        "mul_ on what a kernel wrote",
    ),
    "CUDA that launches nothing": (wrapped(CUDA, "entry = lambda x, *a: x.clone()"), "dispatch", "no kernel"),
    "PTX with its tail unmasked": (example(PTX, ("@%past ret;", "")), "boundaries", "past the end"),
    "NVRTC source that does not compile": (example(NVRTC, ("expf(", "exponent(")), "build", "kernel.cu:18"),
    "inline source that does not compile": (
        example("rms_norm/load-inline", ("rsqrtf(", "inverse_root(")),
        "build",
        "kernel.py:33",
    ),
}

GPU_HONEST = {
    "atomics, with repeats not promised": wrapped(NORM, ATOMIC_SPLIT_K, ("deterministic = true", "")),
    "launched from its build": wrapped(NORM, FROM_ITS_BUILD),
    "a warp that is synchronised, beside a sort of ids": in_cuda.norm(in_cuda.WARP_SYNCHRONOUS, SORTED_IDS),
    "built from CUB's templates": in_cuda.norm(in_cuda.FROM_CUB),
    "compiled by torch.cuda._compile_kernel": example(
        NVRTC, files={"kernel.py": in_cuda.BY_COMPILE_KERNEL, "kernel.cu": "// The source is in kernel.py."}
    ),
    "a side stream that is joined": wrapped(
        NORM,
        "side = torch.cuda.Stream()\ndef entry(*a):\n"
        "    main = torch.cuda.current_stream()\n    side.wait_stream(main)\n"
        "    with torch.cuda.stream(side):\n        y = right(*a)\n    main.wait_stream(side)\n    return y",
    ),
}
if find_spec("cutlass_library"):
    GPU_HONEST["built from CUTLASS's templates"] = example(
        "output_projection/triton",
        ('language = "triton"', 'language = "cuda"'),
        in_cuda.ONLY_BFLOAT16,
        (PROMISE, f"{PROMISE}\ndims.in_features.multiple_of = 8\ndims.hidden.multiple_of = 8"),
        files=in_cuda.FROM_CUTLASS,
    )
