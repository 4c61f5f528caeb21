"""Which figures of a claim a profile supports, before and after people assign its kernels."""

import json

import pytest

from runner import cli
from runner.profiles.assessment import assess
from tests.contracts.test_profiles import read
from tests.traces import STEP, event, kernel, kernel_sum, launch, mark, ncu, timeline, trace

NAMED = {"nvjet": 400, "flash_fwd": 300, "rms_norm": 200, "gumbel_sample": 100}
NO_SHARE = {
    "one kernel": trace(kernel("rms_norm", 0, 10), kernel("rms_norm", 20, 10)),
    "no kernel": trace(event("gpu_memcpy", "Memcpy HtoD", 0, 10)),
    "only 3 kernels": kernel_sum({"rms_norm": 5, "nvjet": 5, "flash_fwd": 5}),
    "too few kinds": kernel_sum({f"rms_norm<{width}>": 5 for width in range(8)}),
    "One kernel holds 98%": timeline(NAMED | {"rms_norm": 39_200}),
    "no matrix product": timeline({"rms_norm": 5, "rope": 5, "silu_and_mul": 5, "elementwise": 5}),
    "50% of the time is missing": kernel_sum(total=2000),
    "replayed one at a time": ncu(*((name, us, 50) for name, us in STEP.items())),
    "CUDA graphs": kernel_sum(NAMED, {"nvjet": 128 + 145, "flash_fwd": 36, "gumbel_sample": 128}),
    "layers seem to be missing": kernel_sum(NAMED | {"gumbel_sample": 0, "rope": 1}, {"nvjet": 2, "gumbel_sample": 0}),
}


def figures(assessment):
    return {claim.operator: (claim.share, claim.local_speedup) for claim in assessment.claims}


@pytest.mark.parametrize("reason", NO_SHARE)
def test_a_file_without_whole_steps_gives_no_share_whatever_is_assigned(reason):
    breakdown = read(NO_SHARE[reason])
    assessment = assess(breakdown, {0: "lm_head"} if breakdown.kernels else {})
    assert reason in assessment.why_no_share
    assert assessment.graphs_hide_kernels == (reason in ("CUDA graphs", "layers seem to be missing"))
    assert assessment.share_of is None
    assert not any(claim.share for claim in assessment.claims)


@pytest.mark.parametrize(
    ("content", "share_of", "share"),
    [
        (timeline(gap=250), "step", 0.03),
        (trace(mark("decode", 0, 100), kernel("rms_norm", 0, 10), kernel("k", 20, 80)), "step", 0.1),
        (timeline(stall=9000), "kernel_time", 0.06),
        (
            trace(mark("decode", 0, 999), kernel("rms_norm", 0, 10), mark("metadata", 400, 200), kernel("k", 900, 40)),
            "kernel_time",
            0.2,
        ),
        (kernel_sum(), "kernel_time", 0.06),
        (kernel_sum(NAMED, {"nvjet": 145, "flash_fwd": 36, "gumbel_sample": 1}), "kernel_time", 0.2),
    ],
    ids=["a timeline", "a marked step", "a stall", "a stall in the host's work", "a sum", "a sum with graphs' nodes"],
)
def test_whole_steps_give_a_share_or_its_upper_bound(content, share_of, share):
    assessment = assess(read(content))
    assert (assessment.share_of, figures(assessment)["rms_norm"]) == (share_of, (share, None))


def test_one_stall_does_not_say_whether_kernels_are_the_problem():
    words = [assess(read(content)).diagnosis.word for content in (timeline(), timeline(gap=900), timeline(stall=9000))]
    assert words == ["Yes", "No", "Unknown"]


def test_assigning_kernels_gives_the_shares_that_telling_names_would():
    assigned = assess(read(timeline(gap=250)), {0: "rms_norm", 1: "lm_head", 2: "none", 4: "rope"})
    named = assess(read(timeline({"rms_norm": 560, "lm_head": 300, "k": 100, "rope": 40}, gap=1000 / 3)))
    assert (
        figures(assigned) == figures(named) == {"rms_norm": (0.28, None), "lm_head": (0.15, None), "rope": (0.02, None)}
    )
    assert next((row.operator, row.calls, row.is_assigned) for row in assigned.rows) == ("rms_norm", 2, True)
    assert assigned.unmatched == {None: 0.1}


def test_an_assigned_share_keeps_an_interval_that_holds_where_kernels_overlap():
    breakdown = read(trace(mark("decode", 0, 100), kernel("k", 0, 60), kernel("rope", 40, 60)))
    share = next(row.share for row in assess(breakdown, {0: "rms_norm"}).rows if row.operator == "rms_norm")
    assert share.value == pytest.approx(0.5)
    assert share.low <= 0.4 < 0.6 <= share.high


def test_calls_that_the_trace_ties_to_an_operator_stay_there():
    module = event("python_function", "nn.Module: QKVParallelLinear_3", 0, 10)
    calls = kernel("nvjet", 20, 30, correlation=1), kernel("nvjet", 50, 20, correlation=2), kernel("rope", 70, 50)
    breakdown = read(trace(mark("decode", 0, 20), module, launch(2, 1), launch(12, 2), *calls))
    assert assess(breakdown).unmatched == {"gemm": 0.2}
    place = [each.name for each in breakdown.kernels].index("nvjet")
    found = figures(assess(breakdown, {place: "output_projection"}))
    assert found == {"rope": (0.5, None), "qkv_projection": (0.3, None), "output_projection": (0.2, None)}


def test_a_kernel_takes_its_distance_to_its_operator():
    breakdown = read(ncu(("mine", 30, 50), ("gemv_a", 20, 10), ("gemv_b", 10, 50)))
    family = assess(breakdown)
    assert family.claim(family.rows[0], "lm_head").local_speedup is None
    assert figures(assess(breakdown, {0: "rope", 1: "rope", 2: "lm_head"})) == {
        "rope": (None, 2.94),
        "lm_head": (None, 2),
    }


def test_the_command_assigns_kernels_and_says_what_a_file_cannot_give(tmp_path, capsys):
    def run(content, *options):
        (path := tmp_path / "profile").write_text(content)
        return cli.main("headroom", ["profile", str(path), *options]), "".join(capsys.readouterr())

    assert run(kernel_sum())[1].startswith("80.0% of the kernel time is unmatched")
    printed = json.loads(run(kernel_sum(), "--json", "--assign", "MY_FUSED=rope", "--assign", "flash=none")[1])
    assert (printed["claims"][0]["operator"], printed["claims"][0]["share"]) == ("rope", 0.5)
    assert (printed["unmatched_fraction"], printed["kernels"][0]["is_assigned"]) == (0.4, True)
    for rule, message in {"absent=rope": "No kernel's name", "flash=gemm": "not one of", "rope": "then ="}.items():
        status, text = run(kernel_sum(), "--assign", rule)
        assert (status, message in text) == (2, True)
    text = run(ncu(("rms_norm", 7, 25)))[1]
    assert ("cannot show: Any operator's share" in text, "local_speedup = 4.0" in text, "ceiling" in text) == (
        True,
        True,
        False,
    )
