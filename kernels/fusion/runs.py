"""Lists the runs of operators that one kernel may fuse, and says why any other is refused."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise, product

from kernels.families.fp8_spec import QUANTISERS

NORMS = ("rms_norm", "add_rms_norm")
ON_HEADS = ("qk_norm", "qk_norm_rope", "rope")
CACHE_WRITE = "kv_cache_append"
ATTENDING = ("attention", "attention_decode")

_ADD, _MLP, _QKV = ("add_rms_norm",), ("gated_mlp",), ("qkv_projection",)
_TO_THE_CACHE = _QKV, ("qk_norm_rope", "rope"), (CACHE_WRITE,)
_TO_THE_NEXT_LAYER = ("output_projection",), _ADD, _MLP, _ADD
_PATHS = (
    (NORMS, QUANTISERS),
    (("silu_mul", "gelu_mul"), QUANTISERS),
    (NORMS, _MLP),
    (NORMS, *_TO_THE_CACHE),
    (NORMS, _QKV, ("qk_norm",)),
    (*_TO_THE_NEXT_LAYER, *_TO_THE_CACHE),
    (*_TO_THE_NEXT_LAYER, _QKV, ("qk_norm",)),
    ((CACHE_WRITE,), ATTENDING),
)
"""The ways through a decoder layer, with the operators that can stand at each place. Any stretch is a run."""


@cache
def all_runs() -> dict[str, tuple[str, ...]]:
    """Return the operators of each fusion, by its name, the shortest first."""

    def stretches() -> Iterator[tuple[str, ...]]:
        for path in _PATHS:
            for first, last in combinations(range(len(path)), 2):
                yield from product(*path[first : last + 1])

    return {"+".join(run): run for run in sorted(stretches(), key=len)}


def name_of(operators: Sequence[str]) -> str:
    """Return the one name of a run, however its operators are listed. `qk_norm` with `rope` is an operator itself."""
    return f"+{'+'.join(operators)}+".replace("+qk_norm+rope+", "+qk_norm_rope+")[1:-1]


def refusal(name: str) -> str:
    """Say why these operators are no run, and which ones would be."""
    operators, pairs = name.split("+"), [run for run in all_runs().values() if len(run) == 2]
    if set(operators) & set(ATTENDING):
        return (
            f"of its neighbours, attention can be fused only with {CACHE_WRITE}, which comes before it. "
            "vLLM splits its compiled graph round those two, so the others have no seat beside them"
        )
    for first, second in pairwise(operators):
        if (first, second) not in pairs:
            after = _listed(["rope"] * (first == "qk_norm") + [b for a, b in pairs if a == first])
            before = _listed(["qk_norm"] * (second == "rope") + [a for a, b in pairs if b == second])
            return (
                f"no engine has one seat for {first} and then {second}. "
                f"In a fusion {first} is followed by {after}, and {second} follows {before}"
            )
    known = max(count for count in range(2, len(operators)) if "+".join(operators[:count]) in all_runs())
    start = tuple(operators[:known])
    after = _listed([run[-1] for run in all_runs().values() if run[:-1] == start])
    return f"in a decoder layer {' + '.join(start)} is followed by {after}, and not by {operators[known]}"


def _listed(operators: Sequence[str]) -> str:
    *others, last = operators or ["no other seat"]
    return f"{', '.join(others)} or {last}" if others else last
