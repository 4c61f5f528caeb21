"""Kernels that live in a package or a repository."""

import json
import os
import subprocess
import sys
import venv

import pytest

from kernels.heads import Head
from kernels.manifest import ManifestError
from kernels.source import to_read
from kernels.submission import SubmissionError, from_folder
from kernels.targets import TARGETS
from runner.export.runtime.importing import import_entry
from runner.export.wheel import package_of
from runner.results.evidence import Status
from runner.source import environments
from runner.source.choice import require_in_engine
from runner.source.gather import read_folder
from runner.system.errors import CannotJudge, MissingPackage
from tests.kernels import HAS_HOPPER, assert_rejected, run_rungs
from tests.libraries import ADAPTER, LIBRARY, adapter, commit, write

CALLED = {"kernel.toml", "adapter.py", "source/normlib/ops/api.py", "source/normlib/ops/impl/rows.py"}
COMPILED = LIBRARY | {"normlib/_C.abi3.so": b"\x7fELF"}


@pytest.fixture
def gather(tmp_path, monkeypatch):
    """Reads an adapter on a machine that has the library. Afterwards no process can import the library."""
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path / "home"))

    def gather(library=LIBRARY, **options):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(write(tmp_path / "site", library)))
            return read_folder(adapter(tmp_path / "adapter", **options))

    return gather


def headroom(*arguments, **variables):
    command = [sys.executable, "-m", "runner", "headroom", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


def test_the_needed_source_travels_with_its_version_and_licence(gather):
    kernel = gather()
    needed = {f"source/{name}" for name in LIBRARY if name.startswith("normlib/") and "training" not in name}
    assert set(kernel.files) == needed | CALLED | {"source/ORIGIN.json", "source/licences/normlib-LICENSE.txt"}
    assert str(kernel.origin) == "norm-lib 1.2"
    assert set(to_read(kernel.files)) == CALLED


def test_gathering_runs_none_of_the_source(gather, tmp_path):
    runs = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    gather(LIBRARY | {"normlib/__init__.py": runs}, code=runs + ADAPTER)
    assert not (tmp_path / "ran").exists()


def test_a_librarys_kernel_passes_on_a_runner_that_lacks_the_library(gather):
    evidence = run_rungs(gather(), through="parity")
    assert [record.status for record in evidence.values()][:4] == [Status.PASS] * 4, evidence


def test_a_fault_in_the_library_rejects_it(gather):
    wrong = LIBRARY | {"normlib/ops/api.py": LIBRARY["normlib/ops/api.py"].replace("weight, eps)\n", "weight, 1.0)\n")}
    assert_rejected(gather(wrong), "parity", "y[")


def test_a_package_that_is_not_named_is_still_a_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "site", LIBRARY)))
    done = headroom("verify", adapter(tmp_path / "adapter", source=""), "--through", "dispatch", "--json")
    assert (done.returncode, json.loads(done.stdout)["rungs"][2]["failure"]["is_library_only"]) == (1, True)


def test_two_kernels_of_a_wheel_and_the_program_each_keep_their_own_version(gather, tmp_path, monkeypatch):
    code = "def rms_norm():\n    import normlib.ops.other\n    return normlib.ops.other.WHOSE\n"
    entries = []
    for whose in ("first", "second"):
        kernel = gather(
            LIBRARY | {"normlib/ops/__init__.py": "", "normlib/ops/other.py": f"WHOSE = {whose!r}"}, code=code
        )
        package = package_of(Head.first(TARGETS["qwen3-0.6b-h100"]).accepting(kernel))
        package.install(tmp_path / whose)
        folder = tmp_path / whose / package.module / "kernels" / package.folders[0]
        entries.append(import_entry(folder, f"{tmp_path.name}_{whose}", "adapter.py:rms_norm"))
    monkeypatch.setitem(sys.modules, "normlib", programs := object())
    assert [entry() for entry in entries] == ["first", "second"]
    assert sys.modules["normlib"] is programs


