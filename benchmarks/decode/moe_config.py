"""Tune vLLM's own experts kernel for a target's decode step, and write a folder for VLLM_TUNED_CONFIG_FOLDER.

python -m benchmarks.decode.moe_config qwen3-30b-a3b-vllm-h100 FOLDER

Other batch sizes keep what vLLM ships for the H200, which has the H100's SMs.
"""

import argparse
import json
import multiprocessing
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

from triton.runtime.errors import OutOfResources

from benchmarks import decode
from benchmarks.decode.layers import Layers, microseconds
from kernels.targets import TARGETS, Target

CONFIGS = [
    {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": n, "BLOCK_SIZE_K": k, "GROUP_SIZE_M": 1, "num_warps": 4, "num_stages": stages}
    for n, k, stages in product((32, 64, 128), (64, 128, 256), (2, 3, 4, 5))
    if n * k * stages <= 2**16
]
_PROCESSES = 4


@cache
def _layers(name: str, count: int) -> Layers:
    target = TARGETS[name]
    return Layers(target, [target.workload.prompt_tokens] * target.workload.concurrency, count)


def _run(layers: Layers, config: Mapping[str, int] | None) -> None:
    from vllm.model_executor.layers.fused_moe import override_config
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts

    with override_config(config and dict(config)):
        for layer in layers.layers:
            fused_experts(*layers.arguments("moe_layer", layer))


def _compile(name: str, config: Mapping[str, int]) -> None:
    with suppress(OutOfResources):
        _run(_layers(name, 1), config)


def compile_all(name: str) -> None:
    with multiprocessing.get_context("fork").Pool(_PROCESSES) as pool:
        pool.starmap(_compile, [(name, config) for config in CONFIGS])


def write(target: Target, folder: Path) -> str:
    """Write the best config, and return a line that compares it with vLLM's default."""
    from vllm.model_executor.layers.fused_moe import fused_moe

    layers, model = _layers(target.name, 2), target.model

    def timed(config: Mapping[str, int] | None) -> float:
        return microseconds(lambda: _run(layers, config), 9) / len(layers.layers)

    best = min(CONFIGS, key=timed)
    shipped = f"configs/E={model.experts},N={model.intermediate},device_name=NVIDIA_H200.json"
    configs = json.loads((Path(fused_moe.__file__).parent / shipped).read_text())
    folder.mkdir(parents=True, exist_ok=True)
    name = fused_moe.get_config_file_name(model.experts, model.intermediate, None)
    (folder / name).write_text(json.dumps(configs | {str(target.workload.concurrency): best}))
    return f"{timed(best):.1f} µs with {best}, and {timed(None):.1f} µs by default"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=[name for name in decode.targets() if TARGETS[name].model.experts])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    compile_all(options.target)
    print(write(TARGETS[options.target], options.folder))


if __name__ == "__main__":
    main()
