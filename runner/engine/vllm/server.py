"""Builds a server's command line: vLLM's defaults, but for what it takes to share a GPU and have no network."""

import json
from collections.abc import Sequence
from math import ceil
from pathlib import Path

from kernels.layers import Attention, DeltaRule, StateSpace
from kernels.targets import BLOCK_TOKENS, Target
from kernels.traffic import EngineCapacity
from runner.engine.vllm.installation import SERVER, Installation

SOCKET = "vllm.sock"
"""The path is relative to the server's folder, since the whole path may be too long for a socket."""
PROBE = "headroom_probe"

_DEFAULT_CONTEXT = 40_960
"""This is Qwen3's. Full CUDA graphs are captured for the whole length, so a shorter one would flatter attention."""
_LONGEST_CONTEXT = 2**18
_DEFAULT_REQUESTS = 1024
_PADDED, _ROUNDED_TOKENS = 1.25, 128
"""vLLM pads the groups of unlike layers to one size, and rounds a hybrid's blocks up to whole tiles."""
_SPARE_TOKENS = 1024
"""vLLM keeps a null block, and rounds the cache down to whole blocks."""
_VARIABLES = {
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1",  # It is a few tokens past the model's where a workload fills that.
    "VLLM_RPC_BASE_PATH": "/tmp",  # For its sockets. The sandbox has its own, and a path in the home may be too long.
    "VLLM_SERVER_DEV_MODE": "1",  # For /collective_rpc, by which the probe is asked.
    "VLLM_ENGINE_READY_TIMEOUT_S": "7200",  # A worker waits while the kernel is still being checked.
    # These are in the compile cache's key, and would follow HOME, which is new for each server.
    "VLLM_CONFIG_ROOT": "config",
    "VLLM_XLA_CACHE_PATH": "xla",
}
_ON_A_CPU = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
"""Each side has one thread, so its worker needs no cores and no process of its own."""
OPTIONAL = {"FlashInfer": "VLLM_USE_FLASHINFER_SAMPLER", "DeepGEMM": "VLLM_USE_DEEP_GEMM"}


def context_of(target: Target) -> int:
    """Return the server's maximum length. It is the model's own, as far as the cache holds one such request."""
    most = _LONGEST_CONTEXT if target.hardware.is_gpu else _DEFAULT_CONTEXT
    usual = min(target.model.max_context or _DEFAULT_CONTEXT, most, target.cache_tokens)
    return max(EngineCapacity.of(target).context + BLOCK_TOKENS, usual)


def command(installation: Installation, target: Target, model: Path) -> list[str]:
    """Return the command for a stock server, with nothing of Headroom's in it."""
    return [
        *(str(installation.python), "-m", SERVER, "--model", str(model), "--uds", SOCKET),
        *options(target, installation.build.missing),
        *installation.arguments_for(target),
    ]


def options(target: Target, missing: Sequence[str]) -> list[str]:
    """Return the options that follow from a target, and from the libraries that vLLM lacks."""
    lacks_flashinfer = "FlashInfer" in missing and target.hardware.is_gpu
    return [
        *("--dtype", target.dtype, *_cache_options(target), "--gpu-memory-utilization", "0.05"),
        *["--enforce-eager"] * (not target.compiles),
        *["--max-model-len", str(context_of(target))] * bool(target.model.config),
        *["--language-model-only"] * target.model.is_multimodal,
        *["--gdn-prefill-backend", "triton"] * bool(lacks_flashinfer and target.model.count(DeltaRule)),
    ]


def _cache_options(target: Target) -> list[str]:
    capacity, model = EngineCapacity.of(target), target.model
    size = (max(context_of(target), capacity.tokens) + _SPARE_TOKENS) * target.token_bytes
    if any(each.window for each in model.count(Attention)):  # Such layers free the blocks behind their window.
        size = min(size, int(target.cache_bytes * _PADDED))
    if not target.state_bytes:
        return ["--kv-cache-memory-bytes", str(size)]
    # A hybrid's layers are grouped, and each group takes blocks that hold one state for each of its layers.
    recurrent = model.count(DeltaRule).total() + model.count(StateSpace).total()
    attending = sum(bool(layer.mixer) for layer in model.stack) - recurrent
    group = min(attending or recurrent, recurrent)
    block = int(target.state_bytes / recurrent * group * _PADDED) + _ROUNDED_TOKENS * target.token_bytes
    size += (capacity.requests + 1) * (2 * ceil(recurrent / group) + 1) * block
    # To capture CUDA graphs, vLLM wants a block for each request that it would admit.
    if not target.compiles or (for_all := _DEFAULT_REQUESTS * block) > target.cache_bytes:
        return ["--kv-cache-memory-bytes", str(size), *["--max-num-seqs", str(capacity.requests)] * target.compiles]
    return ["--kv-cache-memory-bytes", str(max(size, for_all))]


def probe_options(target: Target, *, draws_weights: bool = False) -> list[str]:
    """Return the options that load the probe. It shares the weights of repeated layers, or draws all the weights."""
    untracked = ["--model-loader-extra-config", json.dumps({"enable_weights_track": False})]
    loading = (
        ["--load-format", "dummy"] if draws_weights else untracked * (target.distinct_layers < target.model.layers)
    )
    return ["--worker-extension-cls", f"{PROBE}.Probe", *loading]


def variables(installation: Installation, site: Path, cache: Path) -> dict[str, str]:
    """Return the server's variables. `site` holds the wheel, and libraries that are missing are switched off."""
    switches = {OPTIONAL[name]: "0" for name in installation.build.missing}
    switches |= _ON_A_CPU if installation.build.device == "cpu" else {}
    return _VARIABLES | switches | installation.variables(site) | {"VLLM_CACHE_ROOT": str(cache / "vllm")}
