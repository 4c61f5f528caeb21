import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.envelope import Limits
from kernels.manifest import ManifestError, build_manifest, parse_manifest
from kernels.targets import TARGETS
from tests.kernels import example

TEXT = example("rms_norm/triton").files["kernel.toml"]


def check(manifest):
    manifest.check_serves(manifest.claim.find_target(TARGETS))


def problems(old, new):
    assert old in TEXT
    with pytest.raises(ManifestError) as caught:
        check(parse_manifest(TEXT.replace(old, new)))
    return caught.value.problems


@pytest.mark.parametrize(
    ("old", "new", "key", "words"),
    [
        ('"rms_norm"', '"my_norm"', "operator", "has no [reference]"),
        (
            "[envelope.dims]",
            "variants.one_plus_weight = true\n[envelope.dims]",
            "envelope.variants.one_plus_weight",
            "needs false",
        ),
        (
            "[envelope.dims]",
            "variants.sliding_window = 8\n[envelope.dims]",
            "envelope.variants.sliding_window",
            "not a switch",
        ),
        (
            "[envelope]",
            "reference = {entry='a.py:a', inputs='a.py:b', shapes=[{}]}\n[envelope]",
            "operator",
            "own reference",
        ),
        ("share = 0.03", "share = 13", "claim.share", "0.13 for 13%"),
        ("share = 0.03", "share = nan", "claim.share", "finite"),
        ("share = 0.03", "share = 0,13", "", "line 19"),
        ("share = 0.03", "", "claim.share", "required"),
        ("local_speedup = 1.5", "local_speedup = 0.9", "claim.local_speedup", "above 1"),
        ("risks = ", 'risks = " " # ', "claim.risks", "required"),
        ('"rms_norm"', '"layer_norm"', "operator", "rms_norm"),
        ("qwen3-8b-vllm-h100", "qwen9", "claim.target", "tiny-cpu"),
        ("qwen3-8b-vllm-h100", "a target?", "claim.target", "not the name of a target"),
        ("kernel.py:rms_norm", "../kernel.py:rms_norm", "entry", "Python file"),
        ("deterministic", "determinstic", "envelope.determinstic", "not a known key"),
        ('["sm_90"]', '"sm_90"', "envelope.hardware", "list"),
        ('["sm_90"]', '["sm_80"]', "envelope.hardware", "sm_90"),
        ('["bfloat16", "float16", "float32"]', '["int8"]', "envelope.dtypes", "int8"),
        ('"bfloat16", ', "", "envelope.dtypes", "serves bfloat16"),
        ('"triton"', '"c"', "language", "CPU targets"),
        ("hidden = {", "vocab = {", "envelope.dims", "tokens, hidden"),
        ("max = 16384", "max = 64", "envelope.dims", "covers no shape"),
        ("max = 16384", "min = 9, max = 15, multiple_of = 8", "envelope.dims.hidden", "no size"),
        ("deterministic = true", 'mutates = ["weight"]', "envelope.mutates", "allows x"),
    ],
)
def test_a_problem_is_named_with_its_key(old, new, key, words):
    assert words in problems(old, new)[key]


def test_keywords_may_be_spelt_as_people_type_them():
    typed = TEXT
    for old, new in {'"rms_norm"': '"RMS_Norm "', '"triton"': '"Triton"', "bfloat16": "BF16", "sm_90": "SM90"}.items():
        typed = typed.replace(old, new)
    assert parse_manifest(typed) == parse_manifest(TEXT)


def test_a_fix_needs_no_figures_and_must_only_be_no_slower():
    claim = parse_manifest(TEXT.replace("share = 0.03\nlocal_speedup = 1.5", 'kind = "fix"')).claim
    assert claim.required_gain(TARGETS["qwen3-8b-h100"]) == 0.99


def test_shapes_outside_the_envelope_stay_with_the_head():
    manifest = parse_manifest(TEXT.replace("max = 16384", "min = 1024"))
    assert [shape.label for shape in manifest.covered(TARGETS["qwen3-8b-h100"])] == ["8 × 4096", "1024 × 4096"]


def test_a_manifest_survives_being_written_out():
    assert parse_manifest(parse_manifest(TEXT).to_toml()) == parse_manifest(TEXT)


VALUES = st.recursive(st.booleans() | st.integers() | st.floats() | st.text(max_size=8), st.lists, max_leaves=3)


@settings(derandomize=True, deadline=None)
@given(st.data(), VALUES)
def test_any_value_under_any_key_is_taken_or_refused_with_a_message(data, value):
    tables = tomllib.loads(TEXT)
    table = data.draw(st.sampled_from([tables, tables["envelope"], tables["claim"], tables["envelope"]["dims"]]))
    table[data.draw(st.sampled_from(sorted(table)))] = value
    try:
        outcome = build_manifest(tables).title
    except ManifestError as error:
        outcome = str(error)
    assert outcome


@settings(derandomize=True)
@given(st.integers(0, 40), st.integers(10, 90), st.integers(1, 10), st.integers(1, 200))
def test_the_nearest_size_is_the_closest_admitted_one(low, span, step, wanted):
    limits = Limits(min=low, max=low + span, multiple_of=step)
    best = min(abs(size - wanted) for size in range(1, 200) if limits.admits(size))
    assert limits.admits(limits.nearest(wanted))
    assert abs(limits.nearest(wanted) - wanted) == best


def test_a_target_that_never_calls_the_operator_is_refused_with_one_that_does():
    with pytest.raises(ManifestError, match=r"never calls moe_router\. Choose qwen3-30b-a3b-vllm-h100"):
        example("moe_router/triton").manifest.check_serves(TARGETS["qwen3-8b-h100"])
