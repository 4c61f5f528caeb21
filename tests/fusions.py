"""The fusions that the tests of every operator take in. Between them they have each pair of neighbours."""

from kernels import operators
from kernels.targets import TARGETS, TRANSFORMERS

LONGEST = max(operators.fusions(), key=len)
PAIRS = [
    name
    for name, parts in operators.fusions().items()
    if len(parts) == 2 and any(operators.spec(name).served(target) for target in TARGETS.values())
]
SAMPLE = [*PAIRS, "add_rms_norm+qkv_projection+qk_norm_rope+kv_cache_append"]
IN_TRANSFORMERS = [name for name in PAIRS if TRANSFORMERS in operators.spec(name).seats]
