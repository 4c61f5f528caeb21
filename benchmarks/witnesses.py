"""Show, without the ladder, that each kernel rebuilt from a public report is wrong, and its unedited example right.

python -m benchmarks.witnesses

Each witness makes one valid call in float32, and returns whether the result is right. Without a GPU the kernels run in
Triton's interpreter, and the faults that need a GPU are left out.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, randn

from benchmarks.corpus.edits import example
from benchmarks.corpus.reported import REPORTED
from kernels import operators
from kernels.contract import Kernel, outputs_of
from kernels.submission import Submission


def add_rms_norm(kernel: Kernel) -> bool:
    return _agrees(kernel, randn(2, 2880), randn(2, 2880), randn(2880), 1e-6)


def quantize_fp8(kernel: Kernel) -> bool:
    return torch.allclose(kernel(torch.tensor([[1.0, -448.0, 2.0]]))[1], torch.ones(1))


def attention_decode(kernel: Kernel) -> bool:
    caches = randn(2, 2, 96, 1, 32)
    return _agrees(kernel, randn(1, 2, 32), *caches, _indices([[1, 0]]), _indices([150]), 32**-0.5)


def attention_prefill(kernel: Kernel) -> bool:
    starts = _indices([0, 20])
    return _agrees(kernel, randn(20, 6, 32), randn(20, 1, 32), randn(20, 1, 32), starts, starts, 32**-0.5)


def qkv_projection(kernel: Kernel) -> bool:
    return _agrees(kernel, randn(144, 64), randn(256, 64))


def block_scaled_gemm(kernel: Kernel) -> bool:
    x, weight = torch.ones(2, 200, 256).to(torch.float8_e4m3fn)
    y = kernel(x, torch.tensor([[1.0, 2.0]] * 200), weight, torch.ones(2, 2), torch.float32)
    return bool((y == 128 + 2 * 128).all())


def topk(kernel: Kernel) -> bool:
    return bool(kernel(torch.tensor([[1.0, -0.0, -1.0]]), 2)[1].tolist() == [[0, 1]])


def sampling(kernel: Kernel) -> bool:
    """Of the two tokens that top-k keeps, the first has four sevenths of the mass, so top-p keeps it alone."""
    logits, (temperature, top_p, uniform) = torch.tensor([[4.0, 3, 2, 1]]).log(), torch.tensor([[1.0], [0.5], [0.9]])
    return bool(kernel(logits, temperature, _indices([2]), top_p, uniform) == 0)


def rope(kernel: Kernel) -> bool:
    angles = randn(8, 32)
    cos_sin = torch.cat([angles.cos(), angles.sin()], 1)
    return _agrees(kernel, randn(3, 4, 64), randn(3, 2, 64), torch.tensor([1, 5, 7]), cos_sin)


def moe_layer(kernel: Kernel) -> bool:
    """A graph is captured, a larger call follows, and then a replay must leave newer tensors alone."""
    experts = randn(2, 128, 64), randn(2, 64, 64)
    small, large = ((randn(count, 64), *experts, randn(count, 2), _indices([[0, 1]] * count)) for count in (4, 64))
    graph = torch.cuda.CUDAGraph()
    kernel(*small)
    with torch.cuda.graph(graph):
        kernel(*small)
    kernel(*large)
    newer = [torch.zeros(128) for _ in range(8192)]
    graph.replay()
    return not torch.stack(newer).any()


_ANYWHERE = (add_rms_norm, quantize_fp8, attention_decode, attention_prefill, qkv_projection, block_scaled_gemm, topk)
WITNESSES: dict[str, Callable[[Kernel], bool]] = {each.__name__: each for each in (*_ANYWHERE, sampling)}
GPU_WITNESSES: dict[str, Callable[[Kernel], bool]] = {each.__name__: each for each in (rope, moe_layer)}


def _indices(values: list[Any]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def _agrees(kernel: Kernel, *arguments: Any) -> bool:
    contract = operators.contract(kernel.__name__)
    expected, got = (outputs_of(contract.spec, each(*arguments), {}) for each in (contract.plain, kernel))
    return all(torch.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in zip(got, expected, strict=True))


def _is_right(witness: Callable[[Kernel], bool], kernel: Submission) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        kernel.write(Path(folder))
        spec = spec_from_file_location("kernel", Path(folder, "kernel.py"))
        assert spec is not None
        assert spec.loader is not None
        spec.loader.exec_module(module := module_from_spec(spec))
        torch.manual_seed(0)
        return witness(getattr(module, kernel.manifest.operator))


def main() -> None:
    witnesses = WITNESSES
    if torch.cuda.is_available():
        torch.set_default_device("cuda")
        witnesses = WITNESSES | GPU_WITNESSES
    else:
        os.environ["TRITON_INTERPRET"] = "1"
    torch.use_deterministic_algorithms(True, warn_only=True)  # New tensors hold NaN, and not an earlier right result.
    are_shown = []
    for name, report in REPORTED.items():
        if witness := witnesses.get(report.kernel.manifest.operator):
            unedited, edited = (_is_right(witness, each) for each in (example(report.example), report.kernel))
            are_shown.append(unedited and not edited)
            words = ("wrong", "right")
            print(f"{report.example} is {words[unedited]}, and {words[edited]} with {name}", flush=True)
    sys.exit(not all(are_shown))


if __name__ == "__main__":
    main()
