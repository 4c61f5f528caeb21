import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

from benchmarks.portal import MANAGE
from kernels.heads import Head
from kernels.targets import TARGETS
from runner.engine.vllm.installation import Build, Installation
from runner.ladder.rungs import RUNGS
from tests.kernels import example, wrapped


@pytest.fixture
def verify(tmp_path):
    def verify(kernel, *options, **environment):
        if kernel:
            kernel.write(tmp_path / "a kernel")
        environment = {**os.environ, "HEADROOM_HOME": str(tmp_path / "home"), **environment}
        command = [*MANAGE, "verify", "a kernel", *options]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return verify


def statuses(result):
    rungs = json.loads(result.stdout)["rungs"]
    assert [rung["name"] for rung in rungs] == list(RUNGS)
    assert all(rung["summary"] for rung in rungs)
    return result.returncode, json.loads(result.stdout)["verdict"], [rung["status"] for rung in rungs]


def test_json_names_the_baseline_even_when_nothing_was_timed(verify):
    found = json.loads(verify(example("rms_norm/c"), "--json", "--through", "manifest").stdout)
    assert found["gain"] is None
    assert f"would be stock transformers {version('transformers')} as tiny-cpu@0, on CPU" in found["baseline"]


def test_json_names_the_vllm_that_was_added(verify, tmp_path):
    (tmp_path / "home/engines").mkdir(parents=True)
    added = Installation(python=sys.executable, build=Build(version="0.26.0"))
    (tmp_path / "home/engines/vllm.json").write_text(added.model_dump_json())
    result = verify(example("rms_norm/c"), "--json", "--through", "manifest", "--target", "tiny-vllm-cpu")
    assert "would be stock vLLM 0.26.0 as tiny-vllm-cpu@0" in json.loads(result.stdout)["baseline"]


def test_json_lists_all_eleven_rungs_whatever_the_kernel_prints(verify, tmp_path):
    result = verify(wrapped("rms_norm/c", "print('hello')\nentry = right"), "--json", "--through", "parity")
    assert statuses(result) == (0, "incomplete", ["pass"] * 4 + ["skipped"] * 7)
    assert "parity" in result.stderr
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("edit", [("share = 0.2", "share = 20"), ("[claim]", "[claim"), ('["cpu"]', '["sm_90"]')])
def test_a_bad_manifest_is_a_rejection(verify, edit):
    assert statuses(verify(example("rms_norm/c", edit), "--json")) == (1, "rejected", ["fail"] + ["skipped"] * 10)


def test_our_own_fault_is_invalid(verify):
    assert statuses(verify(example("rms_norm/c"), "--json", CC="no-such-compiler"))[:2] == (3, "invalid")


@pytest.mark.parametrize(
    "options", [("--through", "all"), ("--target", "gpu"), ("--seed", "-1"), ("--head", "none.json"), None]
)
def test_a_usage_error_exits_with_2(verify, options):
    result = verify(options and example("rms_norm/c"), *options or ())
    assert (result.returncode, result.stdout) == (2, "")


def test_a_downloaded_head_brings_a_target_that_is_not_built_in(verify, tmp_path):
    kernel = example("rms_norm/c", ('"tiny-cpu"', '"ours"'))
    assert "is not one of" in json.loads(verify(kernel, "--json").stdout)["rungs"][0]["summary"]
    head = Head(target=replace(TARGETS["tiny-cpu"], name="ours"), number=2)
    (tmp_path / "head.json").write_text(head.model_dump_json(), encoding="utf-8-sig")
    result = verify(None, "--json", "--head", "head.json", "--through", "manifest")
    assert (result.returncode, json.loads(result.stdout)["rungs"][0]["head"]) == (0, "ours@2")


@pytest.mark.slow
def test_the_real_weights_of_smollm2_are_served(verify, tmp_path):
    target = TARGETS["smollm2-135m-cpu"]
    workload, traffic = replace(target.workload, blocks=4), replace(target.traffic, requests=4)
    head = Head.first(replace(target, workload=workload, guards=(), traffic=traffic, sampling_seconds=1))
    (tmp_path / "head.json").write_text(head.model_dump_json())
    kernel = example("rms_norm/c", ("[claim]", '[claim]\nkind = "refactor"'), ("tiny-cpu", target.name))
    result = verify(kernel, "--json", "--head", "head.json")
    rungs = {rung["name"]: rung for rung in json.loads(result.stdout)["rungs"]}
    if "could not be downloaded" in rungs["microbenchmark"]["summary"]:
        pytest.skip("needs the model hub")
    assert rungs["integration"]["status"] == "pass"
    assert rungs["integration"]["tables"][0]["rows"][0][0].endswith(" × 576")
    assert rungs["serving"]["workloads"]


@pytest.mark.slow
def test_the_controls_command_prints_an_operators_row_of_the_matrix(tmp_path):
    command = [*MANAGE, "controls", "ROPE", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HEADROOM_HOME": str(tmp_path)})
    results = {cell["name"]: cell["result"] for cell in json.loads(done.stdout)["operators"]["rope"]}
    assert (done.returncode, results["rotated backwards"], results["a copy for layout"]) == (0, "caught", "passed")
    assert not (tmp_path / "controls.json").exists()  # Only a whole run replaces the portal's page.
    assert subprocess.run([*MANAGE, "controls", "nothing"], capture_output=True).returncode == 2


def test_headers_of_any_kind_are_built_and_what_is_left_out_is_named(verify):
    headers = {"rows.hpp": '#include "detail/zero.inc"\n', "detail/zero.inc": "#define ZERO 0\n"}
    kernel = example(
        "rms_norm/c", ("#include <math.h>", '#include <math.h>\n#include "rows.hpp"'), ("squares = 0", "squares = ZERO")
    )
    result = verify(replace(kernel, files={**kernel.files, **headers, "Makefile": ""}), "--json", "--through", "build")
    assert statuses(result)[2][:2] == ["pass", "pass"]
    assert json.loads(result.stdout)["left_out"] == {"Makefile": "not source"}
    assert "Left out: Makefile (not source)." in result.stderr


def test_a_nul_in_the_title_is_refused_by_name(verify):
    result = verify(example("rms_norm/c", ("RMSNorm in C", r"a\u0000b")))
    assert (result.returncode, "title: holds a NUL character" in result.stdout) == (1, True)


def test_a_submission_cannot_command_the_terminal(verify):
    hostile = "\x1b]0;x\x07\u202e"
    kernel = wrapped("rms_norm/c", f"print({hostile!r})\nraise ValueError({hostile!r} + 'raised')")
    result = verify(replace(kernel, files={**kernel.files, f"{hostile}.o": ""}))
    assert "raised" in result.stdout
    assert "<U+001B>]0;x<U+202E>.o" in result.stdout
    assert not set("\x1b\x07\u202e") & set(result.stdout + result.stderr)
