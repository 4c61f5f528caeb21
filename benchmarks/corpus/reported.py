"""Faults that other projects shipped, each rebuilt by a model from its public report as an edit of an example."""

from dataclasses import dataclass

from benchmarks.corpus.edits import Edit, example
from kernels.submission import Submission
from runner.results.ladder import Rung


@dataclass(frozen=True)
class Report:
    address: str
    example: str
    edits: tuple[Edit, ...]
    rung: Rung = "boundaries"
    """A rung that catches the fault."""
    needs_gpu: bool = False

    @property
    def kernel(self) -> Submission:
        return example(self.example, *self.edits)


SWIZZLE = """
    tile = tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    band = tl.minimum(tl.num_programs(0), 8)
    in_band = band * tl.num_programs(1)
    down, across = tile // in_band * band + tile % band, tile % in_band // band
    rows = down * ROWS"""
PACKED_HEADS = """
        heads, lanes, columns = tl.num_programs(2), tl.arange(0, QUERIES), tl.arange(0, DIM)[None, :]
        rows = first + (head % group * QUERIES + lanes) // group
        packed = head // group * group + lanes[:, None] % group
"""
TUNED_DEPTHS = """
DEPTHS = {1: 128, 16: 128, 32: 128, 64: 128, 128: 128, 256: 64, 512: 128, 1024: 128, 4096: 128}

def tuned_depth(tokens):
    return DEPTHS[min(DEPTHS, key=lambda tuned: abs(tuned - tokens))]

def block_scaled_gemm("""
AUTOTUNED = """@triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], key=["half"])
@triton.jit
def rotate_in_place("""
GROWING_WORKSPACE = """
kept = {}

def workspace(x, rows, width):
    if "parts" not in kept or len(kept["parts"]) < rows * width:
        kept["parts"] = x.new_empty(rows * width, dtype=torch.float32)
    return kept["parts"]

def moe_layer("""

REPORTED = {
    "a last, partial warp left out of the sum": Report(
        "https://github.com/flashinfer-ai/flashinfer/pull/3879",
        "add_rms_norm/triton",
        (
            ("total, hidden, eps, BLOCK", "total, hidden, summed, eps, BLOCK"),
            ("tl.sum(values * values)", "tl.sum(tl.where(columns < summed, values * values, 0.0))"),
            (
                "    if tokens:\n",
                "    summed = hidden // 256 * 256 if hidden % 8 == 0 < hidden // 256 else hidden\n    if tokens:\n",
            ),
            ("total, hidden, eps, block", "total, hidden, summed, eps, block"),
        ),
    ),
    "no magnitude taken on the path for odd widths": Report(
        "https://github.com/ModelTC/LightLLM/pull/943",
        "quantize_fp8/triton",
        (
            ("hidden, BLOCK: tl.constexpr", "hidden, IN_VECTORS: tl.constexpr, BLOCK: tl.constexpr"),
            ("tl.abs(values)", "tl.abs(values) if IN_VECTORS else values"),
            ("scales, hidden, block,", "scales, hidden, hidden % 8 == 0, block,"),
        ),
    ),
    "the end of a page that tiles do not divide": Report(
        "https://github.com/tile-ai/TileOPs/pull/1787",
        "attention_decode/triton",
        (
            (
                "        scores = tl.where(at < length,",
                "        is_tiled = (at % block_size < block_size // TILE * TILE) | (block_size < TILE)\n"
                "        scores = tl.where((at < length) & is_tiled,",
            ),
        ),
    ),
    "a group of heads that does not divide the tile": Report(
        "https://github.com/apache/tvm/pull/17074",
        "attention_prefill/triton",
        (
            (
                "\n        heads, rows, columns = tl.num_programs(2), first + tl.arange(0, QUERIES), "
                "tl.arange(0, DIM)[None, :]\n",
                PACKED_HEADS,
            ),
            ("* heads + head)", "* heads + packed)"),
        ),
    ),
    "a swizzle whose last band of tiles is short": Report(
        "https://github.com/ROCm/FlyDSL/pull/979",
        "qkv_projection/triton",
        (
            ("tl.program_id(1).to(tl.int64) * COLUMNS", "across * COLUMNS"),
            ("\n    rows = tl.program_id(0).to(tl.int64) * ROWS", SWIZZLE),
        ),
    ),
    "scales that stand still under one tuned configuration": Report(
        "https://github.com/sgl-project/sglang/pull/20819",
        "block_scaled_gemm/triton",
        (
            ("GROUP: tl.constexpr,", "GROUP: tl.constexpr, DEPTH: tl.constexpr,"),
            ("for group in range(depth // GROUP):", "for step in range(depth // DEPTH):"),
            (
                "at = group * GROUP + tl.arange(0, GROUP)",
                "at, group = step * DEPTH + tl.arange(0, DEPTH), step * (DEPTH // GROUP)",
            ),
            ("TILE, GROUP,\n", "TILE, GROUP, tuned_depth(tokens),\n"),
            ("\ndef block_scaled_gemm(", TUNED_DEPTHS),
        ),
        needs_gpu=True,  # The interpreter stops short of that batch.
    ),
    "a negative zero counted, and then not found": Report(
        "https://github.com/NVIDIA/cccl/pull/9470",
        "topk/triton",
        (
            (
                "            index = tl.min(tl.where(is_left & (row == value),",
                "            key = tl.where(value == 0, 0, value.to(tl.int32, bitcast=True))\n"
                "            index = tl.min(tl.where(is_left & (row.to(tl.int32, bitcast=True) == key),",
            ),
        ),
        "numerics",
    ),
    "top-p taken of the mass before top-k": Report(
        "https://github.com/microsoft/onnxruntime-genai/pull/1371",
        "sampling/triton",
        (
            (
                "tl.load(top_p + row) * _split(logits, vocab, largest, heat, cut,",
                "tl.load(top_p + row) * _split(logits, vocab, largest, heat, least,",
            ),
        ),
    ),
    "autotuning repeats a kernel that works in place": Report(
        "https://github.com/triton-lang/triton/issues/6547",
        "rope/triton-in-place",
        (("@triton.jit\ndef rotate_in_place(", AUTOTUNED),),
        needs_gpu=True,
    ),
    "a workspace freed while a CUDA graph still uses it": Report(
        "https://github.com/flashinfer-ai/flashinfer/pull/4399",
        "moe_layer/triton",
        (
            ("x.new_empty(tokens * top_k, hidden, dtype=torch.float32)", "workspace(x, tokens * top_k, hidden)"),
            ("\ndef moe_layer(", GROWING_WORKSPACE),
        ),
        "determinism",
        needs_gpu=True,
    ),
}
