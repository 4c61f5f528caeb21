import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from kernels.default_target import default_target
from kernels.manifest import ManifestError, parse_manifest
from kernels.submission import from_texts
from runner.cli.verify import verify
from tests.kernels import example


def unclaimed(name, *edits, claim=""):
    files = dict(example(name, *edits).files)
    files["kernel.toml"] = files["kernel.toml"].partition("[claim]")[0] + claim
    return from_texts(files.items())


def local(kernel):
    return replace(kernel, needs_claim=False).manifest


def run(kernel, folder, *options):
    kernel.write(folder)
    result = CliRunner().invoke(verify, [str(folder), "--json", *options], standalone_mode=False)
    return result.return_value, json.loads(result.stdout)


@pytest.mark.slow
def test_the_checks_run_and_the_timed_rungs_say_what_is_missing(tmp_path):
    status, found = run(unclaimed("silu_mul/c"), tmp_path, "--target", "tiny-cpu")
    assert (status, found["verdict"]) == (0, "incomplete")
    assert [rung["status"] for rung in found["rungs"]] == ["pass"] * 8 + ["skipped"] * 3
    assert "[claim] with target, hypothesis" in found["rungs"][8]["summary"]


def test_a_claim_may_name_only_its_target(tmp_path):
    kernel = unclaimed("rms_norm/c", claim='[claim]\ntarget = "Tiny-MoE-CPU"')
    status, found = run(kernel, tmp_path, "--through", "manifest")
    assert (status, found["rungs"][0]["status"]) == (0, "pass")
    assert "tiny-moe-cpu serves" in found["rungs"][0]["summary"]


def test_a_claim_that_is_begun_must_be_finished(tmp_path):
    status, found = run(unclaimed("rms_norm/c", claim='[claim]\ntarget = "tiny-cpu"\nshare = 0.2'), tmp_path)
    assert status == 1
    assert "claim.hypothesis: is required" in found["rungs"][0]["summary"]


@pytest.mark.parametrize("claim", ["", '[claim]\ntarget = "tiny-cpu"'])
def test_everywhere_else_a_claim_is_required(claim):
    with pytest.raises(ManifestError, match=r"claim.*is required"):
        _ = unclaimed("rms_norm/c", claim=claim).manifest


def test_a_child_reads_the_same_manifest():
    manifest = local(unclaimed("rms_norm/c", claim='[claim]\nkind = "refactor"'))
    assert parse_manifest(manifest.to_toml(), needs_claim=False) == manifest


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("rms_norm/triton", "qwen3-8b-vllm-h100"),
        ("rms_norm/triton-one-plus-weight", "qwen3.5-35b-a3b-vllm-h100"),
        ("moe_layer/triton", "qwen3-30b-a3b-vllm-h100"),
        ("rms_norm/c", "smollm2-135m-cpu"),
    ],
)
def test_the_target_is_the_first_that_would_call_the_kernel(name, target):
    assert default_target(local(unclaimed(name))).name == target


def test_when_no_target_would_call_it_the_reason_is_given():
    with pytest.raises(ManifestError, match=r"needs 'sm_90' listed.*--target"):
        default_target(local(unclaimed("rms_norm/triton", ("sm_90", "sm_80"))))
