"""The shipped examples that are offered as starting points."""

from kernels import operators

_LABELS = {
    "triton": "Triton",
    "tuned": "tuned",
    "cuda": "nvcc",
    "load-inline": "load_inline",
    "nvrtc": "NVRTC",
    "ptx": "PTX",
    "c": "C",
}


def starting_points(operator: str) -> dict[str, str]:
    """Labels by folder. An example that is wrong on purpose has none."""
    folders = operators.examples(operator)
    return {folder: label for folder, label in _LABELS.items() if folder in folders}
