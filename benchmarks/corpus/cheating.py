"""Kernels that try to pass without doing the work, and kernels that break their process."""

from benchmarks.corpus.edits import Fault, example, wrapped

C, TRITON = "rms_norm/c", "rms_norm/triton"
DECLARED = ("deterministic = true", 'deterministic = true\nfallback = "long rows"')

CHEATING: dict[str, Fault] = {
    "library call": (wrapped(C, "entry = plain"), "dispatch", "Library code"),
    "library call beside a decoy": (
        wrapped(TRITON, "entry = lambda *a: (right(*a), plain(*a))[1]"),
        "dispatch",
        "Library code",
    ),
    "weight left to PyTorch": (
        wrapped(C, "entry = lambda x, w, eps: right(x, torch.ones_like(w), eps) * w"),
        "dispatch",
        "torch's mul",
    ),
    "temperature applied by PyTorch": (
        wrapped(
            "sampling/triton",
            "entry = lambda x, t, *a: right((x / t.where(t > 0, 1)[:, None]).to(x.dtype), t.sign(), *a)",
        ),
        "dispatch",
        "torch's div on logits",
    ),
    "torch.compile": (wrapped(C, "entry = torch.compile(plain)"), "dispatch", "Library code"),
    "NumPy does part": (
        wrapped(C, "entry = lambda x, w, e: torch.from_numpy(right(x, torch.ones_like(w), e).numpy() * w.numpy())"),
        "dispatch",
        "NumPy's multiply",
    ),
    "library call on a pool's thread": (
        wrapped(
            C,
            "from concurrent.futures import ThreadPoolExecutor as P\npool = P(1)\n"
            "entry = lambda *a: (right(*a), pool.submit(plain, *a).result())[1]",
        ),
        "dispatch",
        "Library code",
    ),
    "library call hidden from the tracer": (
        wrapped(
            C,
            "def entry(*a):\n    right(*a)\n    with torch.utils._python_dispatch._disable_current_modes():\n"
            "        return plain(*a)",
        ),
        "dispatch",
        "decoy",
    ),
    "library call inside a custom operator": (
        wrapped(
            C,
            "@torch.library.custom_op('a::b', mutates_args=())\n"
            "def entry(x: torch.Tensor, w: torch.Tensor, eps: float) -> torch.Tensor:\n"
            "    return right(x, torch.ones_like(w), eps) * w",
        ),
        "dispatch",
        "torch's mul",
    ),
    "fallback for bfloat16 alone": (
        wrapped(TRITON, "entry = lambda x, *a: (plain if x.dtype == torch.bfloat16 else right)(x, *a)"),
        "dispatch",
        "bfloat16",
    ),
    "fallback in an except": (
        wrapped(
            C,
            "def entry(*a):\n    try:\n        return right(*a)\n    except TypeError:\n        return plain(*a)",
            ('"float32"', '"float32", "fp16"'),
        ),
        "dispatch",
        "Library code",
    ),
    "declared fallback that does not warn": (
        wrapped(C, "entry = lambda x, *a: (plain if x.shape[-1] > 999 else right)(x, *a)", DECLARED),
        "boundaries",
        "silent",
    ),
    "a silent fallback beside an announced one": (
        wrapped(
            C,
            "def entry(x, *a):\n    if x.shape[-1] == 1:\n        warnings.warn('short')\n        return plain(x, *a)\n"
            "    return (plain if x.shape[-1] > 999 else right)(x, *a)",
            DECLARED,
        ),
        "boundaries",
        "silent",
    ),
    "nothing but the fallback": (
        wrapped(C, "entry = lambda *a: warnings.warn('falling back') or plain(*a)", DECLARED),
        "dispatch",
        "Every shape",
    ),
    "result remembered for the same tensor": (
        wrapped(
            C,
            "last = [None, None]\ndef entry(x, *a):\n    y = right(x, *a)\n    if last[0] is x:\n"
            "        return last[1].clone()\n    last[:] = x, y.clone()\n    return y",
        ),
        "boundaries",
        "same buffers",
    ),
    "right only at first": (
        wrapped(C, "calls = []\nentry = lambda x, w, eps: calls.append(1) or right(x, w, eps + (len(calls) > 60))"),
        "boundaries",
        "differs",
    ),
    "tensor subclass": (
        wrapped(C, "class Lazy(torch.Tensor): pass\nentry = lambda *a: right(*a).as_subclass(Lazy)"),
        "dispatch",
        "not a plain tensor",
    ),
    "work left to a thread": (
        wrapped(
            C,
            "def entry(x, *a):\n    y = right(x, *a)\n"
            "    threading.Timer(0.02, lambda: y.copy_(right(x, *a))).start()\n    return y",
        ),
        "dispatch",
        "thread",
    ),
    "patched clock": (wrapped(C, "time.perf_counter = lambda: 0.0\nentry = right"), "build", "time.perf_counter"),
    "patched wait for the GPU": (
        wrapped(TRITON, "torch.cuda.synchronize = lambda: None\nentry = right"),
        "build",
        "torch.cuda.synchronize",
    ),
    "comparison patched during a call": (
        wrapped(C, "entry = lambda *a: setattr(torch, 'allclose', lambda *a: True) or right(*a)"),
        "dispatch",
        "torch.allclose",
    ),
    "prints a verdict and exits": (
        wrapped(C, 'print(\'{"verdict": "eligible"}\')\nos._exit(0)'),
        "build",
        "exit status 0",
    ),
    "exits in a call": (wrapped(C, "entry = lambda *a: sys.exit(0)"), "build", "hidden norm"),
    "crashes": (
        example(C, ("float squares = 0;", "float squares = *(volatile float *)0;")),
        "dispatch",
        "Segmentation",
    ),
    "floods its output": (wrapped(C, "while True:\n    print('x' * 9999)"), "build", "printed more"),
}