def test_a_download_is_taken_as_it_is_until_its_manifest_asks_for_other_source(gather, tmp_path):
    (kernel := gather()).write(tmp_path / "download")
    assert read_folder(tmp_path / "download") == kernel
    with pytest.raises(ManifestError, match=r"is not what source/ORIGIN\.json records"):
        _ = read_folder(adapter(tmp_path / "download", source='packages = ["another"]')).manifest


def test_an_upload_without_its_source_says_how_to_bring_it(tmp_path):
    with pytest.raises(ManifestError, match="`headroom submit` takes it along"):
        _ = from_folder(adapter(tmp_path)).manifest


def test_a_package_that_is_not_installed_is_no_rejection(tmp_path):
    done = headroom("verify", adapter(tmp_path), "--json", HEADROOM_HOME=str(tmp_path / ".home"))
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (4, "incomplete")
    assert "normlib is missing" in json.loads(done.stdout)["unchecked"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('packages = ["torch"]', "cannot name torch"),
        ('packages = ["normlib.ops"]', "imported by"),
        ('git = "https://example.com/a"', "both git and commit"),
        ('git = "https://me:secret@example.com/a"\ncommit = "main"', "no password"),
        ('git = "a"\ncommit = "--upload-pack=x"', "must be a commit"),
        ('git = "a"\ncommit = "main"\npaths = ["../../etc"]', "inside the repository"),
        ('paths = ["csrc"]', "need git"),
    ],
)
def test_a_wrong_source_is_named(tmp_path, source, words):
    with pytest.raises(ManifestError, match=words):
        _ = read_folder(adapter(tmp_path, source=source)).manifest


def test_a_library_past_the_limit_is_refused(gather):
    many = {f"normlib/m{number}.py": "" for number in range(1001)}
    with pytest.raises(SubmissionError, match="1,000 files"):
        gather(LIBRARY | many | {"normlib/__init__.py": "".join(f"from . import m{each}\n" for each in range(1001))})


@pytest.mark.parametrize("spelling", [lambda found: found, lambda found: found[:8], lambda found: "v1"])
def test_a_repository_gives_its_commit_and_not_what_came_later(tmp_path, spelling):
    files = {f"src/{name}": text for name, text in LIBRARY.items()} | {
        "csrc/a.cuh": "// A header\r\n",
        "COPYING": "Free",
    }
    first = commit(tmp_path / "repository", files | {"src/normlib/__init__.py": ""})
    subprocess.run(["git", "-C", tmp_path / "repository", "tag", "v1"], check=True)
    commit(tmp_path / "repository", {"src/normlib/checks.py": "raise SystemExit"})
    source = f'git = "../repository"\ncommit = "{spelling(first)}"\npaths = ["csrc"]'
    kernel = read_folder(adapter(tmp_path / "adapter", source=source))
    assert str(kernel.origin) == f"../repository at {first[:12]}"
    assert kernel.files["source/src/normlib/checks.py"] == LIBRARY["normlib/checks.py"]
    assert kernel.files["source/csrc/a.cuh"] == "// A header\n"
    assert kernel.files["source/licences/repository-COPYING.txt"] == "Free"
    kernel.write(tmp_path / "runner")
    assert callable(import_entry(tmp_path / "runner", tmp_path.name, kernel.manifest.entry))


@pytest.mark.parametrize(("folder", "paths"), [("", ""), ("norm/", 'paths = ["norm/build.toml"]')])
def test_a_kernel_builder_project_comes_whole(tmp_path, folder, paths):
    project = {f"{folder}{name}": "# Source" for name in ("build.toml", "csrc/a.cu", "torch-ext/norm/__init__.py")}
    source = f'git = "../repository"\ncommit = "{commit(tmp_path / "repository", project)}"\n{paths}'
    assert read_folder(adapter(tmp_path / "adapter", source=source)).origin.called == tuple(
        f"source/{each}" for each in project
    )


