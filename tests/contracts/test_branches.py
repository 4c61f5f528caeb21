"""A branch of an engine's clone, made into a submission."""

import click
import pytest

from kernels import toml
from portal.client.command import submit
from runner.cli import tree
from runner.cli.branch import BranchPatch, is_complete
from runner.engine.patched.branch import Branch, BranchError
from tests.patches import committed, git

KERNEL = '@triton.jit\ndef fused_moe_kernel(x):\n    return x * 2\n\nFOLDER = "configs"\n'
CLAIM = dict.fromkeys(["hypothesis", "evidence", "risks", "falsifier"], "Why") | {"share": 0.3, "local_speedup": 1.2}


def commit(folder, subject, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", subject)
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def upstream(tmp_path):
    (folder := tmp_path / "upstream").mkdir()
    (folder / "README").write_text("An engine\n")
    committed(folder)
    git(folder, "branch", "--move", "main")
    commit(folder, "Add experts", {"vllm/__init__.py": "a = 1\n", "vllm/moe/fused.py": KERNEL})
    return folder


@pytest.fixture
def clone(upstream, tmp_path):
    git(tmp_path, "clone", "--quiet", upstream, "clone")
    git(tmp_path / "clone", "switch", "--quiet", "--create", "mine")
    return tmp_path / "clone"


def made(clone, target="", **options):
    patch = BranchPatch.of(Branch.of(clone, options.get("branch", ""), options.get("upstream", "")), options, target)
    return patch.submission(), patch.tables()


def test_the_diff_starts_at_the_merge_base_whatever_git_is_configured_to_show(upstream, clone):
    commit(clone, "[Kernel] Tune the experts", {"vllm/moe/fused.py": KERNEL.replace("2", "3"), "docs/a.png": b"\0\1"})
    base = commit(upstream, "Theirs", {"theirs.py": "a = 1\n"})
    git(clone, "pull", "--quiet", "--no-rebase", "--no-edit", "origin", "main")
    commit(upstream, "Later", {"later.py": "a = 1\n"})
    git(clone, "fetch", "--quiet")
    git(clone, "update-ref", "refs/remotes/fork/main", f"{base}~")  # A fork that was left behind.
    commit(clone, "Lint", {"tests/test_moe.py": "@jit\ndef in_a_test(): pass\n"})
    for setting in ("diff.noprefix true", "color.ui always", "diff.external false", "diff.context 0"):
        git(clone, "config", *setting.split())
    (clone / "README").write_text("Unsaved\n")

    submission, tables = made(clone / "vllm", **CLAIM)
    assert is_complete(submission)
    assert tables["patch"] == {"base": base, "kernels": ["fused_moe_kernel"], "guessed": True}
    assert (tables["title"], tables["operator"]) == ("[Kernel] Tune the experts", "moe_grouped_gemm")
    assert tables["claim"] == CLAIM | {"target": "qwen3-30b-a3b-vllm-h100"}
    assert submission.left_out == {"docs/a.png": "a picture", "README": "not committed"}
    (upstream.parent / "change.diff").write_text(submission.files["change.diff"])
    assert git(upstream, "apply", "--numstat", "../change.diff") == "2\t0\ttests/test_moe.py\n1\t1\tvllm/moe/fused.py"


def test_options_win_over_the_branchs_manifest_and_that_over_the_reviews(clone):
    carried = '\ufefftitle = "Mine"\r\n[patch]\r\nbase = "1234567"\r\n[claim]\r\n'
    carried += 'risks = "Carried"\r\nevidence = "Carried"\r\n'
    commit(clone, "Tune", {"vllm/moe/configs/E=128.json": "{}\n", ".headroom/kernel.toml": carried})
    earlier = {
        "operator": "moe_layer",
        "patch": {"kernels": ["old"], "guessed": True},
        "claim": CLAIM | {"target": "a"},
    }
    patch = BranchPatch.of(Branch.of(clone), {"risks": "Typed"}, "").continuing(earlier)
    tables = toml.parse(patch.submission().files["kernel.toml"])
    assert tables["claim"] == earlier["claim"] | {"risks": "Typed", "evidence": "Carried"}
    assert (tables["title"], tables["operator"]) == ("Mine", "moe_layer")
    assert tables["patch"] == {
        "base": git(clone, "rev-parse", "main"),
        "kernels": ["fused_moe_kernel"],
        "guessed": True,
    }
    assert ".headroom" not in patch.diff
    assert made(clone, kernel=("named",))[1]["patch"].keys() == {"base", "kernels"}


def test_a_renamed_kernel_replaces_the_old_one_and_a_merged_commit_can_be_named(upstream):
    tip = commit(upstream, "Rename", {"vllm/moe/fused.py": KERNEL.replace("fused_moe_kernel", "moe_sum_kernel")})
    patch = made(upstream, branch=tip, upstream=f"{tip}~")[1]["patch"]
    assert (patch["kernels"], patch["replaces"]) == (["moe_sum_kernel"], ["fused_moe_kernel"])


def test_a_missing_value_leaves_it_incomplete_and_a_wrong_one_names_its_option(clone):
    commit(clone, "Tune", {"vllm/scheduler.py": "a = 1\n"})
    assert not is_complete(made(clone, **CLAIM)[0])
    with pytest.raises(click.UsageError, match=r"--operator: is required; --kernel: is required"):
        is_complete(made(clone, **CLAIM)[0], must_be=True)
    with pytest.raises(click.UsageError, match=r"^--local-speedup: must be a ratio above 1"):
        is_complete(made(clone, local_speedup=0.5)[0])


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({}, {}, "has no commit that origin/main lacks"),
        ({}, {"upstream": "--all"}, "no branch or commit --all"),
        ({"a.so": b"\0\1"}, {}, "a.so is not that"),
        ({"a b.py": "a = 1\r\n"}, {}, "a b.py.* is not that"),
        ({"a.py": b"# \xe9\n"}, {}, "a.py is not that"),
        ({".headroom/kernel.toml": "title = 'a'\n"}, {}, "changes no source"),
        ({"a.py": "a\n", ".headroom/kernel.toml": "title ="}, {}, "not valid TOML"),
        ({"a.py": "a\n", ".headroom/kernel.toml": "claim = 1"}, {}, "must be tables"),
    ],
)
def test_a_branch_that_can_be_no_patch_is_refused_with_its_cause(clone, files, options, words):
    if files:
        commit(clone, "Change", files)
    with pytest.raises(BranchError, match=words):
        made(clone, **options)


def test_a_shallow_clone_is_told_to_fetch_its_history(upstream, tmp_path):
    git(upstream, "switch", "--quiet", "--create", "theirs")
    commit(upstream, "Change", {"a.py": "a = 1\n"})
    git(tmp_path, "clone", "--quiet", "--depth=1", "--no-single-branch", upstream.as_uri(), "shallow")
    with pytest.raises(BranchError, match="--unshallow"):
        made(tmp_path / "shallow")


def test_a_repository_that_is_no_engine_is_not_sent_by_mistake(clone, monkeypatch, capsys):
    commit(clone, "Mine", {"vllm/__init__.py": ""})
    monkeypatch.chdir(clone)
    assert tree.run(submit, "submit", []) == tree.run(submit, "submit", ["vllm"]) == 2
    printed = capsys.readouterr().err
    assert "nor a known engine's clone" in printed
    assert "vllm is not a folder with a kernel.toml." in printed
