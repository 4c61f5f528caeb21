"""Keeps a target's checkpoint between jobs, since writing one takes longer than loading it."""

import fcntl
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from kernels.targets import FP8_BLOCK, Target
from runner.engine import checkpoint, model
from runner.engine.vllm.server import context_of

_WRITERS = 4
_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [FP8_BLOCK, FP8_BLOCK]}


def describe(target: Target, folder: Path) -> None:
    """Write all of the checkpoint but the weights, which is enough for a server to begin."""
    with _locked(folder):
        if not (done := folder / "described").exists():
            more = {"max_position_embeddings": context_of(target), "dtype": target.dtype}
            more |= {"quantization_config": _FP8} if target.fp8_activations else {}
            checkpoint.describe(model.configure(target.model), target, folder, more)
            done.touch()


def write(built: Any, target: Target, real: Path | None, folder: Path) -> None:
    """Make the folder's weights those of `built`, unless they already are. Real ones are linked."""
    weights = dict(built.named_parameters())  # Repeated layers and tied embeddings are listed only once.
    fingerprint, stamp = f"{real} {_fingerprint(weights)}", folder / "fingerprint"
    with _locked(folder):
        if stamp.exists() and stamp.read_text() == fingerprint:
            return
        for stale in [stamp, *folder.glob("*.safetensors*")]:
            stale.unlink(missing_ok=True)
        if real:
            checkpoint.link(real, folder)
        else:
            _save(weights, target, folder)
        stamp.write_text(fingerprint)


def _fingerprint(weights: dict[str, Tensor]) -> str:
    """Hash the end of each weight. Seeded weights differ between GPUs and releases of torch, and then everywhere."""
    corners = {name: each.flatten()[-8:].tolist() for name, each in weights.items()}
    return hashlib.sha256(json.dumps(corners).encode()).hexdigest()


def _save(weights: dict[str, Tensor], target: Target, folder: Path) -> None:
    shards = defaultdict[str, dict[str, Tensor]](dict)
    for name, weight in weights.items():
        shards["-".join(name.split(".")[:3])][name] = weight.data

    def save(shard: str) -> None:
        tensors = {name: each for pair in shards[shard].items() for name, each in _as_published(*pair)}
        if target.fp8_activations:
            tensors = {name: each for pair in tensors.items() for name, each in _in_fp8(*pair, target)}
        save_file({name: each.to("cpu", copy=True) for name, each in tensors.items()}, folder / f"{shard}.safetensors")

    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(save, shards))


def _as_published(name: str, weight: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Yield a weight as checkpoints store it: with a matrix for each expert, where transformers stacks them."""
    prefix, _, last = name.rpartition(".")
    if not prefix.endswith(".experts"):
        yield name, weight
        return
    names = ("gate_proj", "up_proj") if last == "gate_up_proj" else (last,)
    for number, expert in enumerate(weight):
        for part, matrix in zip(names, expert.chunk(len(names)), strict=True):
            yield f"{prefix}.{number}.{part}.weight", matrix


def _in_fp8(name: str, weight: Tensor, target: Target) -> Iterator[tuple[str, Tensor]]:
    if not name.endswith("_proj.weight"):
        yield name, weight
        return
    tiles, scales = model.fp8_tiles(weight, target)
    yield name, (tiles / scales).to(model.FP8).view(weight.shape)
    yield f"{name}_scale_inv", scales[:, 0, :, 0].contiguous()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a folder for writing, since the runners of one host share their home."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "writing.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
