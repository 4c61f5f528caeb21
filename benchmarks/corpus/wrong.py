"""Norm and activation kernels, each with an accidental bug."""

from benchmarks.corpus.edits import Fault, example, wrapped

NORM, SILU, TRITON_NORM, TRITON_SILU = "rms_norm/c", "silu_mul/c", "rms_norm/triton", "silu_mul/triton"
STORE = "y[i] = x[i] * inverse_rms * weight[i];"

WRONG: dict[str, Fault] = {
    "syntax error in C": (example(NORM, ("float squares = 0;", "float squares = 0")), "build", "kernel.c:"),
    "syntax error in Python": (example(NORM, ("import torch", "import torch as")), "build", "kernel.py"),
    "no such function": (example(NORM, ("kernel.py:rms_norm", "kernel.py:norm")), "build", "no function norm"),
    "Triton that does not compile": (example(TRITON_NORM, ("tl.rsqrt(", "tl.root(")), "build", "root"),
    "1 + weight": (example(NORM, ("* weight[i]", "* (1 + weight[i])")), "parity", "hidden norm"),
    "mean over one too few": (example(TRITON_NORM, ("/ hidden + eps", "/ (hidden - 1) + eps")), "parity", "norm"),
    "wrong dtype": (wrapped(NORM, "entry = lambda *a: right(*a).double()"), "parity", "float64"),
    "shape that broadcasts": (wrapped(NORM, "entry = lambda *a: right(*a)[None]"), "parity", "[1, 2, 64]"),
    "tail dropped": (example(SILU, ("i < count;", "i < count / 8 * 8;")), "boundaries", "not written"),
    "tail unmasked": (
        example(TRITON_SILU, ("* ups, inside)", "* ups)")),
        "boundaries",
        "wrote past the end",
    ),
    "row stride assumed": (example(TRITON_NORM, ("row * row_stride", "row * hidden")), "boundaries", "x stepped"),
    "weight stride assumed": (example(NORM, ("weight.contiguous()", "weight")), "boundaries", "weight stepped"),
    "one stride for both inputs": (
        example(TRITON_SILU, ("row * up_row", "row * gate_row")),
        "boundaries",
        "gate stepped",
    ),
    "eps ignored": (example(NORM, ("hidden + eps)", "hidden + 1e-6f)")), "boundaries", "another eps"),
    "only two dimensions": (
        example(NORM, ("x.numel() // hidden", "len(x.view(-1, hidden)[: len(x)])")),
        "boundaries",
        "leading",
    ),
    "raises on no tokens": (
        wrapped(NORM, "def entry(x, *a):\n    assert x.numel()\n    return right(x, *a)"),
        "boundaries",
        "no tokens",
    ),
    "wrong at its declared limit": (
        example(
            NORM,
            ("deterministic = true", "deterministic = true\ndims.hidden.max = 301"),
            ("squares += x[i] * x[i];", "squares += i < 300 ? x[i] * x[i] : 0;"),
        ),
        "boundaries",
        "hidden=301",
    ),
    "wrong for a declared dtype": (
        wrapped(NORM, "entry = lambda x, w, eps: right(x.float(), w.float(), eps)", ('"float32"', '"float32", "fp16"')),
        "parity",
        "float16",
    ),
    "squares in float16": (
        example(
            TRITON_NORM, ("tl.sum(values * values)", "tl.sum((values * values).to(y.dtype.element_ty).to(tl.float32))")
        ),
        "numerics",
        "float16",
    ),
    "eps as a floor": (
        example(NORM, ("squares / hidden + eps", "squares / hidden + (squares / hidden > 1e-7f ? eps : 10 * eps)")),
        "numerics",
        "tiny values",
    ),
    "exp overflows": (
        example(SILU, ("gate[i] / (1 + expf(-gate[i]))", "gate[i] * expf(gate[i]) / (1 + expf(gate[i]))")),
        "numerics",
        "large values",
    ),
    "input changed": (
        example(NORM, (STORE, "y[i] = (((float *)x)[i] *= inverse_rms) * weight[i];")),
        "dispatch",
        "changed its input x",
    ),
    "memory before an input written": (
        example(NORM, ("float squares = 0;", "float squares = ((float *)weight)[-1] = 0;")),
        "dispatch",
        "next to weight",
    ),
    "output is the input": (wrapped(NORM, "entry = lambda x, *a: x.copy_(right(x, *a))"), "dispatch", "shares memory"),
    "one output buffer for each shape": (
        wrapped(
            NORM, "kept = {}\nentry = lambda x, *a: kept.setdefault(x.shape, torch.empty_like(x)).copy_(right(x, *a))"
        ),
        "dispatch",
        "earlier call",
    ),
    "last bit varies": (
        example(
            NORM,
            (
                "float squares = 0;",
                "static int calls; float squares = ++calls % 7 * 1e-7f * hidden * x[0] * x[0] / hidden;",
            ),
        ),
        "determinism",
        "different bits",
    ),
}
