"""The adapters to real libraries, which are installed in environments that the runner's own process cannot import."""

from pathlib import Path

import pytest

import benchmarks
from runner.engine.environment import Environment
from runner.results.evidence import Status
from runner.source import environments
from runner.source.gather import read_folder
from tests.kernels import run_rungs, stopped_at

ADAPTERS = {path.parent.name: path.parent for path in Path(benchmarks.__file__).parent.glob("adapters/*/kernel.toml")}


@pytest.fixture
def gather(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path))

    def gather(name, python):
        environments.add("libraries", Environment(python=python))
        return read_folder(ADAPTERS[name])

    return gather


def test_no_adapter_has_more_than_20_lines():
    lengths = [len((folder / "adapter.py").read_text().splitlines()) for folder in ADAPTERS.values()]
    assert len(lengths) == 8
    assert max(lengths) <= 20


@pytest.mark.slow
@pytest.mark.parametrize("name", ["liger-rms-norm", "liger-add-rms-norm", "liger-swiglu", "liger-rope"])
def test_ligers_kernel_is_right_as_it_stands(gather, optional_python, name):
    kernel = gather(name, optional_python)
    evidence = run_rungs(kernel, through="parity")
    assert (str(kernel.origin), evidence["parity"].status) == ("liger_kernel 0.8.7", Status.PASS), stopped_at(evidence)


@pytest.mark.slow
def test_flas_chunked_rule_compiles_from_what_was_carried(gather, optional_python):
    evidence = run_rungs(gather("fla-gated-delta-rule", optional_python), through="build")
    assert evidence["build"].status is Status.PASS, evidence["build"]
    assert "chunk_fwd_kernel_o" in {row[0] for row in evidence["build"].tables[0].rows}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("vllm-attention", "kernel_unified_attention"),
        ("vllm-cache-write", "reshape_and_cache_kernel_flash"),
        ("vllm-fused-moe", "fused_moe_kernel"),
    ],
)
def test_of_vllm_only_the_kernels_files_travel(gather, vllm_python, name, kernel):
    found = gather(name, vllm_python)
    assert [each.name for each in found.origin.compiled] == ["vllm"]
    assert any(f"def {kernel}(" in found.files[each] for each in found.origin.called)
    assert len(found.files) < 40
