"""Small jobs that run in the sandbox, with the code that kernels use: `python -m runner.doctor.probes NAME`.

The last line of the output says what works, or is the error.
"""

import ctypes
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import torch

from runner.child import compilers
from runner.export.runtime.native.recipe import LIBRARY


def c() -> str:
    compiler = compilers.host_compiler()
    folder = _folder_with("probe.c", "#include <math.h>\n#include <omp.h>\nint root(int x) { return sqrt(x); }\n")
    compilers.build("c", "", folder)
    if ctypes.CDLL(str(folder / LIBRARY)).root(49) != 7:
        raise RuntimeError("the compiled code gives a wrong answer")
    return f"{_version(compiler)[0]} builds C with OpenMP, and the result runs"


def cuda() -> str:
    folder = _folder_with("probe.cu", "#include <cuda_bf16.h>\n__global__ void set(float* x) { *x = 1; }\n")
    compilers.build("cuda", "sm_90", folder, will_import=False)
    return f"nvcc builds CUDA C++ ({_version('nvcc')[-1]})"


def card() -> str:
    if not torch.version.cuda:
        raise RuntimeError(f"torch {torch.__version__} is a build without CUDA")
    ones = torch.ones(64, 64, device="cuda")
    if (ones @ ones).sum().item() != 64**3:
        raise RuntimeError("a matrix product gives a wrong answer")
    from triton.runtime import driver

    driver.active.get_current_target()  # This compiles Triton's launcher against Python's headers.
    return f"torch {torch.__version__} computes on it, and Triton finds it"


def engine() -> str:
    import_module("runner.engine.transformers.stock")  # It uses private names of transformers.
    from transformers import Qwen3Config, Qwen3ForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 8}
    Qwen3ForCausalLM(Qwen3Config(**sizes))(torch.tensor([[1, 2]]))
    return f"transformers {version('transformers')} runs a small model"


def _folder_with(name: str, code: str) -> Path:
    (folder := Path("probe").resolve()).mkdir()
    (folder / name).write_text(code)
    return folder


def _version(program: str) -> list[str]:
    return subprocess.check_output([program, "--version"], text=True).splitlines()


if __name__ == "__main__":
    try:
        print({"c": c, "cuda": cuda, "card": card, "engine": engine}[sys.argv[1]]())
    except Exception as error:
        sys.exit(str(error).strip().partition("\n")[0] or repr(error))
