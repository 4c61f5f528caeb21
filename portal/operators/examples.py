"""Lists the shipped examples that authors can start from."""

from kernels import operators

_LABELS = {
    "triton": "Triton",
    "tuned": "tuned",
    "cuda": "nvcc",
    "torch-library": "TORCH_LIBRARY",
    "pybind": "pybind",
    "load-inline": "load_inline",
    "nvrtc": "NVRTC",
    "ptx": "PTX",
    "tilelang": "TileLang",
    "cute": "CuTe DSL",
    "c": "C",
    "cpp": "C++",
}


def starting_points(operator: str) -> dict[str, str]:
    """Return each example's label by its folder, leaving out those that are wrong on purpose."""
    folders = operators.examples(operator)
    return {folder: label for folder, label in _LABELS.items() if folder in folders}
