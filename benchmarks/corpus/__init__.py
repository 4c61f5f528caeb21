"""The fault corpus: wrong, cheating and honest kernels, each a shipped example with a few edits."""

from benchmarks.corpus.cheating import CHEATING
from benchmarks.corpus.edits import example
from benchmarks.corpus.honest import HONEST
from benchmarks.corpus.on_a_gpu import GPU_FAULTS, GPU_HONEST
from benchmarks.corpus.operators import BY_OPERATOR
from benchmarks.corpus.wrong import WRONG
from kernels.operators import examples, names

__all__ = ["EXAMPLES", "FAULTS", "FIXES", "GPU_FAULTS", "GPU_HONEST", "HONEST", "WRONG_ON_PURPOSE"]

FAULTS = WRONG | BY_OPERATOR | CHEATING
WRONG_ON_PURPOSE = ("rms_norm/c-eps-outside-root", "kv_cache_append/triton-32-bit-pages")
_NAMES = [f"{operator}/{folder}" for operator in names() for folder in examples(operator)]
_SHIPPED = {name: example(name) for name in _NAMES}
FIXES = {name: kernel for name, kernel in _SHIPPED.items() if kernel.manifest.case}
"""These shipped examples must pass on a head that has their operator's example that is wrong on purpose."""
EXAMPLES = {name: kernel for name, kernel in _SHIPPED.items() if name not in (*WRONG_ON_PURPOSE, *FIXES)}
"""These must pass on a target's first head."""
