"""The commands in a review's Markdown that repeat its comparison without Headroom."""

import io
import json
import re
import shlex
import subprocess
import zipfile
from dataclasses import replace

import pytest

from kernels.config_model import model_of
from kernels.targets import TARGETS, Workload
from portal import workflow
from portal.reviews.models import Move
from portal.workflow import jobs, targets
from runner.engine.vllm.recipe import Download, Recipe, Wheels
from tests.evidence import ladder_records
from tests.kernels import example
from tests.patches import FASTER, diff_of, git, patch
from tests.recipes import calls_of, option
from tests.runners import new_claim

BASE = "c0ffee" * 6 + "c0de"
IN_VLLM = {name: each for name, each in TARGETS.items() if each.seats_in_vllm}


def blocks_of(client, review):
    markdown = client.get(f"/api/v1/reviews/{review}/export").json()["markdown"]
    return [block for _, block in re.findall(r"^(`{3,})sh\n(.*?)\n\1$", markdown, re.DOTALL | re.MULTILINE)]


@pytest.mark.parametrize("name", IN_VLLM)
def test_both_sides_serve_the_targets_model_and_get_its_workload_and_sampling(name, tmp_path):
    target = IN_VLLM[name]
    recipe = Recipe(target, Wheels("", "a.whl", "0.26.0"))
    serve, bench, second, again = calls_of(f"{recipe.model()}\n{recipe.speed()}", tmp_path)
    assert (serve, bench[:-1]) == (second, again[:-1])
    assert (serve[:2], bench[:3], option(bench, "--model")) == (["vllm", "serve"], ["vllm", "bench", "serve"], serve[2])
    assert (option(serve, "--dtype"), "--enforce-eager" in serve) == (target.dtype, not target.compiles)
    assert set(target.engine_flags) <= set(serve)
    sizes = (int(option(bench, f"--{each}")) for each in ("max-concurrency", "random-input-len", "random-output-len"))
    assert Workload(*sizes, target.workload.blocks) == target.workload
    assert [option(bench, f"--{each}") for each in ("temperature", "top-k", "top-p")] == ["0.7", "20", "0.8"]
    if serve[2] == "model":
        written = model_of(json.loads((tmp_path / "model/config.json").read_text()))
        assert (written.stack, written.quantisation) == (target.model.stack, target.model.quantisation)
    assert (serve[2] == "model") == (bool(target.sliced_from) or "tiny" in name)


def test_a_kernels_sides_are_the_wheels_that_were_timed(admin_user, admin_client, runner):
    def kernel(name):
        return workflow.submit(example(name, ("tiny-cpu", "tiny-vllm-cpu")), admin_user)

    def wheels():
        addresses = re.findall(r"--target (\w+) '?http://[^/]+([^'\s]+)", blocks_of(admin_client, 2)[0])
        return {side: admin_client.get(address) for side, address in addresses}

    seated = kernel("silu_mul/c")
    jobs.cancel(seated.jobs.all())
    Move.objects.create(target_name="tiny-vllm-cpu", number=1, revision=seated, by=admin_user)
    revision = kernel("rms_norm/c")
    assert wheels()["candidate"].status_code == 404
    attempt = jobs.assign(runner, new_claim())
    about = {"submission": revision.submission_id, "target": "tiny-vllm-cpu", "head": attempt.job.head}
    for record in ladder_records(hardware="cpu", **about)[:8]:
        jobs.record(attempt, record)
    names = {side: " ".join(zipfile.ZipFile(io.BytesIO(each.content)).namelist()) for side, each in wheels().items()}
    assert {side: set(re.findall(r"kernels/(\w+)/", each)) for side, each in names.items()} == {
        "baseline": {"01_silu_mul"},
        "candidate": {"01_silu_mul", "02_rms_norm"},
    }


@pytest.mark.parametrize(("path", "borrows"), [("vllm/norm.py", True), ("csrc/norm.cu", False)])
def test_a_patchs_sides_are_its_base_without_and_with_its_diff(admin_user, admin_client, path, borrows):
    diff = diff_of((path, "", "new\n"))
    workflow.submit(patch(diff, BASE, target="qwen3-30b-a3b-vllm-h100"), admin_user)
    install, speed, accuracy = blocks_of(admin_client, 1)
    assert f"checkout --detach {BASE}" in install
    assert ("VLLM_USE_PRECOMPILED=1" in install) is borrows
    assert admin_client.get(re.search(r"http://[^/]+(\S+) \| git -C candidate apply", install)[1]).text == diff
    assert "vllm bench serve --model Qwen/Qwen3-30B-A3B" in speed
    assert "MODEL=Qwen/Qwen3-30B-A3B" in accuracy
    assert subprocess.run(["sh", "-n"], input=install, text=True, check=False).returncode == 0


def test_a_librarys_diff_is_applied_where_pip_has_put_its_files(tmp_path):
    site = tmp_path / "candidate/.venv/lib/python3.12/site-packages"
    (site / "flashinfer/data/include").mkdir(parents=True)
    git(tmp_path / "candidate", "init", "--quiet")
    paths = ["README.md", "flashinfer/decode.py", "include/norm.cuh"]
    (tmp_path / "change.diff").write_text(diff_of(*((path, "", "new\n") for path in paths)))
    commands = Download((tmp_path / "change.diff").as_uri(), paths, "flashinfer").apply("candidate")
    subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=tmp_path, check=True)
    written = {str(path.relative_to(site)) for path in site.rglob("*") if path.is_file()}
    assert written == {"flashinfer/decode.py", "flashinfer/data/include/norm.cuh"}


def test_a_users_text_stays_text_in_the_commands(admin_user, admin_client, tmp_path):
    hostile = "``` $(touch ran) `touch ran` '\nEND\n"
    like = TARGETS["tiny-glm-vllm-cpu"]
    flag = f"--compilation-config={json.dumps({'note': hostile}, separators=(',', ':'))}"
    model = model_of(like.model.config | {"note": hostile}, "mine")
    targets.make(replace(like, name="mine", model=model, engine_flags=(flag,)), admin_user)
    workflow.submit(patch(diff_of(FASTER), BASE, target="mine"), admin_user)
    _, *blocks = blocks_of(admin_client, 1)
    calls = calls_of("\n".join([f"MODEL={shlex.quote('a b')}", *blocks]), tmp_path)
    assert [flag in each for each in calls if each[1] == "serve"] == [True] * 4
    assert json.loads((tmp_path / "model/config.json").read_text())["note"] == hostile
    assert not (tmp_path / "ran").exists()


def test_another_engines_review_gets_no_commands_for_vllm(admin_user, admin_client):
    workflow.submit(example("rms_norm/c"), admin_user)
    assert blocks_of(admin_client, 1) == []
    assert "not served by vLLM" in admin_client.get("/reviews/1/export.md").text
