"""The commands that repeat a comparison, against vLLM's own parsers."""

import json
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kernels.targets import TARGETS, Workload, one_rank
from runner.engine.vllm.recipe import Recipe, Wheels
from tests.recipes import calls_of


@pytest.mark.slow
def test_vllm_takes_every_command_and_reads_it_as_the_target_means_it(vllm_python, tmp_path):
    usual = TARGETS["qwen3-8b-vllm-h100"]
    shared = replace(one_rank(usual, 2), workload=Workload(4, 100, 10, blocks=3, shared_tokens=64))
    names = ("qwen3-8b-fp8kv-vllm-h100", "qwen3.5-35b-a3b-vllm-h100", "deepseek-v3-vllm-h200", "tiny-vllm-cpu")
    recipes = [Recipe(each, Wheels("", "", ""), ["FlashInfer"]) for each in (shared, *map(TARGETS.get, names))]
    script = "\n".join(["MODEL=a", *(f"{each.speed()}\n{each.accuracy()}" for each in recipes)])
    calls = [each for each in calls_of(script, tmp_path) if each[0] == "vllm"]
    calls += [["vllm", "bench", "serve", *shlex.split(each)] for each in recipes[0].other_loads().values()]
    command = [vllm_python, Path(__file__).with_name("parse_commands.py")]
    output = subprocess.check_output(command, input=json.dumps(calls), text=True, cwd=tmp_path)
    serve, bench, _, _, whole, _, flagged, *_, traffic = json.loads(output.splitlines()[-1])
    assert (serve["model_tag"], serve["tensor_parallel_size"], serve["enforce_eager"]) == ("model", 1, False)
    assert (whole["model_tag"], whole["tensor_parallel_size"]) == ("Qwen/Qwen3-8B", 2)
    assert [bench[f"prefix_repetition_{each}_len"] for each in ("prefix", "suffix", "output")] == [64, 36, 10]
    assert (bench["max_concurrency"], bench["num_prompts"], bench["prefix_repetition_num_prefixes"]) == (4, 12, 3)
    assert (bench["temperature"], bench["top_k"], bench["top_p"], bench["ignore_eos"]) == (0.7, 20, 0.8, True)
    assert (flagged["kv_cache_dtype"], traffic["request_rate"]) == ("fp8", 4)