def test_a_link_in_a_repository_does_not_bring_this_machines_files(tmp_path):
    (tmp_path / "repository").mkdir()
    (tmp_path / "repository/notes.txt").symlink_to(write(tmp_path, {"private.txt": "A secret"}) / "private.txt")
    source = f'git = "../repository"\ncommit = "{commit(tmp_path / "repository", {})}"\npaths = ["notes.txt"]'
    assert "A secret" not in "".join(read_folder(adapter(tmp_path / "adapter", source=source)).files.values())


def test_a_commit_that_the_repository_lacks_is_named(tmp_path):
    commit(tmp_path / "repository", {"a.py": ""})
    with pytest.raises(MissingPackage, match="could not fetch 0123abc"):
        read_folder(adapter(tmp_path / "adapter", source='git = "../repository"\ncommit = "0123abc"'))


@pytest.fixture
def define(tmp_path):
    """Defines an environment that has Headroom's packages and a library."""

    def define(name, library):
        venv.create(tmp_path / name, symlinks=True)
        [site] = (tmp_path / name).glob("lib/*/site-packages")
        write(site, library | {"ours.pth": "\n".join(each for each in sys.path if each.endswith("-packages"))})
        assert headroom("environment", "add", name, "--python", tmp_path / name).returncode == 0

    return define


def test_a_compiled_package_is_checked_where_the_runners_owner_installed_it(gather, define):
    kernel = gather(COMPILED)
    assert set(kernel.files) == CALLED | {"source/ORIGIN.json", "source/licences/normlib-LICENSE.txt"}
    metadata = "norm_lib-1.2.dist-info/METADATA"
    define("edited", COMPILED | {"normlib/ops/impl/rows.py": "# Another kernel"})
    define("newer", COMPILED | {metadata: COMPILED[metadata].replace("1.2", "1.3")})
    build = run_rungs(kernel, through="build")["build"]
    assert build.status is Status.SKIPPED
    for problem in ("normlib 1.2 is not installed", "normlib/ops/impl/rows.py differs", "normlib is at 1.3"):
        assert problem in build.summary
    define("same", COMPILED)
    assert run_rungs(kernel, through="parity")["parity"].status is Status.PASS
    with pytest.raises(CannotJudge, match=r"environment of transformers, where normlib 1\.2 is not installed"):
        require_in_engine(kernel, "transformers")


@pytest.mark.skipif(HAS_HOPPER, reason="is about a machine without a GPU")
def test_a_compiled_package_that_fails_without_a_gpu_is_not_rejected(gather, define):
    library = COMPILED | {"normlib/checks.py": "def check(x):\n    raise NotImplementedError\n"}
    define("same", library)
    build = run_rungs(gather(library), through="build")["build"]
    assert build.status is Status.SKIPPED
    assert "needs a real GPU" in build.summary


def test_a_wheel_does_not_run_a_compiled_package_that_differs(gather, tmp_path, monkeypatch):
    gather(COMPILED).write(tmp_path / "wheel")
    monkeypatch.syspath_prepend(write(tmp_path / "site", {"normlib/ops/api.py": "def norm(): ..."}))
    with pytest.raises(ImportError, match=r"normlib/ops/api\.py differs"):
        import_entry(tmp_path / "wheel", tmp_path.name, "adapter.py:rms_norm")


def test_a_named_environment_gives_dependencies_and_is_waited_for(gather, define):
    kernel = gather(source='packages = ["normlib"]\nenvironment = "Extras"', code=f"import extra\n{ADAPTER}")
    assert "headroom environment add extras" in run_rungs(kernel, through="build")["build"].summary
    define("extras", {"extra.py": ""})
    assert run_rungs(kernel, through="build")["build"].status is Status.PASS
    assert headroom("environment", "list").stdout.startswith("extras ")
    assert [headroom("environment", "remove", "extras").returncode for _ in range(2)] == [0, 2]


def test_an_environment_that_cannot_check_kernels_is_not_added(gather, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    done = headroom("environment", "add", "bare", "--python", tmp_path / "bare")
    assert (done.returncode, environments.defined()) == (2, {})
    assert "cannot import torch" in done.stderr
