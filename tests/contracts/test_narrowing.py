import pytest

from kernels import cases, operators
from kernels.envelope import Limits
from kernels.envelope_text import with_envelope
from kernels.manifest import parse_manifest
from kernels.narrowing import Narrower
from kernels.planner import Planner
from kernels.size_budget import budget_for
from kernels.size_search import SizeSearch
from kernels.targets import TARGETS
from tests.kernels import example

MANIFEST = """title = "t"  # Mine.
operator = "{}"
language = "triton"
entry = "k.py:k"

[envelope]
dtypes = ["bfloat16", "float16", "float32"]
layouts = ["strided"]
hardware = ["sm_90"]
"""


def narrowed(operator, is_right, target="qwen3-8b-vllm-h100", limits=cases.GPU):
    """Narrow until a kernel that is right where `is_right` says has no failing case. Return what changed."""
    first = manifest = parse_manifest(MANIFEST.format(operator), needs_claim=False)
    edges = operators.contract(operator).edge_sizes(TARGETS[target])
    for _ in range(8):
        planner = Planner(manifest.spec, manifest.envelope, TARGETS[target], limits, seed=0)
        probes = [probe.case for probe in SizeSearch(planner, budget_for(limits)).probes()]
        planned = filter(planner.can_judge, [*planner.parity(), *planner.boundaries(edges), *probes])
        if not (failed := next((case for case in planned if not is_right(case)), None)):
            before = first.envelope.model_dump(mode="json", exclude_defaults=True)
            after = manifest.envelope.model_dump(mode="json", exclude_defaults=True)
            return {key: value for key, value in after.items() if before.get(key) != value}
        passes = lambda case, planner=planner: is_right(case) if planner.can_judge(case) else None  # noqa: E731
        if not (envelope := Narrower(manifest, planner, passes).without(failed)):
            return None
        manifest = manifest.model_copy(update={"envelope": envelope})
    pytest.fail(f"It does not settle: {manifest.envelope}")


def size(dim, holds):
    return lambda case: holds(case.sizes.get(dim, 1))


@pytest.mark.parametrize("limits", [cases.GPU, cases.INTERPRETER], ids=["gpu", "interpreter"])
@pytest.mark.parametrize(
    ("operator", "is_right", "expected"),
    [
        ("rms_norm", lambda case: case.layout == "contiguous", {"layouts": ["contiguous"]}),
        ("rms_norm", lambda case: case.layout != "strided", {"layouts": ["contiguous", "rows"]}),
        ("silu_mul", lambda case: not case.is_misaligned, {"aligned": True}),
        ("rope", lambda case: case.dtype != "float32", {"dtypes": ["bfloat16", "float16"]}),
        ("rms_norm", size("hidden", lambda n: n <= 8192), {"dims": {"hidden": {"max": 8192}}}),
        ("rms_norm", size("hidden", lambda n: n <= 5000), {"dims": {"hidden": {"max": 5000}}}),
        ("rms_norm", size("hidden", lambda n: n >= 24), {"dims": {"hidden": {"min": 24}}}),
        ("rms_norm", size("hidden", lambda n: n % 16 == 0), {"dims": {"hidden": {"multiple_of": 16}}}),
        ("rms_norm", size("tokens", lambda n: n > 0), {"dims": {"tokens": {"min": 1}}}),
        (
            "silu_mul",
            size("intermediate", lambda n: n % 8 == 0 and n <= 2**14),
            {"dims": {"intermediate": {"max": 2**14, "multiple_of": 8}}},
        ),
        (
            "attention",
            size("head_dim", lambda n: n.bit_count() == 1 and 16 <= n <= 128),
            {"dims": {"head_dim": {"one_of": [16, 32, 64, 128]}}},
        ),
        ("rms_norm", lambda case: case.scalars.get("eps", 1e-6) == 1e-6, None),
        ("attention", lambda case: case.layout == "contiguous", None),  # vLLM's caches are views.
        ("attention", size("context", lambda n: n <= 2048), None),  # vLLM replays one graph for every length.
    ],
)
def test_the_limit_is_the_kernels_own(operator, is_right, expected, limits):
    assert narrowed(operator, is_right, limits=limits) == expected


def test_a_served_shape_is_never_given_up():
    assert narrowed("rms_norm", size("hidden", lambda n: n > 128)) is None


def test_a_feature_is_left_out_unless_the_target_uses_it():
    assert narrowed("attention_extended", lambda case: not case.uses(["soft_cap"]), "gpt-oss-20b-vllm-h100") == {
        "without": ["soft_cap"]
    }
    assert narrowed("attention_extended", lambda case: not case.uses(["window"]), "gpt-oss-20b-vllm-h100") is None


def test_a_count_gets_a_max():
    assert narrowed("moe_router", size("k", lambda k: k <= 16), "qwen3-30b-a3b-vllm-h100") == {
        "dims": {"k": {"max": 16}}
    }


def test_offsets_that_wrap_limit_every_factor():
    dims = narrowed("silu_mul", lambda case: case.dims["tokens"] * case.dims["intermediate"] <= 2**31)["dims"]
    assert 2**29 < dims["tokens"]["max"] * dims["intermediate"]["max"] <= 2**31


@pytest.mark.parametrize("name", ["rms_norm/triton", "rms_norm/c", "rope/triton-interleaved"])
def test_a_new_envelope_leaves_the_rest_of_the_manifest_as_it_is(name):
    text = f"# A comment.\n{example(name).files['kernel.toml']}"
    envelope = parse_manifest(text).envelope.model_copy(update={"aligned": True, "dims": {"tokens": Limits(min=1)}})
    edited = with_envelope(text, envelope)
    assert parse_manifest(edited).envelope == envelope
    assert edited.partition("[envelope]")[0] == text.partition("[envelope]")[0]
    assert edited.partition("[claim]")[2] == text.partition("[claim]")[2]


def test_an_envelope_in_dotted_keys_is_replaced_too():
    head, _, keys = MANIFEST.format("rms_norm").partition("[envelope]\n")
    text = head + "".join(f"envelope.{line}\n" for line in keys.splitlines())
    envelope = parse_manifest(text, needs_claim=False).envelope.model_copy(update={"layouts": ("rows",)})
    assert parse_manifest(with_envelope(text, envelope), needs_claim=False).envelope == envelope
